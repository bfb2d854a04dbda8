// DeviceLock: held by whoever is looking at devices or changing them.
//
// Nearly every such request waits for the kernel's rtnl lock, which a driver may keep for seconds
// while it resets a NIC. Nobody should wait for that with the controller's lock.
//
// Every method is called with the controller's lock held, and lets go of that while it waits. So
// in the order of locks this one comes before the controller's.

#ifndef FLOWTIER_OFFLOAD_PORTS_DEVICE_LOCK_H_
#define FLOWTIER_OFFLOAD_PORTS_DEVICE_LOCK_H_

#include "absl/cleanup/cleanup.h"
#include "datapath/base/fair_mutex.h"
#include "offload/netlink/links.h"

namespace flowtier {

class DeviceLock {
 public:
  // `links` is among what it guards.
  DeviceLock(FairMutex& controller, Links& links) : controller_(controller), links_(links) {}

  // It also waits out any driver that has the rtnl lock at present.
  void lock() {
    controller_.Unlocked([&] {
      mutex_.lock();
      links_.AwaitRtnl();
    });
  }
  void unlock() { mutex_.unlock(); }

  // For the holder. `call` must touch nothing that the controller's lock guards.
  auto SlowCall(auto call) {
    in_slow_call_ = true;
    ++slow_calls_;
    const absl::Cleanup done = [&] { in_slow_call_ = false; };
    return controller_.Unlocked(call);
  }
  bool InSlowCall() const { return in_slow_call_; }
  uint64_t SlowCalls() const { return slow_calls_; }

  // Runs `question` with this lock in place of the controller's.
  auto Ask(auto question) {
    return controller_.Unlocked([&] {
      const MutexLock lock(mutex_);
      return question();
    });
  }

 private:
  FairMutex& controller_;
  Links& links_;
  FairMutex mutex_;
  bool in_slow_call_ = false;
  uint64_t slow_calls_ = 0;
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_PORTS_DEVICE_LOCK_H_
