#include "datapath/model/field.h"

#include <endian.h>
#include <netinet/icmp6.h>
#include <netinet/in.h>
#include <linux/if_ether.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"

namespace flowtier {
namespace {

using enum Field;
using F = Format;
using P = Prerequisite;

constexpr bool kMasked = true;
constexpr bool kExact = false;
constexpr bool kWritable = true;
constexpr bool kReadOnly = false;

// The place of some bits within the first bytes of a member of the key.
#define BITS(member, size, shift, bits) offsetof(ft_key, member), size, shift, bits
#define BYTES(member, size) BITS(member, size, 0, 8 * (size))

#define METADATA(member, skip, size) offsetof(MetadataLayout, member) + (skip), size, 0, 8 * (size)

// One of the registers that have `size` bytes each.
#define REGISTER(first, name, alias, size, n)         \
  {static_cast<Field>(static_cast<int>(first) + (n)), \
   name #n,                                           \
   alias #n,                                          \
   F::kHex,                                           \
   P::kNone,                                          \
   kMasked,                                           \
   kWritable,                                         \
   METADATA(registers, (size) * (n), size)}
#define REG(n) REGISTER(kReg0, "reg", "NXM_NX_REG", 4, n)
#define XREG(n) REGISTER(kXreg0, "xreg", "OXM_OF_PKT_REG", 8, n)
#define XXREG(n) REGISTER(kXxreg0, "xxreg", "NXM_NX_XXREG", 16, n)

// clang-format off
constexpr auto kFields = std::to_array<FieldInfo>({
  {kInPort, "in_port", "in_port_oxm NXM_OF_IN_PORT OXM_OF_IN_PORT",
   F::kPort, P::kNone, kExact, kWritable, BYTES(in_port, 2)},
  {kEthSrc, "dl_src", "eth_src NXM_OF_ETH_SRC OXM_OF_ETH_SRC",
   F::kMac, P::kNone, kMasked, kWritable, BYTES(eth_src, 6)},
  {kEthDst, "dl_dst", "eth_dst NXM_OF_ETH_DST OXM_OF_ETH_DST",
   F::kMac, P::kNone, kMasked, kWritable, BYTES(eth_dst, 6)},
  {kEthType, "dl_type", "eth_type NXM_OF_ETH_TYPE OXM_OF_ETH_TYPE",
   F::kHex, P::kNone, kExact, kReadOnly, BYTES(eth_type, 2)},
  {kVlanTci, "vlan_tci", "NXM_OF_VLAN_TCI",
   F::kHex, P::kNone, kMasked, kWritable, BYTES(vlan_tci, 2)},
  {kVlanVid, "vlan_vid", "OXM_OF_VLAN_VID",
   F::kDecimal, P::kNone, kMasked, kWritable, BITS(vlan_tci, 2, 0, 13)},
  {kVlanPcp, "vlan_pcp", "OXM_OF_VLAN_PCP",
   F::kDecimal, P::kVlan, kExact, kWritable, BITS(vlan_tci, 2, 13, 3)},
  {kArpOp, "arp_op", "NXM_OF_ARP_OP OXM_OF_ARP_OP",
   F::kDecimal, P::kArp, kExact, kWritable, BYTES(ip_proto, 1)},
  {kArpSpa, "arp_spa", "NXM_OF_ARP_SPA OXM_OF_ARP_SPA",
   F::kIpv4, P::kArp, kMasked, kWritable, BYTES(ipv4_src, 4)},
  {kArpTpa, "arp_tpa", "NXM_OF_ARP_TPA OXM_OF_ARP_TPA",
   F::kIpv4, P::kArp, kMasked, kWritable, BYTES(ipv4_dst, 4)},
  {kArpSha, "arp_sha", "NXM_NX_ARP_SHA OXM_OF_ARP_SHA",
   F::kMac, P::kArp, kMasked, kWritable, BYTES(ipv6_src, 6)},
  {kArpTha, "arp_tha", "NXM_NX_ARP_THA OXM_OF_ARP_THA",
   F::kMac, P::kArp, kMasked, kWritable, BYTES(ipv6_dst, 6)},
  {kIpv4Src, "nw_src", "ip_src NXM_OF_IP_SRC OXM_OF_IPV4_SRC",
   F::kIpv4, P::kIpv4, kMasked, kWritable, BYTES(ipv4_src, 4)},
  {kIpv4Dst, "nw_dst", "ip_dst NXM_OF_IP_DST OXM_OF_IPV4_DST",
   F::kIpv4, P::kIpv4, kMasked, kWritable, BYTES(ipv4_dst, 4)},
  {kIpv6Src, "ipv6_src", "NXM_NX_IPV6_SRC OXM_OF_IPV6_SRC",
   F::kIpv6, P::kIpv6, kMasked, kWritable, BYTES(ipv6_src, 16)},
  {kIpv6Dst, "ipv6_dst", "NXM_NX_IPV6_DST OXM_OF_IPV6_DST",
   F::kIpv6, P::kIpv6, kMasked, kWritable, BYTES(ipv6_dst, 16)},
  {kIpProto, "nw_proto", "ip_proto NXM_OF_IP_PROTO OXM_OF_IP_PROTO",
   F::kDecimal, P::kIp, kExact, kReadOnly, BYTES(ip_proto, 1)},
  {kIpDscp, "ip_dscp", "OXM_OF_IP_DSCP",
   F::kDecimal, P::kIp, kExact, kWritable, BITS(ip_tos, 1, 2, 6)},
  {kIpEcn, "nw_ecn", "ip_ecn NXM_NX_IP_ECN OXM_OF_IP_ECN",
   F::kDecimal, P::kIp, kExact, kWritable, BITS(ip_tos, 1, 0, 2)},
  {kIpTtl, "nw_ttl", "NXM_NX_IP_TTL",
   F::kDecimal, P::kIp, kExact, kWritable, BYTES(ip_ttl, 1)},
  {kIpFrag, "nw_frag", "ip_frag NXM_NX_IP_FRAG",
   F::kFrag, P::kIp, kMasked, kReadOnly, BITS(ip_frag, 1, 0, 2)},
  {kTcpSrc, "tcp_src", "NXM_OF_TCP_SRC OXM_OF_TCP_SRC",
   F::kDecimal, P::kTcp, kMasked, kWritable, BYTES(tp_src, 2)},
  {kTcpDst, "tcp_dst", "NXM_OF_TCP_DST OXM_OF_TCP_DST",
   F::kDecimal, P::kTcp, kMasked, kWritable, BYTES(tp_dst, 2)},
  {kTcpFlags, "tcp_flags", "NXM_NX_TCP_FLAGS OXM_OF_TCP_FLAGS ONFOXM_ET_TCP_FLAGS",
   F::kTcpFlags, P::kTcp, kMasked, kReadOnly, BITS(tcp_flags, 2, 0, 12)},
  {kUdpSrc, "udp_src", "NXM_OF_UDP_SRC OXM_OF_UDP_SRC",
   F::kDecimal, P::kUdp, kMasked, kWritable, BYTES(tp_src, 2)},
  {kUdpDst, "udp_dst", "NXM_OF_UDP_DST OXM_OF_UDP_DST",
   F::kDecimal, P::kUdp, kMasked, kWritable, BYTES(tp_dst, 2)},
  {kSctpSrc, "sctp_src", "OXM_OF_SCTP_SRC",
   F::kDecimal, P::kSctp, kMasked, kWritable, BYTES(tp_src, 2)},
  {kSctpDst, "sctp_dst", "OXM_OF_SCTP_DST",
   F::kDecimal, P::kSctp, kMasked, kWritable, BYTES(tp_dst, 2)},
  {kTpSrc, "tp_src", "",
   F::kDecimal, P::kPorts, kMasked, kWritable, BYTES(tp_src, 2)},
  {kTpDst, "tp_dst", "",
   F::kDecimal, P::kPorts, kMasked, kWritable, BYTES(tp_dst, 2)},
  {kIcmpType, "icmp_type", "NXM_OF_ICMP_TYPE OXM_OF_ICMPV4_TYPE",
   F::kDecimal, P::kIcmp, kExact, kWritable, BITS(tp_src, 2, 0, 8)},
  {kIcmpCode, "icmp_code", "NXM_OF_ICMP_CODE OXM_OF_ICMPV4_CODE",
   F::kDecimal, P::kIcmp, kExact, kWritable, BITS(tp_dst, 2, 0, 8)},
  {kIcmpv6Type, "icmpv6_type", "NXM_NX_ICMPV6_TYPE OXM_OF_ICMPV6_TYPE",
   F::kDecimal, P::kIcmpv6, kExact, kWritable, BITS(tp_src, 2, 0, 8)},
  {kIcmpv6Code, "icmpv6_code", "NXM_NX_ICMPV6_CODE OXM_OF_ICMPV6_CODE",
   F::kDecimal, P::kIcmpv6, kExact, kWritable, BITS(tp_dst, 2, 0, 8)},

  {kNdTarget, "nd_target", "NXM_NX_ND_TARGET OXM_OF_IPV6_ND_TARGET",
   F::kIpv6, P::kNd, kMasked, kWritable, METADATA(nd_target, 0, 16)},
  {kNdSll, "nd_sll", "NXM_NX_ND_SLL OXM_OF_IPV6_ND_SLL",
   F::kMac, P::kNdSolicit, kMasked, kWritable, METADATA(nd_sll, 0, 6)},
  {kNdTll, "nd_tll", "NXM_NX_ND_TLL OXM_OF_IPV6_ND_TLL",
   F::kMac, P::kNdAdvert, kMasked, kWritable, METADATA(nd_tll, 0, 6)},

  {Field::kCtState, "ct_state", "NXM_NX_CT_STATE",
   F::kCtState, P::kNone, kMasked, kReadOnly, METADATA(ct_state, 0, 4)},
  {kCtZone, "ct_zone", "NXM_NX_CT_ZONE",
   F::kDecimal, P::kNone, kExact, kReadOnly, METADATA(ct_zone, 0, 2)},
  {kCtMark, "ct_mark", "NXM_NX_CT_MARK",
   F::kHex, P::kNone, kMasked, kWritable, METADATA(ct_mark, 0, 4)},
  {kCtLabel, "ct_label", "NXM_NX_CT_LABEL",
   F::kHex, P::kNone, kMasked, kWritable, METADATA(ct_label, 0, 16)},
  {kConjId, "conj_id", "NXM_NX_CONJ_ID",
   F::kDecimal, P::kNone, kExact, kReadOnly, METADATA(conj_id, 0, 4)},
  {kDpHash, "dp_hash", "NXM_NX_DP_HASH NXOXM_ET_DP_HASH",
   F::kHex, P::kNone, kMasked, kReadOnly, METADATA(dp_hash, 0, 4)},
  {kMetadata, "metadata", "OXM_OF_METADATA",
   F::kHex, P::kNone, kMasked, kWritable, METADATA(metadata, 0, 8)},

  REG(0), REG(1), REG(2), REG(3), REG(4), REG(5), REG(6), REG(7),
  REG(8), REG(9), REG(10), REG(11), REG(12), REG(13), REG(14), REG(15),
  XREG(0), XREG(1), XREG(2), XREG(3), XREG(4), XREG(5), XREG(6), XREG(7),
  XXREG(0), XXREG(1), XXREG(2), XXREG(3),

  {kTunId, "tun_id", "tunnel_id NXM_NX_TUN_ID OXM_OF_TUNNEL_ID",
   F::kHex, P::kNone, kMasked, kWritable, METADATA(tun_id, 0, 8)},
  {kTunSrc, "tun_src", "NXM_NX_TUN_IPV4_SRC",
   F::kIpv4, P::kNone, kMasked, kWritable, METADATA(tun_src, 0, 4)},
  {kTunDst, "tun_dst", "NXM_NX_TUN_IPV4_DST",
   F::kIpv4, P::kNone, kMasked, kWritable, METADATA(tun_dst, 0, 4)},
  {kTunIpv6Src, "tun_ipv6_src", "NXM_NX_TUN_IPV6_SRC",
   F::kIpv6, P::kNone, kMasked, kWritable, METADATA(tun_ipv6_src, 0, 16)},
  {kTunIpv6Dst, "tun_ipv6_dst", "NXM_NX_TUN_IPV6_DST",
   F::kIpv6, P::kNone, kMasked, kWritable, METADATA(tun_ipv6_dst, 0, 16)},
});
// clang-format on

#undef XXREG
#undef XREG
#undef REG
#undef REGISTER
#undef METADATA
#undef BYTES
#undef BITS

constexpr bool InEnumOrder() {
  for (size_t i = 0; i < kFields.size(); ++i) {
    if (static_cast<size_t>(kFields[i].id) != i + 1) return false;
  }
  return true;
}
static_assert(InEnumOrder() && kFields.back().id == kLast);

constexpr size_t kHeaderFields = static_cast<size_t>(kNdTarget) - 1;

// A field is read and written as part of two neighbouring words of the key, because loading a word
// just after storing its bytes one by one stalls the processor.
constexpr int BitsBelow(const FieldInfo& field) {
  return 128 - 8 * (field.offset % 8 + field.size) + field.shift;
}
static_assert(std::ranges::all_of(kFields, [](const FieldInfo& field) {
  const int words = field.id < kNdTarget ? FlowKey::kWords : MetadataKey::kWords;
  return field.offset % 8 + field.size <= 16 && field.offset / 8 + 1 < words;
}));

absl::flat_hash_map<std::string, const FieldInfo*> IndexByName() {
  absl::flat_hash_map<std::string, const FieldInfo*> index;
  for (const FieldInfo& field : kFields) {
    index[field.name] = &field;
    for (absl::string_view alias : absl::StrSplit(field.aliases, ' ', absl::SkipEmpty())) {
      index[absl::AsciiStrToLower(alias)] = &field;
    }
  }
  return index;
}

}  // namespace

FieldValue FieldInfo::GetFrom(const __u64* words) const {
  const auto* pair = &words[offset / 8];
  if (const int below = BitsBelow(*this) - 64; below >= 0)  // As most are, it is within one word.
    return be64toh(pair[0]) >> below & UINT64_MAX >> (64 - bits);
  return absl::MakeUint128(be64toh(pair[0]), be64toh(pair[1])) >> BitsBelow(*this) & AllOnes();
}

void FieldInfo::SetIn(__u64* words, FieldValue value) const {
  if (const int below = BitsBelow(*this) - 64; below >= 0) {
    const uint64_t differs = absl::Uint128Low64(GetFrom(words) ^ value);
    words[offset / 8] ^= htobe64((differs & UINT64_MAX >> (64 - bits)) << below);
    return;
  }
  const FieldValue change = ((GetFrom(words) ^ value) & AllOnes()) << BitsBelow(*this);
  words[offset / 8] ^= htobe64(absl::Uint128High64(change));
  words[offset / 8 + 1] ^= htobe64(absl::Uint128Low64(change));
}

// Whole masks are kept ready, since reading a key that has just been put together stalls too.
FlowKey FieldInfo::Place(FieldValue value) const {
  static const auto kMasks = [] {
    std::array<FlowKey, kHeaderFields> masks;
    for (size_t i = 0; i < masks.size(); ++i) kFields[i].Set(masks[i], kFields[i].AllOnes());
    return masks;
  }();
  if (value == AllOnes() && !IsMetadata()) return kMasks[static_cast<size_t>(id) - 1];
  FlowKey key;
  Set(key, value);
  return key;
}

absl::Span<const FieldInfo> AllFields() { return kFields; }
absl::Span<const FieldInfo> HeaderFields() { return AllFields().first(kHeaderFields); }
absl::Span<const FieldInfo> MetadataFields() { return AllFields().subspan(kHeaderFields); }

const FieldInfo& Describe(Field field) { return kFields[static_cast<size_t>(field) - 1]; }

const FieldInfo* FindField(absl::string_view name) {
  static const auto* const kIndex = new auto(IndexByName());
  const auto found = kIndex->find(absl::AsciiStrToLower(name));
  return found == kIndex->end() ? nullptr : found->second;
}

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
    std::array<FlowKey, static_cast<size_t>(P::kNdAdvert) + 1> all;
    for (size_t i = 0; i < all.size(); ++i) {
      const auto each = static_cast<Prerequisite>(i);
      if (each == P::kVlan) all[i].vlan_tci[0] = htons(FT_VLAN_PRESENT);
      if (each >= P::kArp) all[i].eth_type = 0xffff;
      if (each >= P::kTcp) all[i].ip_proto = 0xff;
      if (each >= P::kNd) all[i].tp_src = htons(0xff);
    }
    return all;
  }();
  return kBits[static_cast<size_t>(prerequisite)];
}

const char* PrerequisiteText(Prerequisite prerequisite) {
  constexpr std::array kTexts = {
      "nothing",
      "a VLAN tag",
      "arp or rarp",
      "ip",
      "ipv6",
      "ip or ipv6",
      "tcp or tcp6",
      "udp or udp6",
      "sctp or sctp6",
      "tcp, udp or sctp",
      "icmp",
      "icmp6",
      "icmp6 with icmp_type=135 or 136",
      "icmp6 with icmp_type=135",
      "icmp6 with icmp_type=136",
  };
  return kTexts[static_cast<size_t>(prerequisite)];
}

}  // namespace flowtier
