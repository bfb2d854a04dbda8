#include "datapath/packet/packet.h"

#include <netinet/in.h>
#include <linux/if_ether.h>

#include "datapath/model/field.h"

namespace flowtier {
namespace {

static_assert(CountFields(&FieldInfo::IsHeader) == 35,
              "parse a new header field here, in bpf/parse.h and in tools/hops/packet_reader.h");

uint16_t Load16(const uint8_t* at) { return ntohs(Load<uint16_t>(at)); }

bool IsVlan(uint16_t type) { return type == ETH_P_8021Q || type == ETH_P_8021AD; }

// False if the protocol has a header that rules match on, and that is not all there.
bool ParseTransport(Packet& packet, uint32_t offset, uint32_t end, FlowKey& key) {
  packet.ip_proto = key.ip_proto;
  if ((key.ip_frag & FT_FRAG_LATER) != 0) return true;
  const uint8_t* header = packet.data + offset;
  const uint32_t length = end - offset;
  bool icmp = false;
  switch (key.ip_proto) {
    case IPPROTO_TCP:
      if (length < 20 || header[12] >> 4 < 5 || length < 4U * (header[12] >> 4)) return false;
      key.tcp_flags = Load<uint16_t>(header + 12) & htons(0x0fff);
      break;
    case IPPROTO_UDP:
      if (length < 8) return false;
      break;
    case IPPROTO_SCTP:
      if (length < 12) return false;
      break;
    default:
      icmp = key.ip_proto == (packet.eth_type == ETH_P_IP ? int{IPPROTO_ICMP} : IPPROTO_ICMPV6);
      if (!icmp) return true;
      if (length < 8) return false;
  }
  packet.l4 = offset;
  packet.l4_length = length;
  key.tp_src = icmp ? htons(header[0]) : Load<uint16_t>(header);
  key.tp_dst = icmp ? htons(header[1]) : Load<uint16_t>(header + 2);
  return true;
}

void ParseIpv4(Packet& packet, uint32_t offset, FlowKey& key) {
  const uint8_t* ip = packet.data + offset;
  const uint32_t room = packet.length - offset;
  if (room < 20) return;
  const uint32_t header_length = 4 * (ip[0] & 0xf);
  const uint32_t total_length = Load16(ip + 2);
  if (header_length < 20 || total_length < header_length || total_length > room) return;

  packet.l3 = offset;
  key.ipv4_src = Load<uint32_t>(ip + 12);
  key.ipv4_dst = Load<uint32_t>(ip + 16);
  key.ip_tos = ip[1];
  key.ip_ttl = ip[8];
  key.ip_proto = ip[9];
  const uint16_t fragment = Load16(ip + 6);
  if ((fragment & 0x3fff) != 0) key.ip_frag = FT_FRAG_ANY;
  if (const uint32_t start = 8 * (fragment & 0x1fff); start != 0) {
    key.ip_frag |= FT_FRAG_LATER;
    packet.bad_fragment = start < ft_least_ipv4_offset(key.ip_proto);
  }
  if (!ParseTransport(packet, offset + header_length, offset + total_length, key))
    packet.bad_fragment = key.ip_frag != 0;
}

bool IsExtension(uint8_t proto) {
  return proto == IPPROTO_HOPOPTS || proto == IPPROTO_ROUTING || proto == IPPROTO_DSTOPTS ||
         proto == IPPROTO_AH || proto == IPPROTO_FRAGMENT;
}

// Moves `proto` and `next` past IPv6's extension headers. False if those are cut short.
bool SkipExtensions(Packet& packet, uint32_t end, uint8_t& proto, uint32_t& next, uint8_t& frag) {
  while (IsExtension(proto)) {
    const uint8_t* header = packet.data + next;
    if (end - next < 8) return false;
    ++packet.extensions;
    if (proto == IPPROTO_FRAGMENT) {
      const uint16_t fragment = Load16(header + 2);
      if (fragment != 0) frag = FT_FRAG_ANY;
      packet.fragment_header = next;
      if (const uint32_t start = fragment & 0xfff8; start != 0) {
        frag |= FT_FRAG_LATER;  // Its protocol stays 44: the next header may be in another piece.
        packet.bad_fragment = start < FT_LEAST_IPV6_OFFSET;
        return true;
      }
      next += 8;
    } else {
      packet.source_routed |= proto == IPPROTO_ROUTING && header[3] != 0;
      next += proto == IPPROTO_AH ? 4 * (header[1] + 2) : 8 * (header[1] + 1);
      if (next > end) return false;
    }
    proto = header[0];
  }
  packet.bad_fragment =
      frag != 0 && next - (packet.fragment_header + 8) > FT_MAX_FRAGMENT_EXTENSIONS;
  return true;
}

void ParseIpv6(Packet& packet, uint32_t offset, FlowKey& key) {
  const uint8_t* ip = packet.data + offset;
  if (packet.length - offset < 40) return;
  const uint32_t end = offset + 40 + Load16(ip + 4);
  if (end > packet.length) return;
  std::memcpy(key.ipv6_src, ip + 8, 16);
  std::memcpy(key.ipv6_dst, ip + 24, 16);

  uint8_t proto = ip[6];
  uint8_t frag = 0;
  uint32_t next = offset + 40;
  if (!SkipExtensions(packet, end, proto, next, frag)) {
    packet.bad_fragment = frag != 0;
    return;
  }

  packet.l3 = offset;
  key.ip_tos = Load16(ip) >> 4;
  key.ipv6_label = Load<uint32_t>(ip) & htonl(FT_IPV6_LABEL_MASK);
  key.ip_ttl = ip[7];
  key.ip_proto = proto;
  key.ip_frag = frag;
  if (!ParseTransport(packet, next, end, key)) packet.bad_fragment = frag != 0;
}

void ParseArp(Packet& packet, uint32_t offset, FlowKey& key) {
  constexpr uint8_t kEthernetAndIpv4[] = {0, 1, 8, 0, ETH_ALEN, 4};
  const uint8_t* arp = packet.data + offset;
  if (packet.length - offset < 28 || std::memcmp(arp, kEthernetAndIpv4, 6) != 0) return;
  packet.l3 = offset;
  if (arp[6] == 0) key.ip_proto = arp[7];
  std::memcpy(key.ipv6_src, arp + 8, ETH_ALEN);
  key.ipv4_src = Load<uint32_t>(arp + 14);
  std::memcpy(key.ipv6_dst, arp + 18, ETH_ALEN);
  key.ipv4_dst = Load<uint32_t>(arp + 24);
}

// An 802.3 frame has an Ethernet type only if a SNAP header gives one.
uint16_t ParseLlc(const Packet& packet, uint32_t& offset) {
  constexpr uint8_t kSnap[] = {0xaa, 0xaa, 3, 0, 0, 0};
  const uint8_t* llc = packet.data + offset;
  if (packet.length - offset < 8 || std::memcmp(llc, kSnap, 6) != 0) return FT_ETH_TYPE_NONE;
  offset += 8;
  return Load16(llc + 6) >= ETH_P_802_3_MIN ? Load16(llc + 6) : uint16_t{FT_ETH_TYPE_NONE};
}

// Moves the start of the frame by `delta`, keeping the MAC addresses in front.
void Shift(Packet& packet, int delta) {
  std::memmove(packet.data + delta, packet.data, kMacPairBytes);
  packet.data += delta;
  packet.length -= delta;
  if (packet.l3 != 0) packet.l3 -= delta;
  if (packet.l4 != 0) packet.l4 -= delta;
}

}  // namespace

bool Packet::Parse(FlowKey& key) {
  // The kernel drops a tagged frame of under 20 bytes before the tc hook sees it.
  if (length < kEthHeaderBytes || (length < 20 && Tagged())) return false;
  std::memcpy(key.eth_dst, data, ETH_ALEN);
  std::memcpy(key.eth_src, data + ETH_ALEN, ETH_ALEN);

  uint32_t offset = kEthHeaderBytes;
  eth_type = Load16(data + kMacPairBytes);
  for (int i = 0; i < FT_MAX_VLANS && IsVlan(eth_type) && length - offset >= kVlanTagBytes; ++i) {
    key.vlan_8021ad[i] = eth_type == ETH_P_8021AD;
    key.vlan_tci[i] = Load<uint16_t>(data + offset) | htons(FT_VLAN_PRESENT);
    eth_type = Load16(data + offset + 2);
    offset += kVlanTagBytes;
  }
  if (eth_type < ETH_P_802_3_MIN) eth_type = ParseLlc(*this, offset);
  key.eth_type = htons(eth_type);

  if (eth_type == ETH_P_IP) {
    ParseIpv4(*this, offset, key);
  } else if (eth_type == ETH_P_IPV6) {
    ParseIpv6(*this, offset, key);
  } else if (eth_type == ETH_P_ARP || eth_type == ETH_P_RARP) {
    ParseArp(*this, offset, key);
  }
  return true;
}

bool Packet::Tagged() const { return IsVlan(Load16(data + kMacPairBytes)); }

void Packet::PushVlan(uint16_t tpid, uint16_t tci) {
  Shift(*this, -int{kVlanTagBytes});
  Store(data + kMacPairBytes, tpid);
  Store(data + kMacPairBytes + 2, tci);
}

void Packet::PopVlan() { Shift(*this, kVlanTagBytes); }

}  // namespace flowtier
