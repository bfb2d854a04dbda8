// What flower and its actions can do exactly, in software and on NICs. Pure functions.

#ifndef FLOWTIER_OFFLOAD_FLOWER_FIT_H_
#define FLOWTIER_OFFLOAD_FLOWER_FIT_H_

#include "absl/status/status.h"
#include "datapath/translate/flow.h"
#include "offload/port_state.h"

namespace flowtier {

// MaskRefiners. They add the bits that a filter has to match on anyway, such as how many tags there
// are, so that one filter covers the whole of its flow.
FlowKey RefineForTc(const FlowKey& key, const Verdict& verdict);
FlowKey RefineForHw(const FlowKey& key, const Verdict& verdict);

// The software filters that a flow belongs among.
ft_flower_class ClassOf(const Flow& flow);

// Whether the flow can be a filter that does just what it does, and if not, why.
absl::Status FitsTc(const Flow& flow, const PortStates& ports);
absl::Status FitsHw(const Flow& flow, const PortStates& ports);

// Whether `bits` has some of the IP addresses of a packet with this key.
bool HasIpAddressBits(const FlowKey& bits, const FlowKey& key);

// Who sends the packets of a flow from this tunnel.
IpAddress SenderOf(const TunnelSpec& tunnel, const FlowKey& key);

inline constexpr uint8_t kEcnBits = 3;

// The ECN bits that a tunnel's sender gives the outer header (RFC 6040, as Linux has it).
constexpr uint8_t OuterEcn(uint8_t inner_tos) {
  constexpr uint8_t kEct0 = 2;
  return (inner_tos & kEcnBits) == kEcnBits ? kEct0 : inner_tos & kEcnBits;
}

// Intel's ice cannot match on them: Linux 6.12's refuses them, and 6.1's ignores them.
inline bool TakesFragmentFlags(const NicState& nic) { return nic.driver != "ice"; }

// The longest frame, without its outer VLAN tag, that all of the flow's outputs can take.
uint32_t LongestFrame(const Flow& flow, const PortStates& ports);

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_FLOWER_FIT_H_
