// The measurements: each takes one sample of a subject that is in its rig.

#ifndef FLOWTIER_TOOLS_BENCH_RUNNER_MEASURES_H_
#define FLOWTIER_TOOLS_BENCH_RUNNER_MEASURES_H_

#include "absl/status/statusor.h"
#include "tools/bench/runner/sample.h"
#include "tools/bench/subjects/subject.h"

namespace flowtier::bench {

// Whether each sample needs a subject that has yet to be given its rules, which it then does
// itself.
bool NeedsFreshSubject(const Scenario& scenario);

absl::StatusOr<Sample> TakeSample(Rig& rig, Subject& subject, absl::Duration duration);

}  // namespace flowtier::bench

#endif  // FLOWTIER_TOOLS_BENCH_RUNNER_MEASURES_H_
