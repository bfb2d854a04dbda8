#include "datapath/packet/too_big.h"

#include <netinet/icmp6.h>
#include <netinet/in.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/ip_icmp.h>
#include <linux/if_ether.h>

#include <algorithm>

#include "datapath/model/field.h"
#include "datapath/model/tunnel.h"
#include "datapath/packet/edit.h"

namespace flowtier {
namespace {

// RFC 1812 and RFC 4443: an error is as long as it can be within these.
constexpr size_t kLongestIpv4 = 576;
constexpr size_t kLongestIpv6 = 1280;  // Also the least MTU that an IPv6 sender accepts.

IpAddress AddressAt(const void* bytes, size_t size) {
  return IpAddress::FromBytes({static_cast<const char*>(bytes), size});
}

bool GetsErrors(const Packet& packet, const FlowKey& key) {
  if (packet.l3 == 0 || !Meets(key, Prerequisite::kIp)) return false;
  if ((key.ip_frag & FT_FRAG_LATER) != 0 || ((key.eth_dst[0] | key.eth_src[0]) & 1) != 0)
    return false;
  const uint8_t type = packet.l4 != 0 ? packet.data[packet.l4] : 0;
  if (Meets(key, Prerequisite::kIcmp) && !ICMP_INFOTYPE(type)) return false;
  if (Meets(key, Prerequisite::kIcmpv6) && (type & ICMP6_INFOMSG_MASK) == 0) return false;
  if (Meets(key, Prerequisite::kIpv4)) {
    return AddressAt(&key.ipv4_src, 4).IsUnicast() && AddressAt(&key.ipv4_dst, 4).IsUnicast();
  }
  return AddressAt(key.ipv6_src, 16).IsUnicast() && AddressAt(key.ipv6_dst, 16).IsUnicast();
}

// Both fill in the headers before the `quoted` bytes.
void WriteIpv4(uint8_t* at, const FlowKey& key, size_t quoted, uint32_t mtu) {
  Store(at, iphdr{.ihl = 5,
                  .version = 4,
                  .tot_len = htons(sizeof(iphdr) + sizeof(icmphdr) + quoted),
                  .ttl = IPDEFTTL,
                  .protocol = IPPROTO_ICMP,
                  .saddr = key.ipv4_dst,
                  .daddr = key.ipv4_src});
  Store(at + offsetof(iphdr, check), InternetChecksum(at, sizeof(iphdr)));
  uint8_t* icmp = at + sizeof(iphdr);
  Store(icmp,
        icmphdr{
            .type = ICMP_DEST_UNREACH, .code = ICMP_FRAG_NEEDED, .un = {.frag = {0, htons(mtu)}}});
  Store(icmp + offsetof(icmphdr, checksum), InternetChecksum(icmp, sizeof(icmphdr) + quoted));
}

void WriteIpv6(uint8_t* at, const FlowKey& key, size_t quoted, uint32_t mtu) {
  const size_t length = sizeof(icmp6_hdr) + quoted;
  ip6_hdr ip = {{{htonl(6 << 28), htons(length), IPPROTO_ICMPV6, IPDEFTTL}},
                Load<in6_addr>(key.ipv6_dst),
                Load<in6_addr>(key.ipv6_src)};
  Store(at, ip);
  uint8_t* icmp = at + sizeof(ip);
  Store(icmp, icmp6_hdr{ICMP6_PACKET_TOO_BIG, 0, 0, {{htonl(mtu)}}});
  constexpr size_t kAddresses = 2 * sizeof(in6_addr);
  Store(icmp + offsetof(icmp6_hdr, icmp6_cksum),
        InternetChecksum(icmp - kAddresses, kAddresses + length, length + IPPROTO_ICMPV6));
}

// RFC 791: later fragments have only the options that ask to be copied.
void BlankUncopiedOptions(uint8_t* at, const uint8_t* end) {
  while (at < end && *at != IPOPT_END) {
    const ptrdiff_t length = *at == IPOPT_NOOP ? 1 : end - at > 1 ? at[1] : 0;
    if (length == 0 || length > end - at) return;
    if (!IPOPT_COPIED(*at)) std::fill_n(at, length, IPOPT_NOOP);
    at += length;
  }
}

}  // namespace

bool GetsTooBigReply(const Packet& packet, const FlowKey& key) {
  if (!GetsErrors(packet, key)) return false;
  if (!Meets(key, Prerequisite::kIpv4)) return packet.length - packet.l3 > kLongestIpv6;
  return (Load<iphdr>(packet.data + packet.l3).frag_off & htons(IP_DF)) != 0;
}

std::vector<uint8_t> TooBigReply(const Packet& packet, const FlowKey& key, uint32_t mtu) {
  if (!GetsTooBigReply(packet, key)) return {};
  const bool ipv4 = Meets(key, Prerequisite::kIpv4);
  if (!ipv4) mtu = std::max<uint32_t>(mtu, kLongestIpv6);
  const size_t headers = (ipv4 ? sizeof(iphdr) : sizeof(ip6_hdr)) + sizeof(icmphdr);
  const size_t quoted =
      std::min<size_t>(packet.length - packet.l3, (ipv4 ? kLongestIpv4 : kLongestIpv6) - headers);
  std::vector<uint8_t> reply(kPacketHeadroom + packet.l3 + headers + quoted);
  uint8_t* const frame = reply.data() + kPacketHeadroom;
  std::copy_n(packet.data, packet.l3, frame);
  std::swap_ranges(frame, frame + sizeof(MacAddress), frame + sizeof(MacAddress));
  std::copy_n(packet.data + packet.l3, quoted, frame + packet.l3 + headers);
  (ipv4 ? WriteIpv4 : WriteIpv6)(frame + packet.l3, key, quoted, mtu);
  return reply;
}

std::vector<std::vector<uint8_t>> FragmentIpv4(const Packet& packet, uint32_t longest) {
  if (packet.l3 == 0 || packet.eth_type != ETH_P_IP) return {};
  const uint8_t* const start = packet.data + packet.l3;
  const auto whole = Load<iphdr>(start);
  const uint32_t header = 4 * whole.ihl;
  const uint32_t payload = ntohs(whole.tot_len) - header;
  const uint16_t place = ntohs(whole.frag_off);
  if ((place & IP_DF) != 0 || 8 * (place & IP_OFFMASK) + payload > IP_MAXPACKET) return {};
  if (InternetChecksum(start, header) != 0) return {};  // New headers would hide the damage.

  const uint32_t room = (longest - packet.l3 - header) / 8 * 8;
  std::vector<std::vector<uint8_t>> frames;
  for (uint32_t offset = 0; offset < payload; offset += room) {
    const uint32_t size = std::min(room, payload - offset);
    std::vector<uint8_t>& frame = frames.emplace_back(packet.l3 + header + size);
    uint8_t* const at = frame.data() + packet.l3;
    std::copy_n(packet.data, packet.l3 + header, frame.data());
    std::copy_n(start + header + offset, size, at + header);
    if (offset != 0) BlankUncopiedOptions(at + sizeof(iphdr), at + header);
    iphdr ip = whole;
    ip.tot_len = htons(header + size);
    ip.frag_off = htons((place + offset / 8) | (offset + size < payload ? IP_MF : 0));
    ip.check = 0;
    Store(at, ip);
    Store(at + offsetof(iphdr, check), InternetChecksum(at, header));
  }
  return frames;
}

}  // namespace flowtier
