// Sample: what one turn of one subject gives.

#ifndef FLOWTIER_TOOLS_BENCH_RUNNER_SAMPLE_H_
#define FLOWTIER_TOOLS_BENCH_RUNNER_SAMPLE_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "tools/bench/subjects/subject.h"

namespace flowtier::bench {

struct Figure {
  std::string name;
  std::string unit;
  double value;
};

struct Sample {
  std::vector<Figure> figures;  // The same ones for every subject of a scenario.
  uint64_t lost = 0;
  uint64_t failures = 0;  // Exchanges that failed or timed out, also while warming up.
  std::string first_failure;
  bool generator_limited = false;
  std::string caveat;  // The subject's.
  lab::TierPackets tiers;
  double cores = 0;  // That were busy, on the whole machine.
};

// Calls `measure`, and fills in the sample's caveat, and its tiers and cores for that time.
absl::Status Observe(Subject& subject, Sample& sample, absl::FunctionRef<absl::Status()> measure);

}  // namespace flowtier::bench

#endif  // FLOWTIER_TOOLS_BENCH_RUNNER_SAMPLE_H_
