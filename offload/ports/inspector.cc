#include "offload/ports/inspector.h"

#include <linux/if.h>
#include <linux/pkt_sched.h>

#include <algorithm>

#include "absl/strings/match.h"
#include "bpf/layout.h"
#include "offload/bpf/hooks.h"

namespace flowtier {
namespace {

bool HasAny(const Features& features, absl::string_view prefix) {
  return std::ranges::any_of(features,
                             [&](const auto& name) { return absl::StartsWith(name, prefix); });
}

}  // namespace

void Inspector::Inspect(const Link& link, PortState& state) {
  std::optional<Link> peer;
  if (link.peer != 0) {
    if (auto found = links_.Get(link.peer, link.peer_namespace); found.ok())
      peer = *std::move(found);
  }
  state.ifindex = link.ifindex;
  state.up = (link.flags & IFF_UP) != 0 && (link.flags & IFF_LOWER_UP) != 0;
  state.mtu = std::min<uint32_t>(link.mtu, FT_MAX_MTU);
  state.mac = link.mac;
  state.queues = ethtool_.ReceiveQueues(link.name).value_or(link.rx_queues);
  state.no_xdp_egress = NoXdpEgress(link, peer, state.mode);
  state.counts_drops = link.kind == "veth";

  // The short cut skips the device's qdisc and egress filters, and the peer's XDP program and MTU.
  const bool short_cut = peer && link.peer_namespace && link.qdisc == "noqueue" &&
                         peer->xdp_program == 0 && peer->mtu >= link.mtu &&
                         !links_.HasFilters(link.ifindex, TC_H_MIN_EGRESS) &&
                         !HasTcxEgress(link.ifindex);
  state.peer = short_cut ? std::optional(peer->mac) : std::nullopt;

  state.nic = InspectNic(link);

  state.warnings.clear();
  if (state.HookInForce() == Hook::kXdp) state.warnings = XdpWarnings(link, peer);
  if (link.mtu > FT_MAX_MTU) {
    state.warnings.push_back(absl::StrCat("the largest MTU is ", FT_MAX_MTU, "; run `ip link set ",
                                          link.name, " mtu ", FT_MAX_MTU, "`"));
  }
}

NicState Inspector::InspectNic(const Link& link) const {
  if (link.kind == "veth" || link.kind == "tun") return {};
  NicState nic = {.driver = ethtool_.Driver(link.name),
                  .switch_id = link.switch_id,
                  .port_name = link.port_name};
  const auto has_offload = [](const absl::StatusOr<Features>& features) {
    return features.ok() && features->contains("hw-tc-offload");
  };
  if (has_offload(ethtool_.ActiveFeatures(link.name))) {
    nic.unusable.clear();
  } else if (has_offload(ethtool_.ChangeableFeatures(link.name))) {
    nic.could_offload = true;
    nic.unusable =
        absl::StrCat("hw-tc-offload is off; run `ethtool -K ", link.name, " hw-tc-offload on`");
  }
  return nic;
}

std::optional<Features> Inspector::PeerFeatures(const Link& link, const Link& peer) {
  const absl::StatusOr<Ethtool> there =
      link.peer_namespace ? Ethtool::OpenIn(namespaces_.Open(*link.peer_namespace).Get())
                          : Ethtool::Open();
  if (!there.ok()) return std::nullopt;
  absl::StatusOr<Features> features = there->ActiveFeatures(peer.name);
  return features.ok() ? std::optional(*std::move(features)) : std::nullopt;
}

std::string Inspector::NoXdpEgress(const Link& link, const std::optional<Link>& peer,
                                   PortMode mode) {
  if (link.kind == "tun") return "";
  const std::optional<XdpFeatures> xdp = links_.GetXdpFeatures(link.ifindex);
  if (!peer) {
    // Many drivers set up their XDP send queues only while they have a program.
    const bool native = mode >= PortMode::kDriver;
    if (native && (!xdp || xdp->egress)) return "";
    return mode == PortMode::kPunt ? "it has the tc hook" : "its driver cannot send them";
  }

  if (peer->has_native_xdp || (xdp && xdp->egress)) return "";
  if (!xdp) {
    if (!xdp_in_use_ && mode == PortMode::kPunt) return "no port has the xdp hook";
    const std::optional<Features> features = PeerFeatures(link, *peer);
    if (!features) return "its veth peer's namespace cannot be found, to see whether GRO is on";
    if (features->contains("rx-gro")) return "";
  }
  return absl::StrCat("its veth peer has neither GRO nor an XDP program; run `ethtool -K ",
                      peer->name, " gro on` in the peer's namespace");
}

std::vector<std::string> Inspector::XdpWarnings(const Link& link, const std::optional<Link>& peer) {
  std::vector<std::string> warnings;
  const Features own = ethtool_.ActiveFeatures(link.name).value_or(Features());
  if (own.contains("rx-vlan-hw-parse")) {
    warnings.emplace_back(
        "the device cannot stop stripping VLAN tags, which XDP then misses; use --hook tc");
  }
  if (link.kind == "tun" && HasAny(own, "tx-checksum-")) {
    warnings.emplace_back(
        "the tap's guest uses checksum offload, which breaks TCP and UDP through XDP; run "
        "`ethtool -K DEVICE tx off` in the guest, or use --hook tc");
  }
  if (!peer) return warnings;

  const std::optional<Features> features = PeerFeatures(link, *peer);
  const auto check = [&](absl::string_view feature, absl::string_view offload,
                         absl::string_view harm, absl::string_view flags) {
    if (features && !HasAny(*features, feature)) return;
    warnings.push_back(absl::StrCat("veth peer ", peer->name, features ? " has " : " may have ",
                                    offload, " on, which ", harm, "; run `ethtool -K ", peer->name,
                                    " ", flags, "` in its namespace, or use --hook tc"));
  };
  check("tx-checksum-", "tx checksum offload", "breaks TCP and UDP through XDP", "tx off");
  check("tx-vlan-hw-insert", "tx VLAN offload", "hides its VLAN devices' tags from XDP",
        "txvlan off tx-vlan-stag-hw-insert off");
  return warnings;
}

}  // namespace flowtier
