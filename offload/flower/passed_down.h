// Says in words which frames the kernel programs keep from their flow's tier and leave to the
// workers. It follows bpf/parse.h and bpf/flower_gates.h, as far as a frame's bytes can tell.

#ifndef FLOWTIER_OFFLOAD_FLOWER_PASSED_DOWN_H_
#define FLOWTIER_OFFLOAD_FLOWER_PASSED_DOWN_H_

#include <optional>
#include <string>

#include "datapath/packet/packet.h"
#include "datapath/translate/flow.h"
#include "offload/port_state.h"

namespace flowtier {

// What kind of frame it is, or unset if the tier runs it. `packet` has been parsed into `key`.
std::optional<std::string> WhyPassedDown(const Packet& packet, const FlowKey& key, const Flow& flow,
                                         TierKind tier, const PortStates& ports);

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_FLOWER_PASSED_DOWN_H_
