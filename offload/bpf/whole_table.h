// WholeTable: the writer's side of one whole table, which bpf/whole.h searches.
//
// Entries are added and removed in the next generation, which no program sees until a port is given
// its number. A removed entry is unlinked a grace period after that, and freed after another. For
// one thread at a time.

#ifndef FLOWTIER_OFFLOAD_BPF_WHOLE_TABLE_H_
#define FLOWTIER_OFFLOAD_BPF_WHOLE_TABLE_H_

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "datapath/model/rule.h"
#include "offload/bpf/address_index.h"
#include "offload/bpf/maps.h"
#include "offload/bpf/near_indices.h"
#include "offload/bpf/shared_memory.h"
#include "offload/bpf/whole_lines.h"

namespace flowtier {

class WholeTable {
 public:
  using Line = uint32_t;  // An entry. Never zero.

  enum class Ttl : uint8_t { kAny, kLasts, kExpires };

  static constexpr size_t kMostSubtables = FT_WHOLE_SUBTABLES - 1;

  static bool FitsRule(const FlowKey& mask);
  static bool FitsOutcome(const FlowKey& mask);

  // An empty table, in one of the programs' FT_WHOLE_TABLES places, that suits rules like these.
  // It stays there until Release, however this process ends.
  static absl::StatusOr<std::unique_ptr<WholeTable>> Create(BpfMaps& maps, uint32_t place,
                                                            size_t capacity,
                                                            absl::Span<const RulePtr> rules);
  void Release() const { lines_.Release(); }

  // For these rules, and so many outcomes. A subtable is never given up, so a table can run out.
  bool HasRoom(absl::Span<const RulePtr> rules, size_t outcomes) const;

  Line AddRule(const RuleSpec& rule, uint32_t action_class);
  Line FindRule(const RuleSpec& rule) const;
  uint32_t ClassOf(Line rule) const { return At(rule).value; }
  // The bits that any of its rules has matched on.
  const FlowKey& Matched() const { return matched_; }

  // Gives it an address index, with no rule in it yet, if most of its rules suit one and there is
  // memory. At most once, with all its rules, and before any port has it.
  void MakeAddressIndex(absl::Span<const Line> rules);
  // For a rule that no generation in use is too old to have. If it gets a slot, `note` is told
  // where its packed counter is before that starts counting.
  void AddToIndex(Line rule, absl::FunctionRef<void(MapWord)> note) {
    if (IsAlive(rule)) address_index_.AddToIndex(rule, note);
  }

  // Zero if it has no line left, or no subtable for the guard's mask.
  Line AddOutcome(const Match& guard, uint32_t action_class, Ttl ttl, uint32_t first_step);

  void Remove(Line line);
  bool IsAlive(Line line) const { return At(line).died == kAlive; }
  void Unlink(Line line);
  void Free(Line line);

  // Closes the generation.
  void Advance() { ++next_generation_; }
  // What puts the last closed one in force at a port.
  ft_whole For(PortNumber port) const;

  // A port's shortcut to one of its outcomes, or zero if that is not fit to be one.
  ft_shortcut Shortcut(Line outcome) const;

  // An indexed rule's counts may fall short for a moment, even of an earlier reading.
  Counts Read(Line line) const;
  MapWord LocateCounts(Line line) const {
    return lines_.Locate(line, offsetof(ft_whole_entry, packets));
  }

  Line FirstLine() const { return ft_whole_home(0, header_.buckets); }

 private:
  static constexpr uint32_t kAlive = UINT32_MAX;

  struct Subtable {
    RuleSpec shape;  // Its priority and mask.
    uint32_t class_mask = 0;
  };

  WholeTable(BpfMaps& maps, uint32_t place, size_t capacity);

  ft_whole_entry& At(Line line) const { return lines_[line].entry; }
  // The subtable's id, or zero.
  uint32_t FindSubtable(uint32_t list, uint16_t priority, const FlowKey& mask,
                        uint32_t class_mask) const;
  uint32_t AddSubtable(uint32_t list, uint16_t priority, const FlowKey& mask, uint32_t class_mask);
  ft_whole_entry Pack(uint32_t subtable, const FlowKey& key, uint32_t class_word) const;
  uint32_t BucketOf(const ft_whole_entry& entry) const;
  uint32_t& Head(uint32_t bucket) const;
  Line Link(ft_whole_entry entry, uint32_t value);
  void AddToPrefilter(const Match& match, uint32_t subtable);
  void NoteIfHigher(const ft_whole_entry& rule);

  BpfMaps& maps_;
  const uint32_t place_;
  ft_whole_table& header_;
  WholeLines lines_;
  NearIndices entries_;  // From the first line.
  AddressIndex address_index_;
  uint32_t next_generation_ = 1;
  std::array<std::vector<Subtable>, 2> subtables_;  // Of each list, by id.
  FlowKey matched_;
  uint64_t unfiltered_ = 0;
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_BPF_WHOLE_TABLE_H_
