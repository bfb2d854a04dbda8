// A port's policing and queues, as flags give them and `port show` prints them.

#ifndef FLOWTIER_TOOLS_CLI_COMMANDS_RATES_H_
#define FLOWTIER_TOOLS_CLI_COMMANDS_RATES_H_

#include <string>

#include "tools/cli/commands/commands.h"

namespace flowtier::cli {

absl::Status ApplyRateFlags(const PortFlags& flags, v1::Port& port);

// Empty if there is none.
std::string FormatPolicing(const v1::Port::Policing& policing);
std::string FormatKilobits(uint32_t kilobits);

std::string FormatQueue(const v1::Port::Shaping::Queue& queue);

}  // namespace flowtier::cli

#endif  // FLOWTIER_TOOLS_CLI_COMMANDS_RATES_H_
