// CountJournal: notes that some counter in a BPF map counts for one of the Tally's totals, and how
// far it has been read. They are to whole tables what a FlowJournal's are to flows, at a fifth of
// the size. For one thread at a time.

#ifndef FLOWTIER_OFFLOAD_RESTART_COUNT_JOURNAL_H_
#define FLOWTIER_OFFLOAD_RESTART_COUNT_JOURNAL_H_

#include <cstdint>
#include <filesystem>
#include <vector>

#include "datapath/base/status_macros.h"
#include "offload/restart/tally.h"

namespace flowtier {

// A place in a BPF map.
struct MapWord {
  static MapWord At(uint32_t map_id, uint64_t offset) {
    return {map_id, static_cast<uint32_t>(offset / sizeof(uint32_t))};
  }
  uint64_t Offset() const { return uint64_t{word} * sizeof(uint32_t); }

  uint32_t map_id;  // Zero for nowhere.
  uint32_t word;
};

// The stored form. Changing it takes a new version of the file.
struct CountNote {
  static constexpr int kPackedByteBits = 22;
  static Counts InPackedCounter(uint32_t packed) {
    return {packed >> kPackedByteBits, packed % (1U << kPackedByteBits)};
  }

  uint64_t total;  // A packed Tally::Key.
  MapWord counts;  // 64 bits of packets, then of bytes.
  MapWord packed;  // 32 bits of further counts. They move to the others, so read those first.
  DurableCounts harvested;
};

class CountJournal {
 public:
  // The tally must outlive it.
  static absl::StatusOr<CountJournal> Open(const std::filesystem::path& path, const Tally& tally) {
    constexpr uint32_t kVersion = 1;
    static_assert(sizeof(CountNote) == 64);
    ASSIGN_OR_RETURN(MappedFile file,
                     MappedFile::Open(path, {kVersion, sizeof(CountNote), tally.Lineage()}));
    return CountJournal(std::move(file), tally);
  }

  // Earlier daemons' notes.
  std::vector<CountNote*> TakeInherited() {
    std::vector<CountNote*> notes;
    for (void* record : file_.TakeInherited()) {
      notes.emplace_back(static_cast<CountNote*>(record))->harvested.UndoAfter(Committed());
    }
    return notes;
  }

  // Before the counter starts. While the disk is full it gives null, which the next three accept.
  CountNote* Write(Tally::Key total, MapWord counts) {
    auto* note = static_cast<CountNote*>(file_.Allocate());
    if (note == nullptr) return nullptr;
    note->counts = counts;
    OrderStores();
    note->total = total.Packed();
    return note;
  }

  // Before the packed counter starts.
  static void AddPackedCounter(CountNote* note, MapWord packed) {
    if (note == nullptr) return;
    note->packed.word = packed.word;
    OrderStores();
    note->packed.map_id = packed.map_id;
  }

  void Advance(CountNote* note, Counts read) const {
    if (note != nullptr) note->harvested.Set(read, Committed() + 1);
  }

  // Once Committed has risen since its last Advance.
  void Close(CountNote* note) {
    if (note != nullptr) file_.Free(note);
  }

  uint64_t Committed() const { return tally_->Committed(); }

 private:
  CountJournal(MappedFile file, const Tally& tally) : file_(std::move(file)), tally_(&tally) {}

  MappedFile file_;
  const Tally* tally_;
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_RESTART_COUNT_JOURNAL_H_
