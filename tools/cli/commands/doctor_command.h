// `flowtier doctor`: what each tier can do here, and how to mend what is wrong.

#ifndef FLOWTIER_TOOLS_CLI_COMMANDS_DOCTOR_COMMAND_H_
#define FLOWTIER_TOOLS_CLI_COMMANDS_DOCTOR_COMMAND_H_

#include "tools/client/client.h"
#include "tools/doctor/devices.h"

namespace flowtier::cli {

// It needs no daemon, and changes nothing. It fails if anything would break traffic.
absl::Status Doctor(const absl::StatusOr<Client>& client, const doctor::DeviceQuestion& question,
                    bool json);

}  // namespace flowtier::cli

#endif  // FLOWTIER_TOOLS_CLI_COMMANDS_DOCTOR_COMMAND_H_
