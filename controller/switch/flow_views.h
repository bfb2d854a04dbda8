// FlowViewer: describes flows, and explains what becomes of a packet. It changes nothing.

#ifndef FLOWTIER_CONTROLLER_SWITCH_FLOW_VIEWS_H_
#define FLOWTIER_CONTROLLER_SWITCH_FLOW_VIEWS_H_

#include <optional>
#include <string>
#include <vector>

#include "controller/flows/flow_table.h"
#include "controller/switch/views.h"
#include "datapath/packet/packet.h"

namespace flowtier {

struct FlowQuery {
  std::string bridge;  // Empty means all.
  std::optional<TierKind> tier;
  size_t limit = 0;  // Zero means all.
  bool by_rate = false;
};

// For as long as the controller's lock is held.
struct FlowViewer {
  static constexpr size_t kMostListed = 1 << 21;

  const FlowTable& flows;
  const WholeTables& whole_tables;
  const Pipeline& pipeline;
  const PortStates& ports;
  absl::Time now;

  // Without the refusals, which a flow that has gone is not to be asked about.
  FlowView ViewGone(const FlowStatus& status) const;
  FlowView View(const FlowStatus& status) const;

  // `packet` is null if only the key is known.
  Explanation Explain(Upcall upcall, const Packet* packet,
                      absl::Span<const uint32_t> ct_next) const;
  // The flow that a translation would make, in the tier that it would go to.
  FlowStatus Imagine(const FlowKey& key, Translation translation) const;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_SWITCH_FLOW_VIEWS_H_
