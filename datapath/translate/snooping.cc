// IGMP and MLD snooping for `normal`, as RFC 4541 has it.

#include <algorithm>

#include "datapath/translate/translator.h"

namespace flowtier {
namespace {

// Hosts do not report all the groups that are for their own link, so those are always flooded.
bool IsSnooped(IpAddress group) {
  constexpr int kLinkScope = 2;
  const absl::uint128 bits = group.Value();
  if (group.IsIpv4()) return bits >> 28 == 0xe && bits >> 8 != 0xe00000;
  return bits >> 120 == 0xff && (bits >> 112 & 0xf) > kLinkScope;
}

}  // namespace

// For a frame to a multicast address. Returns the ports that want it, in order. Unset if all do.
std::optional<std::vector<PortId>> Translator::Snoop(PortId in, uint16_t vlan) {
  using enum MembershipMessage::Kind;
  if (!context_.Has(Prerequisite::kIp)) return std::nullopt;
  const bool ipv6 = context_.Has(Prerequisite::kIpv6);
  const MulticastGroup group = {
      place_.bridge->id,
      ipv6 ? IpAddress(context_.Read(Field::kIpv6Dst))
           : IpAddress::Ipv4(static_cast<uint32_t>(context_.Read(Field::kIpv4Dst))),
      vlan};
  const bool is_control =
      ipv6 ? MembershipMessage::KindOf(static_cast<uint8_t>(context_.Read(Field::kIcmpv6Type)),
                                       /*ipv6=*/true) != kOther
           : context_.Read(Field::kIpProto) == IPPROTO_IGMP;
  if (is_control ? LearnMemberships(group, in) != kReport : !IsSnooped(group.address))
    return std::nullopt;

  // A host that heard another's report would keep its own back, so only routers get those.
  MulticastTable& table = pipeline_.GetState().multicast;
  std::vector<PortId> ports;
  if (!is_control) {
    dependencies_.state.push_back(table.Find(group, ports));
    if (ports.empty() && place_.bridge->snooping != Snooping::kStrict) return std::nullopt;
  }
  dependencies_.state.push_back(table.Find(group.All(), ports));
  std::ranges::sort(ports);
  return ports;
}

// `group` is the packet's destination.
MembershipMessage::Kind Translator::LearnMemberships(const MulticastGroup& group, PortId in) {
  MakeUncacheable("it is IGMP or MLD, which the daemon learns from");
  const auto message = MembershipMessage::Read(packet_.transport, !group.address.IsIpv4());
  if (!packet_.now || in == PortId{}) return message.kind;
  MulticastTable& table = pipeline_.GetState().multicast;
  const auto host = static_cast<uint64_t>(context_.Read(Field::kEthSrc));
  if (message.kind == MembershipMessage::Kind::kQuery)
    table.Join(group.All(), in, host, *packet_.now);
  for (const auto& [address, joins] : message.changes) {
    if (!IsSnooped(address)) continue;
    const MulticastGroup named = {group.bridge, address, group.vlan};
    joins ? table.Join(named, in, host, *packet_.now) : table.Leave(named, in, host, *packet_.now);
  }
  return message.kind;
}

}  // namespace flowtier
