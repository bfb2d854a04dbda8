// EventLog: the most recent changes, numbered, for watchers to read at their own pace. A writer
// never waits for a reader. Thread-safe.

#ifndef FLOWTIER_CONTROLLER_SWITCH_EVENT_LOG_H_
#define FLOWTIER_CONTROLLER_SWITCH_EVENT_LOG_H_

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "controller/switch/views.h"
#include "datapath/base/mutex.h"
#include "datapath/base/posix.h"

namespace flowtier {

class EventLog {
 public:
  static constexpr size_t kCapacity = 1 << 16;

  // Reads the events from when it was made, for a thread that polls.
  class Reader {
   public:
    explicit Reader(EventLog& log) : log_(log) {
      const MutexLock lock(log_.mutex_);
      next_ = log_.end_;
      log_.doorbells_.push_back(&doorbell_);
    }
    ~Reader() {
      const MutexLock lock(log_.mutex_);
      std::erase(log_.doorbells_, &doorbell_);
    }

    // Readable if there may be new ones.
    int Fd() const { return doorbell_.Fd(); }

    // Unset if it has missed some, and then it goes on with the next to come.
    std::optional<std::vector<Event>> Take() {
      doorbell_.Clear();
      std::optional<std::vector<Event>> events = log_.Read(next_, kCapacity, absl::ZeroDuration());
      next_ = events ? next_ + events->size() : log_.End();
      return events;
    }

   private:
    EventLog& log_;
    Doorbell doorbell_;
    uint64_t next_;
  };

  void Append(Event event) {
    const MutexLock lock(mutex_);
    if (events_.size() == kCapacity) events_.pop_front();
    events_.push_back(std::move(event));
    ++end_;
    Notify();
  }

  // Both return the events that this displaces, which may take long to free. The second is for more
  // events than it holds, which leave every reader behind.
  std::deque<Event> AppendAll(std::vector<Event> events) {
    const MutexLock lock(mutex_);
    std::ranges::move(events, std::back_inserter(events_));
    const auto kept = events_.end() - std::min(events_.size(), kCapacity);
    std::deque<Event> displaced(std::make_move_iterator(events_.begin()),
                                std::make_move_iterator(kept));
    events_.erase(events_.begin(), kept);
    end_ += events.size();
    Notify();
    return displaced;
  }

  std::deque<Event> Overflow() {
    const MutexLock lock(mutex_);
    end_ += kCapacity + 1;
    Notify();
    return std::exchange(events_, {});
  }

  // The number that the next event will have.
  uint64_t End() const {
    const MutexLock lock(mutex_);
    return end_;
  }

  // Up to `most` events, starting with number `from`; none if `wait` passes first. Unset if the log
  // does not reach to that number.
  std::optional<std::vector<Event>> Read(uint64_t from, size_t most, absl::Duration wait) const {
    const MutexLock lock(mutex_);
    changed_.wait_for(mutex_, absl::ToChronoNanoseconds(wait),
                      [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return end_ != from; });
    if (from > end_ || end_ - from > events_.size()) return std::nullopt;
    const auto first = events_.end() - (end_ - from);
    return std::vector(first, first + std::min<size_t>(most, end_ - from));
  }

 private:
  void Notify() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    changed_.notify_all();
    for (const Doorbell* doorbell : doorbells_) doorbell->Ring();
  }

  mutable Mutex mutex_;
  std::vector<const Doorbell*> doorbells_ ABSL_GUARDED_BY(mutex_);
  mutable std::condition_variable_any changed_;
  std::deque<Event> events_ ABSL_GUARDED_BY(mutex_);
  uint64_t end_ ABSL_GUARDED_BY(mutex_) = 0;
};

struct EventLogs {
  EventLog entities;  // Bridges, ports, rules and resources.

  // Flows come and go so fast that they would crowd the rest out, and are logged only if watched.
  EventLog flows;
  std::atomic<int> flow_watchers = 0;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_SWITCH_EVENT_LOG_H_
