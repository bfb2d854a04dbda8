// What to assume of the packets that a flow is made for before any has come.

#ifndef FLOWTIER_CONTROLLER_PLACEMENT_USUAL_PACKETS_H_
#define FLOWTIER_CONTROLLER_PLACEMENT_USUAL_PACKETS_H_

#include <linux/if_ether.h>

#include <algorithm>
#include <array>

#include "absl/container/inlined_vector.h"
#include "datapath/translate/flow.h"

namespace flowtier {

// Of the fields that a flow may need beyond its rule's. In all others, the usual value is zero.
inline constexpr std::array kOpenFields = {Field::kEthType, Field::kIpProto, Field::kIpTtl};

inline absl::InlinedVector<int, 3> UsualValues(Field field, const FlowKey& key) {
  if (field == Field::kEthType) return {ETH_P_IP, ETH_P_IPV6, ETH_P_ARP};
  if (field == Field::kIpTtl) return {64};
  if (!Meets(key, Prerequisite::kIp)) return {};
  return {IPPROTO_TCP, IPPROTO_UDP,
          Meets(key, Prerequisite::kIpv4) ? int{IPPROTO_ICMP} : IPPROTO_ICMPV6};
}

// Those of addresses and ports, which have no usual value.
inline const FlowKey& IdentifyingBits() {
  static const FlowKey kBits = [] {
    using enum Field;
    FlowKey bits;
    for (const Field field :
         {kEthSrc, kEthDst, kIpv4Src, kIpv4Dst, kIpv6Src, kIpv6Dst, kTpSrc, kTpDst})
      bits |= Describe(field).Mask();
    return bits;
  }();
  return kBits;
}

// Whether a flow would be for some made-up address or connection, rather than for the usual
// packets.
inline bool IsArbitrary(const Verdict& verdict, const FlowKey& region) {
  if (verdict.IsStaged()) return true;
  if (verdict.dependencies &&
      (!verdict.dependencies->state.empty() || !verdict.dependencies->learned.empty()))
    return true;
  const FlowKey beyond = verdict.basis->consulted & ~region;
  if ((beyond.tun_id | beyond.tun_src) != 0) return true;
  return (beyond & IdentifyingBits()).Any();
}

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_PLACEMENT_USUAL_PACKETS_H_
