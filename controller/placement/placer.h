// Placer: runs the policy on the real flows and tiers, a round at a time, and can say what it made
// of any flow. For one thread at a time.

#ifndef FLOWTIER_CONTROLLER_PLACEMENT_PLACER_H_
#define FLOWTIER_CONTROLLER_PLACEMENT_PLACER_H_

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "controller/placement/mover.h"
#include "datapath/base/fair_mutex.h"

namespace flowtier {

struct Refusal {
  TierKind tier;
  std::string reason;
};

class Placer {
 public:
  Placer(const TierList& tiers, Mover& mover) : tiers_(tiers), mover_(mover) {}

  // In a round it must observe every flow, with its counts up to date, and be told of those that go
  // meanwhile. Finishing plans the moves, without the caller's `lock`, and starts them.
  void BeginRound(absl::Time now);
  void Observe(PlacedFlow& flow);
  void Forget(const PlacedFlow& flow);
  void FinishRound(FairMutex& lock);
  // No flow has had a packet since the last round.
  void SkipRound(absl::Time now);

  // Why a flow is in no faster tier, nor in the one that it is pinned to.
  std::vector<Refusal> Explain(const PlacedFlow& flow) const;

  // Where a new flow would go.
  TierKind Predict(const Flow& flow) const;

 private:
  static void Measure(PlacedFlow& flow, float seconds);
  static bool MayTry(PlacedFlow& flow, TierKind tier, absl::Time now);
  uint16_t NicIndex(const Tier& hardware, PortId port);
  std::string WhyNot(const PlacedFlow& flow, const Tier& tier) const;
  std::string Comparison(const PlacedFlow& flow, const Room& room) const;

  const TierList& tiers_;
  Mover& mover_;
  absl::flat_hash_map<const void*, Standing> standings_;  // By place.

  // Of the latest round.
  absl::Time now_;
  float seconds_ = 0;               // Since the one before, run or skipped.
  float skipped_seconds_ = 0;       // Before those.
  std::vector<PlacedFlow*> flows_;  // Null if it has gone.
  std::vector<Observation> observations_;
  std::vector<std::pair<const void*, PortId>> nics_;  // The place of each, and one of its ports.
  absl::flat_hash_map<PortId, uint16_t> nic_indices_;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_PLACEMENT_PLACER_H_
