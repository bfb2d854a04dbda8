// CountJournal: the file of CountNotes. They are to whole tables what a FlowJournal's notes are to
// flows, at a fifth of the size. For one thread at a time.

#ifndef FLOWTIER_CONTROLLER_STATS_COUNT_JOURNAL_H_
#define FLOWTIER_CONTROLLER_STATS_COUNT_JOURNAL_H_

#include <cstdint>
#include <filesystem>
#include <vector>

#include "controller/stats/persistent_counters.h"
#include "datapath/translate/flow.h"
#include "offload/restart/count_note.h"

namespace flowtier {

// Those that a flow's packets count for.
std::vector<CounterKey> TotalsOf(const Flow& flow);

class CountJournal {
 public:
  // The file of `epochs` must outlive it.
  static absl::StatusOr<CountJournal> Open(const std::filesystem::path& path, Epochs epochs);

  // Earlier daemons' notes.
  std::vector<CountNote*> TakeInherited();

  // Before the counter starts. While the disk is full it gives null, which the next three accept.
  CountNote* Write(CounterKey total, MapWord counts) {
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

  uint64_t Committed() const { return *committed_; }

 private:
  CountJournal(MappedFile file, Epochs epochs)
      : file_(std::move(file)), committed_(epochs.committed) {}

  MappedFile file_;
  const uint64_t* committed_;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_STATS_COUNT_JOURNAL_H_
