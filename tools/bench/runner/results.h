// What a scenario's samples come to.

#ifndef FLOWTIER_TOOLS_BENCH_RUNNER_RESULTS_H_
#define FLOWTIER_TOOLS_BENCH_RUNNER_RESULTS_H_

#include <optional>
#include <string>
#include <vector>

#include "tools/bench/runner/sample.h"
#include "tools/bench/spread.h"

namespace flowtier::bench {

// One subject at one width.
struct Entry {
  std::string name;
  std::string subject;
  Width width;
  std::string skipped;          // Why it has no samples.
  bool failed = false;          // ... which is that it went wrong, not that it cannot run here.
  std::vector<Sample> samples;  // One for each round.
};

struct Row {
  struct Ratio {
    std::string baseline;
    Spread spread;  // Taken within each round.
  };

  const Entry* entry;
  std::string figure;  // Empty, like the rest, if it was skipped.
  std::string unit;
  Spread value;
  std::optional<Ratio> ratio;   // To the first entry that ran.
  std::optional<Ratio> to_ovs;  // At the same width, unless that is the first entry.
  uint64_t lost = 0;
  uint64_t failures = 0;  // In all rounds together, so that no median hides one.
  std::string first_failure;
  bool generator_limited = false;  // In any round.
  std::string caveat;
  lab::TierPackets tiers;
  double cores = 0;
};

struct Outcome {
  Scenario scenario;
  std::vector<Entry> entries;

  // By figure and then by entry, with the skipped ones last. They point into `entries`.
  std::vector<Row> Rows() const;
  // Fails if a subject went wrong, or any of its exchanges failed.
  absl::Status Check() const;
};

struct Report {
  std::string machine;
  bool emulated = false;
  int rounds = 0;
  double seconds = 0;
  std::vector<Outcome> outcomes;
};

}  // namespace flowtier::bench

#endif  // FLOWTIER_TOOLS_BENCH_RUNNER_RESULTS_H_
