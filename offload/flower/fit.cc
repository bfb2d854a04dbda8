#include "offload/flower/fit.h"

#include <linux/if_ether.h>
#include <linux/pkt_cls.h>

#include <algorithm>
#include <bit>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "datapath/base/status_macros.h"

namespace flowtier {
namespace {

using P = Prerequisite;

template <typename... Parts>
absl::Status Refuse(const Parts&... parts) {
  return absl::UnimplementedError(absl::StrCat(parts...));
}

FlowKey AllEdits(const Verdict& verdict) {
  FlowKey bits;
  for (const Step& step : verdict.steps) {
    if (step.edit) bits |= step.edit->mask;
  }
  return bits;
}

bool HasAny(const FlowKey& bits, std::initializer_list<Field> fields) {
  return std::ranges::any_of(fields, [&](Field field) { return Describe(field).Get(bits) != 0; });
}

bool BeyondEthernet(const FlowKey& bits) {
  return !(Describe(Field::kEthDst).Mask() | Describe(Field::kEthSrc).Mask()).Covers(bits);
}

bool HasTcpOrUdp(const FlowKey& key) { return Meets(key, P::kTcp) || Meets(key, P::kUdp); }

// Whether all of the flow's packets are fragments.
bool OnlyFragments(const Flow& flow) { return (flow.key.ip_frag & flow.mask->ip_frag) != 0; }

// Whether a capture of the port may want some of the flow's packets, once `edited` bits have
// changed.
bool MayBeCaptured(const Flow& flow, const PortState& port, const FlowKey& edited = {}) {
  return std::ranges::any_of(port.captured, [&](const Match& wanted) {
    const FlowKey known = *flow.mask & ~edited & ~BitsWithoutFlowerKey(flow.key);
    return flow.key.Agrees(wanted.value, wanted.mask & known);
  });
}

// The same for an output. Pushing and popping tags may uncover anything.
bool MayLeaveCaptured(const Flow& flow, const PortState& port) {
  const auto retags = [](const Step& step) { return step.edit && step.edit->ChangesVlans(); };
  if (port.captured.empty()) return false;
  return std::ranges::any_of(flow.verdict.steps, retags) ||
         MayBeCaptured(flow, port, AllEdits(flow.verdict));
}

absl::Status HiddenFrom(const PortState& port) {
  return Refuse("a capture of port ", port.name, " would not see its packets");
}

// A NIC shows nothing: neither a flow's own packets, nor those of its tunnels on the underlay.
absl::Status FitsCaptures(const Flow& flow, const PortStates& ports) {
  const PortState& ingress = ports.at(flow.InPort());
  if (MayBeCaptured(flow, ingress)) return HiddenFrom(ingress);
  for (const Step& step : flow.verdict.steps) {
    const PortState& egress = ports.at(step.port);
    if (MayLeaveCaptured(flow, egress)) return HiddenFrom(egress);
    const PortState* underlay = step.encap ? &ports.at(step.encap->underlay) : nullptr;
    if (underlay != nullptr && !underlay->captured.empty()) return HiddenFrom(*underlay);
  }
  if (!ingress.tunnel) return absl::OkStatus();
  for (const auto& [id, port] : ports) {
    const bool on_same_nic = !port.tunnel && port.nic.switch_id == ingress.nic.switch_id;
    if (on_same_nic && !port.captured.empty()) return HiddenFrom(port);
  }
  return absl::OkStatus();
}

// By the bits that the flow needs, not by its mask: one that flows share may have any others.
absl::Status HasFlowerKeys(const Flow& flow) {
  const FlowKey lacking = flow.verdict.basis->consulted & BitsWithoutFlowerKey(flow.key);
  if (!lacking.Any()) return absl::OkStatus();
  const absl::Span<const FieldInfo> fields = HeaderFields();
  const auto* field = std::ranges::find_if(fields, [&](const FieldInfo& each) {
    return each.flower.kind == FlowerKey::Kind::kNone && each.Get(lacking) != 0 &&
           Meets(flow.key, each.prerequisite);
  });
  return Refuse("flower cannot match on ", field->name);
}

// What both tiers need.
absl::Status FitsFlower(const Flow& flow, const PortStates& ports, MaskRefiner refine) {
  if (flow.mask->eth_type == 0 || !flow.mask->Covers(refine(flow.key, flow.verdict))) {
    return Refuse("it was placed ahead of traffic, with a wider match than flower has");
  }
  RETURN_IF_ERROR(HasFlowerKeys(flow));
  const uint16_t type = ntohs(flow.key.eth_type);
  if (ft_misleads_flower(type))
    return Refuse("flower cannot match Ethernet type 0x", absl::Hex(type), " exactly");
  const std::optional<TunnelSpec>& tunnel = ports.at(flow.InPort()).tunnel;
  if (tunnel && tunnel->option) return Refuse("its filter would not check Geneve options");
  if (flow.verdict.Longest() != kAnyLength) return Refuse("flower cannot check a frame's length");
  if (tunnel && !tunnel->remote && flow.key.tun_src == 0)
    return Refuse("its filter could not tell its IPv6 sender from other tunnel ports'");
  int tags = CountVlans(flow.key);
  bool had_two_tags = tags == FT_MAX_VLANS;
  int actions = tunnel ? 2 : 1;
  for (const Step& step : flow.verdict.steps) {
    if (step.target == Step::Target::kController)
      return Refuse("only the daemon can send to a controller");
    if (step.target == Step::Target::kMeter)
      return Refuse("flower cannot share a meter with the other tiers");
    if (step.target == Step::Target::kSample) return Refuse("flower cannot take a sample");
    if (step.queue != 0) return Refuse("its filter would not choose a queue");
    if (step.encap && step.encap->option) return Refuse("its filter would add no Geneve option");
    const PortState& port = ports.at(step.port);
    // Neither tier could count the drops.
    if (step.target == Step::Target::kPort && !port.up)
      return Refuse("port ", port.name, " is down");
    actions += step.encap ? 2 : 1;
    if (!step.edit) continue;
    const Edit& edit = *step.edit;
    if (had_two_tags && BeyondEthernet(edit.mask))
      return Refuse("pedit cannot find the headers behind two VLAN tags");
    tags += edit.vlan_pushes.size() - edit.vlan_pops;
    had_two_tags |= tags == FT_MAX_VLANS;
    actions +=
        edit.mask.Any() + BeyondEthernet(edit.mask) + edit.vlan_pops + edit.vlan_pushes.size();
  }
  if (actions > TCA_ACT_MAX_PRIO)
    return Refuse("it takes ", actions, " tc actions, and a filter has at most ", TCA_ACT_MAX_PRIO);
  return absl::OkStatus();
}

// mlx5 takes more than this, and then gives earlier outputs none of the edits and later ones all,
// or turns a pop and a push into a change of the id alone.
absl::Status EditsFitHw(const Flow& flow) {
  const Edit* edit = nullptr;
  for (const Step& step : flow.verdict.steps) {
    if (step.edit && edit != nullptr) return Refuse("a NIC has one set of edits for all outputs");
    if (step.edit) edit = step.edit.get();
  }
  if (edit == nullptr) return absl::OkStatus();
  if ((edit->mask.tp_src | edit->mask.tp_dst) != 0 && !HasTcpOrUdp(flow.key)) {
    return Refuse("a NIC rewrites no transport header but TCP's and UDP's");
  }
  if (edit->vlan_pops == 0 || edit->vlan_pushes.empty()) return absl::OkStatus();
  const bool changes_id = edit->vlan_pops == 1 && edit->vlan_pushes.size() == 1 &&
                          flow.key.vlan_8021ad[0] == 0 &&
                          edit->vlan_pushes[0].tpid == htons(ETH_P_8021Q);
  return changes_id ? absl::OkStatus() : Refuse("a NIC can replace only an outer 802.1Q tag");
}

// `port` is a tunnel port, at either end of a flow.
absl::Status TunnelFitsHw(const PortState& port) {
  if (!port.nic.unusable.empty()) return Refuse("port ", port.name, ": ", port.nic.unusable);
  if (port.tunnel->type == TunnelType::kGre) return Refuse("only VXLAN and Geneve are offloaded");
  if (port.nic.driver == "ice") return Refuse("the ice driver adds and removes no outer headers");
  return absl::OkStatus();
}

absl::Status DecapsulationFitsHw(const PortState& ingress) {
  RETURN_IF_ERROR(TunnelFitsHw(ingress));
  if (ingress.tunnel->FixedLocal().IsUnspecified())
    return Refuse("port ", ingress.name, " has no --local address, which a NIC must match on");
  // Physical ports are p0, p1 and so on, and representors pf0vf1 or the like.
  const std::string& name = ingress.nic.port_name;
  const bool uplink = name.size() > 1 && name[0] == 'p' && absl::ascii_isdigit(name[1]);
  return uplink ? absl::OkStatus() : Refuse("a NIC decapsulates only what comes in by its uplink");
}

absl::Status EncapsulationFitsHw(const Step& step, const PortStates& ports) {
  const Encap& encap = *step.encap;
  RETURN_IF_ERROR(TunnelFitsHw(ports.at(step.port)));
  if (encap.underlay == PortId{})
    return Refuse("the path to ", encap.remote.Text(), " is by a device that is no port");
  if (!encap.macs) {
    return Refuse("the path to ", encap.remote.Text(),
                  " has no known next hop, or adds headers of its own");
  }
  // mlx5e_tc_tun_create_header_ipv6 leaves it zero, whatever the filter asks for.
  if (encap.HasChecksum() && absl::StartsWith(ports.at(encap.underlay).nic.driver, "mlx5"))
    return Refuse("mlx5 would leave out the UDP checksum, which receivers need over IPv6");
  return absl::OkStatus();
}

// Intel's ice driver accepts all of these, and silently leaves them out of the rule.
absl::Status FitsIce(const Flow& flow, const PortState& ingress) {
  const auto ignores = [](absl::string_view what) {
    return Refuse("the ice driver would ignore ", what);
  };
  const FlowKey& needed = flow.verdict.basis->consulted;
  const FlowKey value = flow.key & *flow.mask;
  if (ingress.nic.switch_id.empty()) return ignores("the actions outside switchdev mode");
  if (absl::StrContains(ingress.nic.port_name, "vf"))
    return ignores("that the packets come from a VF");
  if (flow.verdict.steps.size() > 1) return ignores("all outputs but the last");
  if (needed.vlan_tci[0] != 0) return ignores("how many VLAN tags there are");
  if (needed.ip_frag != 0) return ignores("the fragment bits");
  if (needed.ip_proto != 0 && (value.tp_src | value.tp_dst) == 0)
    return ignores("a protocol without a port");
  for (const Field field : {Field::kEthSrc, Field::kEthDst, Field::kTpSrc, Field::kTpDst}) {
    if (HasAny(needed, {field}) && !HasAny(value, {field})) {
      return ignores(absl::StrCat("a ", Describe(field).name, " whose matched bits are all zero"));
    }
  }
  // Its parser finds no ports in a fragment, so only a match on a port keeps fragments out.
  const bool has_port = HasTcpOrUdp(flow.key) && (value.tp_src | value.tp_dst) != 0;
  if (Meets(flow.key, P::kIp) && !has_port && !flow.verdict.steps.empty())
    return Refuse("ice cannot keep malformed fragments out of an IP flow that matches no port");
  return absl::OkStatus();
}

}  // namespace

FlowKey RefineForTc(const FlowKey& key, const Verdict& verdict) {
  FlowKey mask = verdict.basis->consulted;
  for (int i = 0; i < FT_MAX_VLANS; ++i) {
    for (const uint16_t part :
         {htons(0x0fff), htons(0xe000)}) {  // The id and priority have no masks.
      if ((mask.vlan_tci[i] & part) != 0) mask.vlan_tci[i] |= part;
    }
    mask.vlan_tci[i] |= htons(FT_VLAN_PRESENT);
    mask.vlan_8021ad[i] = 0xff;
  }
  if (!Meets(key, P::kIp)) return mask;
  if (BeyondEthernet(AllEdits(verdict))) mask.ip_proto = 0xff;  // It says which checksum to mend.
  if (mask.ip_frag != 0) mask.ip_frag = FT_FRAG_ANY | FT_FRAG_LATER;
  return mask;
}

FlowKey RefineForHw(const FlowKey& key, const Verdict& verdict) {
  FlowKey mask = RefineForTc(key, verdict);
  // Fragments stay in software: a NIC may read no ports from the first, and would forward those
  // that the parsers drop. Other frames get the same bits, so that they can share a mask with IP.
  mask.ip_frag = FT_FRAG_ANY | FT_FRAG_LATER;
  if (!Meets(key, P::kIp)) return mask;
  // A NIC adds the same outer header to all of a filter's packets.
  if (std::ranges::any_of(verdict.steps, [](const Step& step) { return bool{step.encap}; }))
    mask.ip_tos |= kEcnBits;
  if (!Meets(key, P::kIpv4)) return mask;
  // Some drivers ignore an address whose matched bits are all zero, so go on to its first one.
  for (const auto member : {&FlowKey::ipv4_src, &FlowKey::ipv4_dst}) {
    if (mask.*member != 0 && (key.*member & mask.*member) == 0) {
      mask.*member |= htonl(~(std::bit_floor(ntohl(key.*member) | 1) - 1));
    }
  }
  return mask;
}

ft_flower_class ClassOf(const Flow& flow) {
  const FlowKey edits = AllEdits(flow.verdict);
  const bool has_pseudo_header = HasTcpOrUdp(flow.key) || Meets(flow.key, P::kIcmpv6);
  const bool addresses = HasIpAddressBits(edits, flow.key);
  if (HasAny(edits, {Field::kTpSrc, Field::kTpDst}) || (addresses && has_pseudo_header) ||
      (Meets(flow.key, P::kTcp) && (ntohs(flow.mask->tcp_flags) & FT_SEGMENT_FLAGS) != 0)) {
    return FT_FLOWER_TRANSPORT;
  }
  return BeyondEthernet(edits) ? FT_FLOWER_NETWORK : FT_FLOWER_LINK;
}

absl::Status FitsTc(const Flow& flow, const PortStates& ports) {
  const PortState& ingress = ports.at(flow.InPort());
  if (!ingress.no_tc.empty()) return Refuse("port ", ingress.name, ": ", ingress.no_tc);
  RETURN_IF_ERROR(FitsFlower(flow, ports, RefineForTc));
  if (std::ranges::count(flow.verdict.steps, Step::Target::kHost, &Step::target) > 0) {
    return Refuse("a filter's way to the host would skip other programs' filters");
  }

  for (const Step& step : flow.verdict.steps) {
    const PortState& egress = ports.at(step.port);
    if (step.encap && MayLeaveCaptured(flow, egress)) return HiddenFrom(egress);
  }

  // The port's BPF program keeps these packets from flower, so the filter would be idle.
  const FlowKey& key = flow.key;
  if (Meets(key, P::kArp) && flow.mask->ip_proto != 0 && key.ip_proto != 1 && key.ip_proto != 2) {
    return Refuse("flower reads only ARP requests and replies");
  }
  if (CountVlans(key) == FT_MAX_VLANS && ClassOf(flow) != FT_FLOWER_LINK) {
    return Refuse("tc cannot tell a GSO buffer's TCP flags behind two VLAN tags");
  }
  if (!OnlyFragments(flow)) return absl::OkStatus();
  if (Meets(key, P::kIpv6)) return Refuse("tc does not look past IPv6 extension headers");
  if (ClassOf(flow) == FT_FLOWER_TRANSPORT) return Refuse("csum cannot mend a fragment's checksum");
  const bool only_first = (flow.mask->ip_frag & ~key.ip_frag & FT_FRAG_LATER) != 0;
  if (only_first && flow.mask->ip_proto != 0 && (Meets(key, P::kPorts) || Meets(key, P::kIcmp)))
    return Refuse("flower does not read the transport header of a first fragment");
  return absl::OkStatus();
}

absl::Status FitsHw(const Flow& flow, const PortStates& ports) {
  const PortState& ingress = ports.at(flow.InPort());
  if (!ingress.nic.unusable.empty())
    return Refuse("port ", ingress.name, ": ", ingress.nic.unusable);
  RETURN_IF_ERROR(FitsFlower(flow, ports, RefineForHw));
  if (ingress.tunnel) RETURN_IF_ERROR(DecapsulationFitsHw(ingress));
  if (ingress.sampled)
    return Refuse("port ", ingress.name, " is sampled, which a NIC would not do");
  for (const Step& step : flow.verdict.steps) {
    if (step.target == Step::Target::kHost)
      return Refuse("a NIC cannot count what it gives to the host");
    if (step.encap) RETURN_IF_ERROR(EncapsulationFitsHw(step, ports));
    const PortState& egress = ports.at(step.encap ? step.encap->underlay : step.port);
    if (egress.shaped) return Refuse("a NIC would send past the queues of port ", egress.name);
    if (ingress.nic.switch_id.empty() || egress.nic.switch_id != ingress.nic.switch_id) {
      return Refuse("ports ", ingress.name, " and ", egress.name,
                    " are not on one embedded switch");
    }
  }
  if (LongestFrame(flow, ports) < ingress.MaxFrame()) {
    return Refuse("an output's MTU is too small for port ", ingress.name,
                  "'s frames, and a NIC would not count the drops");
  }
  if (OnlyFragments(flow)) return Refuse("NICs differ in what they make of fragments");
  for (const Field field : {Field::kIpv4Src, Field::kIpv4Dst}) {
    if (Meets(flow.key, P::kIpv4) && HasAny(flow.verdict.basis->consulted, {field}) &&
        !HasAny(flow.key & *flow.mask, {field})) {
      return Refuse("some drivers ignore a match on the address 0.0.0.0");
    }
  }
  RETURN_IF_ERROR(EditsFitHw(flow));
  RETURN_IF_ERROR(FitsCaptures(flow, ports));
  return ingress.nic.driver == "ice" ? FitsIce(flow, ingress) : absl::OkStatus();
}

bool HasIpAddressBits(const FlowKey& bits, const FlowKey& key) {
  if (Meets(key, P::kIpv6)) return HasAny(bits, {Field::kIpv6Src, Field::kIpv6Dst});
  return Meets(key, P::kIpv4) && HasAny(bits, {Field::kIpv4Src, Field::kIpv4Dst});
}

IpAddress SenderOf(const TunnelSpec& tunnel, const FlowKey& key) {
  return tunnel.remote.value_or(IpAddress::Ipv4(ntohl(key.tun_src)));
}

uint32_t LongestFrame(const Flow& flow, const PortStates& ports) {
  const Steps& steps = flow.verdict.steps;
  uint32_t longest = std::min(FT_MAX_MTU + kEthHeaderBytes, LongestForTunnels(flow.key, steps));
  const auto growth = GrowthByStep(flow.key, steps);
  for (size_t i = 0; i < growth.size(); ++i) {
    const Step& step = steps[i];
    if (step.target == Step::Target::kPort && !step.encap)
      longest = std::min(longest, ports.at(step.port).MaxFrame() - growth[i]);
  }
  return longest;
}

}  // namespace flowtier
