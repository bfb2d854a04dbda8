#include "datapath/conntrack/connection.h"

#include <endian.h>
#include <linux/if_ether.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "bpf/shared/nat.h"

namespace flowtier {
namespace {

static_assert(FT_PHASES == kPhases.size() && FT_ICMP_QUERY == static_cast<int>(Phase::kIcmp));
static_assert(FT_CT_NEW == kCtNew && FT_CT_ESTABLISHED == kCtEstablished &&
              FT_CT_RELATED == kCtRelated && FT_CT_REPLY == kCtReply &&
              FT_CT_INVALID == kCtInvalid && FT_CT_TRACKED == kCtTracked &&
              FT_CT_SOURCE_NAT == kCtSourceNat && FT_CT_DESTINATION_NAT == kCtDestinationNat);

FlowKey KeyOf(const Tuple& tuple) {
  using enum Field;
  FlowKey key;
  key.eth_type = htons(tuple.ipv6 ? ETH_P_IPV6 : ETH_P_IP);
  key.ip_proto = tuple.protocol;
  Describe(tuple.ipv6 ? kIpv6Src : kIpv4Src).Set(key, tuple.source.Value());
  Describe(tuple.ipv6 ? kIpv6Dst : kIpv4Dst).Set(key, tuple.destination.Value());
  key.tp_src = htons(tuple.source_port);
  key.tp_dst = htons(tuple.destination_port);
  return key;
}

bool Matches(const Match& match, const Tuple& tuple, const Marks& marks) {
  if (!match.Matches(KeyOf(tuple))) return false;
  if (!match.metadata) return true;
  MetadataKey metadata;
  metadata.ct_zone = htons(tuple.zone);
  metadata.ct_mark = htonl(marks.mark);
  Describe(Field::kCtLabel).Set(metadata, marks.label);
  return match.metadata->Matches(metadata);
}

}  // namespace

Tuple Tuple::Of(const ft_tuple& shared) {
  const auto address = [&](int side) {
    return absl::MakeUint128(ft_address_half(&shared, side, true),
                             ft_address_half(&shared, side, false));
  };
  return {.source = address(FT_SOURCE),
          .destination = address(FT_DESTINATION),
          .source_port = ntohs(shared.ports[FT_SOURCE]),
          .destination_port = ntohs(shared.ports[FT_DESTINATION]),
          .zone = shared.zone,
          .protocol = shared.protocol,
          .ipv6 = shared.ipv6 != 0};
}

ft_tuple Tuple::Shared() const {
  ft_tuple shared{};
  shared.ports[FT_SOURCE] = htons(source_port);
  shared.ports[FT_DESTINATION] = htons(destination_port);
  shared.zone = zone;
  shared.protocol = protocol;
  shared.ipv6 = ipv6;
  const int words = ipv6 ? 4 : 1;
  for (int i = 0; i < words; ++i) {
    const int shift = 32 * (words - 1 - i);
    shared.addresses[i][FT_SOURCE] = htonl(static_cast<uint32_t>(source.Value() >> shift));
    shared.addresses[i][FT_DESTINATION] =
        htonl(static_cast<uint32_t>(destination.Value() >> shift));
  }
  return shared;
}

Marks Marks::Of(const ft_marks& shared) {
  return {shared.mark, absl::MakeUint128(be64toh(shared.label[0]), be64toh(shared.label[1]))};
}

ft_marks Marks::Shared() const {
  return {{htobe64(absl::Uint128High64(label)), htobe64(absl::Uint128Low64(label))}, mark};
}

absl::Status ConnectionFilter::Check(const Match& match) {
  using enum Field;
  constexpr std::array kKnown = {kEthType, kIpProto, kIpv4Src, kIpv4Dst, kIpv6Src,
                                 kIpv6Dst, kTcpSrc,  kTcpDst,  kUdpSrc,  kUdpDst,
                                 kSctpSrc, kSctpDst, kCtZone,  kCtMark,  kCtLabel};
  for (const FieldBits& term : match.Terms()) {
    if (std::ranges::count(kKnown, term.field) > 0) continue;
    return absl::InvalidArgumentError(
        absl::StrCat("a connection has no ", Describe(term.field).name,
                     "; it has addresses, a protocol, ports, ct_zone, ct_mark and ct_label"));
  }
  return absl::OkStatus();
}

bool ConnectionFilter::Selects(const Connection& connection) const {
  const auto& [original, back] = connection.tuples;
  return zone.value_or(original.zone) == original.zone &&
         Matches(match, original, connection.marks) && Matches(reply, back, connection.marks);
}

}  // namespace flowtier
