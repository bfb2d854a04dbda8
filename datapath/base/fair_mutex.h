// FairMutex: a lock that goes to its waiters in turn, and that long work can share with them.
// Guarded: an object that can be reached only with such a lock held.

#ifndef FLOWTIER_DATAPATH_BASE_FAIR_MUTEX_H_
#define FLOWTIER_DATAPATH_BASE_FAIR_MUTEX_H_

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>

#include "absl/cleanup/cleanup.h"
#include "datapath/base/mutex.h"

namespace flowtier {

class FairMutex {
 public:
  void lock() {
    {
      const MutexLock lock(mutex_);
      if (std::exchange(held_, true)) {
        Waiter self;
        waiters_.push_back(&self);
        contended_ = true;
        self.woken.wait(mutex_, [&] { return self.has_lock; });
      }
    }
    since_ = Clock::now();
  }

  void unlock() {
    const MutexLock lock(mutex_);
    held_ = !waiters_.empty();
    if (!held_) return;
    waiters_.front()->has_lock = true;
    waiters_.front()->woken.notify_one();
    waiters_.pop_front();
    contended_ = !waiters_.empty();
  }

  // The rest is for the holder.

  // Whether somebody is waiting, and the holder has had its slice of time.
  bool ShouldYield() const { return contended_ && Clock::now() - since_ >= kSlice; }

  // For work that touches nothing that the lock guards, all of which may have changed afterwards.
  auto Unlocked(auto work) {
    unlock();
    const absl::Cleanup relock = [&] { lock(); };
    return work();
  }

  // Lets the waiters go first, if it should.
  void Yield() {
    if (ShouldYield()) Unlocked([] {});
  }

 private:
  using Clock = std::chrono::steady_clock;

  // Long beside a switch of threads, so that two long tasks do not spend their time on those.
  static constexpr std::chrono::microseconds kSlice{200};

  struct Waiter {
    std::condition_variable_any woken;
    bool has_lock = false;
  };

  Mutex mutex_;
  bool held_ ABSL_GUARDED_BY(mutex_) = false;
  std::deque<Waiter*> waiters_ ABSL_GUARDED_BY(mutex_);
  std::atomic<bool> contended_ = false;
  Clock::time_point since_;  // The holder's.
};

template <typename T>
class Guarded {
 public:
  // Holds the lock for as long as it lives: `guarded.Lock()->Method()` does so for one call.
  class Access {
   public:
    T* operator->() const { return object_; }
    T& operator*() const { return *object_; }

   private:
    friend class Guarded;
    explicit Access(Guarded& owner) : lock_(owner.mutex_), object_(owner.object_.get()) {}

    std::unique_lock<FairMutex> lock_;
    T* object_;
  };

  // Before any other thread knows of it.
  void Set(std::unique_ptr<T> object) { object_ = std::move(object); }

  Access Lock() { return Access(*this); }

  // For the object's own long work.
  FairMutex& GetMutex() { return mutex_; }

 private:
  FairMutex mutex_;
  std::unique_ptr<T> object_;
};

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_BASE_FAIR_MUTEX_H_
