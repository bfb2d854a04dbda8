#include "controller/frontend/ovsdb/plan_ports.h"

#include <numeric>

#include "controller/frontend/ovsdb/options.h"
#include "controller/frontend/ovsdb/plan_qos.h"
#include "datapath/base/status_macros.h"
#include "datapath/text/values.h"

namespace flowtier::ovsdb {
namespace {

template <typename... Parts>
absl::Status Refusal(const Parts&... words) {
  return absl::InvalidArgumentError(absl::StrCat(words...));
}

// Unset for "flow".
absl::StatusOr<std::optional<IpAddress>> ReadAddress(absl::string_view key,
                                                     const std::string& text) {
  const std::optional<IpAddress> address = IpAddress::Parse(text);
  if (address || text == "flow") return address;
  return Refusal("options:", key, " must be an IP address, or flow");
}

absl::Status ReadTunnel(Options& options, TunnelSpec& tunnel) {
  ASSIGN_OR_RETURN(tunnel.remote, ReadAddress("remote_ip", options.Take("remote_ip").value_or("")));
  if (const std::optional<std::string> text = options.Take("local_ip")) {
    ASSIGN_OR_RETURN(const std::optional<IpAddress> local, ReadAddress("local_ip", *text));
    tunnel.local = local.value_or(IpAddress());
  }
  const std::string both = options.Take("key").value_or("0");
  const std::string key = options.Take("in_key").value_or(both);
  if (key != options.Take("out_key").value_or(both))
    return Refusal("different keys in and out are not supported");
  tunnel.key = Options::ParseNumber<uint32_t>(key);
  if (!tunnel.key && key != "flow") return Refusal("options:key must be a number, or flow");
  if (const std::optional<std::string> port = options.Take("dst_port")) {
    tunnel.dst_port = Options::ParseNumber<uint16_t>(*port).value_or(0);
    if (tunnel.dst_port == 0) return Refusal("options:dst_port must be a UDP port");
  }
  if (options.Take("packet_type").value_or("legacy_l2") != "legacy_l2")
    return Refusal("layer-3 tunnels (options:packet_type) are not supported");
  if (options.Take("exts")) return Refusal("VXLAN's extensions (options:exts) are not supported");
  options.Allow("csum", "false");
  options.Allow("ttl", "64");
  options.Allow("tos", "0");
  return absl::OkStatus();
}

absl::Status ReadType(const Row& interface, PortPlan& plan) {
  const std::string type = interface.String("type");
  PortOptions& port = plan.spec.options;
  Options options(interface, "options", plan.remarks);
  if (type == "afxdp") port.hook = Hook::kXdp;
  if (type == "internal" || plan.spec.name == plan.spec.bridge) port.kind = PortKind::kInternal;
  if (type.empty() || type == "system" || type == "afxdp" || type == "internal")
    return absl::OkStatus();
  if (type == "patch") {
    port.kind = PortKind::kPatch;
    plan.spec.peer = options.Take("peer").value_or("");
    return absl::OkStatus();
  }
  for (const TunnelType known : {TunnelType::kVxlan, TunnelType::kGeneve, TunnelType::kGre}) {
    if (type != TunnelTypeName(known)) continue;
    port.kind = PortKind::kTunnel;
    port.tunnel.type = known;
    return ReadTunnel(options, port.tunnel);
  }
  return Refusal("type ", type, " is not supported");
}

absl::Status ReadVlans(const Row& port, PortVlans& vlans) {
  constexpr size_t kVlans = 4096;
  const std::optional<int64_t> tag = port.Integer("tag");
  std::string mode = port.String("vlan_mode");
  if (mode.empty()) mode = tag ? "access" : "trunk";
  if (mode != "access" && mode != "trunk" && mode != "native-untagged")
    return Refusal("vlan_mode ", mode, " is not supported");
  if (mode != "trunk") vlans.tag = tag.value_or(0);
  if (mode == "access") return absl::OkStatus();
  for (const int64_t vlan : port.Integers("trunks")) vlans.trunks.push_back(vlan);
  if (vlans.trunks.empty() && vlans.tag) {
    vlans.trunks.resize(kVlans);
    std::iota(vlans.trunks.begin(), vlans.trunks.end(), 0);
  }
  std::ranges::sort(vlans.trunks);
  return absl::OkStatus();
}

void ReadBfd(const Row& interface, PortPlan& plan) {
  if (!absl::EqualsIgnoreCase(interface.Map("bfd")["enable"], "true")) return;
  Options options(interface, "bfd", plan.remarks);
  options.Take("enable");
  BfdSpec& bfd = plan.spec.bfd.emplace();
  bfd.min_tx_ms = options.TakeNumber<uint32_t>("min_tx").value_or(bfd.min_tx_ms);
  bfd.min_rx_ms = options.TakeNumber<uint32_t>("min_rx").value_or(bfd.min_rx_ms);
  bfd.multiplier = options.TakeNumber<uint8_t>("mult").value_or(bfd.multiplier);
}

std::optional<PortNumber> NumberIn(const Row& interface, const char* column) {
  const int64_t number = interface.Integer(column).value_or(0);
  return number > 0 && number <= Raw(kMaxPortNumber)
             ? std::optional(static_cast<PortNumber>(number))
             : std::nullopt;
}

void ReadNumbers(const Row& interface, PortPlan& plan) {
  if (!plan.spec.number) plan.spec.number = NumberIn(interface, "ofport_request");
  if (!plan.last_number) plan.last_number = NumberIn(interface, "ofport");
}

uint32_t RequestedMtu(const Row& interface) {
  return std::min<int64_t>(interface.Integer("mtu_request").value_or(0), UINT32_MAX);
}

absl::Status ReadInterface(const Row& interface, PortPlan& plan) {
  PortSpec& spec = plan.spec;
  RETURN_IF_ERROR(ReadType(interface, plan));
  ReadBfd(interface, plan);
  const PortKind kind = spec.options.kind;
  if (kind == PortKind::kInternal && spec.name != spec.bridge && interface.IsSet("mac")) {
    spec.options.mac = text::ParseMac(interface.String("mac"));
    if (!spec.options.mac) return Refusal("mac must be a MAC address");
  } else {
    RemarkIfSet(interface, {"mac"}, plan.remarks);
  }
  if (kind == PortKind::kInternal || kind == PortKind::kDevice) {
    spec.options.mtu = RequestedMtu(interface);
  } else {
    RemarkIfSet(interface, {"mtu_request"}, plan.remarks);
  }
  return absl::OkStatus();
}

absl::Status ReadMember(const Row& interface, PortPlan& plan) {
  const std::string type = interface.String("type");
  if (!type.empty() && type != "system")
    return Refusal("a bond's members must be of type system, not ", type);
  if (interface.String("name") == plan.spec.name)
    return Refusal("a bond is a device, and so cannot have the name of one of its members");
  const uint32_t mtu = RequestedMtu(interface);
  uint32_t& least = plan.spec.options.mtu;
  if (mtu != 0 && (least == 0 || mtu < least)) least = mtu;
  RemarkIfSet(interface, {"mac", "options", "bfd"}, plan.remarks);
  return absl::OkStatus();
}

absl::Status ReadBond(const Row& port, PortPlan& plan) {
  if (plan.spec.name == plan.spec.bridge) return Refusal("a bridge's own port cannot be a bond");
  BondSpec& bond = plan.spec.options.bond.emplace();
  for (const auto& [name, uuid] : plan.interfaces) bond.members.push_back(name);
  plan.spec.options.if_absent = IfAbsent::kWait;  // It works with those members that are there.
  bond.lacp = port.IsSet("lacp") && port.String("lacp") != "off";
  bond.fast_lacp = bond.lacp && port.Map("other_config")["lacp-time"] == "fast";
  const std::string mode = port.String("bond_mode");
  if (!mode.empty() && mode != (bond.lacp ? "balance-tcp" : "active-backup")) {
    if (!bond.lacp) return Refusal("bond_mode ", mode, " is not supported without lacp=active");
    plan.remarks.DoWithout("bond_mode " + mode, "LACP always balances");
  }
  RemarkIfSet(port, {"bond_updelay", "bond_downdelay", "bond_fake_iface"}, plan.remarks);
  return absl::OkStatus();
}

// Agents keep keys of their own there too, so only Open vSwitch's are remarked on.
void ReadPortOptions(const Row& port, PortPlan& plan) {
  StringMap options = port.Map("other_config");
  plan.spec.multicast_router = options["mcast-snooping-flood"] == "true";
  for (const auto& [key, value] : options) {
    const bool is_of_bond = absl::StartsWith(key, "bond-") || absl::StartsWith(key, "lacp-");
    if (key == "priority-tags" || (is_of_bond && plan.spec.options.bond && key != "lacp-time") ||
        (key == "mcast-snooping-flood-reports" && value == "true" && !plan.spec.multicast_router))
      plan.remarks.unsupported.push_back("other_config:" + key);
  }
}

absl::Status ReadPort(const Replica& replica, const Row& bridge, const Row& port, PortPlan& plan) {
  const std::vector<Row> interfaces = replica.Follow(port, "interfaces", "Interface");
  for (const Row& interface : interfaces)
    plan.interfaces[interface.String("name")] = interface.Uuid();
  if (plan.spec.name == plan.spec.bridge) {
    plan.spec.number = kLocalPort;
  } else if (bridge.IsSet("stp_enable") || bridge.IsSet("rstp_enable")) {
    return Refusal("its bridge asks for STP, which is not supported");
  }
  if (port.IsSet("protected")) return Refusal("protected ports are not supported");
  const bool is_bond = interfaces.size() > 1;
  if (is_bond) {
    RETURN_IF_ERROR(ReadBond(port, plan));
  } else if (port.String("lacp") != "off") {
    RemarkIfSet(port, {"lacp"}, plan.remarks);
  }
  for (const Row& interface : interfaces) {
    RETURN_IF_ERROR(is_bond ? ReadMember(interface, plan) : ReadInterface(interface, plan));
    ReadNumbers(interface, plan);
    PlanPolicing(interface, plan);
    RemarkIfSet(interface, {"cfm_mpid", "lldp"}, plan.remarks);
  }
  PlanShaping(replica, port, plan);
  ReadPortOptions(port, plan);
  return ReadVlans(port, plan.spec.vlans);
}

}  // namespace

std::string NameOfPort(const Replica& replica, const Row& port) {
  const std::vector<Row> interfaces = replica.Follow(port, "interfaces", "Interface");
  return (interfaces.size() == 1 ? interfaces.front() : port).String("name");
}

std::vector<PortPlan> PlanPorts(const Replica& replica, const Row& bridge) {
  std::vector<PortPlan> plans;
  for (const Row& port : replica.Follow(bridge, "ports", "Port")) {
    PortPlan plan = {port.Uuid(), {NameOfPort(replica, port), bridge.String("name")}};
    plan.remarks.error = std::string(ReadPort(replica, bridge, port, plan).message());
    if (!plan.interfaces.empty()) plans.push_back(std::move(plan));
  }
  std::ranges::sort(plans, {},
                    [](const PortPlan& plan) -> const std::string& { return plan.spec.name; });
  return plans;
}

}  // namespace flowtier::ovsdb
