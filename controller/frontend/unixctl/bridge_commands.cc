// The commands that are about bridges, their ports, and the routes that tunnels take.

#include <net/if.h>

#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "controller/config/errors.h"
#include "controller/frontend/unixctl/commands.h"
#include "datapath/base/status_macros.h"
#include "datapath/text/rule_text.h"
#include "datapath/text/values.h"
#include "offload/netlink/routes.h"

namespace flowtier::unixctl {
namespace {

absl::StatusOr<std::string> ShowFdb(Switch& the_switch, Arguments arguments) {
  const Config config = the_switch.GetConfig();
  if (config.FindBridge(arguments[0]) == nullptr) return NoSuchBridgeError(arguments[0]);
  std::string text = " port  VLAN  MAC                Age\n";
  for (const FdbEntryView& entry : the_switch.GetFdb(arguments[0])) {
    const PortNumber port = config.NumberOf(entry.bridge, entry.port).value_or(kNoPort);
    absl::StrAppendFormat(&text, "%5s  %4d  %s  %3d\n",
                          text::FormatValue(Describe(Field::kInPort), Raw(port)), entry.vlan,
                          text::FormatValue(Describe(Field::kEthSrc), entry.mac),
                          absl::ToInt64Seconds(entry.idle));
  }
  return text;
}

absl::StatusOr<std::string> FlushFdb(Switch& the_switch, Arguments arguments) {
  const std::string bridge = arguments.empty() ? "" : arguments[0];
  if (!arguments.empty() && the_switch.GetConfig().FindBridge(bridge) == nullptr)
    return NoSuchBridgeError(bridge);
  RETURN_IF_ERROR(the_switch.FlushFdb(bridge).status());
  return "table successfully flushed";
}

absl::StatusOr<std::string> DumpRules(Switch& the_switch, Arguments arguments) {
  const Config config = the_switch.GetSnapshot().config;
  if (config.FindBridge(arguments[0]) == nullptr) return NoSuchBridgeError(arguments[0]);
  std::string text;
  for (const RuleView& view : ViewRules(config, arguments[0], {}, "")) {
    const Counts counts = view.rule->counts.Read();
    absl::StrAppend(&text, "n_packets=", counts.packets, ", n_bytes=", counts.bytes, ", ",
                    FormatRule(view.rule->spec), "\n");
  }
  return text;
}

std::string ShowPorts(Switch& the_switch, Arguments) {
  constexpr std::array kKinds = {"system", "internal", "patch"};
  std::string text = "flowtier:\n";
  absl::string_view bridge;
  for (const PortView& port :
       the_switch.GetPorts([](const PortConfig&) { return true; }, /*counted=*/false)) {
    const PortSpec& spec = port.config.spec;
    if (std::exchange(bridge, spec.bridge) != spec.bridge)
      absl::StrAppend(&text, "  ", spec.bridge, ":\n");
    const char* type = spec.options.kind == PortKind::kTunnel
                           ? TunnelTypeName(spec.options.tunnel.type)
                           : kKinds.at(static_cast<int>(spec.options.kind));
    absl::StrAppendFormat(&text, "    %s %d/%d: (%s)\n", spec.name, Raw(port.config.number),
                          Raw(port.config.id), type);
  }
  return text;
}

absl::StatusOr<std::string> ShowBfd(Switch& the_switch, Arguments arguments) {
  const auto is_wanted = [&](const PortConfig& port) {
    return port.spec.bfd && (arguments.empty() || port.spec.name == arguments[0]);
  };
  std::string text;
  for (const PortView& port : the_switch.GetPorts(is_wanted, /*counted=*/false)) {
    const BfdSpec& spec = *port.config.spec.bfd;
    const BfdStatus status = port.bfd.value_or(BfdStatus());
    absl::StrAppendFormat(
        &text,
        "---- %s ----\n  Forwarding: %s\n  Detect Multiplier: %d\n  Local Minimum TX Interval: "
        "%dms\n"
        "  Local Minimum RX Interval: %dms\n  Local Session State: %s\n  Local Diagnostic: %s\n"
        "  Remote Session State: %s\n  Remote Diagnostic: %s\n",
        port.config.spec.name, status.IsUp() ? "true" : "false", spec.multiplier, spec.min_tx_ms,
        spec.min_rx_ms, BfdStateName(status.state), BfdDiagnosticName(status.diagnostic),
        BfdStateName(status.remote_state), BfdDiagnosticName(status.remote_diagnostic));
  }
  if (text.empty() && !arguments.empty()) return UsageError("port ", arguments[0], " has no BFD");
  return text;
}

// Tunnels go by the kernel's routes.
absl::StatusOr<std::string> ShowRoutes(Arguments) {
  ASSIGN_OR_RETURN(Routes routes, Routes::Open());
  ASSIGN_OR_RETURN(const std::vector<Route> all, routes.List());
  std::string text = "Route Table:\n";
  for (const Route& route : all) {
    char device[IF_NAMESIZE];
    if (if_indextoname(route.ifindex, device) == nullptr) continue;
    absl::StrAppend(&text, "Cached: ", route.destination.Text(), "/", route.prefix_length, " dev ",
                    device);
    if (!route.gateway.IsUnspecified()) absl::StrAppend(&text, " GW ", route.gateway.Text());
    if (!route.source.IsUnspecified()) absl::StrAppend(&text, " SRC ", route.source.Text());
    text += route.is_local ? " local\n" : "\n";
  }
  return text;
}

// Scripts tell Open vSwitch of routes that the kernel has already.
absl::StatusOr<std::string> CheckRoute(Arguments arguments) {
  ASSIGN_OR_RETURN(Routes routes, Routes::Open());
  ASSIGN_OR_RETURN(const std::vector<Route> all, routes.List());
  const auto [address, length] =
      std::pair<std::string, std::string>(absl::StrSplit(arguments[0], '/'));
  const std::optional<IpAddress> prefix = IpAddress::Parse(address);
  const auto is_it = [&, &length = length](const Route& route) {
    const int host_bits = (route.destination.IsIpv4() ? 32 : 128) - route.prefix_length;
    return prefix && prefix->IsIpv4() == route.destination.IsIpv4() &&
           absl::StrCat(route.prefix_length) == length &&
           (host_bits == 128 || (prefix->Value() ^ route.destination.Value()) >> host_bits == 0) &&
           std::cmp_equal(route.ifindex, if_nametoindex(arguments[1].c_str())) &&
           (arguments.size() == 2 ? route.gateway.IsUnspecified()
                                  : route.gateway == IpAddress::Parse(arguments[2]));
  };
  if (std::ranges::any_of(all, is_it)) return "OK\n";
  return UsageError(
      "tunnels take the kernel's routes, and it has no such route; add it with `ip route add`");
}

absl::StatusOr<std::string> SetNeighbour(Arguments arguments) {
  const int ifindex = static_cast<int>(if_nametoindex(arguments[0].c_str()));
  const std::optional<IpAddress> address = IpAddress::Parse(arguments[1]);
  const std::optional<MacAddress> mac = text::ParseMac(arguments[2]);
  if (ifindex == 0 || !address || !mac)
    return UsageError("give a device, an IP address and a MAC address");
  ASSIGN_OR_RETURN(Routes routes, Routes::Open());
  RETURN_IF_ERROR(routes.SetNeighbour(ifindex, *address, *mac));
  return "OK\n";
}

}  // namespace

void AddBridgeCommands(Commands& commands, Switch& the_switch) {
  const auto with_switch = [&](auto run) { return std::bind_front(run, std::ref(the_switch)); };
  commands.Add("fdb/show", {"BRIDGE", 1, 1, with_switch(ShowFdb)});
  commands.Add("fdb/flush", {"[BRIDGE]", 0, 1, with_switch(FlushFdb)});
  commands.Add("bridge/dump-flows", {"BRIDGE", 1, 1, with_switch(DumpRules)});
  commands.Add("dpif/show", {"", 0, 0, with_switch(ShowPorts)});
  commands.Add("bfd/show", {"[INTERFACE]", 0, 1, with_switch(ShowBfd)});
  commands.Add("ovs/route/show", {"", 0, 0, ShowRoutes});
  commands.Add("ovs/route/add", {"PREFIX/LENGTH DEVICE [GATEWAY]", 2, 3, CheckRoute});
  for (const char* name : {"tnl/neigh/set", "tnl/arp/set"})
    commands.Add(name, {"DEVICE ADDRESS MAC", 3, 3, SetNeighbour});
}

}  // namespace flowtier::unixctl
