// Small packets from port to port, on the closed loop: flowtier against a bare XDP redirect.

#ifndef FLOWTIER_TOOLS_BENCH_PACKET_RATE_H_
#define FLOWTIER_TOOLS_BENCH_PACKET_RATE_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "tools/bench/comparison.h"

namespace flowtier::bench {

struct PacketRateOptions {
  uint32_t flows = 1;     // Source addresses, each with a rule of its own.
  int cpu = 0;            // Runs the loop, and the daemon's worker.
  bool user_tier = true;  // Whether to enter `--tiers user` as well.
};

absl::StatusOr<Comparison> PreparePacketRate(const PacketRateOptions& options);

}  // namespace flowtier::bench

#endif  // FLOWTIER_TOOLS_BENCH_PACKET_RATE_H_
