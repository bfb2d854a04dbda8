#include "controller/config/validation.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "controller/config/errors.h"
#include "datapath/base/status_macros.h"

namespace flowtier {
namespace {

constexpr size_t kMaxLabels = 64;
constexpr size_t kMaxLabelValue = 1024;

absl::Status ValidateText(absl::string_view what, absl::string_view text, size_t longest) {
  if (text.empty() || text.size() > longest) {
    return InvalidError(what, " must have 1 to ", longest, " bytes, not ", text.size());
  }
  if (std::ranges::none_of(text, absl::ascii_iscntrl)) return absl::OkStatus();
  return InvalidError(what, " '", absl::CEscape(text), "' has a control character");
}

absl::Status ValidateLabels(const Labels& labels) {
  if (labels.size() > kMaxLabels)
    return InvalidError("there are more than ", kMaxLabels, " labels");
  for (const auto& [key, value] : labels) {
    RETURN_IF_ERROR(ValidateText("a label's key", key, 256));
    if (value.size() > kMaxLabelValue)
      return InvalidError("label '", key, "' is longer than ", kMaxLabelValue, " bytes");
  }
  return absl::OkStatus();
}

absl::Status ValidateTunnel(const TunnelSpec& tunnel) {
  const char* const type = TunnelTypeName(tunnel.type);
  if (tunnel.key > tunnel.LargestKey()) {
    return InvalidError("key ", *tunnel.key, " is out of range: ", type, "'s largest is ",
                        tunnel.LargestKey());
  }
  if (tunnel.type == TunnelType::kGre && tunnel.dst_port != 0)
    return InvalidError("gre has no UDP port");
  if (tunnel.remote && !tunnel.remote->IsUnicast()) {
    return InvalidError("the remote address ", tunnel.remote->Text(), " is not unicast");
  }
  if (tunnel.local && !tunnel.local->IsUnspecified() && !tunnel.local->IsUnicast()) {
    return InvalidError("the local address ", tunnel.local->Text(), " is not unicast");
  }
  if (tunnel.remote && tunnel.local && tunnel.remote->IsIpv4() != tunnel.local->IsIpv4()) {
    return InvalidError("one of ", tunnel.local->Text(), " and ", tunnel.remote->Text(),
                        " is IPv4, and the other IPv6");
  }
  return absl::OkStatus();
}

absl::Status CheckTunnels(const Config& config) {
  absl::flat_hash_map<TunnelSpec::Identity, const std::string*> taken;
  for (const auto& [name, port] : *config.ports) {
    if (port.spec.options.kind != PortKind::kTunnel) continue;
    const auto [other, fresh] = taken.emplace(port.spec.options.tunnel.Identify(), &name);
    if (fresh) continue;
    return Error(absl::StatusCode::kAlreadyExists, "TUNNEL_TAKEN", "ports ", *other->second,
                 " and ", name, " have the same type, remote address, key and UDP port");
  }
  return absl::OkStatus();
}

absl::Status ValidateDeviceSettings(const PortOptions& options) {
  constexpr uint32_t kLeastMtu = 68;
  if (options.mac && (*options.mac == MacAddress() || (options.mac->front() & 1) != 0))
    return InvalidError("a device's MAC address must be unicast, and not zero");
  if (options.mtu == 0) return absl::OkStatus();
  if (options.kind == PortKind::kPatch || options.kind == PortKind::kTunnel)
    return InvalidError("a patch or tunnel port has no MTU of its own");
  if (options.mtu >= kLeastMtu && options.mtu <= FT_MAX_MTU) return absl::OkStatus();
  return InvalidError("the MTU must be ", kLeastMtu, " to ", FT_MAX_MTU);
}

absl::Status ValidateBfd(BfdSpec bfd, const PortOptions& options) {
  constexpr uint32_t kLeastMs = 10;
  constexpr uint32_t kMostMs = 3'600'000;
  if (options.kind == PortKind::kPatch ||
      (options.kind == PortKind::kTunnel && !options.tunnel.remote))
    return InvalidError("BFD needs a device, or a tunnel with a remote address");
  const auto [least, most] = std::minmax(bfd.min_tx_ms, bfd.min_rx_ms);
  if (least >= kLeastMs && most <= kMostMs && bfd.multiplier != 0) return absl::OkStatus();
  return InvalidError("BFD's times must be ", kLeastMs, " to ", kMostMs,
                      " ms, and its multiplier above 0");
}

absl::Status ValidateBond(const PortSpec& port) {
  constexpr size_t kMostMembers = 32;
  const BondSpec& bond = *port.options.bond;
  if (bond.members.empty() || bond.members.size() > kMostMembers)
    return InvalidError("a bond has 1 to ", kMostMembers, " members");
  for (const std::string& member : bond.members)
    RETURN_IF_ERROR(ValidateText("a member's name", member, 15));
  if (bond.fast_lacp && !bond.lacp) return InvalidError("the bond does not run LACP, fast or slow");
  if (port.options.if_absent != IfAbsent::kDelete) return absl::OkStatus();
  return InvalidError("a bond is made again if it goes, and so is never deleted for that");
}

absl::Status ValidateRates(const PortSpec& port) {
  const PortKind kind = port.options.kind;
  if (port.policing != Policing() && kind == PortKind::kPatch)
    return InvalidError("a patch port cannot be policed; use a meter");
  RETURN_IF_ERROR(Validate(port.policing));
  if (!port.options.shaping) return absl::OkStatus();
  if (kind == PortKind::kPatch || kind == PortKind::kTunnel)
    return InvalidError("a patch or tunnel port has no queues; give them to the device beyond it");
  return Validate(*port.options.shaping);
}

absl::Status CheckMembers(const Config& config) {
  absl::flat_hash_map<std::string, const std::string*> bonds;  // By member.
  for (const auto& [name, port] : *config.ports) {
    if (!port.spec.options.bond) continue;
    for (const std::string& member : port.spec.options.bond->members) {
      const auto [other, fresh] = bonds.emplace(member, &name);
      if (fresh && config.FindPort(member) == nullptr) continue;
      return Error(absl::StatusCode::kAlreadyExists, "MEMBER_TAKEN", member,
                   " is a member of bond ", name, ", and also ",
                   fresh ? "a port" : "of " + *other->second);
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ValidateOwner(absl::string_view owner) {
  return ValidateText("the owner", owner, 256);
}

absl::Status Validate(const BridgeSpec& bridge) {
  RETURN_IF_ERROR(ValidateText("a bridge's name", bridge.name, 64));
  const auto allowed = [](char c) {
    return absl::ascii_isalnum(c) || c == '_' || c == '.' || c == '-';
  };
  if (!std::ranges::all_of(bridge.name, allowed)) {
    return InvalidError("bridge name '", bridge.name, "' may have only letters, digits and _ . -");
  }
  if (bridge.mac_table_size > kMaxMacTable)
    return InvalidError("a MAC table has at most ", kMaxMacTable, " entries");
  return ValidateLabels(bridge.labels);
}

absl::Status Validate(const PortSpec& port) {
  if (port.options.kind == PortKind::kPatch) {
    RETURN_IF_ERROR(ValidateText("a patch port's name", port.name, 128));
    RETURN_IF_ERROR(ValidateText("a patch port's peer", port.peer, 128));
    if (port.peer == port.name)
      return InvalidError("patch port ", port.name, " cannot be its own peer");
  } else if (port.options.kind == PortKind::kTunnel) {
    RETURN_IF_ERROR(ValidateText("a tunnel port's name", port.name, 128));
    RETURN_IF_ERROR(ValidateTunnel(port.options.tunnel));
  } else {
    RETURN_IF_ERROR(ValidateText("a device's name", port.name, 15));
  }
  RETURN_IF_ERROR(ValidateDeviceSettings(port.options));
  if (port.bfd) RETURN_IF_ERROR(ValidateBfd(*port.bfd, port.options));
  if (port.options.bond) RETURN_IF_ERROR(ValidateBond(port));
  RETURN_IF_ERROR(ValidateRates(port));
  return ValidateLabels(port.labels);
}

absl::Status CheckPortsTogether(const Config& config) {
  RETURN_IF_ERROR(CheckTunnels(config));
  return CheckMembers(config);
}

}  // namespace flowtier
