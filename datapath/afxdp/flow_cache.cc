#include "datapath/afxdp/flow_cache.h"

#include <algorithm>
#include <random>

#include "absl/container/inlined_vector.h"
#include "datapath/base/prefetch.h"

namespace flowtier {

FlowCache::FlowCache(size_t capacity)
    : capacity_(capacity), flows_(0, Hash{std::random_device()()}) {}

bool FlowCache::HasRoom(PortId port) const {
  const size_t own = sizes_[Raw(port)];
  constexpr size_t kAssured = 256;
  return own < kAssured || own + 8 * Size() < 8 * capacity_;
}

std::vector<FlowCache::MaskUse>& FlowCache::MasksFor(const CachedFlow& flow) {
  const Stage* stage = flow.flow_->verdict.OwnStage();
  return stage != nullptr ? stage_masks_[stage] : MasksFor(flow.key_);
}

CachedFlow* FlowCache::Lookup(const FlowKey& key, const Stage* stage) {
  if (stage == nullptr) return Search(key, MasksFor(key));
  const auto masks = stage_masks_.find(stage);
  return masks != stage_masks_.end() ? Search(key, masks->second) : nullptr;
}

CachedFlow* FlowCache::Search(const FlowKey& key, std::vector<MaskUse>& masks) {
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
  ++sizes_[Raw(flow->flow_->InPort())];
  std::vector<MaskUse>& masks = MasksFor(*flow);
  const auto use = std::ranges::find(masks, flow->mask_, &MaskUse::mask);
  if (use == masks.end()) {
    masks.push_back({flow->mask_, 1});
  } else {
    ++use->flows;
  }
}

void FlowCache::Erase(CachedFlow* flow) {
  flows_.erase(flow);
  --sizes_[Raw(flow->flow_->InPort())];
  std::vector<MaskUse>& masks = MasksFor(*flow);
  const auto use = std::ranges::find(masks, flow->mask_, &MaskUse::mask);
  if (--use->flows == 0) masks.erase(use);
  if (masks.empty()) stage_masks_.erase(flow->flow_->verdict.OwnStage());
}

}  // namespace flowtier
