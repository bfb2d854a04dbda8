#include "offload/ports/inspector.h"

#include <sys/utsname.h>
#include <linux/if.h>
#include <linux/pkt_sched.h>

#include <algorithm>
#include <fstream>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "bpf/layout.h"
#include "datapath/base/status_macros.h"
#include "offload/bpf/hooks.h"
#include "offload/netlink/qdiscs.h"
#include "offload/ports/drivers.h"

namespace flowtier {
namespace {

bool HasAny(const Features& features, absl::string_view prefix) {
  return std::ranges::any_of(features,
                             [&](const auto& name) { return absl::StartsWith(name, prefix); });
}

KernelVersion RunningKernel() {
  utsname system;
  uname(&system);
  const std::vector<std::string> parts = absl::StrSplit(system.release, absl::ByAnyChar(".-+"));
  KernelVersion version{};
  for (size_t i = 0; i < std::min(parts.size(), version.size()); ++i) {
    if (!absl::SimpleAtoi(parts[i], &version[i])) break;
  }
  return version;
}

// One more than the last number in a list of CPUs such as "0-3,8-11".
uint32_t CpuLimit(const std::string& list_name) {
  std::string list;
  std::ifstream("/sys/devices/system/cpu/" + list_name) >> list;
  uint32_t last = 0;
  return absl::SimpleAtoi(list.substr(list.find_last_of(",-") + 1), &last) ? last + 1 : 1;
}

// Containers and VMs may number thousands, so their devices are asked only what matters.
bool IsVethOrTap(const Link& link) { return link.kind == "veth" || link.kind == "tun"; }

NicState InspectNic(const Link& link, const DeviceFacts& facts) {
  NicState nic = {.driver = facts.driver, .switch_id = link.switch_id, .port_name = link.port_name};
  if (facts.active.contains("hw-tc-offload")) {
    nic.unusable.clear();
  } else if (facts.changeable.contains("hw-tc-offload")) {
    nic.could_offload = true;
    nic.unusable =
        absl::StrCat("hw-tc-offload is off; run `ethtool -K ", link.name, " hw-tc-offload on`");
  }
  return nic;
}

}  // namespace

std::string HostUseRefusal(const std::string& use) {
  return use +
         ", and would be cut off; first add a rule that sends its traffic to `host`, or use "
         "--force";
}

Inspector::Inspector(Links& links, const Ethtool& ethtool)
    : links_(links),
      ethtool_(ethtool),
      namespaces_(links),
      kernel_(RunningKernel()),
      possible_cpus_(CpuLimit("possible")) {}

DeviceFacts Inspector::Facts(const Link& link, const PortOptions& options) {
  const Channels untold = {link.rx_queues, link.rx_queues, link.rx_queues};
  DeviceFacts facts = {.name = link.name,
                       .kind = link.kind,
                       .driver = IsVethOrTap(link) ? link.kind : ethtool_.Driver(link.name),
                       .running = (link.flags & IFF_UP) != 0,
                       .mtu = link.mtu,
                       .channels = ethtool_.GetChannels(link.name).value_or(untold),
                       .kernel = kernel_,
                       .possible_cpus = possible_cpus_,
                       .zero_copy_in_use = zero_copy_in_use_};
  if (link.xdp_program != 0) {
    facts.xdp_owner = IsSwitchProgram(link.xdp_program) ? XdpOwner::kSwitch : XdpOwner::kOther;
  }
  if (IsVethOrTap(link) && !MayBeRefused(options)) return facts;
  facts.active = ethtool_.ActiveFeatures(link.name).value_or(Features());
  facts.changeable = ethtool_.ChangeableFeatures(link.name).value_or(Features());
  facts.xdp = links_.GetXdpFeatures(link.ifindex);
  if (const Driver* driver = FindDriver(facts.driver)) {
    facts.xdp_metadata = KernelHasXdpMetadata();
    facts.online_cpus = CpuLimit("online");
    facts.switchdev =
        driver->uplink_sees_vfs && links_.InSwitchdevMode(ethtool_.BusAddress(link.name));
  }
  return facts;
}

void Inspector::Inspect(const Link& link, const DeviceFacts& facts, const DevicePlan& plan,
                        PortState& state) {
  std::optional<Link> peer;
  if (link.peer != 0) {
    if (auto found = links_.Get(link.peer, link.peer_namespace); found.ok())
      peer = *std::move(found);
  }
  state.device_name = link.name;
  state.ifindex = link.ifindex;
  state.up = (link.flags & IFF_UP) != 0 && (link.flags & IFF_LOWER_UP) != 0;
  state.mtu = std::min<uint32_t>(link.mtu, FT_MAX_MTU);
  state.mac = link.mac;
  state.queues = facts.channels.receive;
  if (link.kind == "tun") {
    state.no_xdp_egress.clear();
  } else if (peer) {
    state.no_xdp_egress = NoVethEgress(link, *peer, state.mode);
  } else if (state.mode < PortMode::kDriver) {
    state.no_xdp_egress =
        state.mode == PortMode::kPunt ? "it has the tc hook" : "its driver cannot send them";
  } else {
    state.no_xdp_egress = plan.no_xdp_egress;
  }
  state.shaped = IsShaped(link);
  if (state.shaped) state.no_xdp_egress = "XDP would send past its " + link.qdisc + " qdisc";
  state.others_policing = peer ? FindIngressShaping(links_, link) : Policing();
  state.xdp_multi_buffer = plan.xdp_multi_buffer;
  state.splits_frames = plan.splits_frames;
  state.xdp_on_each_buffer = plan.xdp_on_each_buffer;
  state.counts_drops = CountsDrops(link);

  // The short cut skips the device's qdisc and egress filters, and the peer's XDP program and MTU.
  const bool short_cut = peer && link.peer_namespace && link.qdisc == "noqueue" &&
                         peer->xdp_program == 0 && peer->mtu >= link.mtu &&
                         !links_.HasFilters(link.ifindex, TC_H_MIN_EGRESS) &&
                         !HasTcxEgress(link.ifindex);
  state.peer = short_cut ? std::optional(peer->mac) : std::nullopt;

  state.nic = InspectNic(link, facts);

  state.notices = plan.notices;
  if (plan.hook == Hook::kXdp && state.HookInForce() == Hook::kTc) {
    state.notices.push_back(absl::StrCat("it could now have the xdp hook; run `flowtier port set ",
                                         link.name, " --hook xdp`"));
  }
  state.warnings = plan.warnings;
  if (!plan.refusal.empty()) state.warnings.push_back(plan.refusal);
  if (state.HookInForce() == Hook::kXdp && peer) WarnOfPeer(link, *peer, state.warnings);
  if (state.HookInForce() == Hook::kXdp && link.kind == "tun" &&
      HasAny(facts.active, "tx-checksum-")) {
    state.warnings.emplace_back(
        "the tap's guest uses checksum offload, which breaks TCP and UDP through XDP; run "
        "`ethtool -K DEVICE tx off` in the guest, or use --hook tc");
  }
  if (link.mtu > FT_MAX_MTU) {
    state.warnings.push_back(absl::StrCat("the largest MTU is ", FT_MAX_MTU, "; run `ip link set ",
                                          link.name, " mtu ", FT_MAX_MTU, "`"));
  }
}

absl::StatusOr<Inspector::AddressUses> Inspector::FindAddressUses() {
  ASSIGN_OR_RETURN(const auto addresses, links_.Addresses());
  AddressUses uses;
  for (const auto& [ifindex, address] : addresses) {
    const std::string use = absl::StrCat("the host has the address ", address.Text(), " on ");
    if (!uses.emplace(ifindex, use + "it").second) continue;
    if (const absl::StatusOr<Link> holder = links_.Get(ifindex); holder.ok())
      NoteDevicesBelow(*holder, absl::StrCat(use, holder->name, ", which runs over it"), uses);
  }
  return uses;
}

void Inspector::NoteDevicesBelow(const Link& upper, const std::string& use, AddressUses& uses) {
  std::vector<int> below;
  if (upper.lower != 0) below = {upper.lower};
  if (upper.kind == "bridge" || upper.kind == "bond" || upper.kind == "team") {
    below = links_.Members(upper.ifindex);
  }
  for (const int ifindex : below) {
    if (!uses.emplace(ifindex, use).second) continue;
    if (const absl::StatusOr<Link> lower = links_.Get(ifindex); lower.ok())
      NoteDevicesBelow(*lower, use, uses);
  }
}

absl::StatusOr<std::string> Inspector::HostsUse(const Link& link, const AddressUses& uses) {
  if (const auto use = uses.find(link.ifindex); use != uses.end()) return use->second;
  if (link.master == 0) return "";
  ASSIGN_OR_RETURN(const Link master, links_.Get(link.master));
  if (master.kind == "vrf") return "";
  return absl::StrCat("the host has it as a member of ", master.name);
}

std::optional<Features> Inspector::PeerFeatures(const Link& link, const Link& peer) {
  const absl::StatusOr<Ethtool> there =
      link.peer_namespace ? Ethtool::OpenIn(namespaces_.Open(*link.peer_namespace).Get())
                          : Ethtool::Open();
  if (!there.ok()) return std::nullopt;
  absl::StatusOr<Features> features = there->ActiveFeatures(peer.name);
  return features.ok() ? std::optional(*std::move(features)) : std::nullopt;
}

std::string Inspector::NoVethEgress(const Link& link, const Link& peer, PortMode mode) {
  const std::optional<XdpFeatures> xdp = links_.GetXdpFeatures(link.ifindex);
  if (peer.has_native_xdp || (xdp && xdp->egress)) return "";
  if (!xdp) {
    if (!xdp_in_use_ && mode == PortMode::kPunt) return "no port has the xdp hook";
    const std::optional<Features> features = PeerFeatures(link, peer);
    if (!features) return "its veth peer's namespace cannot be found, to see whether GRO is on";
    if (features->contains("rx-gro")) return "";
  }
  return absl::StrCat("its veth peer has neither GRO nor an XDP program; run `ethtool -K ",
                      peer.name, " gro on` in the peer's namespace");
}

void Inspector::WarnOfPeer(const Link& link, const Link& peer, std::vector<std::string>& warnings) {
  const std::optional<Features> features = PeerFeatures(link, peer);
  const auto check = [&](absl::string_view feature, absl::string_view offload,
                         absl::string_view harm, absl::string_view flags) {
    if (features && !HasAny(*features, feature)) return;
    warnings.push_back(absl::StrCat("veth peer ", peer.name, features ? " has " : " may have ",
                                    offload, " on, which ", harm, "; run `ethtool -K ", peer.name,
                                    " ", flags, "` in its namespace, or use --hook tc"));
  };
  check("tx-checksum-", "tx checksum offload", "breaks TCP and UDP through XDP", "tx off");
  check("tx-vlan-hw-insert", "tx VLAN offload", "hides its VLAN devices' tags from XDP",
        "txvlan off tx-vlan-stag-hw-insert off");
}

}  // namespace flowtier
