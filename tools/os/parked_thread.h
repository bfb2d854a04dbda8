// A thread that does one thing and then merely exists, for kernel state that lasts as long as a
// thread does: a namespace that it entered, or a child that is to die with it.

#ifndef FLOWTIER_TOOLS_OS_PARKED_THREAD_H_
#define FLOWTIER_TOOLS_OS_PARKED_THREAD_H_

#include <functional>
#include <future>
#include <thread>
#include <utility>

namespace flowtier::os {

class ParkedThread {
 public:
  // Returns once `first` has run on the new thread.
  explicit ParkedThread(std::function<void()> first) {
    std::packaged_task<void()> task(std::move(first));
    const std::future<void> done = task.get_future();
    thread_ = std::jthread([task = std::move(task), released = release_.get_future()]() mutable {
      task();
      released.wait();
    });
    done.wait();
  }
  ~ParkedThread() { release_.set_value(); }

 private:
  std::promise<void> release_;
  std::jthread thread_;
};

}  // namespace flowtier::os

#endif  // FLOWTIER_TOOLS_OS_PARKED_THREAD_H_
