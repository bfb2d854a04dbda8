// Flower filters installed per second: flowtierd against `tc -batch`.

#ifndef FLOWTIER_TOOLS_BENCH_INSTALL_RATE_INSTALL_RATE_H_
#define FLOWTIER_TOOLS_BENCH_INSTALL_RATE_INSTALL_RATE_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "tools/bench/install_rate/comparison.h"

namespace flowtier::bench::installs {

struct InstallRateOptions {
  uint32_t filters = 0;
  bool verbose = false;  // Prints each measurement's stages, and a filter of each subject.
};

// Its subjects install all the filters each time, whatever duration they are given.
absl::StatusOr<Comparison> PrepareInstallRate(const InstallRateOptions& options);

}  // namespace flowtier::bench::installs

#endif  // FLOWTIER_TOOLS_BENCH_INSTALL_RATE_INSTALL_RATE_H_
