// Says in words which frames the programs leave to the workers although they have the flow. It
// follows bpf/parse.h, as far as a frame's bytes can tell.

#ifndef FLOWTIER_OFFLOAD_BPF_PASSED_DOWN_H_
#define FLOWTIER_OFFLOAD_BPF_PASSED_DOWN_H_

#include <optional>
#include <string>

#include "datapath/packet/packet.h"
#include "datapath/translate/flow.h"

namespace flowtier {

// As Tier::WhyPassedDown.
std::optional<std::string> WhyProgramsPassDown(const Packet& packet, const FlowKey& key,
                                               const Flow& flow);

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_BPF_PASSED_DOWN_H_
