// `normal`: a learning switch that knows of VLANs.

#include <linux/if_ether.h>

#include <algorithm>

#include "datapath/translate/translator.h"

namespace flowtier {
namespace {

constexpr uint64_t kMulticast = uint64_t{1} << 40;
constexpr uint16_t kVlanId = 0x0fff;

// Addresses of link-local protocols, such as STP, LLDP and CDP, which no switch passes on.
bool IsReserved(uint64_t mac) {
  constexpr std::array<uint64_t, 7> kVendors = {0x00e02b000000, 0x00e02b000004, 0x00e02b000006,
                                                0x01000c000000, 0x01000ccccccc, 0x01000ccccccd,
                                                0x01000ccdcdcd};
  return mac >> 4 == 0x0180c200000 || mac >> 3 == 0x01000cccccc0 >> 3 ||
         std::ranges::count(kVendors, mac) > 0;
}

}  // namespace

void Translator::Do(action::Normal /*normal*/) {
  const Pipeline::Bridge& bridge = *place_.bridge;
  MacTable& macs = pipeline_.GetState().macs;
  basis_.depends_on_port_set = true;
  const auto drop = [&](DropReason reason, const char* why) {
    verdict_.drop_reason = reason;
    Note([&] { return absl::StrCat("normal: ", why); });
  };

  // A packet-out may have no port, and then has every VLAN.
  const auto found = bridge.ports.find(context_.InPort());
  const PortId in = found != bridge.ports.end() ? found->second : PortId{};
  if (in == PortId{} && context_.InPort() != kNoPort && context_.InPort() != kControllerPort)
    return drop(DropReason::kNoSuchPort, "in_port is no port");
  if (bridge.IsMirrorOutput(in))
    return drop(DropReason::kIngressPort, "the port is a mirror's output");
  static const auto* const kEveryVlan = new PortVlans;
  const PortVlans& vlans = in != PortId{} ? pipeline_.FindPort(in)->vlans : *kEveryVlan;

  const auto destination = static_cast<uint64_t>(context_.Read(Field::kEthDst));
  if (IsReserved(destination))
    return drop(DropReason::kReservedMac, "the destination is for this link only");
  const uint16_t tagged = static_cast<uint16_t>(context_.Read(Field::kVlanVid)) & kVlanId;
  const uint16_t vlan = tagged != 0 ? tagged : vlans.tag.value_or(0);
  if (vlans.IsAccess() && tagged != 0)
    return drop(DropReason::kVlan, "an access port takes no tagged frame");
  if (!vlans.Carries(vlan))
    return drop(DropReason::kVlan, "the port does not carry the frame's VLAN");

  const auto source = static_cast<uint64_t>(context_.Read(Field::kEthSrc));
  if (in != PortId{} && (source & kMulticast) == 0) {
    const std::optional<Dependency> dependency = macs.Learn(
        {bridge.id, source, vlan}, in, bridge.mac_capacity, packet_.now, packet_.sighting);
    dependency ? dependencies_.state.push_back(*dependency)
               : MakeUncacheable("its source address has yet to be learned");
  }

  // Between ports without VLAN settings a frame stays as it is, even one with only a priority tag.
  const auto send = [&](PortId id) {
    if (vlans == PortVlans() && pipeline_.FindPort(id)->vlans == PortVlans()) return Send(id);
    SendInVlan(id, vlan, vlans.IsAccess());
  };
  const Pipeline::Port* known = nullptr;
  PortId out{};
  if ((destination & kMulticast) == 0) {
    std::tie(out, dependencies_.state.emplace_back()) = macs.Find({bridge.id, destination, vlan});
    known = pipeline_.FindPort(out);
  }
  if (known != nullptr && known->bridge == &bridge && known->vlans.Carries(vlan) &&
      !bridge.IsMirrorOutput(out)) {
    if (out == in) return drop(DropReason::kIngressPort, "the destination is on the ingress port");
    Note([&] {
      return absl::StrCat("normal: VLAN ", vlan, ", learned on port ", Raw(known->number));
    });
    return send(out);
  }
  std::optional<std::vector<PortId>> members;
  if (bridge.snooping != Snooping::kOff && (destination & kMulticast) != 0)
    members = Snoop(in, vlan);
  Note([&] {
    return absl::StrCat("normal: VLAN ", vlan,
                        members ? ", to multicast members and routers" : ", flooded");
  });
  verdict_.drop_reason = DropReason::kNoSuchPort;
  for (const auto& [number, id] : bridge.ports) {
    const Pipeline::Port& port = *pipeline_.FindPort(id);
    const bool wanted =
        !members || port.multicast_router || std::ranges::binary_search(*members, id);
    if (id != in && wanted && port.vlans.Carries(vlan) && !bridge.IsMirrorOutput(id)) send(id);
  }
}

bool Translator::IsForMulticastMac() { return context_.Read(Field::kEthDst, kMulticast) != 0; }

// An inner tag goes neither in nor out by an access port, so that nobody can hop VLANs with one.
void Translator::SendInVlan(PortId id, uint16_t vlan, bool from_access) {
  if (Suspended()) return Defer(Deferred::Output{id, vlan, from_access});
  const PortVlans& vlans = pipeline_.FindPort(id)->vlans;
  const bool untagged = vlan == 0 || vlans.tag == vlan;
  const auto present = static_cast<uint16_t>(context_.Read(Field::kVlanVid));
  if (present == (untagged ? 0 : FT_VLAN_PRESENT | vlan)) return Send(id);
  Fork([&] {
    if (untagged) {
      context_.PopVlan();
      if (from_access || vlans.IsAccess() || vlan == 0) context_.PopVlan();
    } else {
      const FieldValue priority = context_.Read(Field::kVlanTci, 0xe000);
      if (from_access && present != 0) {
        const bool provider = context_.Now().seen.vlan_8021ad[0] != 0;
        context_.PopVlan();
        context_.PopVlan();
        context_.PushVlan(provider ? ETH_P_8021AD : ETH_P_8021Q);
      }
      context_.Write({Field::kVlanTci, priority | FT_VLAN_PRESENT | vlan, 0xffff});
    }
    Send(id);
  });
}

}  // namespace flowtier
