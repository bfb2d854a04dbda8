// Puts a second processor to use on a large write.

#ifndef FLOWTIER_DATAPATH_BASE_TWO_STAGES_H_
#define FLOWTIER_DATAPATH_BASE_TWO_STAGES_H_

#include <cstddef>
#include <functional>
#include <future>

#include "absl/types/span.h"

namespace flowtier {

// Takes the items through two stages in order, `batch` at a time: use(some, prepare(some)), until
// that returns false. While one batch is being used, another thread prepares the next. A single
// batch needs no thread.
template <typename Item, typename Prepare, typename Use>
void InTwoStages(absl::Span<const Item> items, size_t batch, Prepare prepare, Use use) {
  if (items.empty()) return;
  auto prepared = prepare(items.subspan(0, batch));
  for (; items.size() > batch; items.remove_prefix(batch)) {
    auto next = std::async(std::ref(prepare), items.subspan(batch, batch));
    if (!use(items.first(batch), prepared)) return;
    prepared = next.get();
  }
  use(items, prepared);
}

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_BASE_TWO_STAGES_H_
