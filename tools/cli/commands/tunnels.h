// A tunnel port's settings, as flags and as text.

#ifndef FLOWTIER_TOOLS_CLI_COMMANDS_TUNNELS_H_
#define FLOWTIER_TOOLS_CLI_COMMANDS_TUNNELS_H_

#include <string>

#include "tools/cli/commands/commands.h"

namespace flowtier::cli {

const char* TunnelName(const v1::Port::Tunnel& tunnel);

// Does nothing if `name` is no tunnel's.
void SetTunnelType(const std::string& name, v1::Port& port);

absl::Status ApplyTunnelFlags(const PortFlags& flags, bool is_new, v1::Port::Tunnel& tunnel);

// "vxlan:remote=192.0.2.1,key=flow"
std::string FormatTunnel(const v1::Port::Tunnel& tunnel);

}  // namespace flowtier::cli

#endif  // FLOWTIER_TOOLS_CLI_COMMANDS_TUNNELS_H_
