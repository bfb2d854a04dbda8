// Starting flowtier-lab, the separate program behind `flowtier bench` and `flowtier demo`.

#ifndef FLOWTIER_TOOLS_CLI_LAB_PROGRAM_H_
#define FLOWTIER_TOOLS_CLI_LAB_PROGRAM_H_

#include "absl/status/status.h"

namespace flowtier::cli {

// Replaces this process with flowtier-lab, which gets the arguments of main's `argv`. Returns only
// on failure.
absl::Status ExecLabProgram(char** argv);

}  // namespace flowtier::cli

#endif  // FLOWTIER_TOOLS_CLI_LAB_PROGRAM_H_
