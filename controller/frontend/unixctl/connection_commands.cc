// The dpctl commands that are about connections and fragments.

#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>

#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "controller/frontend/openflow/bridge.h"
#include "controller/frontend/openflow/codec/connections.h"
#include "controller/frontend/unixctl/commands.h"
#include "datapath/base/status_macros.h"
#include "datapath/text/values.h"

namespace flowtier::unixctl {
namespace {

using openflow::ConnectionQuery;
using text::ParseInteger;

Arguments WithoutDatapath(Arguments arguments) {
  return arguments.subspan(!arguments.empty() && IsDatapath(arguments[0]) ? 1 : 0);
}

// Timestamp, information and mask requests are answered by the next type.
int ReplyTypeOf(int request) { return request == ICMP_ECHO ? ICMP_ECHOREPLY : request + 1; }

std::string FormatTuple(const Connection& connection, bool reply, bool with_counts) {
  const Tuple& tuple = connection.tuples[reply];
  const auto address = [&](Tuple::Address value) {
    return text::FormatValue(Describe(tuple.ipv6 ? Field::kIpv6Src : Field::kIpv4Src),
                             value.Value());
  };
  std::string text =
      absl::StrCat("(src=", address(tuple.source), ",dst=", address(tuple.destination));
  if (!tuple.IsIcmp()) {
    absl::StrAppend(&text, ",sport=", tuple.source_port, ",dport=", tuple.destination_port);
  } else {
    const Tuple request = reply ? tuple.Reversed() : tuple;
    absl::StrAppend(&text, ",id=", request.source_port, ",type=",
                    reply ? ReplyTypeOf(request.destination_port) : request.destination_port,
                    ",code=0");
  }
  if (with_counts)
    absl::StrAppend(&text, ",packets=", connection.counts[reply].packets,
                    ",bytes=", connection.counts[reply].bytes);
  return text + ")";
}

std::string FormatConnection(const Connection& connection, bool with_statistics) {
  static const std::map<int, std::string> kProtocols = {{IPPROTO_ICMP, "icmp"},
                                                        {IPPROTO_ICMPV6, "icmpv6"},
                                                        {IPPROTO_TCP, "tcp"},
                                                        {IPPROTO_UDP, "udp"},
                                                        {IPPROTO_SCTP, "sctp"}};
  constexpr std::array kTcpStates = {"SYN_SENT",    "SYN_SENT",   "SYN_RECV",
                                     "ESTABLISHED", "FIN_WAIT_1", "CLOSE_WAIT",
                                     "LAST_ACK",    "TIME_WAIT",  "CLOSING"};
  static_assert(kTcpStates.size() == FT_RESET - FT_SYN_SENT + 1);
  const Tuple& original = connection.tuples[0];
  std::string text = kProtocols.contains(original.protocol) ? kProtocols.at(original.protocol)
                                                            : absl::StrCat(original.protocol);
  absl::StrAppend(&text, ",orig=", FormatTuple(connection, false, with_statistics),
                  ",reply=", FormatTuple(connection, true, with_statistics));
  if (original.zone != 0) absl::StrAppend(&text, ",zone=", original.zone);
  if (with_statistics) absl::StrAppend(&text, ",timeout=", absl::ToInt64Seconds(connection.left));
  if (connection.marks.mark != 0) absl::StrAppend(&text, ",mark=", connection.marks.mark);
  if (connection.marks.label != 0)
    absl::StrAppendFormat(&text, ",labels=%#x", connection.marks.label);
  if (connection.state <= FT_RESET)
    absl::StrAppend(&text, ",protoinfo=(state=", kTcpStates.at(connection.state - FT_SYN_SENT),
                    ")");
  return text + "\n";
}

absl::StatusOr<std::string> DumpConnections(Switch& the_switch, Arguments arguments) {
  ConnectionFilter filter;
  bool with_statistics = false;
  for (absl::string_view argument : arguments) {
    if (absl::ConsumePrefix(&argument, "zone=")) {
      ASSIGN_OR_RETURN(filter.zone, ParseInteger<uint16_t>(argument));
    } else if (argument == "-s" || argument == "--statistics" || argument == "-m" ||
               argument == "--more") {
      with_statistics = true;
    } else if (!IsDatapath(argument)) {
      return UsageError("cannot make sense of '", argument, "'");
    }
  }
  std::string text;
  for (const Connection& connection : the_switch.GetConnections(filter))
    text += FormatConnection(connection, with_statistics);
  return text;
}

absl::Status ParseDirection(absl::string_view tuple, ConnectionQuery& query,
                            ConnectionQuery::Direction& direction) {
  for (const absl::string_view term :
       absl::StrSplit(tuple, absl::ByAnyChar(", "), absl::SkipEmpty())) {
    const auto [key, value] = std::pair<std::string, std::string>(absl::StrSplit(term, '='));
    if (key == "ct_nw_src" || key == "ct_ipv6_src" || key == "ct_nw_dst" || key == "ct_ipv6_dst") {
      const std::optional<IpAddress> address = IpAddress::Parse(value);
      if (!address) return UsageError(key, " must be an IP address");
      (absl::EndsWith(key, "src") ? direction.source : direction.destination) = address;
    } else if (key == "ct_nw_proto") {
      ASSIGN_OR_RETURN(query.protocol, ParseInteger<uint8_t>(value));
    } else if (key == "ct_tp_src" || key == "icmp_id") {
      ASSIGN_OR_RETURN(direction.source_port, ParseInteger<uint16_t>(value));
    } else if (key == "ct_tp_dst" || key == "icmp_type") {
      ASSIGN_OR_RETURN(direction.destination_port, ParseInteger<uint16_t>(value));
    } else if (term != "icmp_code=0") {
      return UsageError("a connection's tuple has no ", term);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> FlushConnections(Switch& the_switch, Arguments arguments) {
  ConnectionQuery query;
  size_t tuples = 0;
  for (absl::string_view argument : WithoutDatapath(arguments)) {
    if (absl::ConsumePrefix(&argument, "zone=")) {
      ASSIGN_OR_RETURN(query.zone, ParseInteger<uint16_t>(argument));
    } else if (tuples == query.directions.size()) {
      return UsageError("a connection has two tuples");
    } else {
      RETURN_IF_ERROR(ParseDirection(argument, query, query.directions[tuples++]));
    }
  }
  for (const ConnectionFilter& filter : query.Filters())
    RETURN_IF_ERROR(the_switch.FlushConnections(filter).status());
  return "";
}

using Limits = std::map<uint16_t, uint32_t>;

// Of "zone=N,limit=N" or "zone=N,N...", which have a limit of zero.
absl::StatusOr<Limits> ParseLimits(Arguments arguments) {
  Limits limits;
  for (absl::string_view argument : WithoutDatapath(arguments)) {
    if (argument == "default=0") continue;
    if (absl::StartsWith(argument, "default="))
      return UsageError("a default limit is not supported; give each zone its own");
    if (!absl::ConsumePrefix(&argument, "zone="))
      return UsageError("cannot make sense of '", argument, "'");
    const auto [zones, limit] =
        std::pair<absl::string_view, absl::string_view>(absl::StrSplit(argument, ",limit="));
    for (const absl::string_view zone : absl::StrSplit(zones, ',')) {
      ASSIGN_OR_RETURN(const uint16_t id, ParseInteger<uint16_t>(zone));
      ASSIGN_OR_RETURN(limits[id], limit.empty() ? 0 : ParseInteger<uint32_t>(limit));
    }
  }
  return limits;
}

absl::StatusOr<std::string> SetLimits(Switch& the_switch, Arguments arguments) {
  ASSIGN_OR_RETURN(const Limits limits, ParseLimits(arguments));
  const auto stage = [&](Transaction& transaction) -> absl::Status {
    for (const auto& [id, limit] : limits) {
      const ResourcePtr old = transaction.Staged().FindResource({ResourceKind::kZone, "", id});
      ZoneSpec zone = old != nullptr ? std::get<ZoneSpec>(old->spec) : ZoneSpec{id};
      zone.limit = limit;
      if (zone != ZoneSpec{id})
        RETURN_IF_ERROR(transaction.PutResource("", zone, Transaction::Put::kUpsert));
      if (zone == ZoneSpec{id} && old != nullptr)
        RETURN_IF_ERROR(transaction.DeleteResource(old->key));
    }
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(the_switch.Write({.owner = openflow::kOwner}, stage).status());
  return "";
}

absl::StatusOr<std::string> GetLimits(Switch& the_switch, Arguments arguments) {
  ASSIGN_OR_RETURN(Limits limits, ParseLimits(arguments));
  const bool wants_all = limits.empty();
  for (const Config config = the_switch.GetConfig();
       const auto& [key, resource] : *config.resources) {
    const auto* zone = std::get_if<ZoneSpec>(&resource->spec);
    if (zone != nullptr && zone->limit != 0 && (wants_all || limits.contains(zone->id)))
      limits[zone->id] = zone->limit;
  }
  std::map<uint16_t, size_t> counts;
  for (const Connection& connection : the_switch.GetConnections({}))
    ++counts[connection.tuples[0].zone];
  std::string text = "default limit=0\n";
  for (const auto& [id, limit] : limits)
    absl::StrAppend(&text, "zone=", id, ",limit=", limit, ",count=", counts[id], "\n");
  return text;
}

absl::StatusOr<std::string> SetShortestFragment(Switch& the_switch, Arguments arguments) {
  arguments = WithoutDatapath(arguments);
  if (arguments.size() != 2 || (arguments[0] != "v4" && arguments[0] != "v6"))
    return UsageError("give v4 or v6, and a length");
  ASSIGN_OR_RETURN(const uint16_t bytes, ParseInteger<uint16_t>(arguments[1]));
  the_switch.SetShortestFragment(arguments[0] == "v6", bytes);
  return "setting minimum fragment size successful\n";
}

}  // namespace

void AddConnectionCommands(Commands& commands, Switch& the_switch) {
  const auto with_switch = [&](auto run) { return std::bind_front(run, std::ref(the_switch)); };
  const auto status_of = [&](size_t StatusView::* count) {
    return [&the_switch, count](Arguments) {
      return absl::StrCat(the_switch.GetStatus().*count, "\n");
    };
  };
  commands.Add("dpctl/dump-conntrack", {"[-s] [DP] [zone=N]", 0, 4, with_switch(DumpConnections)});
  commands.Add("dpctl/flush-conntrack", {"[DP] [zone=N] [ORIGINAL-TUPLE [REPLY-TUPLE]]", 0, 4,
                                         with_switch(FlushConnections)});
  commands.Add("dpctl/ct-get-nconns", {"[DP]", 0, 1, status_of(&StatusView::connections)});
  commands.Add("dpctl/ct-get-maxconns", {"[DP]", 0, 1, status_of(&StatusView::max_connections)});
  commands.Add("dpctl/ct-set-limits",
               {"[DP] zone=N,limit=N...", 1, SIZE_MAX, with_switch(SetLimits)});
  commands.Add("dpctl/ct-del-limits", {"[DP] zone=N[,N]...", 1, 2, with_switch(SetLimits)});
  commands.Add("dpctl/ct-get-limits", {"[DP] [zone=N[,N]...]", 0, 2, with_switch(GetLimits)});
  commands.Add("dpctl/ipf-set-min-frag",
               {"[DP] v4|v6 BYTES", 2, 3, with_switch(SetShortestFragment)});
}

}  // namespace flowtier::unixctl
