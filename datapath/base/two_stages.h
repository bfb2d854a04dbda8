// Puts a second processor to use on a large write.

#ifndef FLOWTIER_DATAPATH_BASE_TWO_STAGES_H_
#define FLOWTIER_DATAPATH_BASE_TWO_STAGES_H_

#include <array>
#include <condition_variable>
#include <cstddef>
#include <functional>
#include <future>
#include <type_traits>

#include "absl/cleanup/cleanup.h"
#include "absl/types/span.h"
#include "datapath/base/mutex.h"

namespace flowtier {

// With the one that is being used.
inline constexpr size_t kBatchesAtOnce = 4;

// How many batches one stage has finished, for the other to wait on.
class BatchCount {
 public:
  void Reach(size_t count) {
    const MutexLock lock(mutex_);
    count_ = count;
    changed_.notify_one();
  }

  // Returns the count that it has reached by then.
  size_t WaitFor(size_t count) {
    const MutexLock lock(mutex_);
    while (count_ < count) changed_.wait(mutex_);
    return count_;
  }

 private:
  Mutex mutex_;
  std::condition_variable_any changed_;
  size_t count_ ABSL_GUARDED_BY(mutex_) = 0;
};

// Takes the items through two stages in order, `batch` at a time: use(some, prepare(some)), until
// that returns false. While one batch is being used, another thread prepares the next few. A single
// batch needs no thread, and more do without if the system has none to give.
template <typename Item, typename Prepare, typename Use>
void InTwoStages(absl::Span<const Item> items, size_t batch, Prepare prepare, Use use) {
  using Prepared = std::invoke_result_t<Prepare&, absl::Span<const Item>>;
  const size_t batches = (items.size() + batch - 1) / batch;
  const auto items_of = [&](size_t index) { return items.subspan(index * batch, batch); };
  if (batches == 1) {
    Prepared prepared = prepare(items);
    use(items, prepared);
  }
  if (batches <= 1) return;

  std::array<std::future<Prepared>, kBatchesAtOnce> ring;
  BatchCount made;  // These two say whose each place in the ring is.
  BatchCount used;
  const std::future<void> helper = std::async([&] {
    for (size_t i = 0; i < batches; made.Reach(++i)) {
      if (used.WaitFor(i < kBatchesAtOnce ? 0 : i + 1 - kBatchesAtOnce) == batches) return;
      auto& result = ring[i % kBatchesAtOnce] =
          std::async(std::launch::deferred, std::ref(prepare), items_of(i));
      result.wait();
    }
  });
  const bool alone = helper.wait_for(std::chrono::seconds(0)) == std::future_status::deferred;
  const absl::Cleanup stop = [&] { used.Reach(batches); };
  for (size_t i = 0; i < batches; used.Reach(++i)) {
    if (!alone) made.WaitFor(i + 1);
    Prepared prepared = alone ? prepare(items_of(i)) : ring[i % kBatchesAtOnce].get();
    if (!use(items_of(i), prepared)) return;
  }
}

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_BASE_TWO_STAGES_H_
