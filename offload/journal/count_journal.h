// CountJournal: notes that some counter in a BPF map counts for one of the Tally's totals, and how
// far it has been read. They are to whole tables what a FlowJournal's are to flows, at a sixth of
// the size. For one thread at a time.

#ifndef FLOWTIER_OFFLOAD_JOURNAL_COUNT_JOURNAL_H_
#define FLOWTIER_OFFLOAD_JOURNAL_COUNT_JOURNAL_H_

#include <cstdint>
#include <filesystem>
#include <vector>

#include "datapath/status_macros.h"
#include "offload/journal/tally.h"

namespace flowtier {

// The stored form. Changing it takes a new version of the file.
struct CountNote {
  uint64_t total;  // A packed Tally::Key.
  uint32_t map_id;
  uint32_t word;  // That of the packets, which that of the bytes follows.
  DurableCounts harvested;

  uint64_t Offset() const { return uint64_t{word} * sizeof(uint64_t); }
};

class CountJournal {
 public:
  // The tally must outlive it.
  static absl::StatusOr<CountJournal> Open(const std::filesystem::path& path, const Tally& tally) {
    constexpr uint32_t kVersion = 1;
    static_assert(sizeof(CountNote) == 56);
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

  // Before the counter starts. While the disk is full it gives null, which the next two accept.
  CountNote* Write(Tally::Key total, uint32_t map_id, uint64_t offset) {
    auto* note = static_cast<CountNote*>(file_.Allocate());
    if (note == nullptr) return nullptr;
    note->map_id = map_id;
    note->word = offset / sizeof(uint64_t);
    OrderStores();
    note->total = total.Packed();
    return note;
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

#endif  // FLOWTIER_OFFLOAD_JOURNAL_COUNT_JOURNAL_H_
