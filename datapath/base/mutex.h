// Mutex: a std::mutex that clang's thread-safety analysis understands, which `./dev lint` runs.
// Mark what one guards with ABSL_GUARDED_BY, and the functions that need it with
// ABSL_EXCLUSIVE_LOCKS_REQUIRED. Wait on one with std::condition_variable_any.
//
// absl::Mutex will not do: ThreadSanitizer cannot see into the system's build of it.

#ifndef FLOWTIER_DATAPATH_BASE_MUTEX_H_
#define FLOWTIER_DATAPATH_BASE_MUTEX_H_

#include <mutex>

#include "absl/base/thread_annotations.h"

namespace flowtier {

class ABSL_LOCKABLE Mutex {
 public:
  void lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() { mutex_.lock(); }
  void unlock() ABSL_UNLOCK_FUNCTION() { mutex_.unlock(); }

  // Tells the analysis what it cannot see, such as that two names are of one mutex.
  void AssertHeld() const ABSL_ASSERT_EXCLUSIVE_LOCK() {}

 private:
  std::mutex mutex_;
};

template <typename AnyMutex>
class ABSL_SCOPED_LOCKABLE MutexLock {
 public:
  explicit MutexLock(AnyMutex& mutex) ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex) : mutex_(mutex) {
    mutex_.lock();
  }
  MutexLock(const MutexLock&) = delete;
  MutexLock& operator=(const MutexLock&) = delete;
  ~MutexLock() ABSL_UNLOCK_FUNCTION() { mutex_.unlock(); }

 private:
  AnyMutex& mutex_;
};

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_BASE_MUTEX_H_
