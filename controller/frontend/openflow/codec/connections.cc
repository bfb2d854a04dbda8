#include "controller/frontend/openflow/codec/connections.h"

#include <linux/if_ether.h>

#include "controller/frontend/openflow/codec/errors.h"
#include "datapath/base/status_macros.h"

namespace flowtier::openflow {
namespace {

absl::Status ReadDirection(Reader in, ConnectionQuery::Direction& direction) {
  enum : uint8_t {
    kSource,
    kDestination,
    kSourcePort,
    kDestinationPort,
    kIcmpId,
    kIcmpType,
    kIcmpCode
  };
  for (in.Skip(4); !in.Done();) {
    auto [type, value] = in.NextTlv();
    if (type == kSource) direction.source = IpAddress(value.Number(16));
    if (type == kDestination) direction.destination = IpAddress(value.Number(16));
    if (type == kSourcePort || type == kIcmpId) direction.source_port = value.U16();
    if (type == kDestinationPort) direction.destination_port = value.U16();
    if (type == kIcmpType) direction.destination_port = value.U8();
    if (type > kIcmpCode || value.Overran() || in.Overran())
      return Refuse(kBadProperty, "a connection's tuple is malformed");
  }
  // ovs-ofctl sends zeros for what it has not been given.
  for (std::optional<uint16_t>* port : {&direction.source_port, &direction.destination_port}) {
    if (*port == 0) port->reset();
  }
  return absl::OkStatus();
}

// The table has an ICMP reply's identifier in its second port, and not its type.
Match MatchOf(ConnectionQuery::Direction direction, uint8_t protocol, bool is_reply) {
  if (is_reply && (protocol == IPPROTO_ICMP || protocol == IPPROTO_ICMPV6))
    direction.destination_port = std::exchange(direction.source_port, std::nullopt);
  using enum Field;
  Match match;
  const auto add = [&](Field field, FieldValue value) {
    match.Add({field, value, Describe(field).AllOnes()});
  };
  const auto add_address = [&](std::optional<IpAddress> address, Field ipv4, Field ipv6) {
    if (!address) return;
    add(kEthType, address->IsIpv4() ? ETH_P_IP : ETH_P_IPV6);
    add(address->IsIpv4() ? ipv4 : ipv6, address->Value());
  };
  add_address(direction.source, kIpv4Src, kIpv6Src);
  add_address(direction.destination, kIpv4Dst, kIpv6Dst);
  if (protocol != 0) add(kIpProto, protocol);
  if (direction.source_port) add(kTpSrc, *direction.source_port);
  if (direction.destination_port) add(kTpDst, *direction.destination_port);
  return match;
}

}  // namespace

absl::StatusOr<ConnectionQuery> ConnectionQuery::Read(const Message& message) {
  constexpr uint16_t kZoneProperty = 2;
  ConnectionQuery query;
  Reader in(message.body);
  if (message.type == Type::kNxFlushZone) {
    query.zone = static_cast<uint16_t>(in.U64());
  } else {
    query.protocol = in.U64() >> 56;
  }
  while (!in.Done()) {
    auto [type, value] = in.NextTlv();
    if (type > kZoneProperty)
      return Refuse(kBadProperty, "connections are flushed only by their zone and tuples");
    if (type < kZoneProperty) RETURN_IF_ERROR(ReadDirection(value, query.directions[type]));
    if (type == kZoneProperty) query.zone = value.U16();
    if (value.Overran()) return Refuse(kBadProperty, "a zone is cut short");
  }
  if (in.Overran()) return Refuse(kBadLength, "a flush of connections is cut short");
  return query;
}

std::vector<ConnectionFilter> ConnectionQuery::Filters() const {
  const auto& [original, reply] = directions;
  std::vector<ConnectionFilter> filters = {
      {zone, MatchOf(original, protocol, false), MatchOf(reply, protocol, true)}};
  const bool is_whole = protocol != 0 && original.source && original.destination &&
                        original.source_port && original.destination_port;
  if (is_whole && reply == Direction())
    filters.push_back({zone, {}, MatchOf(original, protocol, true)});
  return filters;
}

}  // namespace flowtier::openflow
