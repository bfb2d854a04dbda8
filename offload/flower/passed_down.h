// Says in words which frames are kept from their `tc` flows and left to the workers. It follows
// bpf/flower_gates.h, as far as a frame's bytes can tell.

#ifndef FLOWTIER_OFFLOAD_FLOWER_PASSED_DOWN_H_
#define FLOWTIER_OFFLOAD_FLOWER_PASSED_DOWN_H_

#include <optional>
#include <string>

#include "datapath/packet/packet.h"
#include "datapath/translate/flow.h"
#include "offload/port_state.h"

namespace flowtier {

// As Tier::WhyPassedDown.
std::optional<std::string> WhyKeptFromFlower(const Packet& packet, const FlowKey& key,
                                             const Flow& flow, const PortStates& ports);

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_FLOWER_PASSED_DOWN_H_
