// CountJournal: the file of CountNotes. They are to whole tables what a FlowJournal's notes are to
// flows, at a fifth of the size. Any thread may write and close notes of its own.

#ifndef FLOWTIER_CONTROLLER_STATS_COUNT_JOURNAL_H_
#define FLOWTIER_CONTROLLER_STATS_COUNT_JOURNAL_H_

#include <cstdint>
#include <filesystem>
#include <memory>
#include <vector>

#include "controller/stats/persistent_counters.h"
#include "datapath/base/mutex.h"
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

  // Before the counter starts. While the disk is full it gives null, which the next two accept.
  CountNote* Write(CounterKey total, MapWord counts) {
    const MutexLock lock(file_->mutex);
    auto* note = static_cast<CountNote*>(file_->notes.Allocate());
    if (note == nullptr) return nullptr;
    note->counts = counts;
    note->has_totals = true;
    OrderStores();
    note->total = total.Packed();
    return note;
  }

  void Advance(CountNote* note, Counts read) const {
    if (note != nullptr) note->harvested.Set(read, Committed() + 1);
  }

  // Once Committed has risen since its last Advance.
  void Close(CountNote* note) {
    const MutexLock lock(file_->mutex);
    if (note != nullptr) file_->notes.Free(note);
  }

  uint64_t Committed() const { return *committed_; }

 private:
  struct File {
    MappedFile notes ABSL_GUARDED_BY(mutex);
    Mutex mutex;
  };

  CountJournal(MappedFile file, Epochs epochs)
      : file_(new File{std::move(file)}), committed_(epochs.committed) {}

  std::unique_ptr<File> file_;
  const uint64_t* committed_;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_STATS_COUNT_JOURNAL_H_
