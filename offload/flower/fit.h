// What flower and its actions can do exactly, in software and on NICs. Pure functions.

#ifndef FLOWTIER_OFFLOAD_FLOWER_FIT_H_
#define FLOWTIER_OFFLOAD_FLOWER_FIT_H_

#include "absl/status/status.h"
#include "datapath/flow.h"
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

// The longest frame, without its outer VLAN tag, that all of the flow's outputs can take.
uint32_t LongestFrame(const Flow& flow, const PortStates& ports);

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_FLOWER_FIT_H_
