// The commands that flowtier lists in its help and flowtier-lab runs.

#ifndef FLOWTIER_TOOLS_CLI_BASE_LAB_COMMANDS_H_
#define FLOWTIER_TOOLS_CLI_BASE_LAB_COMMANDS_H_

#include "tools/cli/base/parser.h"

namespace flowtier::cli {

inline CLI::App& DescribeBench(CLI::App& app) {
  return Describe(app, "bench",
                  "Compare flowtier with other switches, in private namespaces (needs root)",
                  "bench --topology pvp --flows 1000,100000 --report out");
}

inline CLI::App& DescribeDemo(CLI::App& app) {
  return Describe(app, "demo", "Run a switch and real traffic in private namespaces (needs root)",
                  "demo");
}

}  // namespace flowtier::cli

#endif  // FLOWTIER_TOOLS_CLI_BASE_LAB_COMMANDS_H_
