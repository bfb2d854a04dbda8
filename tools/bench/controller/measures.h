// The controller's measures. Each starts a daemon of its own, and prints a table.

#ifndef FLOWTIER_TOOLS_BENCH_CONTROLLER_MEASURES_H_
#define FLOWTIER_TOOLS_BENCH_CONTROLLER_MEASURES_H_

#include <cstdint>

#include "absl/status/status.h"

namespace flowtier::bench {

struct Sizes {
  int rounds = 5;
  uint32_t rules = 1'000'000;  // Of the large write.
  int ports = 500;             // That are added in one write.
};

absl::Status MeasureDelays(const Sizes& sizes);
absl::Status MeasureFloods(const Sizes& sizes);
absl::Status MeasureClients(const Sizes& sizes);
absl::Status MeasurePipeline(const Sizes& sizes);
absl::Status MeasureLists(const Sizes& sizes);
absl::Status MeasurePorts(const Sizes& sizes);
absl::Status MeasureFlowMods(const Sizes& sizes);

}  // namespace flowtier::bench

#endif  // FLOWTIER_TOOLS_BENCH_CONTROLLER_MEASURES_H_
