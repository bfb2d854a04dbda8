// The `xdp` and `tc-bpf` tiers. They share one table, in which each flow says where it may run.

#ifndef FLOWTIER_OFFLOAD_BPF_TIERS_H_
#define FLOWTIER_OFFLOAD_BPF_TIERS_H_

#include <memory>

#include "offload/bpf/table.h"
#include "offload/port_state.h"
#include "offload/tier.h"

namespace flowtier {

// All of these must outlive the tier. Every port of a flow that it is asked about is in `ports`.
struct BpfTierParts {
  BpfTable& table;
  const PortStates& ports;
};

// With `tc_may_help`, the tc program runs a flow for the frames that XDP has to pass on, such as
// jumbo frames. Otherwise they go to the workers.
std::unique_ptr<Tier> MakeXdpTier(BpfTierParts parts, bool tc_may_help);
std::unique_ptr<Tier> MakeTcBpfTier(BpfTierParts parts);

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_BPF_TIERS_H_
