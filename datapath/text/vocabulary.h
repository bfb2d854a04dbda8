// The words of rule text that are not in the field table, for both parsing and printing.

#ifndef FLOWTIER_DATAPATH_TEXT_VOCABULARY_H_
#define FLOWTIER_DATAPATH_TEXT_VOCABULARY_H_

#include <netinet/in.h>
#include <linux/if_ether.h>

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "datapath/model/action.h"
#include "datapath/model/field.h"

namespace flowtier::text {

// In these tables, the first name for a meaning is the one that is printed.

struct Protocol {
  absl::string_view name;
  uint16_t eth_type;
  uint8_t ip_proto = 0;  // Zero leaves it open.
};
inline constexpr Protocol kProtocols[] = {
    {"tcp", ETH_P_IP, IPPROTO_TCP},
    {"udp", ETH_P_IP, IPPROTO_UDP},
    {"sctp", ETH_P_IP, IPPROTO_SCTP},
    {"icmp", ETH_P_IP, IPPROTO_ICMP},
    {"tcp6", ETH_P_IPV6, IPPROTO_TCP},
    {"udp6", ETH_P_IPV6, IPPROTO_UDP},
    {"sctp6", ETH_P_IPV6, IPPROTO_SCTP},
    {"icmp6", ETH_P_IPV6, IPPROTO_ICMPV6},
    {"ip", ETH_P_IP},
    {"ipv4", ETH_P_IP},
    {"ipv6", ETH_P_IPV6},
    {"ip6", ETH_P_IPV6},
    {"arp", ETH_P_ARP},
    {"rarp", ETH_P_RARP},
};

// Actions that set a whole field, if the packet has it.
struct Modifier {
  absl::string_view name;
  Field field;
};
inline constexpr Modifier kModifiers[] = {
    {"mod_dl_src", Field::kEthSrc},  {"mod_dl_dst", Field::kEthDst},
    {"mod_nw_src", Field::kIpv4Src}, {"mod_nw_dst", Field::kIpv4Dst},
    {"mod_nw_ecn", Field::kIpEcn},   {"mod_nw_ttl", Field::kIpTtl},
    {"set_nw_ttl", Field::kIpTtl},   {"mod_tp_src", Field::kTpSrc},
    {"mod_tp_dst", Field::kTpDst},
};

struct Reason {
  absl::string_view name;
  action::PacketInReason reason;
};
inline constexpr Reason kReasons[] = {
    {"action", action::PacketInReason::kAction},
    {"no_match", action::PacketInReason::kNoMatch},
    {"invalid_ttl", action::PacketInReason::kInvalidTtl},
    {"bfd", action::PacketInReason::kBfd},
};

// What a bundle may hash, in the order of Open vSwitch's numbers.
struct HashFields {
  absl::string_view name;
};
inline constexpr HashFields kHashFields[] = {
    {"eth_src"}, {"symmetric_l4"}, {"symmetric_l3l4"}, {"symmetric_l3l4+udp"},
    {"nw_src"},  {"nw_dst"},       {"symmetric_l3"}};
static_assert(std::size(kHashFields) == action::Bundle::kHashFields);

// A part of the outer VLAN tag. Matching one asks for a tag, and setting one adds a tag.
struct TagPart {
  int shift;
  uint16_t max;

  uint16_t mask() const { return max << shift | FT_VLAN_PRESENT; }
  FieldBits Bits(FieldValue value) const {
    return {Field::kVlanTci, value << shift | FT_VLAN_PRESENT, mask()};
  }
  uint16_t Get(const FieldBits& tci) const {
    return static_cast<uint16_t>(tci.value) >> shift & max;
  }
};
inline constexpr TagPart kVlanId = {.shift = 0, .max = 4095};
inline constexpr TagPart kVlanPriority = {.shift = 13, .max = 7};

// nw_tos is ip_dscp as it sits in the TOS byte, above the ECN bits.
inline constexpr int kTosShift = 2;
bool IsTos(absl::string_view name);

// For a name that is no action of flowtier's: whether it is one of Open vSwitch's.
bool IsUnsupportedAction(absl::string_view name);

// The error for a name that is not a field. It tells a field that only Open vSwitch has from a
// typo, for which it suggests a field or one of `keywords`.
absl::Status NoSuchField(absl::string_view name, std::vector<absl::string_view> keywords = {});

}  // namespace flowtier::text

#endif  // FLOWTIER_DATAPATH_TEXT_VOCABULARY_H_
