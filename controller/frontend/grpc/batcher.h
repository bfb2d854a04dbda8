// Batcher: serves calls on threads of its own, either alone or many at a time. Thread-safe.
//
// The calls that come while one batch is being served are the next. They then need no thread each,
// whose waking would cost more than a small write does. Batches take turns at the disk, but one
// that takes long after that holds up no other.

#ifndef FLOWTIER_CONTROLLER_FRONTEND_GRPC_BATCHER_H_
#define FLOWTIER_CONTROLLER_FRONTEND_GRPC_BATCHER_H_

#include <pthread.h>

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <system_error>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"
#include "datapath/base/mutex.h"

namespace flowtier {

template <typename Call>
class Batcher {
 public:
  using Clock = std::chrono::steady_clock;

  // It calls `stored` once, when its turn is over.
  using ServeBatch = std::function<void(std::vector<Call>, absl::FunctionRef<void()> stored)>;

  struct Limits {
    // Of the calls that wait for a batch, and apart from those, of the calls that are alone.
    size_t calls = SIZE_MAX;
    size_t batch = 64;
    // For the rest of the batch before, once that is stored.
    Clock::duration patience = std::chrono::milliseconds(2);
  };

  Batcher(ServeBatch serve_batch, std::function<void(Call)> serve_alone, Limits limits = {})
      : serve_batch_(std::move(serve_batch)),
        serve_alone_(std::move(serve_alone)),
        limits_(limits) {
    const MutexLock lock(mutex_);
    StartThread();
  }

  ~Batcher() { Drain(); }

  // Returns once all calls have been served. Only its own threads may add more from then on.
  void Drain() {
    const MutexLock lock(mutex_);
    stopping_ = true;
    changed_.notify_all();
    while (threads_ > 0) ended_.wait(mutex_);
  }

  // Both leave the call as it is, and are false, if there are too many of its kind.
  bool Add(Call& call) {
    const MutexLock lock(mutex_);
    if (for_batches_.size() == limits_.calls) return false;
    for_batches_.push_back(std::move(call));
    if (for_batches_.size() == 1) CallThread();
    return true;
  }

  bool AddAlone(Call& call) {
    const MutexLock lock(mutex_);
    if (alone_ == limits_.calls) return false;
    ++alone_;
    for_alone_.push_back(std::move(call));
    CallThread();
    return true;
  }

 private:
  static constexpr int kMostIdle = 2;

  bool HasBatch() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return !for_batches_.empty() && !storing_;
  }
  bool HasWork() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return !for_alone_.empty() || HasBatch();
  }
  int Idle() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return threads_ - serving_; }

  void StartThread() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    std::thread(&Batcher::Run, this).detach();
    ++threads_;
  }

  void CallThread() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (!HasWork()) return;
    try {
      Idle() > 0 ? changed_.notify_one() : StartThread();
    } catch (const std::system_error&) {
      return;  // The system has no more. One of the busy threads will come.
    }
  }

  void Run() {
    pthread_setname_np(pthread_self(), "ft-writes");
    const MutexLock lock(mutex_);
    while (HasWork() || (!stopping_ && Idle() <= kMostIdle)) {
      if (!for_alone_.empty()) {
        ServeNextAlone();
      } else if (!HasBatch()) {
        changed_.wait(mutex_);
      } else if (Clock::now() < next_batch_) {
        changed_.wait_until(mutex_, Clock::time_point(next_batch_));
      } else {
        ServeNextBatch();
      }
    }
    --threads_;
    changed_.notify_all();
    ended_.notify_one();
  }

  void ServeNextAlone() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    Call call = std::move(for_alone_.front());
    for_alone_.pop_front();
    ++serving_;
    CallThread();
    mutex_.unlock();
    serve_alone_(std::move(call));
    mutex_.lock();
    --alone_;
    --serving_;
  }

  void ServeNextBatch() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    std::vector<Call> calls;
    for (; !for_batches_.empty() && calls.size() < limits_.batch; for_batches_.pop_front())
      calls.push_back(std::move(for_batches_.front()));
    const uint64_t turn = ++turns_;
    storing_ = true;
    ++serving_;
    mutex_.unlock();
    serve_batch_(std::move(calls), [&] {
      const MutexLock lock(mutex_);
      storing_ = false;
      next_batch_ = Clock::now() + limits_.patience;
      CallThread();
    });
    mutex_.lock();
    --serving_;
    if (turn == turns_) next_batch_ = {};
  }

  const ServeBatch serve_batch_;
  const std::function<void(Call)> serve_alone_;
  const Limits limits_;

  Mutex mutex_;
  std::condition_variable_any changed_;
  std::condition_variable_any ended_;
  std::deque<Call> for_batches_ ABSL_GUARDED_BY(mutex_);
  std::deque<Call> for_alone_ ABSL_GUARDED_BY(mutex_);
  Clock::time_point next_batch_ ABSL_GUARDED_BY(mutex_);  // Unless the latest ends before.
  uint64_t turns_ ABSL_GUARDED_BY(mutex_) = 0;
  bool storing_ ABSL_GUARDED_BY(mutex_) = false;
  int threads_ ABSL_GUARDED_BY(mutex_) = 0;
  size_t alone_ ABSL_GUARDED_BY(mutex_) = 0;  // Waiting or being served.
  int serving_ ABSL_GUARDED_BY(mutex_) = 0;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_FRONTEND_GRPC_BATCHER_H_
