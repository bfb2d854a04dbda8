// PlacedFlow: where a flow runs, where it is going, and what stands in its way.

#ifndef FLOWTIER_CONTROLLER_PLACEMENT_PLACED_FLOW_H_
#define FLOWTIER_CONTROLLER_PLACEMENT_PLACED_FLOW_H_

#include <array>
#include <memory>
#include <optional>
#include <vector>

#include "absl/time/time.h"
#include "controller/placement/policy.h"
#include "offload/tier.h"

namespace flowtier {

// For each tier, why a flow is not to be put there at once.
class Failures {
 public:
  // Two that are not the tier's own words.
  static const absl::Status& BeingInstalled() {
    static const auto* const kStatus =
        new absl::Status(absl::UnavailableError("it is being installed"));
    return *kStatus;
  }
  static const absl::Status& MustCompete() {
    static const auto* const kStatus = new absl::Status(absl::ResourceExhaustedError(""));
    return *kStatus;
  }

  absl::Status& operator[](TierKind tier) { return by_tier_[static_cast<size_t>(tier) - 1]; }
  const absl::Status& operator[](TierKind tier) const {
    return by_tier_[static_cast<size_t>(tier) - 1];
  }

 private:
  std::array<absl::Status, kAllTiers.size() - 1> by_tier_;
};

struct PlacedFlow {
  struct Pending {
    TierKind tier;
    std::unique_ptr<Tier::Entry> entry;
  };

  FlowPtr flow;
  Counts counts;
  uint64_t packets_in_stages = 0;  // Those that a flattened flow would have had, were it running.
  absl::Time last_packet;          // By what has been counted.

  // The Mover's. What each round needs of the flow is copied here, to save following pointers.
  TierKind tier = TierKind::kUser;
  TierSet accepted;
  std::optional<TierKind> pin;
  bool waiting = false;  // For room that a departure is about to make.
  PortId port{};
  const FlowKey* mask = nullptr;
  std::unique_ptr<Tier::Entry> entry;  // Null in `user`.
  std::vector<Pending> pending;        // In slow tiers.
  Failures failures;
  std::shared_ptr<Counts> drained;  // By its former entries, since the last harvest.

  // The Placer's.
  RateMeter meter;
  uint64_t metered_packets = 0;
  uint8_t retry_seconds = 1;  // After the next failure. A success resets it.
  uint32_t observation = 0;   // Its index in the latest round that had it.
  std::optional<absl::Time> retry_at;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_PLACEMENT_PLACED_FLOW_H_
