#include "datapath/afxdp/flow_cache.h"

#include <algorithm>
#include <random>

#include "absl/container/inlined_vector.h"
#include "datapath/base/prefetch.h"

namespace flowtier {

FlowCache::FlowCache(size_t capacity)
    : capacity_(capacity), flows_(0, Hash{std::random_device()()}) {}

bool FlowCache::HasRoom(PortId port) const {
  size_t own = 0;
  for (const MaskUse& use : masks_[Raw(port)]) own += use.flows;
  constexpr size_t kAssured = 256;
  return own < kAssured || own + 8 * Size() < 8 * capacity_;
}

CachedFlow* FlowCache::Lookup(const FlowKey& key) {
  std::vector<MaskUse>& masks = MasksFor(key);
  for (size_t i = 0; i < masks.size(); ++i) {
    const auto found = flows_.find(Probe{key, masks[i].mask});
    if (found == flows_.end()) continue;
    if (i > 0) std::swap(masks[i], masks[i - 1]);
    return *found;
  }
  return nullptr;
}

// A hit follows three pointers. Each pass takes all the keys one further, with their busiest mask.
void FlowCache::Prefetch(absl::Span<const FlowKey* const> keys) {
  absl::InlinedVector<Guess, kMostToPrefetch> guesses;
  for (const FlowKey* key : keys) {
    const std::vector<MaskUse>& masks = MasksFor(*key);
    if (masks.empty()) continue;
    guesses.push_back({flows_.hash_function()(Probe{*key, masks[0].mask})});
    flows_.prefetch(guesses.back());
  }
  absl::InlinedVector<const CachedFlow*, kMostToPrefetch> likely;
  for (const Guess guess : guesses) {
    const auto found = flows_.find(guess);
    if (found != flows_.end())
      flowtier::Prefetch(likely.emplace_back(*found), CachedFlow::kHotBytes);
  }
  for (const CachedFlow* flow : likely) flowtier::Prefetch(flow->steps_.data());
}

void FlowCache::Insert(CachedFlow* flow) {
  flows_.insert(flow);
  std::vector<MaskUse>& masks = MasksFor(flow->key_);
  const auto use = std::ranges::find(masks, flow->mask_, &MaskUse::mask);
  if (use == masks.end()) {
    masks.push_back({flow->mask_, 1});
  } else {
    ++use->flows;
  }
}

void FlowCache::Erase(CachedFlow* flow) {
  flows_.erase(flow);
  std::vector<MaskUse>& masks = MasksFor(flow->key_);
  const auto use = std::ranges::find(masks, flow->mask_, &MaskUse::mask);
  if (--use->flows == 0) masks.erase(use);
}

}  // namespace flowtier
