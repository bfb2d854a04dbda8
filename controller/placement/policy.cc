#include "controller/placement/policy.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "absl/container/flat_hash_map.h"

namespace flowtier {
namespace {

constexpr TierKind kUser = TierKind::kUser;

// By how much a challenger must beat a resident. It is small, as their rates allow for noise.
constexpr float kMargin = 1.02;
// A swap leaves the place empty while the challenger is added, and must make up for it this soon.
constexpr float kPaybackSeconds = 5;
// How much work a place may have waiting. New flows get only half, so that however many come, each
// round can add its worthiest.
constexpr float kBacklogSeconds = 2 * kRoundSeconds;
// The controller's own time for a round's moves is bounded too.
constexpr size_t kMostArrivals = 1 << 15;

// How many more flows fit into a backlog of this length. An idle place takes one, however slow.
size_t Budget(const Room& room, float seconds) {
  const float fit = std::min<float>(seconds / room.insertion_seconds, 1e9);
  const size_t limit = std::max<size_t>(fit, 1);
  return limit > room.backlog ? limit - room.backlog : 0;
}

struct Claim {
  bool pinned;
  float worth;
  uint32_t flow;

  friend auto operator<=>(const Claim&, const Claim&) = default;
};

// Keeps the first `count` in this order, sorted.
template <typename Order>
void KeepFirst(std::vector<Claim>& claims, size_t count, Order order) {
  if (count < claims.size() / 256) {
    std::ranges::partial_sort(claims, claims.begin() + count, order);  // About one pass.
  } else if (count < claims.size()) {
    std::ranges::nth_element(claims, claims.begin() + count, order);
  }
  claims.resize(std::min(count, claims.size()));
  std::ranges::sort(claims, order);
}

struct Contest {
  std::vector<Claim> residents;
  std::vector<Claim> challengers;
};

class Planner {
 public:
  explicit Planner(absl::Span<const Observation> flows) : flows_(flows) {
    tiers_.reserve(flows.size());
    for (const Observation& flow : flows) tiers_.push_back(flow.tier);
  }

  // Settles the places of one kind. Those that are faster must have been.
  std::vector<Standing> Fill(TierKind place, absl::Span<const Room> rooms) {
    std::vector<Contest> contests(rooms.size());
    std::vector<Standing> standings;
    if (rooms.empty()) return standings;
    for (size_t i = 0; i < rooms.size(); ++i) contests[i].residents.reserve(rooms[i].used);
    for (uint32_t i = 0; i < flows_.size(); ++i) {
      const size_t which = TraitsOf(place).hardware ? flows_[i].nic : 0;
      Enter(i, place, rooms[which], contests[which]);
    }
    for (size_t i = 0; i < rooms.size(); ++i) {
      standings.push_back(Decide(place, rooms[i], contests[i]));
    }
    return standings;
  }

  // Slower destinations first, since those moves make the room for the others.
  std::vector<Move> Moves() && {
    std::erase_if(moves_, [&](Move move) { return tiers_[move.flow] != move.to; });
    std::ranges::stable_sort(moves_, std::greater(), [](Move move) { return PlaceOf(move.to); });
    return std::move(moves_);
  }

 private:
  // The tier that it would have in a place: the one that it is pinned to, or else the fastest.
  static TierKind TierIn(TierKind place, const Observation& flow) {
    const auto open_there = [&](TierKind tier) {
      return PlaceOf(tier) == place && flow.open.Has(tier);
    };
    if (flow.pin && open_there(*flow.pin)) return *flow.pin;
    const auto fastest = std::ranges::find_if(kAllTiers, open_there);
    return fastest != kAllTiers.end() ? *fastest : place;
  }

  // For each packet.
  static float Saving(TierKind tier, const Observation& flow) {
    const auto next = std::ranges::find_if(kTierTraits, [&](const TierTraits& slower) {
      return slower.kind == kUser || (slower.place > PlaceOf(tier) && flow.open.Has(slower.kind));
    });
    return next->cost - TraitsOf(tier).cost;
  }

  void Enter(uint32_t index, TierKind place, const Room& room, Contest& contest) const {
    const Observation& flow = flows_[index];
    if (flow.moving) return;
    const TierKind now = tiers_[index];
    if (PlaceOf(now) == place) {
      contest.residents.push_back({flow.pin == now, flow.rate.most * Saving(now, flow), index});
      return;
    }
    const TierKind tier = TierIn(place, flow);
    const bool pinned = flow.pin == tier;
    const bool pinned_lower = flow.pin && PlaceOf(*flow.pin) > place && flow.open.Has(*flow.pin);
    if (!flow.open.Has(tier) || !(pinned || (now > place && !pinned_lower))) return;
    if (!pinned && flow.rate.least == 0 && room.Free() == 0) return;
    // Those that are not sure to be worth anything get only free room, the busier first.
    const float worth =
        flow.rate.least > 0 ? flow.rate.least * Saving(tier, flow) : -1 / (1 + flow.rate.likely);
    contest.challengers.push_back({pinned, worth, index});
  }

  Standing Decide(TierKind place, const Room& room, Contest& contest) {
    auto& [residents, challengers] = contest;
    size_t free = room.Free();
    if (room.masks_per_port < FT_MAX_MASKS) free += LimitMasks(room.masks_per_port, contest);

    const size_t arrivals =
        std::min({Budget(room, kBacklogSeconds), kMostArrivals, room.Free() + room.most_swaps});
    KeepFirst(challengers, arrivals, std::greater());
    KeepFirst(residents, challengers.size() + 1, std::less());
    const float margin = kMargin * (1 + room.insertion_seconds / kPaybackSeconds);
    auto coldest = residents.begin();
    for (const Claim& challenger : challengers) {
      if (free > 0) {
        --free;
      } else if (coldest != residents.end() &&
                 challenger > Claim{coldest->pinned, coldest->worth * margin, UINT32_MAX}) {
        Send(coldest++->flow, kUser);
      } else {
        break;
      }
      Send(challenger.flow, TierIn(place, flows_[challenger.flow]));
    }
    if (coldest == residents.end()) return {};
    return {.coldest = flows_[coldest->flow].rate.most, .all_pinned = coldest->pinned};
  }

  // Masks compete for a port's budget as flows do for room, each worth the sum of its flows. Takes
  // the losers' flows out of the contest, and returns how many places that frees.
  size_t LimitMasks(size_t budget, Contest& contest) {
    struct Mask {
      bool pinned = false;
      float worth = 0;
      bool held = false;

      auto operator<=>(const Mask&) const = default;
    };
    absl::flat_hash_map<PortId, absl::flat_hash_map<const void*, Mask>> ports;
    const auto mask_of = [&](const Claim& claim) -> Mask& {
      return ports[flows_[claim.flow].port][flows_[claim.flow].mask];
    };
    const auto add = [&](const Claim& claim, bool held) {
      Mask& mask = mask_of(claim);
      mask = {mask.pinned || claim.pinned,
              mask.worth + std::max(claim.worth, 0.0F) * (held ? kMargin : 1), mask.held || held};
    };
    for (const Claim& claim : contest.residents) add(claim, true);
    for (const Claim& claim : contest.challengers) add(claim, false);

    for (auto& [port, masks] : ports) {
      while (masks.size() > budget) {
        masks.erase(std::ranges::min_element(masks, {}, [](const auto& it) { return it.second; }));
      }
    }
    const auto lost = [&](const Claim& claim) {
      return !ports[flows_[claim.flow].port].contains(flows_[claim.flow].mask);
    };
    std::erase_if(contest.challengers, lost);
    for (const Claim& claim : contest.residents) {
      if (lost(claim)) Send(claim.flow, kUser);
    }
    return std::erase_if(contest.residents, lost);
  }

  // An evicted flow is sent to `user`, and may yet win a place on its way there.
  void Send(uint32_t flow, TierKind to) {
    tiers_[flow] = to;
    moves_.push_back({flow, to});
  }

  const absl::Span<const Observation> flows_;
  std::vector<TierKind> tiers_;  // After the moves so far.
  std::vector<Move> moves_;
};

}  // namespace

Plan PlanMoves(const Places& places, absl::Span<const Observation> flows) {
  Planner planner(flows);
  Plan plan;
  for (const TierKind place : kAllTiers) plan.standings[place] = planner.Fill(place, places[place]);
  plan.moves = std::move(planner).Moves();
  return plan;
}

bool AdmitsAtOnce(const Room& room) {
  return room.Free() > 0 && Budget(room, kBacklogSeconds / 2) > 0;
}

}  // namespace flowtier
