// A flow's steps in the form that the BPF programs run.

#ifndef FLOWTIER_OFFLOAD_BPF_STEPS_H_
#define FLOWTIER_OFFLOAD_BPF_STEPS_H_

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "bpf/layout.h"
#include "datapath/translate/flow.h"

namespace flowtier {

// Whether the programs have all the actions that the flow needs, and if not, which they lack.
absl::Status CanEncodeSteps(const Flow& flow);

// At least one step, not yet linked or given its stage's index, and then an ft_encap for each
// tunnel among them. `hooks` is FT_RUN_AT_XDP, FT_RUN_AT_TC or both.
std::vector<ft_step> EncodeSteps(const Flow& flow, uint8_t hooks);

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_BPF_STEPS_H_
