#include "tools/bench/rig.h"

#include "datapath/status_macros.h"
#include "tools/lab/veth.h"

namespace flowtier::bench {
namespace {

absl::Status AddHosts(Rig& rig) {
  ASSIGN_OR_RETURN(rig.receiver_ns, lab::Namespace::Create());
  lab::VethOptions veth = {
      .port = "in",
      .addresses = {"10.0.0.1/24"},
      .queues = rig.options.width.queues,
      .offloads = rig.options.for_xdp ? lab::Offloads::kForXdp : lab::Offloads::kDefault};
  RETURN_IF_ERROR(lab::AddVeth(rig.switch_ns, rig.far_ns, veth));
  veth.port = "out";
  veth.addresses = {absl::StrCat(Rig::kReceiverAddress, "/24")};
  return lab::AddVeth(rig.switch_ns, *rig.receiver_ns, veth);
}

absl::Status AddWireAndGuest(Rig& rig) {
  const auto& [width, seats, for_xdp, edits, devices] = rig.options;
  for (const auto& [port, device] : {std::pair("in", Wire::kTx), std::pair("out", Wire::kRx)}) {
    RETURN_IF_ERROR(lab::AddVeth(rig.switch_ns, rig.far_ns,
                                 {.port = port,
                                  .device = device,
                                  .queues = width.queues,
                                  .offloads = lab::Offloads::kForXdp}));
  }
  // Without it, a port that has no XDP program would not take the sink's frames.
  RETURN_IF_ERROR(rig.switch_ns.Output({"ethtool", "-K", "in", "gro", "on"}).status());
  // A tag that stayed beside its frame would be hidden from the sink.
  RETURN_IF_ERROR(rig.switch_ns.Output({"ethtool", "-K", "out", "txvlan", "off"}).status());
  if (!rig.scenario.HasGuest()) return absl::OkStatus();
  rig.ports.emplace_back(Guest::kPort);
  ASSIGN_OR_RETURN(
      rig.guest,
      rig.scenario.topology == Topology::kPvp
          ? Guest::BehindTap(rig.switch_ns, width.queues, rig.scenario.tap_offloads, seats.cpus)
          : Guest::BehindVeth(rig.switch_ns, width.queues, for_xdp, seats.cpus));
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
  const ft_wire_config config = {
      .first_hop = static_cast<uint8_t>(scenario.HasGuest() ? FT_MAC_GUEST : FT_MAC_SINK),
      .vary_mac = scenario.layer == Layer::kL2,
      .want_edits = rig->options.edits && scenario.action != Action::kForward};
  ASSIGN_OR_RETURN(rig->wire,
                   Wire::Create(rig->far_ns, config, workload.trace, scenario.frame_bytes));
  return rig;
}

std::vector<Rig::Hop> Rig::Hops() const {
  const std::string& in = ports[kIn - 1];
  const std::string& out = ports[kOut - 1];
  if (scenario.HasHosts()) return {{in, out, FT_MAC_SINK}, {out, in, FT_MAC_GUEST}};
  if (!scenario.HasGuest())
    return {{in, scenario.topology == Topology::kDrop ? "" : out, FT_MAC_SINK}};
  return {{in, ports[kGuest - 1], FT_MAC_GUEST}, {ports[kGuest - 1], out, FT_MAC_SINK}};
}

}  // namespace flowtier::bench
