// Lets equal values that cannot be changed be one object, as far as that is cheap. Each thread
// remembers those that it met last, which takes no lock and no upkeep.

#ifndef FLOWTIER_DATAPATH_BASE_RECENT_H_
#define FLOWTIER_DATAPATH_BASE_RECENT_H_

#include <array>
#include <cstddef>
#include <memory>
#include <utility>

namespace flowtier {

template <typename T>
std::shared_ptr<const T> ShareWithRecent(T&& value, size_t hash) {
  constexpr size_t kHashes = 2048;  // It remembers two values for each.
  using Recent = std::array<std::array<std::weak_ptr<const T>, 2>, kHashes>;
  thread_local const auto recent = std::make_unique<Recent>();
  auto& [newer, older] = (*recent)[hash % kHashes];
  for (const auto* known : {&newer, &older}) {
    if (auto shared = known->lock(); shared != nullptr && *shared == value) return shared;
  }
  auto shared = std::make_shared<const T>(std::forward<T>(value));
  older = std::exchange(newer, shared);
  return shared;
}

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_BASE_RECENT_H_
