#include "tools/cli/commands/tunnels.h"

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "datapath/base/status_macros.h"
#include "datapath/model/tunnel.h"

namespace flowtier::cli {
namespace {

absl::StatusOr<uint32_t> ParseNumber(const char* flag, const std::string& text) {
  uint32_t number = 0;
  if (absl::StartsWithIgnoreCase(text, "0x") ? absl::SimpleHexAtoi(text, &number)
                                             : absl::SimpleAtoi(text, &number)) {
    return number;
  }
  return absl::InvalidArgumentError(absl::StrCat(flag, ": '", text, "' is not a 32-bit number"));
}

}  // namespace

const char* TunnelName(const v1::Port::Tunnel& tunnel) {
  const bool known = tunnel.type() != 0 && v1::Port::Tunnel::Type_IsValid(tunnel.type());
  return known ? TunnelTypeName(static_cast<TunnelType>(tunnel.type())) : "tunnel";
}

void SetTunnelType(const std::string& name, v1::Port& port) {
  for (const TunnelType type : {TunnelType::kVxlan, TunnelType::kGeneve, TunnelType::kGre}) {
    if (name != TunnelTypeName(type)) continue;
    port.mutable_tunnel()->set_type(static_cast<v1::Port::Tunnel::Type>(type));
    if (type == TunnelType::kGre) port.mutable_tunnel()->clear_dst_port();
  }
}

absl::Status ApplyTunnelFlags(const PortFlags& flags, bool is_new, v1::Port::Tunnel& tunnel) {
  if (is_new && !flags.remote) {
    return absl::InvalidArgumentError("a tunnel port needs --remote, with an IP address or flow");
  }
  if (is_new) tunnel.set_key(0);
  if (flags.remote) tunnel.set_remote(flags.remote == "flow" ? "" : *flags.remote);
  if (flags.local) tunnel.set_local(flags.local == "any" ? "" : *flags.local);
  if (flags.key == "flow") {
    tunnel.clear_key();
  } else if (flags.key) {
    ASSIGN_OR_RETURN(const uint32_t key, ParseNumber("--key", *flags.key));
    tunnel.set_key(key);
  }
  if (flags.dst_port) {
    ASSIGN_OR_RETURN(const uint32_t port, ParseNumber("--dst-port", *flags.dst_port));
    tunnel.set_dst_port(port);
  }
  return absl::OkStatus();
}

std::string FormatTunnel(const v1::Port::Tunnel& tunnel) {
  return absl::StrCat(TunnelName(tunnel),
                      ":remote=", tunnel.remote().empty() ? "flow" : tunnel.remote(),
                      ",key=", tunnel.has_key() ? absl::StrCat(tunnel.key()) : "flow",
                      tunnel.local().empty() ? "" : ",local=", tunnel.local(),
                      tunnel.dst_port() == 0 ? "" : absl::StrCat(",dst_port=", tunnel.dst_port()));
}

}  // namespace flowtier::cli
