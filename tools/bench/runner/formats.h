// A report, for people and for programs.

#ifndef FLOWTIER_TOOLS_BENCH_RUNNER_FORMATS_H_
#define FLOWTIER_TOOLS_BENCH_RUNNER_FORMATS_H_

#include <string>
#include <vector>

#include "tools/bench/runner/results.h"

namespace flowtier::bench {

// Headings, and then the cells of each row.
std::vector<std::vector<std::string>> TableOf(const Outcome& outcome);

// What is needed to read the tables.
std::string Preamble(const Report& report);

std::string FormatJson(const Report& report);
std::string FormatCsv(const Report& report);

}  // namespace flowtier::bench

#endif  // FLOWTIER_TOOLS_BENCH_RUNNER_FORMATS_H_
