#include "offload/bpf/stage_store.h"

#include <algorithm>
#include <bit>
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
        .candidates = candidates != nullptr ? candidates->second.first : 0,
        .operation = stage->operation};
  }
  ++held->second.holders;
  return held->second.index;
}

void StageStore::Release(const Stage& stage) {
  const auto held = stages_.find(&stage);
  if (--held->second.holders > 0) return;
  if (held->second.candidates != nullptr) steps_.Release(*held->second.candidates);
  stage_indices_.Free(held->second.index);
  stages_.erase(held);
}

}  // namespace flowtier
