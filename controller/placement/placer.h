// Placer: runs the policy on the real flows and tiers, a round at a time, and can say what it made
// of any flow. For one thread at a time.

#ifndef FLOWTIER_CONTROLLER_PLACEMENT_PLACER_H_
#define FLOWTIER_CONTROLLER_PLACEMENT_PLACER_H_

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "controller/placement/mover.h"

namespace flowtier {

struct Refusal {
  TierKind tier;
  std::string reason;
};

class Placer {
 public:
  Placer(const TierList& tiers, Mover& mover) : tiers_(tiers), mover_(mover) {}

  // Takes every flow, with its counts up to date.
  void RunRound(absl::Span<PlacedFlow* const> flows, absl::Time now);

  // Why a flow is in no faster tier, nor in the one that it is pinned to.
  std::vector<Refusal> Explain(const PlacedFlow& flow) const;

  // Where a new flow would go.
  TierKind Predict(const Flow& flow) const;

 private:
  static void Measure(PlacedFlow& flow, float seconds);
  static bool MayTry(PlacedFlow& flow, TierKind tier, absl::Time now);
  Observation Observe(PlacedFlow& flow, absl::Time now);
  uint16_t NicIndex(PortId port);
  std::string WhyNot(const PlacedFlow& flow, const Tier& tier) const;
  std::string Comparison(const PlacedFlow& flow, const Room& room) const;

  const TierList& tiers_;
  Mover& mover_;
  absl::Time last_round_;
  absl::flat_hash_map<const void*, Standing> standings_;  // By place.

  // Within a round.
  Places places_;
  absl::flat_hash_map<PortId, uint16_t> nic_indices_;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_PLACEMENT_PLACER_H_
