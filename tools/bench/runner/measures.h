// The measurements: each takes one sample of a subject that is in its rig.

#ifndef FLOWTIER_TOOLS_BENCH_RUNNER_MEASURES_H_
#define FLOWTIER_TOOLS_BENCH_RUNNER_MEASURES_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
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
  bool generator_limited = false;
  std::string caveat;  // The subject's.
  lab::TierPackets tiers;
  double cores = 0;  // That were busy, on the whole machine.
};

// Whether each sample needs a subject that has yet to be given its rules, which it then does
// itself.
bool NeedsFreshSubject(Measure measure);

absl::StatusOr<Sample> TakeSample(Rig& rig, Subject& subject, absl::Duration duration);

}  // namespace flowtier::bench

#endif  // FLOWTIER_TOOLS_BENCH_RUNNER_MEASURES_H_
