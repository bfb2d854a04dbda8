// The measurements that open connections. Each opens a bounded number, checks that a subject with
// a tracker has an entry for every one, and leaves its table empty for the next turn.

#ifndef FLOWTIER_TOOLS_BENCH_RUNNER_CONNECTION_MEASURES_H_
#define FLOWTIER_TOOLS_BENCH_RUNNER_CONNECTION_MEASURES_H_

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "tools/bench/runner/sample.h"

namespace flowtier::bench {

// Requests and responses between the rig's two hosts.
absl::StatusOr<Sample> SampleExchanges(Rig& rig, Subject& subject, absl::Duration duration);

// The first packet of each of the scenario's connections, from the rig's wire.
absl::StatusOr<Sample> SampleNewConnections(Rig& rig, Subject& subject);

}  // namespace flowtier::bench

#endif  // FLOWTIER_TOOLS_BENCH_RUNNER_CONNECTION_MEASURES_H_
