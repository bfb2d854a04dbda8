// Which scenarios a run has: the default ones, or every combination of some settings.

#ifndef FLOWTIER_TOOLS_BENCH_PLAN_PLAN_H_
#define FLOWTIER_TOOLS_BENCH_PLAN_PLAN_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tools/bench/plan/scenario.h"

namespace flowtier::bench {

// An empty list leaves that setting at its default.
struct Sweep {
  std::vector<Measure> measures;
  std::vector<Topology> topologies;
  std::vector<uint32_t> flows;
  std::vector<Layer> layers;
  std::vector<uint32_t> frame_bytes;
  std::vector<Traffic> traffic;
  std::vector<Action> actions;
  std::vector<bool> tap_offloads;
  std::vector<uint32_t> offered;
  std::vector<std::string> classbench;
  std::vector<int> queues;
  std::vector<int> cores;
  std::vector<std::string> subjects;

  friend bool operator==(const Sweep&, const Sweep&) = default;
};

// With nothing set, a little of everything. `cpus` is how many processors there are to use.
absl::StatusOr<std::vector<Scenario>> Plan(const Sweep& sweep, int cpus);

}  // namespace flowtier::bench

#endif  // FLOWTIER_TOOLS_BENCH_PLAN_PLAN_H_
