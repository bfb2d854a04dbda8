// Ports as people read them.

#ifndef FLOWTIER_TOOLS_CLI_COMMANDS_PORT_TEXT_H_
#define FLOWTIER_TOOLS_CLI_COMMANDS_PORT_TEXT_H_

#include <string>

#include "flowtier/v1/switch.pb.h"

namespace flowtier::cli {

std::string FormatPortNumber(uint32_t number);
const char* HookName(v1::Hook hook);
const char* FailName(v1::FailMode mode);
const char* TypeName(const v1::Port& port);

// On standard error. The warnings are followed by the notices.
void PrintNotices(const v1::PortState& state);
void PrintWarnings(const v1::PortState& state);

// A short row for each.
void PrintPorts(const v1::ListPortsResponse& reply);
// All that there is to say, one line for each thing.
void PrintPort(const v1::PortState& state);

}  // namespace flowtier::cli

#endif  // FLOWTIER_TOOLS_CLI_COMMANDS_PORT_TEXT_H_
