#include "datapath/model/prerequisite.h"

#include <netinet/icmp6.h>
#include <netinet/in.h>
#include <linux/if_ether.h>

#include <array>
#include <cstddef>

namespace flowtier {
namespace {

using P = Prerequisite;

// The innermost field that decides a prerequisite.
enum class DecidedBy : uint8_t { kNothing, kVlanTag, kEthType, kIpProto, kIcmpType };

struct PrerequisiteInfo {
  DecidedBy decided_by;
  const char* text;
};

constexpr PrerequisiteInfo InfoOf(Prerequisite prerequisite) {
  switch (prerequisite) {
    case P::kNone:
      break;
    case P::kVlan:
      return {DecidedBy::kVlanTag, "a VLAN tag"};
    case P::kArp:
      return {DecidedBy::kEthType, "arp or rarp"};
    case P::kIpv4:
      return {DecidedBy::kEthType, "ip"};
    case P::kIpv6:
      return {DecidedBy::kEthType, "ipv6"};
    case P::kIp:
      return {DecidedBy::kEthType, "ip or ipv6"};
    case P::kTcp:
      return {DecidedBy::kIpProto, "tcp or tcp6"};
    case P::kUdp:
      return {DecidedBy::kIpProto, "udp or udp6"};
    case P::kSctp:
      return {DecidedBy::kIpProto, "sctp or sctp6"};
    case P::kPorts:
      return {DecidedBy::kIpProto, "tcp, udp or sctp"};
    case P::kIcmp:
      return {DecidedBy::kIpProto, "icmp"};
    case P::kIcmpv6:
      return {DecidedBy::kIpProto, "icmp6"};
    case P::kNd:
      return {DecidedBy::kIcmpType, "icmp6 with icmp_type=135 or 136"};
    case P::kNdSolicit:
      return {DecidedBy::kIcmpType, "icmp6 with icmp_type=135"};
    case P::kNdAdvert:
      return {DecidedBy::kIcmpType, "icmp6 with icmp_type=136"};
  }
  return {DecidedBy::kNothing, "nothing"};
}

}  // namespace

bool Meets(const FlowKey& key, Prerequisite prerequisite) {
  const uint16_t type = ntohs(key.eth_type);
  const bool ip = type == ETH_P_IP || type == ETH_P_IPV6;
  switch (prerequisite) {
    case P::kNone:
      return true;
    case P::kVlan:
      return (ntohs(key.vlan_tci[0]) & FT_VLAN_PRESENT) != 0;
    case P::kArp:
      return type == ETH_P_ARP || type == ETH_P_RARP;
    case P::kIpv4:
      return type == ETH_P_IP;
    case P::kIpv6:
      return type == ETH_P_IPV6;
    case P::kIp:
      return ip;
    case P::kTcp:
      return ip && key.ip_proto == IPPROTO_TCP;
    case P::kUdp:
      return ip && key.ip_proto == IPPROTO_UDP;
    case P::kSctp:
      return ip && key.ip_proto == IPPROTO_SCTP;
    case P::kPorts:
      return Meets(key, P::kTcp) || Meets(key, P::kUdp) || Meets(key, P::kSctp);
    case P::kIcmp:
      return type == ETH_P_IP && key.ip_proto == IPPROTO_ICMP;
    case P::kIcmpv6:
      return type == ETH_P_IPV6 && key.ip_proto == IPPROTO_ICMPV6;
    case P::kNd:
      return Meets(key, P::kNdSolicit) || Meets(key, P::kNdAdvert);
    case P::kNdSolicit:
      return Meets(key, P::kIcmpv6) && key.tp_src == htons(ND_NEIGHBOR_SOLICIT);
    case P::kNdAdvert:
      return Meets(key, P::kIcmpv6) && key.tp_src == htons(ND_NEIGHBOR_ADVERT);
  }
  return false;
}

FlowKey DecidingBits(Prerequisite prerequisite) {
  static const auto kBits = [] {
    FlowKey tag;
    tag.vlan_tci[0] = htons(FT_VLAN_PRESENT);
    FlowKey type;
    type.eth_type = 0xffff;
    FlowKey protocol = type;
    protocol.ip_proto = 0xff;
    FlowKey icmp = protocol;
    icmp.tp_src = htons(0xff);
    return std::array{FlowKey(), tag, type, protocol, icmp};  // In the order of DecidedBy.
  }();
  return kBits[static_cast<size_t>(InfoOf(prerequisite).decided_by)];
}

const char* PrerequisiteText(Prerequisite prerequisite) { return InfoOf(prerequisite).text; }

}  // namespace flowtier
