// The placement benchmark: the real policy and its rivals, on a simulated clock.

#include <iostream>
#include <vector>

#include "CLI/CLI.hpp"
#include "absl/strings/str_format.h"
#include "controller/placement/simulation/contest.h"

namespace flowtier::simulation {
namespace {

void Report(const Scenario& scenario) {
  const Results results = RunContest(scenario);
  std::cout << absl::StreamFormat("\n%s traffic of %d senders; room for %d in hw and %d in bpf\n",
                                  PatternName(scenario.pattern), scenario.senders,
                                  scenario.hardware.nic_flows, scenario.hardware.bpf_flows);
  std::cout << "                     hw     bpf    user   of hindsight   moves/s into hw\n";
  const auto row = [&](const char* name, const Score& score) {
    const double percent = 100 / score.Total();
    std::cout << absl::StreamFormat("  %-14s %5.1f%%  %5.1f%%  %5.1f%%  %12.1f%%  %16.1f\n", name,
                                    score.hw * percent, score.bpf * percent, score.user * percent,
                                    100 * score.hw / results.hindsight.hw,
                                    static_cast<double>(score.moves) / scenario.seconds);
  };
  row("flowtier", results.flowtier);
  row("first come", results.first_come);
  row("3-second swap", results.periodic_swap);
  row("hindsight", results.hindsight);
  std::cout << absl::StreamFormat("  flowtier's slowest round: %.1f ms, with up to %d flows",
                                  1000 * results.round_seconds, results.most_flows)
            << std::endl;
}

}  // namespace
}  // namespace flowtier::simulation

int main(int argc, char** argv) {
  using flowtier::simulation::Scenario;
  CLI::App app("Compares placement policies on simulated traffic and a simulated NIC.");
  Scenario scenario;
  std::vector<uint32_t> sizes = {1'000, 10'000, 100'000};
  float insertions = 1 / scenario.hardware.insertion_seconds;
  app.option_defaults()->always_capture_default();
  app.add_option("--nic-flows", sizes, "Sizes of the NIC's table; there are ten times the senders")
      ->delimiter(',')
      ->check(CLI::Range(1, 1'000'000));
  app.add_option("--insertions", insertions, "Flows that the NIC adds in a second")
      ->check(CLI::Range(1.0, 1e7));
  app.add_option("--lag", scenario.hardware.lag_seconds, "Seconds between its counters' updates")
      ->check(CLI::Range(0.0, 5.0));
  app.add_option("--seconds", scenario.seconds, "Simulated time, after 40 s of warming up")
      ->check(CLI::Range(1, 3600));
  app.add_option("--seed", scenario.seed, "Of the traffic");
  CLI11_PARSE(app, argc, argv);

  scenario.hardware.insertion_seconds = 1 / insertions;
  for (const uint32_t size : sizes) {
    scenario.hardware.nic_flows = size;
    scenario.hardware.bpf_flows = 2 * size;
    scenario.senders = 10 * size;
    for (const auto pattern : flowtier::simulation::kPatterns) {
      scenario.pattern = pattern;
      flowtier::simulation::Report(scenario);
    }
  }
}
