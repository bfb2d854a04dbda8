// Writer: takes writes from staging to the disk and into force, such that none waits for a larger
// one. Thread-safe.
//
// A write is staged on a snapshot, with no lock. Then it takes its turn at the store, and that
// order is the order of the writes. If others have come first, a small write is staged again. A
// large one is rebased on what they have changed, and by then has done all that takes time for each
// rule. Small writes that wait for the store together are stored and published as one.
//
// The locks are taken in this order: ports, store, devices, controller, and last the writer's own.

#ifndef FLOWTIER_CONTROLLER_SWITCH_WRITER_H_
#define FLOWTIER_CONTROLLER_SWITCH_WRITER_H_

#include <atomic>
#include <future>
#include <list>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "controller/config/rule_timeouts.h"
#include "controller/store/store.h"
#include "controller/switch/dataplane.h"
#include "controller/switch/write_events.h"
#include "datapath/base/fair_mutex.h"

namespace flowtier {

class Writer {
 public:
  struct Request {
    const WriteOptions& options;
    // It may be called more than once, and by another thread.
    absl::FunctionRef<absl::Status(Transaction&)> stage;
    bool by_switch = false;  // Learning or expiry, which advances no owner's revision.
    Causes causes;
  };

  struct Revisions {
    uint64_t of_switch;
    WriteHistory::Revisions of_owners;
  };

  // The dataplane has the contents in force. The last three must outlive it.
  Writer(StateStore store, StateStore::Contents contents, Guarded<Dataplane>& dataplane,
         EventLog& events, RuleTimeouts& timeouts);

  // Returns once it is on disk, and the flows that it contradicts have been withdrawn.
  absl::StatusOr<WriteResult> Write(const Request& request);

  // The same for writes that are likely to be small and change no port. Each is staged only in its
  // turn. One that would hold up the others gets no result, and is for Write. It calls `stored`
  // once it has done with the disk.
  std::vector<std::optional<absl::StatusOr<WriteResult>>> WriteTogether(
      absl::Span<const Request> requests, absl::FunctionRef<void()> stored);

  Config GetConfig();
  Revisions GetRevisions();

  // Readable while some write with `sync_later` waits for Sync, also if that has failed.
  int UnsyncedFd() const { return unsynced_.Fd(); }
  absl::Status Sync();
  // When the oldest of those that the store has yet to write was put in force, or else long ago.
  absl::Time BacklogSince();

  // Deletes what large writes of an earlier daemon have left in the store.
  void PurgeOldDrafts();

  // Whether a large write has ended since the last call.
  bool TakeLargeWrite() { return large_write_ended_.exchange(false); }

  // Runs `work` while no write changes ports.
  void WithSteadyPorts(absl::FunctionRef<void()> work);

 private:
  struct Attempt;
  struct Batch;
  using StoreLock = std::optional<Guarded<StateStore>::Access>;

  // A write that has been published, and whose flows are yet to be revalidated.
  struct InProgress {
    std::set<std::string> owners;
    std::shared_future<void> revalidated;
  };

  static bool MayRestOn(const WriteBacklog& backlog, const Request& request);
  absl::Status StoreBacklogFor(const Request& request);
  absl::Status Try(Attempt& write, std::unique_lock<Mutex>& ports, StoreLock& store);
  absl::StatusOr<bool> Begin(Attempt& write, Config* base);
  void End(Attempt& write, StoreLock& store);
  static absl::Status Stage(Attempt& write, const Config& base);
  absl::Status Prepare(Attempt& write, StoreLock& store);
  absl::Status CatchUp(Attempt& write, StoreLock& store);
  absl::Status Rebase(Attempt& write);
  absl::Status CommitWithOthers(Attempt& write);
  void Commit(absl::Span<Attempt* const> writes, StoreLock& store);
  std::optional<Batch> Store(absl::Span<Attempt* const> writes, StoreLock& store);
  absl::Status Admit(Attempt& write, Batch& batch, StoreLock& store);
  void Publish(Batch& batch, StoreLock& store);
  absl::Status CheckRevision(const WriteOptions& options, const WriteHistory::Revisions& changes)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void FollowWritesInProgress(Attempt& write) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::StatusOr<WriteResult> ResultOf(const Attempt& write);
  void Purge(Draft::Id draft);

  std::atomic<bool> large_write_ended_ = false;
  std::atomic<bool> any_synced_later_ = false;
  Doorbell unsynced_;
  Guarded<Dataplane>& dataplane_;
  EventLog& events_;
  RuleTimeouts& timeouts_;

  // Held by a write that changes ports, from before it takes devices until it has given some back.
  Mutex ports_;
  Guarded<StateStore> store_;

  Mutex mutex_;
  // These three change only as a write is published.
  Config config_ ABSL_GUARDED_BY(mutex_);
  uint64_t revision_ ABSL_GUARDED_BY(mutex_);
  WriteHistory history_ ABSL_GUARDED_BY(mutex_);
  std::list<Attempt*> attempts_ ABSL_GUARDED_BY(mutex_);
  std::vector<Attempt*> queue_ ABSL_GUARDED_BY(mutex_);  // Small ones that wait for the store.
  std::shared_future<void> queue_committed_ ABSL_GUARDED_BY(mutex_);
  std::list<InProgress> in_progress_ ABSL_GUARDED_BY(mutex_);
  std::vector<Draft::Id> old_drafts_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_SWITCH_WRITER_H_
