// Runs flowtier's policy and its rivals on the same simulated traffic.

#ifndef FLOWTIER_CONTROLLER_PLACEMENT_SIMULATION_CONTEST_H_
#define FLOWTIER_CONTROLLER_PLACEMENT_SIMULATION_CONTEST_H_

#include <cstddef>
#include <cstdint>

#include "controller/placement/simulation/model.h"
#include "controller/placement/simulation/traffic.h"

namespace flowtier::simulation {

struct Scenario {
  Pattern pattern = Pattern::kSteady;
  Hardware hardware;
  uint32_t senders = 10'000;
  int warm_up_seconds = 40;
  int seconds = 60;  // After that.
  uint64_t seed = 1;
};

struct Results {
  Score flowtier;
  // A flow in use takes any free room, and keeps it until it is idle.
  Score first_come;
  // The same, and every 3 seconds swaps each resident for any flow that had more packets in them.
  Score periodic_swap;
  // Each second's busiest flows, known in advance and moved in no time.
  Score hindsight;

  // flowtier's slowest round, by the wall clock: reading the meters and planning.
  double round_seconds = 0;
  size_t most_flows = 0;
};

Results RunContest(const Scenario& scenario);

}  // namespace flowtier::simulation

#endif  // FLOWTIER_CONTROLLER_PLACEMENT_SIMULATION_CONTEST_H_
