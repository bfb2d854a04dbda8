#include "tools/bench/rig/rig.h"

#include <arpa/inet.h>

#include "absl/strings/str_cat.h"
#include "datapath/base/status_macros.h"
#include "tests/lab/veth.h"

namespace flowtier::bench {
namespace {

std::string GatewayNeighbour(const std::string& address) {
  return absl::StrCat("neighbour add ", address, " dev eth0 lladdr ", kGatewayMac);
}

absl::Status SetGateway(const lab::Namespace& host, const std::string& address) {
  return host.Ip({GatewayNeighbour(address), "route add default via " + address});
}

constexpr std::array kUnderlayAddresses = {"192.0.2.1", "192.0.2.2"};

absl::Status AddUnderlay(Rig& rig) {
  ASSIGN_OR_RETURN(rig.second_switch_ns, lab::Namespace::Create());
  RETURN_IF_ERROR(lab::AddVeth(rig.switch_ns, *rig.second_switch_ns,
                               {.port = "out",
                                .device = "out",
                                .addresses = {absl::StrCat(kUnderlayAddresses[1], "/24")},
                                .mtu = 1600}));
  return rig.switch_ns.Ip({absl::StrCat("address add ", kUnderlayAddresses[0], "/24 dev out")});
}

// For a subject that edits nothing, the hosts share a subnet.
absl::Status AddHosts(Rig& rig) {
  const bool routed =
      rig.scenario.action != Action::kForward && !rig.scenario.IsOverlay() && rig.options.edits;
  ASSIGN_OR_RETURN(rig.receiver_ns, lab::Namespace::Create());
  lab::VethOptions veth = {
      .port = "in",
      .mac = kSenderMac,
      .addresses = {routed ? "10.0.1.2/24" : "10.0.0.1/24"},
      .queues = rig.options.width.queues,
      .offloads = rig.options.for_xdp ? lab::Offloads::kForXdp : lab::Offloads::kDefault};
  RETURN_IF_ERROR(lab::AddVeth(rig.switch_ns, rig.far_ns, veth));
  if (rig.scenario.IsOverlay()) RETURN_IF_ERROR(AddUnderlay(rig));
  veth.port = rig.scenario.IsOverlay() ? "in" : "out";
  veth.mac = kReceiverMac;
  veth.addresses = {absl::StrCat(Rig::kReceiverAddress, "/24")};
  RETURN_IF_ERROR(lab::AddVeth(rig.Sites().back().ns, *rig.receiver_ns, veth));
  if (!routed) return absl::OkStatus();
  RETURN_IF_ERROR(SetGateway(rig.far_ns, "10.0.1.1"));
  if (rig.scenario.action == Action::kSnat) {
    // The receiver has no route to the sender, so it can answer only what has been translated.
    return rig.receiver_ns->Ip({GatewayNeighbour(kHostsNatAddress)});
  }
  return SetGateway(*rig.receiver_ns, "10.0.0.1");
}

absl::Status AddWireAndGuest(Rig& rig) {
  const auto& [width, affinity, for_xdp, edits, devices, baseline_daemon] = rig.options;
  for (const auto& [port, device] : {std::pair("in", Wire::kTx), std::pair("out", Wire::kRx)}) {
    RETURN_IF_ERROR(lab::AddVeth(rig.switch_ns, rig.far_ns,
                                 {.port = port,
                                  .device = device,
                                  .mtu = IsTunnel(rig.scenario.action) ? 1600 : 1500,
                                  .queues = width.queues,
                                  .offloads = lab::Offloads::kForXdp}));
  }
  // Without it, a port that has no XDP program would not take the sink's frames.
  RETURN_IF_ERROR(rig.switch_ns.Output({"ethtool", "-K", "in", "gro", "on"}).status());
  // A tag that stayed beside its frame would be hidden from the sink.
  RETURN_IF_ERROR(rig.switch_ns.Output({"ethtool", "-K", "out", "txvlan", "off"}).status());
  // So that the host's stack takes the frames as its own.
  if (rig.scenario.IsEdge()) return rig.switch_ns.Ip({"link set in address 02:00:00:00:00:02"});
  if (!rig.scenario.HasGuest()) return absl::OkStatus();
  rig.ports.emplace_back(Guest::kPort);
  ASSIGN_OR_RETURN(
      rig.guest,
      rig.scenario.topology == Topology::kPvp
          ? Guest::BehindTap(rig.switch_ns, width.queues, rig.scenario.tap_offloads, affinity.cpus)
          : Guest::BehindVeth(rig.switch_ns, width.queues, for_xdp, affinity.cpus));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<Rig>> Rig::Create(const Scenario& scenario, const Workload& workload,
                                                 Options options) {
  ASSIGN_OR_RETURN(lab::Namespace switch_ns, lab::Namespace::Create());
  ASSIGN_OR_RETURN(lab::Namespace far_ns, lab::Namespace::Create());
  std::unique_ptr<Rig> rig(new Rig{scenario,
                                   workload,
                                   std::move(options),
                                   std::move(switch_ns),
                                   std::move(far_ns),
                                   std::nullopt,
                                   {"in", "out"}});
  if (!rig->options.devices.empty()) {
    rig->ports = rig->options.devices;
    ASSIGN_OR_RETURN(rig->outside, Outside::Borrow(rig->ports, rig->switch_ns));
  } else {
    RETURN_IF_ERROR(scenario.HasHosts() ? AddHosts(*rig) : AddWireAndGuest(*rig));
  }
  if (rig->outside != nullptr || scenario.HasHosts()) return rig;
  const bool echo = scenario.Blocks();
  const bool edits = rig->options.edits && scenario.action != Action::kForward && !echo;
  const ft_wire_config config = {
      .first_hop = static_cast<uint8_t>(scenario.HasGuest() ? FT_MAC_GUEST : FT_MAC_SINK),
      .framing = FramingOf(scenario.layer),
      .want_edits = edits,
      .want_hop =
          edits && (scenario.action == Action::kRoute || scenario.action == Action::kNextHop),
      .echo = echo,
      .want_tunnel = htons(edits && IsTunnel(scenario.action) ? UdpPortOf(scenario.action) : 0),
      .once = scenario.OpensConnections(),
      .back_ends = static_cast<uint8_t>(workload.back_ends),
      .first_back_end = ntohl(inet_addr(NextHopAddress(0).c_str())),
      .want_source = scenario.action == Action::kSnat ? inet_addr(kWireNatAddress) : 0};
  ASSIGN_OR_RETURN(rig->wire,
                   Wire::Create(rig->far_ns, config, workload.trace, scenario.frame_bytes));
  if (echo || config.once) RETURN_IF_ERROR(rig->wire->EchoThrough(rig->switch_ns, "out"));
  return rig;
}

absl::Status Rig::AddNextHops() const {
  std::vector<std::string> commands = {
      absl::StrCat("address add ", kWireNatAddress, "/24 dev out")};
  for (int hop = 0; hop < kNextHops; ++hop) {
    commands.push_back(
        absl::StrCat("neighbour add ", NextHopAddress(hop), " dev out lladdr ", NextHopMac(hop)));
  }
  return switch_ns.Ip(commands);
}

std::vector<Rig::Site> Rig::Sites() const {
  if (!second_switch_ns) return {{switch_ns, IsTunnel(scenario.action) ? NextHopAddress(0) : ""}};
  return {{switch_ns, kUnderlayAddresses[1]}, {*second_switch_ns, kUnderlayAddresses[0]}};
}

std::vector<Rig::Hop> Rig::Hops() const {
  const std::string& in = ports[kIn - 1];
  const std::string& out = ports[kOut - 1];
  if (scenario.HasHosts()) return {{in, out, FT_MAC_SINK}, {out, in, FT_MAC_GUEST}};
  const bool drops = scenario.topology == Topology::kDrop || scenario.Blocks();
  if (!scenario.HasGuest()) return {{in, drops ? "" : out, FT_MAC_SINK}};
  return {{in, ports[kGuest - 1], FT_MAC_GUEST}, {ports[kGuest - 1], out, FT_MAC_SINK}};
}

}  // namespace flowtier::bench
