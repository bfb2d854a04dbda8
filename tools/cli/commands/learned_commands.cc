// `flowtier conn` and `fdb`: what packets have taught the switch.

#include <arpa/inet.h>

#include <cstdio>
#include <nlohmann/json.hpp>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "datapath/base/status_macros.h"
#include "datapath/text/rule_text.h"
#include "datapath/text/values.h"
#include "proto/codec.h"
#include "tools/cli/commands/commands.h"
#include "tools/cli/commands/progress.h"

namespace flowtier::cli {
namespace {

absl::StatusOr<v1::Match> ParseConnectionMatch(const std::string& text) {
  ASSIGN_OR_RETURN(const RuleFilter filter, ParseRuleFilter(text));
  if (filter != RuleFilter{.match = filter.match}) {
    return absl::InvalidArgumentError("a connection has only fields: no table, priority or cookie");
  }
  return EncodeMatch(filter.match);
}

absl::StatusOr<v1::ConnectionSelector> Selector(const Context& context, const std::string& match,
                                                const ConnectionFlags& flags) {
  // Either flag would suggest that the rest is spared.
  if (context.flags.bridge || context.flags.owner) {
    return absl::InvalidArgumentError(
        "connections belong to a zone, not to a --bridge or an --owner");
  }
  v1::ConnectionSelector selector;
  if (flags.zone) selector.set_zone(*flags.zone);
  ASSIGN_OR_RETURN(*selector.mutable_match(), ParseConnectionMatch(match));
  if (flags.reply) {
    const absl::StatusOr<v1::Match> reply = ParseConnectionMatch(*flags.reply);
    if (!reply.ok()) return WithContext(reply.status(), "--reply");
    *selector.mutable_reply() = *reply;
  }
  return selector;
}

std::string IpAddressText(const std::string& address) {
  char text[INET6_ADDRSTRLEN] = "?";
  if (address.size() == 16 || address.size() == 4)
    inet_ntop(address.size() == 16 ? AF_INET6 : AF_INET, address.data(), text, sizeof(text));
  return text;
}

std::string Endpoint(const std::string& address, uint32_t port) {
  std::string text = IpAddressText(address);
  if (port == 0) return text;
  return address.size() == 16 ? absl::StrCat("[", text, "]:", port) : absl::StrCat(text, ":", port);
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

// "9999", "10.0k", "1.5G".
std::string ShortCount(uint64_t count) {
  if (count < 10'000) return absl::StrCat(count);
  double scaled = count / 1000.0;
  const char* prefix = "kMGTPE";
  for (; scaled >= 999.95; ++prefix) scaled /= 1000;
  return absl::StrFormat("%.1f%c", scaled, *prefix);
}

// "120s", "45m", "36h", "5d".
std::string ShortDuration(double seconds) {
  constexpr double kMinute = 60;
  constexpr double kHour = 60 * kMinute;
  constexpr double kDay = 24 * kHour;
  if (seconds <= 10 * kMinute) return absl::StrFormat("%.0fs", seconds);
  if (seconds <= 3 * kHour) return absl::StrFormat("%.0fm", seconds / kMinute);
  if (seconds <= 3 * kDay) return absl::StrFormat("%.0fh", seconds / kHour);
  return absl::StrFormat("%.0fd", seconds / kDay);
}

std::string EachWay(uint64_t original, uint64_t reply) {
  return absl::StrCat(ShortCount(original), "/", ShortCount(reply));
}

void PrintConnections(const v1::ListConnectionsResponse& reply) {
  Table table({"ZONE", "PROTOCOL", "ORIGINAL", "REPLY", "PHASE", "PACKETS", "BYTES", "AGE",
               "EXPIRES", "OFFLOADED", "MARK", "LABEL"});
  for (const v1::Connection& it : reply.connections()) {
    const size_t phase = it.phase() - 1;
    const FieldValue label = DecodeAddress(it.label());
    table.Add({absl::StrCat(it.zone()), ProtocolName(it.protocol()), Direction(it.original()),
               Direction(it.reply()), phase < kPhases.size() ? kPhases[phase].name : "unknown",
               EachWay(it.original_counters().packets(), it.reply_counters().packets()),
               EachWay(it.original_counters().bytes(), it.reply_counters().bytes()),
               ShortDuration(it.age_seconds()), ShortDuration(it.seconds_left()),
               it.offloaded() ? "yes" : "", it.mark() != 0 ? absl::StrFormat("%#x", it.mark()) : "",
               label != 0 ? absl::StrFormat("%#x", label) : ""});
  }
  table.Print();
}

void AddAddressText(const v1::Endpoints& ends, nlohmann::ordered_json& json) {
  json["source_text"] = IpAddressText(ends.source());
  json["destination_text"] = IpAddressText(ends.destination());
}

// Protobuf's JSON has addresses only in base64.
absl::Status PrintConnectionsAsJson(const v1::ListConnectionsResponse& reply) {
  JsonList list(reply, [](const google::protobuf::Message& part, std::string& text) {
    auto json = nlohmann::ordered_json::parse(text);
    auto each = json["connections"].begin();
    for (const auto& it : dynamic_cast<const v1::ListConnectionsResponse&>(part).connections()) {
      AddAddressText(it.original(), (*each)["original"]);
      AddAddressText(it.reply(), (*each++)["reply"]);
    }
    text = json.dump(1);
  });
  PrintingProgress progress;
  for (const v1::Connection& connection : reply.connections()) {
    progress.Count();
    RETURN_IF_ERROR(list.Add(connection));
  }
  return list.End();
}

void PrintFdb(const v1::ListStationsResponse& reply) {
  Table table({"BRIDGE", "VLAN", "MAC", "PORT", "IDLE"});
  for (const v1::Station& station : reply.stations()) {
    table.Add({station.bridge(), absl::StrCat(station.vlan()), text::FormatMac(station.mac()),
               station.port(), absl::StrFormat("%.0fs", station.idle_seconds())});
  }
  table.Print();
}

void PrintRemoved(const v1::FlushResponse& reply) {
  PrintLine(absl::StrCat(reply.removed(), " removed"));
}

}  // namespace

absl::Status ListConnections(const Context& context, const std::string& match,
                             const ConnectionFlags& flags) {
  v1::ListConnectionsRequest request;
  ASSIGN_OR_RETURN(*request.mutable_selector(), Selector(context, match, flags));
  ASSIGN_OR_RETURN(const v1::ListConnectionsResponse reply, WithProgress("listing", [&] {
                     return context.client.ListConnections(request);
                   }));
  if (context.flags.json) return PrintConnectionsAsJson(reply);
  PrintConnections(reply);
  return absl::OkStatus();
}

absl::Status FlushConnections(const Context& context, const std::string& match,
                              const ConnectionFlags& flags) {
  v1::FlushConnectionsRequest request;
  ASSIGN_OR_RETURN(*request.mutable_selector(), Selector(context, match, flags));
  return context.Show(context.client.FlushConnections(request), PrintRemoved);
}

absl::Status ListFdb(const Context& context) {
  v1::ListStationsRequest request;
  request.set_bridge(context.flags.bridge.value_or(""));
  return context.Show(context.client.ListStations(request), PrintFdb);
}

absl::Status ListMemberships(const Context& context) {
  v1::ListMembershipsRequest request;
  request.set_bridge(context.flags.bridge.value_or(""));
  return context.Show(context.client.ListMemberships(request), [](const auto& reply) {
    Table table({"BRIDGE", "VLAN", "GROUP", "PORT"});
    for (const v1::Membership& it : reply.memberships())
      table.Add({it.bridge(), absl::StrCat(it.vlan()), it.group(), it.port()});
    table.Print();
  });
}

absl::Status ListTalkers(const Context& context, TalkersFlags flags) {
  v1::ListTalkersRequest request;
  request.set_bridge(context.flags.bridge.value_or(""));
  request.set_seconds(flags.seconds);
  request.set_sampling(flags.sampling);
  request.set_limit(flags.limit);
  std::optional<Progress> progress("sampling");
  const absl::StatusOr<v1::ListTalkersResponse> talkers = context.client.ListTalkers(request);
  progress.reset();
  return context.Show(talkers, [](const auto& reply) {
    Table table({"ADDRESS", "BYTES FROM", "BYTES TO", "PACKETS FROM", "PACKETS TO"});
    for (const v1::Talker& it : reply.talkers()) {
      table.Add({it.address(), absl::StrCat(it.sent().bytes()), absl::StrCat(it.received().bytes()),
                 absl::StrCat(it.sent().packets()), absl::StrCat(it.received().packets())});
    }
    table.Print();
  });
}

absl::Status FlushFdb(const Context& context) {
  v1::FlushStationsRequest request;
  request.set_bridge(context.flags.bridge.value_or(""));
  return context.Show(context.client.FlushStations(request), PrintRemoved);
}

}  // namespace flowtier::cli
