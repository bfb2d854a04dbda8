// What sets each tier apart, as far as the controller needs to know. It decides by these traits,
// and never by which tier it is. Only `user`, where every flow starts, is known to it by name.

#ifndef FLOWTIER_OFFLOAD_TIER_TRAITS_H_
#define FLOWTIER_OFFLOAD_TIER_TRAITS_H_

#include <algorithm>
#include <array>
#include <cstdint>

#include "bpf/layout.h"
#include "datapath/model/types.h"

namespace flowtier {

struct TierTraits {
  TierKind kind;
  // The fastest of the tiers that share its room.
  TierKind place;
  // Roughly what a packet costs the processors, in nanoseconds. Only the proportions matter.
  float cost;

  // It runs in NICs. So each NIC has its own room, counters are refreshed only every second or so,
  // and a request may wait in a driver that holds the kernel's lock on devices.
  bool hardware = false;
  // Its flows must have masks that Tier::RefinerFor has made more specific.
  bool needs_refined_masks = false;
  // Only reading each entry's counters shows that it has carried packets, and counts arrive late.
  bool polls_counters = false;
  // It runs flows that have to do with stages. Any other gets a heavy connection as one flow.
  bool has_stages = false;

  // A port's capture changes which flows it accepts.
  bool affected_by_captures = false;
  // A packet that a whole table serves never reaches it.
  bool behind_whole_tables = false;
  // How a whole table's steps ask to be run there. Zero if it cannot hold one.
  uint8_t whole_table_hook = 0;
};

inline constexpr std::array<TierTraits, kAllTiers.size()> kTierTraits = {{
    {.kind = TierKind::kHw,
     .place = TierKind::kHw,
     .cost = 0,
     .hardware = true,
     .needs_refined_masks = true,
     .polls_counters = true,
     .affected_by_captures = true},
    {.kind = TierKind::kXdp,
     .place = TierKind::kXdp,
     .cost = 150,
     .has_stages = true,
     .whole_table_hook = FT_RUN_AT_XDP},
    {.kind = TierKind::kTcBpf,
     .place = TierKind::kXdp,
     .cost = 450,
     .has_stages = true,
     .whole_table_hook = FT_RUN_AT_TC},
    {.kind = TierKind::kTc,
     .place = TierKind::kTc,
     .cost = 750,
     .needs_refined_masks = true,
     .polls_counters = true,
     .affected_by_captures = true,
     .behind_whole_tables = true},
    {.kind = TierKind::kUser,
     .place = TierKind::kUser,
     .cost = 2500,
     .has_stages = true,
     .behind_whole_tables = true},
}};
static_assert(std::ranges::equal(kTierTraits, kAllTiers, {}, &TierTraits::kind),
              "each tier needs its row, fastest first");
static_assert(std::ranges::count(kTierTraits, true, &TierTraits::hardware) == 1,
              "the placement policy notes one NIC for each flow");

// One value for each tier.
template <typename T>
struct PerTier {
  constexpr T& operator[](TierKind tier) { return values[static_cast<size_t>(tier) - 1]; }
  constexpr const T& operator[](TierKind tier) const {
    return values[static_cast<size_t>(tier) - 1];
  }

  std::array<T, kAllTiers.size()> values{};
};

constexpr const TierTraits& TraitsOf(TierKind tier) {
  return kTierTraits[static_cast<size_t>(tier) - 1];
}

constexpr TierKind PlaceOf(TierKind tier) { return TraitsOf(tier).place; }

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_TIER_TRAITS_H_
