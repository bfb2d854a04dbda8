// The field table: every field that rules match and set, described once. Rule text, the API,
// validation, the classifier's stages and flower's keys and edits follow from it.
//
// docs/architecture.md says how to add a field. Include field.h to use the table.

#ifndef FLOWTIER_DATAPATH_MODEL_FIELD_TABLE_H_
#define FLOWTIER_DATAPATH_MODEL_FIELD_TABLE_H_

#include <linux/pkt_cls.h>

#include <array>
#include <cstddef>
#include <cstdint>

#include "datapath/model/field_info.h"
#include "datapath/model/key.h"

namespace flowtier {

// Indices into the table, which are neither stored nor sent. Matches are printed in this order, and
// of two fields with the same bits the first is used.
enum class Field : uint8_t {
  kInPort,
  kEthSrc,
  kEthDst,
  kEthType,
  kVlanTci,
  kVlanVid,
  kVlanPcp,
  kArpOp,
  kArpSpa,
  kArpTpa,
  kArpSha,
  kArpTha,
  kIpv4Src,
  kIpv4Dst,
  kIpv6Src,
  kIpv6Dst,
  kIpv6Label,
  kIpProto,
  kIpDscp,
  kIpEcn,
  kIpTtl,
  kIpFrag,
  kTcpSrc,
  kTcpDst,
  kTcpFlags,
  kUdpSrc,
  kUdpDst,
  kSctpSrc,
  kSctpDst,
  kTpSrc,  // Of TCP, UDP or SCTP, whichever the packet is.
  kTpDst,
  kIcmpType,
  kIcmpCode,
  kIcmpv6Type,
  kIcmpv6Code,
  kNdTarget,
  kNdSll,
  kNdTll,
  kCtState,
  kCtZone,
  kCtMark,
  kCtLabel,
  // The connection's tuple in its original direction. Zero for an untracked or invalid packet.
  kCtIpv4Src,
  kCtIpv4Dst,
  kCtIpv6Src,
  kCtIpv6Dst,
  kCtIpProto,
  kCtTpSrc,  // For ICMP, the request's type.
  kCtTpDst,  // For ICMP, the request's code.
  kConjId,
  kDpHash,
  kMetadata,
  kPktMark,
  kReg0,
  kXreg0 = kReg0 + 16,
  kXxreg0 = kXreg0 + 8,
  kTunId = kXxreg0 + 4,
  kTunSrc,
  kTunDst,
  kTunIpv6Src,
  kTunIpv6Dst,
  kTunMetadata0,  // The Geneve option that the bridge has named.
  kEnd,           // No field.
};

// Big-endian, like ft_key, so that an xreg or xxreg is just a run of registers. Add members at the
// end, since their order breaks ties between overlapping rules of one priority.
struct MetadataLayout {
  union {
    __u64 words[30];
    struct {
      __be32 registers[16];
      __be64 metadata;
      __u8 ct_label[16];
      __be32 ct_mark;
      __be32 ct_state;
      __be32 conj_id;
      __be32 dp_hash;
      __u8 nd_target[16];
      __u8 nd_sll[6];
      __be16 ct_zone;
      __u8 nd_tll[6];
      __be32 tun_src;
      __be32 tun_dst;
      __be64 tun_id;
      __u8 tun_ipv6_src[16];
      __u8 tun_ipv6_dst[16];
      __be32 pkt_mark;
      __be32 ct_nw_src;
      __be32 ct_nw_dst;
      __be16 ct_tp_src;
      __be16 ct_tp_dst;
      __u8 ct_ipv6_src[16];
      __u8 ct_ipv6_dst[16];
      __u8 ct_nw_proto;
      __be32 tun_metadata0;
    };
  };
};

// The fields that only translation knows, and that no flow matches on. Most are set by actions, and
// so follow from the headers. Neighbour discovery's are read from the packet, and a tunnel's come
// with it.
using MetadataKey = Key<MetadataLayout>;

namespace field_table {

using enum Field;
using C = Category;
using F = Format;
using P = Prerequisite;

inline constexpr bool kMasked = true;
inline constexpr bool kExact = false;
inline constexpr bool kWritable = true;
inline constexpr bool kReadOnly = false;

inline constexpr FlowerKey kFlowerByHand = {FlowerKey::Kind::kByHand};
inline constexpr FlowerKey kNoFlowerKey = {FlowerKey::Kind::kNone};

// clang-format off

// Identifiers, by the prefix of their names.
#define NXM_OF(name, number) OxmId{"NXM_OF_" #name, OxmId::kNxm0, number}
#define NXM_NX(name, number) OxmId{"NXM_NX_" #name, OxmId::kNxm1, number}
#define OXM_OF(name, number) OxmId{"OXM_OF_" #name, OxmId::kOpenFlowBasic, number}
#define NXOXM_ET(name, number) OxmId{"NXOXM_ET_" #name, OxmId::kNicira, number}
#define ONFOXM_ET(name, number) OxmId{"ONFOXM_ET_" #name, OxmId::kOnf, number}

// Places: some bits within the first bytes of a member of ft_key, all of those bytes, or a whole
// member of MetadataLayout.
#define BITS(member, size, shift, bits) offsetof(ft_key, member), size, shift, bits
#define BYTES(member, size) BITS(member, size, 0, 8 * (size))
#define METADATA(member) \
  offsetof(MetadataLayout, member), sizeof(MetadataLayout::member), 0, \
  8 * sizeof(MetadataLayout::member)

#define FLOWER(key) {FlowerKey::Kind::kAttribute, TCA_FLOWER_KEY_##key, TCA_FLOWER_KEY_##key##_MASK}
#define AT(header, first_bit) WirePlace{WirePlace::Header::header, first_bit}

// Number `n` of the registers that have `size` bytes each.
#define REGISTER(first, first_number, name, oxm_id, category, size, n) \
  {static_cast<Field>(static_cast<int>(first) + (n)), (first_number) + (n), name #n, "", {oxm_id}, \
   category, offsetof(MetadataLayout, registers) + (size) * (n), size, 0, 8 * (size), \
   F::kHex, P::kNone, kMasked, kWritable}
#define PKT_REG(n) OxmId{"OXM_OF_PKT_REG" #n, OxmId::kPacketRegisters, n}
#define REG(n) REGISTER(kReg0, 45, "reg", NXM_NX(REG##n, n), C::kPipeline, 4, n)
#define XREG(n) REGISTER(kXreg0, 61, "xreg", PKT_REG(n), C::kRegisterRun, 8, n)
#define XXREG(n) REGISTER(kXxreg0, 69, "xxreg", NXM_NX(XXREG##n, 111 + (n)), C::kRegisterRun, 16, n)

// Each row has, line by line:
//   the field, its API number, name, aliases, and OXM and NXM identifiers;
//   its category, place in the key, format, prerequisite, and whether it is masked and written;
//   for a header field, its flower key, and where it is in a frame if it is rewritten in place.
inline constexpr auto kRows = std::to_array<FieldInfo>({
  {kInPort, 1, "in_port", "in_port_oxm", {NXM_OF(IN_PORT, 0), OXM_OF(IN_PORT, 0)},
   C::kFraming, BYTES(in_port, 2), F::kPort, P::kNone, kExact, kWritable,
   kFlowerByHand},
  {kEthSrc, 2, "dl_src", "eth_src", {NXM_OF(ETH_SRC, 2), OXM_OF(ETH_SRC, 4)},
   C::kEthernet, BYTES(eth_src, 6), F::kMac, P::kNone, kMasked, kWritable,
   FLOWER(ETH_SRC), {AT(kEthernet, 48)}},
  {kEthDst, 3, "dl_dst", "eth_dst", {NXM_OF(ETH_DST, 1), OXM_OF(ETH_DST, 3)},
   C::kEthernet, BYTES(eth_dst, 6), F::kMac, P::kNone, kMasked, kWritable,
   FLOWER(ETH_DST), {AT(kEthernet, 0)}},
  {kEthType, 4, "dl_type", "eth_type", {NXM_OF(ETH_TYPE, 3), OXM_OF(ETH_TYPE, 5)},
   C::kFraming, BYTES(eth_type, 2), F::kHex, P::kNone, kExact, kReadOnly,
   kFlowerByHand},
  {kVlanTci, 5, "vlan_tci", "", {NXM_OF(VLAN_TCI, 4)},
   C::kFraming, BYTES(vlan_tci, 2), F::kHex, P::kNone, kMasked, kWritable,
   kFlowerByHand},
  {kVlanVid, 6, "vlan_vid", "", {OXM_OF(VLAN_VID, 6)},
   C::kFraming, BITS(vlan_tci, 2, 0, 13), F::kDecimal, P::kNone, kMasked, kWritable,
   kFlowerByHand},
  {kVlanPcp, 7, "vlan_pcp", "", {OXM_OF(VLAN_PCP, 7)},
   C::kFraming, BITS(vlan_tci, 2, 13, 3), F::kDecimal, P::kVlan, kExact, kWritable,
   kFlowerByHand},
  {kArpOp, 8, "arp_op", "", {NXM_OF(ARP_OP, 15), OXM_OF(ARP_OP, 21)},
   C::kProtocol, BYTES(ip_proto, 1), F::kDecimal, P::kArp, kExact, kWritable,
   FLOWER(ARP_OP), {AT(kArp, 56)}},
  {kArpSpa, 9, "arp_spa", "", {NXM_OF(ARP_SPA, 16), OXM_OF(ARP_SPA, 22)},
   C::kNetwork, BYTES(ipv4_src, 4), F::kIpv4, P::kArp, kMasked, kWritable,
   FLOWER(ARP_SIP), {AT(kArp, 112)}},
  {kArpTpa, 10, "arp_tpa", "", {NXM_OF(ARP_TPA, 17), OXM_OF(ARP_TPA, 23)},
   C::kNetwork, BYTES(ipv4_dst, 4), F::kIpv4, P::kArp, kMasked, kWritable,
   FLOWER(ARP_TIP), {AT(kArp, 192)}},
  {kArpSha, 11, "arp_sha", "", {NXM_NX(ARP_SHA, 17), OXM_OF(ARP_SHA, 24)},
   C::kNetwork, BYTES(ipv6_src, 6), F::kMac, P::kArp, kMasked, kWritable,
   FLOWER(ARP_SHA), {AT(kArp, 64)}},
  {kArpTha, 12, "arp_tha", "", {NXM_NX(ARP_THA, 18), OXM_OF(ARP_THA, 25)},
   C::kNetwork, BYTES(ipv6_dst, 6), F::kMac, P::kArp, kMasked, kWritable,
   FLOWER(ARP_THA), {AT(kArp, 144)}},
  {kIpv4Src, 13, "nw_src", "ip_src", {NXM_OF(IP_SRC, 7), OXM_OF(IPV4_SRC, 11)},
   C::kNetwork, BYTES(ipv4_src, 4), F::kIpv4, P::kIpv4, kMasked, kWritable,
   FLOWER(IPV4_SRC), {AT(kIpv4, 96)}},
  {kIpv4Dst, 14, "nw_dst", "ip_dst", {NXM_OF(IP_DST, 8), OXM_OF(IPV4_DST, 12)},
   C::kNetwork, BYTES(ipv4_dst, 4), F::kIpv4, P::kIpv4, kMasked, kWritable,
   FLOWER(IPV4_DST), {AT(kIpv4, 128)}},
  {kIpv6Src, 15, "ipv6_src", "", {NXM_NX(IPV6_SRC, 19), OXM_OF(IPV6_SRC, 26)},
   C::kNetwork, BYTES(ipv6_src, 16), F::kIpv6, P::kIpv6, kMasked, kWritable,
   FLOWER(IPV6_SRC), {AT(kIpv6, 64)}},
  {kIpv6Dst, 16, "ipv6_dst", "", {NXM_NX(IPV6_DST, 20), OXM_OF(IPV6_DST, 27)},
   C::kNetwork, BYTES(ipv6_dst, 16), F::kIpv6, P::kIpv6, kMasked, kWritable,
   FLOWER(IPV6_DST), {AT(kIpv6, 192)}},
  {kIpv6Label, 79, "ipv6_label", "", {NXM_NX(IPV6_LABEL, 27), OXM_OF(IPV6_FLABEL, 28)},
   C::kNetwork, BITS(ipv6_label, 4, 0, 20), F::kHex, P::kIpv6, kMasked, kWritable,
   kNoFlowerKey, {AT(kIpv6, 12)}},
  {kIpProto, 17, "nw_proto", "ip_proto", {NXM_OF(IP_PROTO, 6), OXM_OF(IP_PROTO, 10)},
   C::kProtocol, BYTES(ip_proto, 1), F::kDecimal, P::kIp, kExact, kReadOnly,
   kFlowerByHand},
  {kIpDscp, 18, "ip_dscp", "", {OXM_OF(IP_DSCP, 8)},
   C::kNetwork, BITS(ip_tos, 1, 2, 6), F::kDecimal, P::kIp, kExact, kWritable,
   kFlowerByHand, {AT(kIpv4, 8), AT(kIpv6, 4)}},
  {kIpEcn, 19, "nw_ecn", "ip_ecn", {NXM_NX(IP_ECN, 28), OXM_OF(IP_ECN, 9)},
   C::kNetwork, BITS(ip_tos, 1, 0, 2), F::kDecimal, P::kIp, kExact, kWritable,
   kFlowerByHand, {AT(kIpv4, 14), AT(kIpv6, 10)}},
  {kIpTtl, 20, "nw_ttl", "", {NXM_NX(IP_TTL, 29)},
   C::kNetwork, BYTES(ip_ttl, 1), F::kDecimal, P::kIp, kExact, kWritable,
   FLOWER(IP_TTL), {AT(kIpv4, 64), AT(kIpv6, 56)}},
  {kIpFrag, 21, "nw_frag", "ip_frag", {NXM_NX(IP_FRAG, 26)},
   C::kProtocol, BITS(ip_frag, 1, 0, 2), F::kFrag, P::kIp, kMasked, kReadOnly,
   kFlowerByHand},
  {kTcpSrc, 22, "tcp_src", "", {NXM_OF(TCP_SRC, 9), OXM_OF(TCP_SRC, 13)},
   C::kTransport, BYTES(tp_src, 2), F::kDecimal, P::kTcp, kMasked, kWritable,
   FLOWER(TCP_SRC), {AT(kTransport, 0)}},
  {kTcpDst, 23, "tcp_dst", "", {NXM_OF(TCP_DST, 10), OXM_OF(TCP_DST, 14)},
   C::kTransport, BYTES(tp_dst, 2), F::kDecimal, P::kTcp, kMasked, kWritable,
   FLOWER(TCP_DST), {AT(kTransport, 16)}},
  {kTcpFlags, 24, "tcp_flags", "",
   {NXM_NX(TCP_FLAGS, 34), OXM_OF(TCP_FLAGS, 42), ONFOXM_ET(TCP_FLAGS, 42)},
   C::kTransport, BITS(tcp_flags, 2, 0, 12), F::kTcpFlags, P::kTcp, kMasked, kReadOnly,
   FLOWER(TCP_FLAGS)},
  {kUdpSrc, 25, "udp_src", "", {NXM_OF(UDP_SRC, 11), OXM_OF(UDP_SRC, 15)},
   C::kTransport, BYTES(tp_src, 2), F::kDecimal, P::kUdp, kMasked, kWritable,
   FLOWER(UDP_SRC), {AT(kTransport, 0)}},
  {kUdpDst, 26, "udp_dst", "", {NXM_OF(UDP_DST, 12), OXM_OF(UDP_DST, 16)},
   C::kTransport, BYTES(tp_dst, 2), F::kDecimal, P::kUdp, kMasked, kWritable,
   FLOWER(UDP_DST), {AT(kTransport, 16)}},
  {kSctpSrc, 27, "sctp_src", "", {OXM_OF(SCTP_SRC, 17)},
   C::kTransport, BYTES(tp_src, 2), F::kDecimal, P::kSctp, kMasked, kWritable,
   FLOWER(SCTP_SRC), {AT(kTransport, 0)}},
  {kSctpDst, 28, "sctp_dst", "", {OXM_OF(SCTP_DST, 18)},
   C::kTransport, BYTES(tp_dst, 2), F::kDecimal, P::kSctp, kMasked, kWritable,
   FLOWER(SCTP_DST), {AT(kTransport, 16)}},
  {kTpSrc, 29, "tp_src", "", {},
   C::kTransport, BYTES(tp_src, 2), F::kDecimal, P::kPorts, kMasked, kWritable,
   kFlowerByHand, {AT(kTransport, 0)}},
  {kTpDst, 30, "tp_dst", "", {},
   C::kTransport, BYTES(tp_dst, 2), F::kDecimal, P::kPorts, kMasked, kWritable,
   kFlowerByHand, {AT(kTransport, 16)}},
  {kIcmpType, 31, "icmp_type", "", {NXM_OF(ICMP_TYPE, 13), OXM_OF(ICMPV4_TYPE, 19)},
   C::kTransport, BITS(tp_src, 2, 0, 8), F::kDecimal, P::kIcmp, kExact, kWritable,
   FLOWER(ICMPV4_TYPE), {AT(kTransport, 0)}},
  {kIcmpCode, 32, "icmp_code", "", {NXM_OF(ICMP_CODE, 14), OXM_OF(ICMPV4_CODE, 20)},
   C::kTransport, BITS(tp_dst, 2, 0, 8), F::kDecimal, P::kIcmp, kExact, kWritable,
   FLOWER(ICMPV4_CODE), {AT(kTransport, 8)}},
  {kIcmpv6Type, 33, "icmpv6_type", "", {NXM_NX(ICMPV6_TYPE, 21), OXM_OF(ICMPV6_TYPE, 29)},
   C::kTransport, BITS(tp_src, 2, 0, 8), F::kDecimal, P::kIcmpv6, kExact, kWritable,
   FLOWER(ICMPV6_TYPE), {AT(kTransport, 0)}},
  {kIcmpv6Code, 34, "icmpv6_code", "", {NXM_NX(ICMPV6_CODE, 22), OXM_OF(ICMPV6_CODE, 30)},
   C::kTransport, BITS(tp_dst, 2, 0, 8), F::kDecimal, P::kIcmpv6, kExact, kWritable,
   FLOWER(ICMPV6_CODE), {AT(kTransport, 8)}},

  {kNdTarget, 35, "nd_target", "", {NXM_NX(ND_TARGET, 23), OXM_OF(IPV6_ND_TARGET, 31)},
   C::kDiscovery, METADATA(nd_target), F::kIpv6, P::kNd, kMasked, kWritable},
  {kNdSll, 36, "nd_sll", "", {NXM_NX(ND_SLL, 24), OXM_OF(IPV6_ND_SLL, 32)},
   C::kDiscovery, METADATA(nd_sll), F::kMac, P::kNdSolicit, kMasked, kWritable},
  {kNdTll, 37, "nd_tll", "", {NXM_NX(ND_TLL, 25), OXM_OF(IPV6_ND_TLL, 33)},
   C::kDiscovery, METADATA(nd_tll), F::kMac, P::kNdAdvert, kMasked, kWritable},

  {kCtState, 38, "ct_state", "", {NXM_NX(CT_STATE, 105)},
   C::kConnection, METADATA(ct_state), F::kCtState, P::kNone, kMasked, kReadOnly},
  {kCtZone, 39, "ct_zone", "", {NXM_NX(CT_ZONE, 106)},
   C::kConnection, METADATA(ct_zone), F::kDecimal, P::kNone, kExact, kReadOnly},
  {kCtMark, 40, "ct_mark", "", {NXM_NX(CT_MARK, 107)},
   C::kConnection, METADATA(ct_mark), F::kHex, P::kNone, kMasked, kWritable},
  {kCtLabel, 41, "ct_label", "", {NXM_NX(CT_LABEL, 108)},
   C::kConnection, METADATA(ct_label), F::kHex, P::kNone, kMasked, kWritable},
  {kCtIpv4Src, 80, "ct_nw_src", "", {NXM_NX(CT_NW_SRC, 120)},
   C::kConnection, METADATA(ct_nw_src), F::kIpv4, P::kIpv4, kMasked, kReadOnly},
  {kCtIpv4Dst, 81, "ct_nw_dst", "", {NXM_NX(CT_NW_DST, 121)},
   C::kConnection, METADATA(ct_nw_dst), F::kIpv4, P::kIpv4, kMasked, kReadOnly},
  {kCtIpv6Src, 82, "ct_ipv6_src", "", {NXM_NX(CT_IPV6_SRC, 122)},
   C::kConnection, METADATA(ct_ipv6_src), F::kIpv6, P::kIpv6, kMasked, kReadOnly},
  {kCtIpv6Dst, 83, "ct_ipv6_dst", "", {NXM_NX(CT_IPV6_DST, 123)},
   C::kConnection, METADATA(ct_ipv6_dst), F::kIpv6, P::kIpv6, kMasked, kReadOnly},
  {kCtIpProto, 84, "ct_nw_proto", "", {NXM_NX(CT_NW_PROTO, 119)},
   C::kConnection, METADATA(ct_nw_proto), F::kDecimal, P::kIp, kExact, kReadOnly},
  {kCtTpSrc, 85, "ct_tp_src", "", {NXM_NX(CT_TP_SRC, 124)},
   C::kConnection, METADATA(ct_tp_src), F::kDecimal, P::kIp, kMasked, kReadOnly},
  {kCtTpDst, 86, "ct_tp_dst", "", {NXM_NX(CT_TP_DST, 125)},
   C::kConnection, METADATA(ct_tp_dst), F::kDecimal, P::kIp, kMasked, kReadOnly},

  {kConjId, 42, "conj_id", "", {NXM_NX(CONJ_ID, 37)},
   C::kPipeline, METADATA(conj_id), F::kDecimal, P::kNone, kExact, kReadOnly},
  {kDpHash, 43, "dp_hash", "", {NXM_NX(DP_HASH, 35), NXOXM_ET(DP_HASH, 0)},
   C::kPipeline, METADATA(dp_hash), F::kHex, P::kNone, kMasked, kReadOnly},
  {kMetadata, 44, "metadata", "", {OXM_OF(METADATA, 2)},
   C::kPipeline, METADATA(metadata), F::kHex, P::kNone, kMasked, kWritable},
  {kPktMark, 78, "pkt_mark", "", {NXM_NX(PKT_MARK, 33)},
   C::kPacket, METADATA(pkt_mark), F::kHex, P::kNone, kMasked, kWritable},

  REG(0), REG(1), REG(2), REG(3), REG(4), REG(5), REG(6), REG(7),
  REG(8), REG(9), REG(10), REG(11), REG(12), REG(13), REG(14), REG(15),
  XREG(0), XREG(1), XREG(2), XREG(3), XREG(4), XREG(5), XREG(6), XREG(7),
  XXREG(0), XXREG(1), XXREG(2), XXREG(3),

  {kTunId, 73, "tun_id", "tunnel_id", {NXM_NX(TUN_ID, 16), OXM_OF(TUNNEL_ID, 38)},
   C::kTunnel, METADATA(tun_id), F::kHex, P::kNone, kMasked, kWritable},
  {kTunSrc, 74, "tun_src", "", {NXM_NX(TUN_IPV4_SRC, 31)},
   C::kTunnel, METADATA(tun_src), F::kIpv4, P::kNone, kMasked, kWritable},
  {kTunDst, 75, "tun_dst", "", {NXM_NX(TUN_IPV4_DST, 32)},
   C::kTunnel, METADATA(tun_dst), F::kIpv4, P::kNone, kMasked, kWritable},
  {kTunIpv6Src, 76, "tun_ipv6_src", "", {NXM_NX(TUN_IPV6_SRC, 109)},
   C::kTunnel, METADATA(tun_ipv6_src), F::kIpv6, P::kNone, kMasked, kWritable},
  {kTunIpv6Dst, 77, "tun_ipv6_dst", "", {NXM_NX(TUN_IPV6_DST, 110)},
   C::kTunnel, METADATA(tun_ipv6_dst), F::kIpv6, P::kNone, kMasked, kWritable},
  {kTunMetadata0, 87, "tun_metadata0", "", {NXM_NX(TUN_METADATA0, 40)},
   C::kTunnel, METADATA(tun_metadata0), F::kHex, P::kNone, kMasked, kWritable},
});
// clang-format on

#undef XXREG
#undef XREG
#undef REG
#undef PKT_REG
#undef REGISTER
#undef AT
#undef FLOWER
#undef METADATA
#undef BYTES
#undef BITS
#undef ONFOXM_ET
#undef NXOXM_ET
#undef OXM_OF
#undef NXM_NX
#undef NXM_OF

}  // namespace field_table
}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_MODEL_FIELD_TABLE_H_
