// Puts a second processor to use on a large write.

#ifndef FLOWTIER_DATAPATH_BASE_TWO_STAGES_H_
#define FLOWTIER_DATAPATH_BASE_TWO_STAGES_H_

#include <array>
#include <condition_variable>
#include <cstddef>
#include <functional>
#include <future>
#include <mutex>
#include <type_traits>

#include "absl/cleanup/cleanup.h"
#include "absl/types/span.h"

namespace flowtier {

// With the one that is being used.
inline constexpr size_t kBatchesAtOnce = 4;

// Takes the items through two stages in order, `batch` at a time: use(some, prepare(some)), until
// that returns false. While one batch is being used, another thread prepares the next few. A single
// batch needs no thread.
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
  std::mutex mutex;  // Guards these two, which say whose each place in the ring is.
  size_t made = 0;
  size_t used = 0;
  std::condition_variable changed;
  const auto set = [&](size_t& count, size_t value) {
    const std::lock_guard lock(mutex);
    count = value;
    changed.notify_one();
  };
  const std::future<void> helper = std::async(std::launch::async, [&] {
    for (size_t i = 0; i < batches; set(made, ++i)) {
      std::unique_lock lock(mutex);
      changed.wait(lock, [&] { return i < used + kBatchesAtOnce; });
      if (used == batches) return;
      lock.unlock();
      auto& result = ring[i % kBatchesAtOnce] =
          std::async(std::launch::deferred, std::ref(prepare), items_of(i));
      result.wait();
    }
  });
  const absl::Cleanup stop = [&] { set(used, batches); };
  for (size_t i = 0; i < batches; set(used, ++i)) {
    std::unique_lock lock(mutex);
    changed.wait(lock, [&] { return i < made; });
    lock.unlock();
    Prepared prepared = ring[i % kBatchesAtOnce].get();
    if (!use(items_of(i), prepared)) return;
  }
}

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_BASE_TWO_STAGES_H_
