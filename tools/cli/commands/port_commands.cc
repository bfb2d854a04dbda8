#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "datapath/base/status_macros.h"
#include "datapath/model/types.h"
#include "datapath/text/values.h"
#include "tools/cli/commands/commands.h"
#include "tools/cli/commands/labels.h"
#include "tools/cli/commands/port_text.h"
#include "tools/cli/commands/rates.h"
#include "tools/cli/commands/tunnels.h"

namespace flowtier::cli {
namespace {

absl::StatusOr<uint32_t> ParsePortNumber(const std::string& text) {
  if (absl::EqualsIgnoreCase(text, "local")) return Raw(kLocalPort);
  uint32_t number = 0;
  if (absl::SimpleAtoi(text, &number) && number >= 1 && number <= Raw(kMaxPortNumber))
    return number;
  return absl::InvalidArgumentError(
      absl::StrCat("--number takes 1 to ", Raw(kMaxPortNumber), " or local, not '", text, "'"));
}

absl::StatusOr<uint32_t> ParseVlan(const char* flag, absl::string_view text) {
  uint32_t vlan = 0;
  if (absl::SimpleAtoi(text, &vlan) && vlan <= 4095) return vlan;
  return absl::InvalidArgumentError(absl::StrCat(flag, ": '", text, "' is not a VLAN, 0 to 4095"));
}

absl::Status ApplyVlans(const PortFlags& flags, v1::Port& port) {
  if (flags.tag) port.clear_tag();
  if (flags.tag && flags.tag != "none") {
    ASSIGN_OR_RETURN(const uint32_t tag, ParseVlan("--tag", *flags.tag));
    port.set_tag(tag);
  }
  if (flags.trunks) port.clear_trunks();
  if (!flags.trunks || flags.trunks == "all") return absl::OkStatus();
  for (const absl::string_view range : absl::StrSplit(*flags.trunks, ',')) {
    const std::vector<absl::string_view> ends = absl::StrSplit(range, absl::MaxSplits('-', 1));
    ASSIGN_OR_RETURN(const uint32_t first, ParseVlan("--trunks", ends.front()));
    ASSIGN_OR_RETURN(const uint32_t last, ParseVlan("--trunks", ends.back()));
    if (first > last)
      return absl::InvalidArgumentError(absl::StrCat("--trunks: '", range, "' runs backwards"));
    for (uint32_t vlan = first; vlan <= last; ++vlan) port.add_trunks(vlan);
  }
  return absl::OkStatus();
}

absl::Status ApplyType(const PortFlags& flags, v1::Port& port) {
  const bool is_new = !port.has_tunnel();
  if (flags.type == "device" || flags.type == "bond") port.mutable_device();
  if (flags.type == "internal") port.mutable_internal();
  if (flags.type == "patch") port.mutable_patch();
  if (flags.type) SetTunnelType(*flags.type, port);
  const auto misplaced = [&](const char* flag) {
    return absl::InvalidArgumentError(
        absl::StrCat(flag, " is not for a port of type ", TypeName(port)));
  };
  if (flags.peer && !port.has_patch()) return misplaced("--peer");
  if (port.has_patch() || port.has_internal() || port.has_tunnel()) {
    if (flags.hook) return misplaced("--hook");
    if (flags.zero_copy) return misplaced("--zero-copy");
    if (flags.if_absent) return misplaced("--if-absent");
    if (flags.members) return misplaced("--members");
    if (flags.bond_mode) return misplaced("--bond-mode");
  }
  if (flags.fail && (port.has_patch() || port.has_tunnel())) return misplaced("--fail");
  if (flags.mtu && (port.has_patch() || port.has_tunnel())) return misplaced("--mtu");
  if (flags.mac && !port.has_internal()) return misplaced("--mac");
  if (port.has_tunnel()) return ApplyTunnelFlags(flags, is_new, *port.mutable_tunnel());
  if (flags.remote) return misplaced("--remote");
  if (flags.key) return misplaced("--key");
  if (flags.local) return misplaced("--local");
  if (flags.dst_port) return misplaced("--dst-port");
  if (flags.peer) port.mutable_patch()->set_peer(*flags.peer);
  if (port.has_patch() && port.patch().peer().empty())
    return absl::InvalidArgumentError("a patch port needs --peer");
  for (const v1::Hook hook : {v1::HOOK_AUTO, v1::HOOK_XDP, v1::HOOK_TC}) {
    if (flags.hook == HookName(hook)) port.mutable_device()->set_hook(hook);
  }
  if (flags.mtu) port.set_mtu(*flags.mtu);
  if (flags.mac) {
    const std::optional<MacAddress> mac = text::ParseMac(*flags.mac);
    if (!mac) return absl::InvalidArgumentError("--mac: '" + *flags.mac + "' is not a MAC address");
    port.mutable_internal()->set_mac(mac->data(), mac->size());
  }
  if (flags.zero_copy) port.mutable_device()->set_zero_copy(*flags.zero_copy);
  for (const v1::FailMode mode : {v1::FAIL_MODE_DROP, v1::FAIL_MODE_HOST}) {
    if (flags.fail != FailName(mode)) continue;
    port.has_internal() ? port.mutable_internal()->set_fail_mode(mode)
                        : port.mutable_device()->set_fail_mode(mode);
  }
  return absl::OkStatus();
}

void ApplyDeviceFlags(const PortFlags& flags, v1::Port& port) {
  if (flags.if_absent) {
    port.mutable_device()->set_if_absent(flags.if_absent == "wait"     ? v1::IF_ABSENT_WAIT
                                         : flags.if_absent == "delete" ? v1::IF_ABSENT_DELETE
                                                                       : v1::IF_ABSENT_REFUSE);
  }
  if (!flags.members && !flags.bond_mode && flags.type != "bond") return;
  v1::Port::Bond& bond = *port.mutable_device()->mutable_bond();
  if (flags.members) {
    bond.clear_members();
    for (const absl::string_view member : absl::StrSplit(*flags.members, ','))
      bond.add_members(std::string(member));
  }
  if (!flags.bond_mode) return;
  bond.set_mode(flags.bond_mode == "active-backup" ? v1::Port::Bond::MODE_ACTIVE_BACKUP
                                                   : v1::Port::Bond::MODE_LACP);
  bond.set_fast_lacp(flags.bond_mode == "lacp-fast");
}

// Names are unique among all bridges, so --bridge is needed only as a check.
absl::StatusOr<v1::PortState> PickPort(const Context& context, const v1::ListPortsResponse& reply,
                                       const std::string& name) {
  for (const v1::PortState& state : reply.ports()) {
    const v1::Port& port = state.port();
    if (port.name() != name) continue;
    if (!context.flags.bridge || context.bridge() == port.bridge()) return state;
    return absl::FailedPreconditionError(absl::StrCat(
        "port '", name, "' is in bridge '", port.bridge(), "', not '", context.bridge(), "'"));
  }
  return absl::NotFoundError(
      absl::StrCat("there is no port named '", name, "'; see 'flowtier port list'"));
}

absl::StatusOr<v1::Port> FindPort(const Context& context, const std::string& name) {
  ASSIGN_OR_RETURN(const v1::ListPortsResponse reply, context.client.ListPortsWithoutCounters());
  ASSIGN_OR_RETURN(const v1::PortState state, PickPort(context, reply, name));
  return state.port();
}

// Says beforehand if the write will reset a link, since the user may be logged in over it.
absl::Status AnnounceEffects(const Context& context, v1::WriteRequest request) {
  request.set_validate_only(true);
  ASSIGN_OR_RETURN(const v1::WriteResponse reply, context.Write(request));
  for (const v1::PortState& state : reply.ports()) PrintNotices(state);
  return absl::OkStatus();
}

absl::Status WritePort(const Context& context, v1::Port port, const PortFlags& flags, bool upsert) {
  RETURN_IF_ERROR(Apply(flags, port));
  const bool device = !port.has_patch() && !port.has_internal() && !port.has_tunnel();
  v1::WriteRequest request = context.NewWrite();
  v1::Update& update = *request.add_updates();
  *(upsert ? update.mutable_upsert() : update.mutable_insert())->mutable_port() = std::move(port);
  if (device) RETURN_IF_ERROR(AnnounceEffects(context, request));
  ASSIGN_OR_RETURN(const v1::WriteResponse reply, context.Write(request));
  for (const v1::PortState& state : reply.ports()) PrintWarnings(state);
  if (context.flags.json) return PrintJson(reply);
  for (const v1::PortState& state : reply.ports()) {
    const v1::Port& written = state.port();
    std::string kind = absl::StrCat("on the ", HookName(state.status().hook()), " hook");
    if (written.device().zero_copy()) kind += ", with zero-copy";
    if (state.status().ifindex() == 0) kind = "and waits for its device";
    if (written.has_patch()) kind = "a patch to " + written.patch().peer();
    if (written.has_tunnel()) kind = "a tunnel, " + FormatTunnel(written.tunnel());
    PrintLine(absl::StrCat(written.name(), " is port ", FormatPortNumber(state.status().number()),
                           ", ", kind));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Apply(const PortFlags& flags, v1::Port& port) {
  if (flags.number) {
    ASSIGN_OR_RETURN(const uint32_t number, ParsePortNumber(*flags.number));
    port.set_number(number);
  }
  RETURN_IF_ERROR(ApplyType(flags, port));
  ApplyDeviceFlags(flags, port);
  RETURN_IF_ERROR(ApplyVlans(flags, port));
  RETURN_IF_ERROR(ApplyRateFlags(flags, port));
  if (flags.multicast_router) port.set_multicast_router(*flags.multicast_router);
  for (const std::string& key : flags.removed_labels) port.mutable_labels()->erase(key);
  return SetLabels(flags.labels, *port.mutable_labels());
}

absl::Status AddPort(const Context& context, const std::string& name, const PortFlags& flags,
                     bool may_exist) {
  if (may_exist) {
    Context in_bridge = context;  // In another bridge, it is not the port that was asked for.
    in_bridge.flags.bridge = context.bridge();
    const absl::StatusOr<v1::Port> existing = FindPort(in_bridge, name);
    if (existing.ok()) return WritePort(context, *existing, flags, /*upsert=*/true);
    if (!absl::IsNotFound(existing.status())) return existing.status();
  }
  v1::Port port;
  port.set_name(name);
  port.set_bridge(context.bridge());
  return WritePort(context, std::move(port), flags, /*upsert=*/may_exist);
}

absl::Status SetPort(const Context& context, const std::string& name, const PortFlags& flags) {
  ASSIGN_OR_RETURN(v1::Port port, FindPort(context, name));
  return WritePort(context, std::move(port), flags, /*upsert=*/true);
}

absl::Status DeletePort(const Context& context, const std::string& name) {
  v1::WriteRequest request = context.NewWrite();
  ASSIGN_OR_RETURN(*request.add_updates()->mutable_delete_()->mutable_port(),
                   FindPort(context, name));
  return context.Show(context.Write(request), [](const v1::WriteResponse&) {});
}

absl::Status ShowPort(const Context& context, const std::string& name) {
  ASSIGN_OR_RETURN(const v1::ListPortsResponse reply, context.client.ListPorts());
  return context.Show(PickPort(context, reply, name), PrintPort);
}

absl::Status ListPorts(const Context& context) {
  v1::ListPortsRequest request;
  request.set_owner(context.listed_owner());
  if (context.flags.bridge) request.mutable_selector()->set_bridge(context.bridge());
  return context.Show(context.client.ListPorts(request), PrintPorts);
}

}  // namespace flowtier::cli
