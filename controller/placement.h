// Placement: which tier a flow should be in. It goes to the fastest allowed tier that accepts it
// and has room, after the one that it is pinned to, and stays for as long as it is in use.

#ifndef FLOWTIER_CONTROLLER_PLACEMENT_H_
#define FLOWTIER_CONTROLLER_PLACEMENT_H_

#include <array>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "offload/tier.h"

namespace flowtier {

// One for each tier but `user`.
struct TierSlot {
  TierKind kind;
  std::unique_ptr<Tier> tier;  // Null if it is missing or not allowed.
  std::string unavailable;     // Why.
};

// For each tier, what a flow's last installation there met with.
class Failures {
 public:
  absl::Status& operator[](TierKind tier) { return by_tier_[static_cast<size_t>(tier) - 1]; }
  const absl::Status& operator[](TierKind tier) const {
    return by_tier_[static_cast<size_t>(tier) - 1];
  }

 private:
  std::array<absl::Status, kAllTiers.size() - 1> by_tier_;
};

struct Refusal {
  TierKind tier;
  std::string reason;
};

class Placement {
 public:
  // Fastest first.
  explicit Placement(std::vector<TierSlot> tiers) : tiers_(std::move(tiers)) {}

  const std::vector<TierSlot>& Tiers() const { return tiers_; }

  void ForEachTier(absl::FunctionRef<void(Tier&)> visit) const {
    for (const TierSlot& slot : tiers_) {
      if (slot.tier != nullptr) visit(*slot.tier);
    }
  }

  // Whether a slow driver may hold the kernel's lock on devices, so that what can wait should.
  bool InDriver() const { return tiers_.front().tier != nullptr && tiers_.front().tier->Busy(); }

  // The tiers that accept the flow, best first. With none, it belongs in `user`.
  absl::InlinedVector<Tier*, 4> Candidates(const Flow& flow) const;

  // Why a flow that is in `current` is in no better tier.
  std::vector<Refusal> Explain(const Flow& flow, TierKind current, const Failures& failures) const;

 private:
  std::vector<TierSlot> tiers_;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_PLACEMENT_H_
