#include "controller/placement.h"

#include "absl/strings/str_cat.h"

namespace flowtier {

absl::InlinedVector<Tier*, 4> Placement::Candidates(const Flow& flow) const {
  absl::InlinedVector<Tier*, 4> candidates;
  const std::optional<TierKind> pin = flow.Pin();
  if (pin == TierKind::kUser) return candidates;
  for (const TierSlot& slot : tiers_) {
    if (slot.tier == nullptr || !slot.tier->Accepts(flow).ok()) continue;
    candidates.insert(slot.kind == pin ? candidates.begin() : candidates.end(), slot.tier.get());
  }
  return candidates;
}

std::vector<Refusal> Placement::Explain(const Flow& flow, TierKind current,
                                        const Failures& failures) const {
  const std::optional<TierKind> pin = flow.Pin();
  const auto why_not = [&](const TierSlot& slot) -> std::string {
    if (slot.tier == nullptr) return slot.unavailable;
    absl::Status status = slot.tier->Accepts(flow);
    if (status.ok() && pin == current) return absl::StrCat("a rule pins it to ", TierName(current));
    status.Update(failures[slot.kind]);
    status.Update(slot.tier->HasRoom());
    return status.ok() ? "it moves there once it is used again" : std::string(status.message());
  };
  std::vector<Refusal> refusals;
  for (const TierSlot& slot : tiers_) {
    if (slot.kind < current || (slot.kind == pin && slot.kind != current)) {
      refusals.push_back({slot.kind, why_not(slot)});
    }
  }
  return refusals;
}

}  // namespace flowtier
