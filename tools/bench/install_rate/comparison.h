// Compares subjects on a machine whose speed drifts.
//
// Rates can move severalfold from one minute to the next, so the subjects take turns, round by
// round, and each is judged by its ratio to the baseline within the same round.

#ifndef FLOWTIER_TOOLS_BENCH_INSTALL_RATE_COMPARISON_H_
#define FLOWTIER_TOOLS_BENCH_INSTALL_RATE_COMPARISON_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "tests/lab/tier_packets.h"
#include "tools/bench/spread.h"

namespace flowtier::bench::installs {

struct Sample {
  double rate = 0;
  uint64_t lost = 0;
  lab::TierPackets tiers;  // Empty for a subject that has none.
};

// Something to measure. It must be idle between measurements.
class Subject {
 public:
  virtual ~Subject() = default;
  virtual absl::StatusOr<Sample> Measure(absl::Duration duration) = 0;
};

struct Entrant {
  std::string name;
  std::unique_ptr<Subject> subject;
};

struct Comparison {
  std::string title;
  std::string rate_unit;          // Of Sample::rate.
  std::string loss_unit;          // Of Sample::lost.
  std::vector<Entrant> entrants;  // The first is the baseline.
};

struct Result {
  std::string name;
  Spread rate;
  Spread ratio;  // To the baseline, round by round.
  uint64_t lost = 0;
  lab::TierPackets tiers;
};

// Measures each entrant `rounds` times, at least once. They take turns at going first.
absl::StatusOr<std::vector<Result>> Compare(const Comparison& comparison, int rounds,
                                            absl::Duration duration);

// A table with a row for each result.
std::string FormatResults(const Comparison& comparison, const std::vector<Result>& results);

}  // namespace flowtier::bench::installs

#endif  // FLOWTIER_TOOLS_BENCH_INSTALL_RATE_COMPARISON_H_
