#include "controller/store/draft.h"

#include <algorithm>

namespace flowtier {

std::vector<IdRange> SplitRange(IdRange ids) {
  std::vector<IdRange> parts;
  for (uint64_t first = ids.first; first <= ids.last; first += kStoreBatch)
    parts.push_back({first, std::min(first + kStoreBatch - 1, ids.last)});
  return parts;
}

size_t Draft::IdsFor(const RuleChangesMap& changes) {
  size_t count = 1;
  for (const auto& [bridge, rules] : changes) count += rules.added.size();
  return count;
}

Draft::Draft(uint64_t first_id, const RuleChangesMap& changes) : ids{first_id, first_id} {
  std::vector<uint64_t> gone;
  for (const auto& [bridge, rules] : changes) {
    for (const RulePtr& rule : rules.removed) gone.push_back(rule->id);
    if (!rules.added.empty()) added.push_back({bridge, rules.added.All(), ids.last + 1});
    for (const RulePtr& rule : rules.added) rule->id.store(++ids.last, std::memory_order_relaxed);
  }
  std::ranges::sort(gone);
  for (const uint64_t id : gone) {
    if (removed.empty() || id != removed.back().last + 1 ||
        id - removed.back().first == kStoreBatch) {
      removed.push_back({id, id});
    }
    removed.back().last = id;
  }
}

}  // namespace flowtier
