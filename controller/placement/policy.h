// The placement policy: a pure function from what has been observed to moves.
//
// Places are filled from the fastest down: each NIC, the BPF table, then `tc`. A flow's worth to a
// place is the processor time that it saves there, against the next tier that would take it. Free
// room goes to the worthiest. A full place swaps a resident for a challenger only if the least that
// the challenger is worth beats the most that the resident is, by a margin. Chance alone thus moves
// nothing, and no number of one-packet flows displaces any.

#ifndef FLOWTIER_CONTROLLER_PLACEMENT_POLICY_H_
#define FLOWTIER_CONTROLLER_PLACEMENT_POLICY_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/types/span.h"
#include "controller/placement/rate_meter.h"
#include "datapath/model/types.h"
#include "offload/room.h"
#include "offload/tier_traits.h"

namespace flowtier {

inline constexpr float kRoundSeconds = 0.5;

class TierSet {
 public:
  void Add(TierKind tier) { bits_ |= Bit(tier); }
  bool Has(TierKind tier) const { return (bits_ & Bit(tier)) != 0; }

 private:
  static uint8_t Bit(TierKind tier) { return 1 << static_cast<int>(tier); }

  uint8_t bits_ = 0;
};

// Of one flow.
struct Observation {
  const void* mask = nullptr;  // Tells the masks of a port apart.
  Rate rate;
  PortId port{};
  uint16_t nic = 0;                 // Its room, if the hardware is open to it or has it.
  TierKind tier = TierKind::kUser;  // Where it is, or is on its way to.
  bool moving = false;              // Or not yet measured where it is. Such a flow is left alone.
  TierSet open;                     // The tiers that would take it, given room.
  std::optional<TierKind> pin;
};

// By place. The hardware's has a room for each NIC, and any other one at most.
using Places = PerTier<std::vector<Room>>;

struct Move {
  uint32_t flow;  // Its index among the observations.
  TierKind to;

  friend bool operator==(Move, Move) = default;
};

// How a place stood in a round.
struct Standing {
  std::optional<float> coldest;  // The rate of its least worthy resident that can be displaced.
  bool all_pinned = false;
};

struct Plan {
  // Each place's departures come before its arrivals, and its worthiest arrivals first.
  std::vector<Move> moves;
  PerTier<std::vector<Standing>> standings;  // Of each of the Places.
};

Plan PlanMoves(const Places& places, absl::Span<const Observation> flows);

// Whether a new flow may go to a place at once, rather than compete in the next round.
bool AdmitsAtOnce(const Room& room);

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_PLACEMENT_POLICY_H_
