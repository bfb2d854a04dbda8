// Starting the programs that flowtier hands some commands to: flowtier-lab and flowtier-tls.

#ifndef FLOWTIER_TOOLS_CLI_OTHER_PROGRAMS_H_
#define FLOWTIER_TOOLS_CLI_OTHER_PROGRAMS_H_

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace flowtier::cli {

// Replaces this process with the program, which gets the arguments of main's `argv`. Returns only
// on failure.
absl::Status ExecProgram(absl::string_view name, char** argv);

}  // namespace flowtier::cli

#endif  // FLOWTIER_TOOLS_CLI_OTHER_PROGRAMS_H_
