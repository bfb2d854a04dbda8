// JobQueue: does jobs in their order on a second thread, which lasts while they keep coming. For
// one thread at a time.

#ifndef FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_JOB_QUEUE_H_
#define FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_JOB_QUEUE_H_

#include <condition_variable>
#include <functional>
#include <future>
#include <utility>

#include "datapath/base/mutex.h"

namespace flowtier::openflow {

class JobQueue {
 public:
  // Waits until the job before has begun. If the system has no thread to give, it does the job.
  void Add(std::function<void()> job) {
    {
      const MutexLock lock(mutex_);
      while (next_) taken_.wait(mutex_);
      next_ = std::move(job);
      if (std::exchange(running_, true)) return;
    }
    thread_ = std::async([this] {
      while (const std::function<void()> taken = Take()) taken();
    });
    if (thread_.wait_for(std::chrono::seconds(0)) == std::future_status::deferred) Finish();
  }

  bool IsBusy() const {
    const MutexLock lock(mutex_);
    return running_;
  }

  void Finish() {
    if (thread_.valid()) thread_.get();
  }

 private:
  std::function<void()> Take() {
    const MutexLock lock(mutex_);
    running_ = static_cast<bool>(next_);
    taken_.notify_one();
    return std::exchange(next_, nullptr);
  }

  mutable Mutex mutex_;
  std::condition_variable_any taken_;
  std::function<void()> next_ ABSL_GUARDED_BY(mutex_);
  bool running_ ABSL_GUARDED_BY(mutex_) = false;
  std::future<void> thread_;
};

}  // namespace flowtier::openflow

#endif  // FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_JOB_QUEUE_H_
