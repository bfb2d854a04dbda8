// How many packets each of a switch's tiers has carried.

#ifndef FLOWTIER_TESTS_LAB_TIER_PACKETS_H_
#define FLOWTIER_TESTS_LAB_TIER_PACKETS_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace flowtier::lab {

struct TierPackets {
  uint64_t In(const std::string& tier) const {
    return by_tier.contains(tier) ? by_tier.at(tier) : 0;
  }

  uint64_t Total() const {
    uint64_t total = 0;
    for (const auto& [tier, packets] : by_tier) total += packets;
    return total;
  }

  double Percent(const std::string& tier) const {
    return In(tier) == 0 ? 0 : 100 * static_cast<double>(In(tier)) / static_cast<double>(Total());
  }

  // "user 0.02%, xdp 99.98%", or "-" without any packets.
  std::string FormatShares() const {
    std::vector<std::string> shares;
    for (const auto& [tier, packets] : by_tier) {
      if (packets > 0) shares.push_back(absl::StrFormat("%s %.2f%%", tier, Percent(tier)));
    }
    return shares.empty() ? "-" : absl::StrJoin(shares, ", ");
  }

  TierPackets& operator+=(const TierPackets& more) {
    for (const auto& [tier, packets] : more.by_tier) by_tier[tier] += packets;
    return *this;
  }

  friend TierPackets operator-(TierPackets later, const TierPackets& earlier) {
    for (const auto& [tier, packets] : earlier.by_tier) later.by_tier[tier] -= packets;
    return later;
  }

  std::map<std::string, uint64_t> by_tier;
};

}  // namespace flowtier::lab

#endif  // FLOWTIER_TESTS_LAB_TIER_PACKETS_H_
