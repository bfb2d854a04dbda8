// Workload: a scenario's rules, and the packets that meet them. It is the same in every run.

#ifndef FLOWTIER_TOOLS_BENCH_PLAN_WORKLOAD_H_
#define FLOWTIER_TOOLS_BENCH_PLAN_WORKLOAD_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tools/bench/plan/edge_workloads.h"
#include "tools/bench/plan/scenario.h"
#include "tools/bench/plan/wire_layout.h"
#include "tools/frames/frames.h"

namespace flowtier::bench {

// The switch's ports, as rules number them.
enum PortRole : uint8_t { kIn = 1, kOut, kGuest, kTunnel = kGuest };

struct Workload {
  std::string rules;                  // One a line, for flowtier and Open vSwitch alike.
  std::vector<ft_wire_packet> trace;  // Its length is a power of two.
  std::string first_match;            // Of the rule that takes the first packet to kOut.
  std::vector<Frame> replies;         // For nat: one for each connection, which establishes it.
  std::vector<Prefix> prefixes;       // For route and block: what the rules are for.
};

absl::StatusOr<Workload> MakeWorkload(const Scenario& scenario);

// For the last hop.
std::string ActionsFor(Action action);

}  // namespace flowtier::bench

#endif  // FLOWTIER_TOOLS_BENCH_PLAN_WORKLOAD_H_
