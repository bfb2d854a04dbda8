// Bulk TCP between two veths as containers get them: flowtier against the Linux bridge.

#ifndef FLOWTIER_TOOLS_BENCH_TCP_RATE_H_
#define FLOWTIER_TOOLS_BENCH_TCP_RATE_H_

#include "absl/status/statusor.h"
#include "tools/bench/comparison.h"

namespace flowtier::bench {

struct TcpRateOptions {
  int sender_cpu = 0;
  int receiver_cpu = 0;
};

absl::StatusOr<Comparison> PrepareTcpRate(const TcpRateOptions& options);

}  // namespace flowtier::bench

#endif  // FLOWTIER_TOOLS_BENCH_TCP_RATE_H_
