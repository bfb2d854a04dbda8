// Workload: a scenario's rules, and the packets that meet them. It is the same in every run.

#ifndef FLOWTIER_TOOLS_BENCH_PLAN_WORKLOAD_H_
#define FLOWTIER_TOOLS_BENCH_PLAN_WORKLOAD_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tools/bench/plan/edge_workloads.h"
#include "tools/bench/plan/scenario.h"
#include "tools/bench/plan/stateful_workloads.h"
#include "tools/bench/wire_layout.h"
#include "tools/frames/frames.h"

namespace flowtier::bench {

// The switch's ports, as rules number them.
enum PortRole : uint8_t { kIn = 1, kOut, kGuest, kTunnel = kGuest };

struct Workload {
  std::string rules;                  // One a line, for flowtier and Open vSwitch alike.
  std::string groups;                 // Likewise. The rules refer to them.
  std::string nftables;               // For a stateful action: the same policy for a Linux router.
  std::string ovn;                    // For some of those, the same for OVN.
  std::vector<ft_wire_packet> trace;  // Its length is a power of two.
  std::string first_match;            // Of the rule that takes the first packet to kOut.
  std::vector<Frame> replies;         // For nat: one for each connection, which establishes it.
  std::vector<Prefix> prefixes;       // For route and block: what the rules are for.
  std::vector<Prefix> exceptions;     // For block-except: let in before those are looked at.
  uint32_t connections = 0;           // The most that a subject has to track at once.
  int back_ends = 0;  // How many addresses destination NAT shares the connections between.
};

absl::StatusOr<Workload> MakeWorkload(const Scenario& scenario);

// For the last hop.
std::string ActionsFor(Action action, uint32_t flow = 0);

ft_wire_framing FramingOf(Layer layer);

}  // namespace flowtier::bench

#endif  // FLOWTIER_TOOLS_BENCH_PLAN_WORKLOAD_H_
