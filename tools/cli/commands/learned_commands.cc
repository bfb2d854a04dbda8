// `flowtier conn` and `fdb`: what packets have taught the switch.

#include <arpa/inet.h>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "datapath/base/status_macros.h"
#include "datapath/text/rule_text.h"
#include "proto/codec.h"
#include "tools/cli/commands/commands.h"

namespace flowtier::cli {
namespace {

absl::StatusOr<v1::ConnectionSelector> Selector(const Context& context,
                                                std::optional<uint16_t> zone,
                                                const std::string& match) {
  // Either flag would suggest that the rest is spared.
  if (context.flags.bridge || context.flags.owner) {
    return absl::InvalidArgumentError(
        "connections belong to a zone, not to a --bridge or an --owner");
  }
  ASSIGN_OR_RETURN(const RuleFilter filter, ParseRuleFilter(match));
  if (filter != RuleFilter{.match = filter.match}) {
    return absl::InvalidArgumentError("a connection has only fields: no table, priority or cookie");
  }
  v1::ConnectionSelector selector;
  if (zone) selector.set_zone(*zone);
  *selector.mutable_match() = EncodeMatch(filter.match);
  return selector;
}

std::string Endpoint(const std::string& address, uint32_t port) {
  char text[INET6_ADDRSTRLEN] = "?";
  const bool ipv6 = address.size() == 16;
  if (ipv6 || address.size() == 4)
    inet_ntop(ipv6 ? AF_INET6 : AF_INET, address.data(), text, sizeof(text));
  if (port == 0) return text;
  return ipv6 ? absl::StrCat("[", text, "]:", port) : absl::StrCat(text, ":", port);
}

std::string Direction(const v1::Endpoints& ends) {
  return absl::StrCat(Endpoint(ends.source(), ends.source_port()), " > ",
                      Endpoint(ends.destination(), ends.destination_port()));
}

std::string ProtocolName(uint32_t protocol) {
  switch (protocol) {
    case IPPROTO_TCP:
      return "tcp";
    case IPPROTO_UDP:
      return "udp";
    case IPPROTO_SCTP:
      return "sctp";
    case IPPROTO_ICMP:
    case IPPROTO_ICMPV6:
      return "icmp";
    default:
      return absl::StrCat(protocol);
  }
}

void PrintConnections(const v1::ListConnectionsResponse& reply) {
  Table table({"ZONE", "PROTOCOL", "ORIGINAL", "REPLY", "PHASE", "EXPIRES", "MARK", "LABEL"});
  for (const v1::Connection& it : reply.connections()) {
    const size_t phase = it.phase() - 1;
    const FieldValue label = DecodeAddress(it.label());
    table.Add({absl::StrCat(it.zone()), ProtocolName(it.protocol()), Direction(it.original()),
               Direction(it.reply()), phase < kPhases.size() ? kPhases[phase].name : "unknown",
               absl::StrFormat("%.0fs", it.seconds_left()),
               it.mark() != 0 ? absl::StrFormat("%#x", it.mark()) : "",
               label != 0 ? absl::StrFormat("%#x", label) : ""});
  }
  table.Print();
}

void PrintFdb(const v1::ListStationsResponse& reply) {
  Table table({"BRIDGE", "VLAN", "MAC", "PORT", "IDLE"});
  const auto hex = [](std::string* out, uint8_t byte) { absl::StrAppendFormat(out, "%02x", byte); };
  for (const v1::Station& station : reply.stations()) {
    table.Add({station.bridge(), absl::StrCat(station.vlan()),
               absl::StrJoin(station.mac(), ":", hex), station.port(),
               absl::StrFormat("%.0fs", station.idle_seconds())});
  }
  table.Print();
}

void PrintRemoved(const v1::FlushResponse& reply) {
  PrintLine(absl::StrCat(reply.removed(), " removed"));
}

}  // namespace

absl::Status ListConnections(const Context& context, std::optional<uint16_t> zone,
                             const std::string& match) {
  v1::ListConnectionsRequest request;
  ASSIGN_OR_RETURN(*request.mutable_selector(), Selector(context, zone, match));
  return context.Show(context.client.ListConnections(request), PrintConnections);
}

absl::Status FlushConnections(const Context& context, std::optional<uint16_t> zone,
                              const std::string& match) {
  v1::FlushConnectionsRequest request;
  ASSIGN_OR_RETURN(*request.mutable_selector(), Selector(context, zone, match));
  return context.Show(context.client.FlushConnections(request), PrintRemoved);
}

absl::Status ListFdb(const Context& context) {
  v1::ListStationsRequest request;
  request.set_bridge(context.flags.bridge.value_or(""));
  return context.Show(context.client.ListStations(request), PrintFdb);
}

absl::Status FlushFdb(const Context& context) {
  v1::FlushStationsRequest request;
  request.set_bridge(context.flags.bridge.value_or(""));
  return context.Show(context.client.FlushStations(request), PrintRemoved);
}

}  // namespace flowtier::cli
