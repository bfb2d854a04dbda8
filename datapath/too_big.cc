#include "datapath/too_big.h"

#include <netinet/icmp6.h>
#include <netinet/in.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/ip_icmp.h>

#include <algorithm>

#include "datapath/edit.h"
#include "datapath/field.h"
#include "datapath/tunnel.h"

namespace flowtier {
namespace {

// RFC 1812 and RFC 4443: an error is as long as it can be within these.
constexpr size_t kLongestIpv4 = 576;
constexpr size_t kLongestIpv6 = 1280;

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

}  // namespace

std::vector<uint8_t> TooBigReply(const Packet& packet, const FlowKey& key, uint32_t mtu) {
  if (!GetsErrors(packet, key)) return {};
  const bool ipv4 = Meets(key, Prerequisite::kIpv4);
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

}  // namespace flowtier
