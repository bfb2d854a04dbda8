// Makes a whole packet of what a person asks `explain` about.

#ifndef FLOWTIER_CONTROLLER_SWITCH_EXPLAIN_QUERY_H_
#define FLOWTIER_CONTROLLER_SWITCH_EXPLAIN_QUERY_H_

#include <string>

#include "absl/status/statusor.h"
#include "controller/switch/flow_views.h"

namespace flowtier {

// A packet to explain: a match with the ingress port, or a frame and that port.
struct ExplainQuery {
  std::string bridge;
  Match match;
  std::string frame;
  std::vector<uint32_t> ct_next;  // What each ct(table=) on the way is taken to give.
};

absl::StatusOr<Explanation> Answer(ExplainQuery query, const FlowViewer& viewer);

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_SWITCH_EXPLAIN_QUERY_H_
