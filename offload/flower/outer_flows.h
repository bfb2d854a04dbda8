// OuterFlows: what an underlay port's rules do with the outer packets of its tunnels.
//
// In software an outer packet is switched first, and is decapsulated only if its port's rules give
// it to the host. A NIC decapsulates at once. So it may have a flow from a tunnel only while those
// rules would give the host all of that flow's outer packets, and the packets count for them too.

#ifndef FLOWTIER_OFFLOAD_FLOWER_OUTER_FLOWS_H_
#define FLOWTIER_OFFLOAD_FLOWER_OUTER_FLOWS_H_

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "datapath/translate/flow.h"
#include "datapath/translate/pipeline.h"
#include "offload/port_state.h"

namespace flowtier {

struct OuterFlow {
  PortId underlay;
  Verdict verdict;
  uint32_t header_bytes;  // Before the inner frame.
};

class OuterFlows {
 public:
  // The same object for as long as the same rules match. An error says why there is none.
  using Answer = absl::StatusOr<std::shared_ptr<const OuterFlow>>;

  explicit OuterFlows(const PortStates& ports) : ports_(ports) {}

  // For a flow from a tunnel port.
  Answer Find(const Flow& inner);

  // Before any Find. Returns the tunnel ports for which an answer has changed.
  std::vector<PortId> SetPipeline(const Pipeline& pipeline);

 private:
  using Source = std::pair<PortId, IpAddress>;  // A tunnel port, and the remote that sends to it.

  Answer Translate(const Source& source) const;

  const PortStates& ports_;
  const Pipeline* pipeline_ = nullptr;
  absl::flat_hash_map<Source, Answer> answers_;
  size_t prune_at_ = 0;
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_FLOWER_OUTER_FLOWS_H_
