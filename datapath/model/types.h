// Small value types that every layer speaks.

#ifndef FLOWTIER_DATAPATH_MODEL_TYPES_H_
#define FLOWTIER_DATAPATH_MODEL_TYPES_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/strings/string_view.h"

namespace flowtier {

// What rules call a port. It belongs to a bridge, and may name a port that does not exist.
enum class PortNumber : uint16_t {};
inline constexpr PortNumber kMaxPortNumber{0xfeff};
inline constexpr PortNumber kControllerPort{0xfffd};  // Where a controller's packets come from.
inline constexpr PortNumber kLocalPort{0xfffe};       // Open vSwitch's LOCAL.
inline constexpr PortNumber kNoPort{0xffff};          // The ingress port of a packet that has none.

// What flows and tiers call a port: a small index, unique in the switch. Zero is no port.
enum class PortId : uint16_t {};

constexpr uint16_t Raw(PortNumber number) { return static_cast<uint16_t>(number); }
constexpr uint16_t Raw(PortId id) { return static_cast<uint16_t>(id); }

using MacAddress = std::array<uint8_t, 6>;

// A port's part in VLANs, for `normal`.
// The values are the API's.
enum class Snooping : uint8_t { kOff, kOn, kStrict };

struct PortVlans {
  std::optional<uint16_t> tag;  // The VLAN that is untagged there.
  std::vector<uint16_t>
      trunks;  // In order. With a tag and none, it is an access port; with neither, it has all.

  bool IsAccess() const { return tag && trunks.empty(); }
  bool Carries(uint16_t vlan) const {
    return tag == vlan || (trunks.empty() ? !tag : std::ranges::binary_search(trunks, vlan));
  }

  friend bool operator==(const PortVlans&, const PortVlans&) = default;
};

// What a packet gets if it enters a bridge, or goes to a table, and no rule there matches. The
// values are the API's.
enum class TableMiss : uint8_t { kDrop, kController, kNormal };

// The places that run flows, fastest first. The values are the API's.
enum class TierKind : uint8_t { kHw = 1, kXdp, kTcBpf, kTc, kUser };
inline constexpr std::array kAllTiers = {TierKind::kHw, TierKind::kXdp, TierKind::kTcBpf,
                                         TierKind::kTc, TierKind::kUser};

constexpr const char* TierName(TierKind tier) {
  constexpr std::array kNames = {"hw", "xdp", "tc-bpf", "tc", "user"};
  return kNames[static_cast<int>(tier) - 1];
}

inline std::optional<TierKind> FindTier(absl::string_view name) {
  for (TierKind tier : kAllTiers) {
    if (name == TierName(tier)) return tier;
  }
  return std::nullopt;
}

// Wire packets and their bytes, from the Ethernet header on.
struct Counts {
  uint64_t packets = 0;
  uint64_t bytes = 0;

  Counts& operator+=(Counts other) {
    return *this = {packets + other.packets, bytes + other.bytes};
  }
  friend Counts operator-(Counts a, Counts b) { return {a.packets - b.packets, a.bytes - b.bytes}; }
  friend bool operator==(Counts, Counts) = default;

  // Whether it has more than an earlier reading, and less of nothing.
  bool Exceeds(Counts other) const {
    return *this != other && packets >= other.packets && bytes >= other.bytes;
  }
};

// As front ends show them.
struct PortStatistics {
  Counts received;
  Counts sent;
  uint64_t receive_drops = 0;
  uint64_t send_drops = 0;
  uint64_t receive_errors = 0;
  uint64_t send_errors = 0;
};

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_MODEL_TYPES_H_
