// `flowtier bench`.

#ifndef FLOWTIER_TOOLS_LAB_BENCH_COMMAND_H_
#define FLOWTIER_TOOLS_LAB_BENCH_COMMAND_H_

#include <string>

#include "absl/status/status.h"
#include "tools/bench/plan/plan.h"
#include "tools/bench/runner/runner.h"

namespace flowtier::cli {

struct BenchFlags {
  bench::Sweep sweep;
  bench::RunOptions run;
  std::string report;  // A directory.
};

absl::Status Bench(const BenchFlags& flags, bool json);

}  // namespace flowtier::cli

#endif  // FLOWTIER_TOOLS_LAB_BENCH_COMMAND_H_
