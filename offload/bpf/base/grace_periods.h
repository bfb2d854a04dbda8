// GracePeriods: tells when every BPF program that was running at some moment has finished, after
// which nothing can still be using a record that was unreachable by then. That is an RCU grace
// period.
//
// One takes the kernel about 10 ms, so a thread of its own waits for them, and one serves all who
// asked before it began. Thread-safe.

#ifndef FLOWTIER_OFFLOAD_BPF_BASE_GRACE_PERIODS_H_
#define FLOWTIER_OFFLOAD_BPF_BASE_GRACE_PERIODS_H_

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <thread>

#include "absl/status/statusor.h"
#include "datapath/base/mutex.h"
#include "datapath/base/posix.h"

namespace flowtier {

class GracePeriods {
 public:
  using Ticket = uint64_t;  // Never zero.

  static absl::StatusOr<std::unique_ptr<GracePeriods>> Create();

  Ticket Request();
  bool Passed(Ticket ticket) const { return finished_ >= ticket; }

 private:
  GracePeriods() = default;

  void Run(const std::stop_token& stop);

  Descriptor inner_map_;
  Descriptor outer_map_;
  Mutex mutex_;
  std::condition_variable_any wake_;
  Ticket requested_ ABSL_GUARDED_BY(mutex_) = 0;
  Ticket started_ ABSL_GUARDED_BY(mutex_) = 0;
  std::atomic<Ticket> finished_ = 0;
  std::jthread thread_;
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_BPF_BASE_GRACE_PERIODS_H_
