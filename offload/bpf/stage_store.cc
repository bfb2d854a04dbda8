#include "offload/bpf/stage_store.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <vector>

namespace flowtier {
namespace {

std::vector<ft_step> EncodeCandidates(absl::Span<const ft_candidate> all) {
  std::vector<ft_step> steps;
  for (size_t first = 0; first < all.size(); first += FT_STEP_CANDIDATES) {
    const absl::Span<const ft_candidate> some = all.subspan(first, FT_STEP_CANDIDATES);
    ft_candidates encoded = {.count = static_cast<uint16_t>(some.size()),
                             .target = FT_TARGET_CANDIDATES};
    std::ranges::copy(some, encoded.candidates);
    steps.push_back(std::bit_cast<ft_step>(encoded));
  }
  return steps;
}

}  // namespace

ft_mask EncodeMask(const FlowKey& mask) {
  ft_mask encoded = {.wide = std::any_of(mask.words + FT_NARROW_WORDS, mask.words + FT_KEY_WORDS,
                                         std::identity())};
  std::ranges::copy(mask.words, encoded.words);
  return encoded;
}

uint32_t StageStore::Hold(const StagePtr& stage) {
  auto held = stages_.find(stage.get());
  if (held == stages_.end()) {
    StepStore::List* candidates = nullptr;
    if (!stage->candidates.empty()) {
      candidates = steps_.Hold(EncodeCandidates(stage->candidates));
      if (candidates == nullptr) return 0;
    }
    held =
        stages_.emplace(stage.get(), HeldStage{stage, stage_indices_.Take(), 0, candidates}).first;
    maps_.stages[held->second.index] = {
        .busiest_flow = FT_NO_SLOT,
        .candidates = candidates != nullptr ? candidates->second.first : 0,
        .operation = stage->operation};
  }
  ++held->second.holders;
  return held->second.index;
}

uint32_t StageStore::Hold(const FlowKey& mask) {
  HeldMask& held = masks_[mask];
  if (held.holders++ == 0) maps_.stage_masks[held.index = mask_indices_.Take()] = EncodeMask(mask);
  return held.index;
}

void StageStore::Release(const Stage& stage) {
  const auto held = stages_.find(&stage);
  if (--held->second.holders > 0) return;
  if (held->second.candidates != nullptr) steps_.Release(*held->second.candidates);
  stage_indices_.Free(held->second.index);
  stages_.erase(held);
}

void StageStore::Release(const FlowKey& mask) {
  const auto held = masks_.find(mask);
  if (--held->second.holders > 0) return;
  mask_indices_.Free(held->second.index);
  masks_.erase(held);
}

}  // namespace flowtier
