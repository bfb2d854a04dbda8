// Runs scenarios on a machine whose speed drifts.
//
// Rates can move severalfold from one minute to the next, so a scenario's subjects take turns,
// round by round, and each is judged by its ratio to another within the same round.

#ifndef FLOWTIER_TOOLS_BENCH_RUNNER_RUNNER_H_
#define FLOWTIER_TOOLS_BENCH_RUNNER_RUNNER_H_

#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "tools/bench/runner/results.h"

namespace flowtier::bench {

struct RunOptions {
  int rounds = 3;
  double seconds = 0.2;              // Of each measurement.
  std::vector<std::string> devices;  // See Outside: in, out and perhaps the guest's.
  std::string baseline_daemon;  // If set, another build's flowtierd is a subject of every scenario.
};

// Told what is about to be done.
using Progress = absl::FunctionRef<void(const std::string&)>;

// Fails, before anything is run, on a scenario that could not be.
absl::Status CheckRunnable(const Scenario& scenario, const RunOptions& options);

// A subject that cannot run, or goes wrong, is noted as such and holds up no other.
absl::StatusOr<Outcome> RunScenario(const Scenario& scenario, const RunOptions& options,
                                    Progress progress);

}  // namespace flowtier::bench

#endif  // FLOWTIER_TOOLS_BENCH_RUNNER_RUNNER_H_
