// A report as one web page, with plots that gnuplot draws.

#ifndef FLOWTIER_TOOLS_BENCH_RUNNER_HTML_H_
#define FLOWTIER_TOOLS_BENCH_RUNNER_HTML_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tools/bench/runner/results.h"

namespace flowtier::bench {

struct Plot {
  std::string title;
  absl::StatusOr<std::string> svg;
};

// One for each figure of each run of scenarios that differ only in their flows, frame size or load.
std::vector<Plot> DrawPlots(const Report& report);

std::string FormatHtml(const Report& report, const std::vector<Plot>& plots);

}  // namespace flowtier::bench

#endif  // FLOWTIER_TOOLS_BENCH_RUNNER_HTML_H_
