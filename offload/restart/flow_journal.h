// FlowJournal: a note of each entry in a kernel tier, from which the next daemon can take it over.
//
// A note says what the flow matches, where the kernel counts its packets, and how many of those are
// in the totals. It says nothing of how the BPF table finds the flow, so that is free to change
// from one release to the next. It is written before its entry starts, and closed after the entry's
// last count has been committed. For one thread at a time.

#ifndef FLOWTIER_OFFLOAD_RESTART_FLOW_JOURNAL_H_
#define FLOWTIER_OFFLOAD_RESTART_FLOW_JOURNAL_H_

#include <array>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <vector>

#include "datapath/translate/flow.h"
#include "offload/restart/durable_counts.h"

namespace flowtier {

// The stored form. Changing it, or the layout of the key, takes a new version of the file.
struct FlowRecord {
  // In an array map: an ft_totals or, from version 1, only its packets and bytes.
  struct InMap {
    uint32_t id;
    uint64_t offset;
  };
  struct InFilter {
    int32_t ifindex;
    uint32_t chain;
    uint32_t priority;
    uint32_t handle;
    uint64_t digest;           // Of the request that added it.
    Counts seen;               // As last read from the kernel. Its own thread writes it.
    uint32_t uncounted_bytes;  // Of each packet.
    bool has_counters;
  };

  uint64_t tier;  // A TierKind.
  DurableCounts harvested;
  FlowKey key;
  FlowKey mask;
  InMap map;
  InFilter filter;
  bool withdrawn;
  bool ahead;
  uint16_t rule_count;             // With more than fit, none is given.
  std::array<uint32_t, 15> rules;  // The low bits of their ids.

  // Since version 3.
  uint32_t stage;  // Zero is none.
  uint32_t next_stage;
  uint32_t stages_of;  // Those ids mean something only among the notes that have the same here.
  bool has_totals;
};

class FlowJournal;

class FlowNote {
 public:
  FlowNote() = default;

  explicit operator bool() const { return record_ != nullptr; }
  FlowRecord* operator->() const { return record_; }

  // Takes the entry's total, and returns what is new in it.
  Counts Advance(Counts total) const;
  // The rules that its packets count for.
  void SetRules(const Flow& flow) const;
  void Close();

 private:
  friend class FlowJournal;

  FlowJournal* journal_ = nullptr;
  FlowRecord* record_ = nullptr;
  std::unique_ptr<FlowRecord> in_memory_;  // If the file had no room.
};

class FlowJournal {
 public:
  // One that keeps its notes in memory, as any does while its disk is full.
  FlowJournal() = default;
  // The file of `epochs` must outlive it, and it its notes.
  static absl::StatusOr<std::unique_ptr<FlowJournal>> Open(const std::filesystem::path& path,
                                                           Epochs epochs);

  // The same for as long as earlier daemons' programs may be running.
  uint32_t Cookie() const { return file_ ? file_->GetHeader().nonce : 0; }

  // Earlier daemons' notes.
  std::vector<FlowNote> TakeInherited();

  // `locate` says where the entry is.
  template <typename Locate>
  FlowNote Write(const Flow& flow, TierKind tier, Locate locate) {
    FlowNote note = Begin(flow);
    locate(*note.record_);
    OrderStores();
    note->tier = static_cast<uint64_t>(tier);
    OrderStores();
    return note;
  }

 private:
  friend class FlowNote;

  FlowNote Begin(const Flow& flow);

  std::optional<MappedFile> file_;
  const uint64_t* committed_ = nullptr;
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_RESTART_FLOW_JOURNAL_H_
