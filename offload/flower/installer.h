// Installer: a thread that adds, reads and deletes one tier's filters, so that nobody else waits
// for the kernel or a driver. Deletions go first, then reads, then additions. Thread-safe.

#ifndef FLOWTIER_OFFLOAD_FLOWER_INSTALLER_H_
#define FLOWTIER_OFFLOAD_FLOWER_INSTALLER_H_

#include <atomic>
#include <condition_variable>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/time/time.h"
#include "datapath/base/mutex.h"
#include "datapath/base/posix.h"
#include "offload/flower/requests.h"
#include "offload/restart/flow_journal.h"

namespace flowtier {

struct Filter {
  FilterList list;
  uint32_t handle;
  std::string request;  // To add it. The Installer takes it.
  FlowNote note;        // None for a counter that nobody has a note of.

  SharedCounts counts;                // As the kernel has them.
  std::atomic<bool> settled = false;  // It is gone, and the counts are final.
  std::atomic<bool> removed = false;  // Remove has been called.
};

using FilterPtr = std::shared_ptr<Filter>;

// In place of the errno of a driver that refused a filter without skip_sw, which the kernel hides.
inline constexpr int kNotInHardware = ENOMSG;

class Installer {
 public:
  struct Report {
    enum class Event : uint8_t { kAdded, kAddedWithoutCounters, kRefused, kLost };

    FilterPtr filter;
    Event event;
    TcResult refusal;
  };

  // `owner` tells this daemon's counters from others', and is the same after a restart. `news`
  // rings when there are reports.
  Installer(TcSocket socket, bool hardware, uint64_t owner, const Doorbell& news);

  // Before all else. It takes over earlier daemons' filters, and returns those that are in place.
  // Any others in these lists it deletes, as it does the counters that belong to none.
  absl::flat_hash_set<const Filter*> Start(absl::Span<const FilterPtr> inherited,
                                           absl::Span<const FilterList> lists);

  void Add(FilterPtr filter);
  // Whatever has become of it.
  void Remove(FilterPtr filter);

  std::vector<Report> TakeReports();

  // Has the counts read. Waits for that if `wait`, unless a driver is in the middle of something.
  void Read(bool wait);

  // Makes AwaitRemovals wait for the filters removed so far.
  void InsistOnRemovals();
  // Waits until those get no more packets. Fails while any filter cannot be deleted.
  absl::Status AwaitRemovals();
  // Waits until they have settled too.
  void AwaitSettling();

  size_t Backlog() const;
  // For one filter, averaged over the recent ones.
  float InsertionSeconds() const { return insertion_seconds_; }
  bool Busy() const { return busy_; }

 private:
  void Run(const std::stop_token& stop);
  void AddAll(std::vector<FilterPtr>& filters);
  void NoteInsertions(size_t count, std::chrono::duration<float> took);
  void DeleteAll(const std::vector<FilterPtr>& fresh);
  void ReadAll();
  void SettleAll();
  static void Record(Filter& filter, Counts total);
  void Tell(Report report);

  const bool hardware_;
  const uint64_t owner_;
  const Doorbell& news_;
  std::atomic<bool> busy_ = false;
  std::atomic<float> insertion_seconds_ = 250e-6;  // Until it is measured.

  // The thread's own.
  TcSocket socket_;
  std::map<FilterList, absl::flat_hash_map<uint32_t, FilterPtr>> installed_;
  absl::flat_hash_set<const Filter*> counters_;  // The filters whose counters exist.
  std::vector<FilterPtr> settling_;
  std::vector<FilterPtr> undeleted_;  // To be tried again.

  mutable Mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<FilterPtr> to_add_ ABSL_GUARDED_BY(mutex_);
  std::vector<FilterPtr> to_delete_ ABSL_GUARDED_BY(mutex_);
  std::vector<Report> reports_ ABSL_GUARDED_BY(mutex_);
  uint64_t removals_asked_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t removals_needed_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t removals_done_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t reads_asked_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t reads_done_ ABSL_GUARDED_BY(mutex_) = 0;
  bool settled_ ABSL_GUARDED_BY(mutex_) = false;
  absl::Status removal_failure_ ABSL_GUARDED_BY(mutex_);

  std::jthread thread_;
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_FLOWER_INSTALLER_H_
