#include "tools/bench/runner/sample.h"

#include <unistd.h>

#include <algorithm>

#include "absl/time/clock.h"
#include "datapath/base/status_macros.h"
#include "tools/bench/runner/usage.h"

namespace flowtier::bench {

absl::Status Observe(Subject& subject, Sample& sample, absl::FunctionRef<absl::Status()> measure) {
  ASSIGN_OR_RETURN(const lab::TierPackets before, subject.Packets());
  const absl::Time start = absl::Now();
  const absl::Duration idle = IdleTime();
  RETURN_IF_ERROR(measure());
  const double idle_cores = absl::FDivDuration(IdleTime() - idle, absl::Now() - start);
  sample.cores = std::max(sysconf(_SC_NPROCESSORS_ONLN) - idle_cores, 0.0);
  ASSIGN_OR_RETURN(const lab::TierPackets after, subject.Packets());
  sample.tiers = after - before;
  sample.caveat = subject.Caveat();
  return absl::OkStatus();
}

}  // namespace flowtier::bench
