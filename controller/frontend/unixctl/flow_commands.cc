// The commands that are about cached flows, and what a packet would get.

#include <linux/if_ether.h>

#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "controller/config/errors.h"
#include "controller/frontend/unixctl/commands.h"
#include "datapath/base/status_macros.h"
#include "datapath/text/rule_text.h"
#include "datapath/text/values.h"

namespace flowtier::unixctl {
namespace {

// Open vSwitch's datapaths group a flow's fields by header, as in ipv4(src=...,proto=6). With no
// key, a field stands alone.
std::pair<absl::string_view, absl::string_view> HeaderAndKeyOf(const FieldInfo& field, bool ipv6) {
  static const std::map<absl::string_view, absl::string_view> kHeaders = {
      {"dl", "eth"},        {"vlan", "vlan"}, {"arp", "arp"},   {"ipv6", "ipv6"},
      {"tcp", "tcp"},       {"udp", "udp"},   {"sctp", "sctp"}, {"icmp", "icmp"},
      {"icmpv6", "icmpv6"}, {"nd", "nd"},     {"tun", "tunnel"}};
  if (field.id == Field::kEthType) return {"eth_type", ""};
  const auto [prefix, key] = std::pair<absl::string_view, absl::string_view>(
      absl::StrSplit(field.name, absl::MaxSplits('_', 1)));
  if (prefix == "nw" || prefix == "ip") return {ipv6 ? "ipv6" : "ipv4", key};
  return kHeaders.contains(prefix) && field.id != Field::kTcpFlags
             ? std::pair(kHeaders.at(prefix), key)
             : std::pair<absl::string_view, absl::string_view>(field.name, "");
}

std::string FormatFlowKey(const FlowView& flow) {
  std::vector<std::pair<absl::string_view, std::vector<std::string>>> headers;
  for (const FieldBits& term : flow.match.Terms()) {
    if (term.field == Field::kInPort) continue;
    const auto [header, key] =
        HeaderAndKeyOf(Describe(term.field), flow.match.value.eth_type == htons(ETH_P_IPV6));
    std::string value = term.field == Field::kCtZone    ? absl::StrFormat("%#x", term.value)
                        : term.field == Field::kEthType ? absl::StrFormat("0x%04x", term.value)
                                                        : text::FormatBits(term);
    if (headers.empty() || headers.back().first != header) headers.push_back({header, {}});
    headers.back().second.push_back(key.empty() ? value : absl::StrCat(key, "=", value));
  }
  std::string text = absl::StrFormat("recirc_id(%#x),in_port(%s)", flow.stage, flow.in_port);
  for (const auto& [header, terms] : headers)
    absl::StrAppend(&text, ",", header, "(", absl::StrJoin(terms, ","), ")");
  return text;
}

std::string FormatFlowActions(const FlowView& flow) {
  return flow.next_stage != 0
             ? absl::StrFormat("%s,recirc(%#x)", FormatActions(flow.actions), flow.next_stage)
             : FormatActions(flow.actions);
}

PortNames PortNamesOf(const Config& config, const std::string& bridge) {
  PortNames names;
  for (const auto& [name, port] : *config.ports) {
    if (port.spec.bridge == bridge) names[name] = port.number;
  }
  return names;
}

// Ports always have their names.
absl::StatusOr<std::string> DumpFlows(Switch& the_switch, Arguments arguments) {
  const Config config = the_switch.GetConfig();
  FlowQuery query;
  absl::string_view filter;
  for (absl::string_view argument : arguments) {
    if (absl::ConsumePrefix(&argument, "filter=")) {
      filter = argument;
    } else if (config.FindBridge(std::string(argument)) != nullptr) {
      query.bridge = std::string(argument);
    } else if (!IsDatapath(argument) && argument != "-m" && argument != "--more" &&
               argument != "--names") {
      return UsageError("'", argument, "' is no bridge, or is not supported");
    }
  }
  std::map<std::string, Match> wanted;  // By bridge, since each has its own ports.
  absl::Status fault;
  for (const auto& [name, bridge] : config.bridges) {
    const absl::StatusOr<RuleFilter> parsed = ParseRuleFilter(filter, PortNamesOf(config, name));
    parsed.ok() ? void(wanted[name] = parsed->match) : fault.Update(parsed.status());
  }
  if (wanted.empty()) return fault;

  ASSIGN_OR_RETURN(const std::vector<FlowView> flows, the_switch.GetFlows(query));
  std::string text;
  for (const FlowView& flow : flows) {
    if (!wanted.contains(flow.bridge) || !wanted[flow.bridge].Contains(flow.match)) continue;
    const std::string used = flow.counts.packets == 0
                                 ? "never"
                                 : absl::StrFormat("%.3fs", absl::ToDoubleSeconds(flow.idle));
    absl::StrAppendFormat(&text, "%s, packets:%d, bytes:%d, used:%s, dp:%s, actions:%s\n",
                          FormatFlowKey(flow), flow.counts.packets, flow.counts.bytes, used,
                          TierName(flow.tier), FormatFlowActions(flow));
  }
  return text;
}

absl::StatusOr<ExplainQuery> ParseTrace(const Config& config, Arguments arguments) {
  ExplainQuery query = {arguments[0]};
  if (config.FindBridge(query.bridge) == nullptr) return NoSuchBridgeError(query.bridge);
  ASSIGN_OR_RETURN(const RuleFilter packet,
                   ParseRuleFilter(arguments[1], PortNamesOf(config, query.bridge)));
  query.match = packet.match;
  for (size_t i = 2; i < arguments.size(); ++i) {
    if (arguments[i] == "--ct-next" && i + 1 < arguments.size()) {
      ASSIGN_OR_RETURN(query.ct_next.emplace_back(), ParseCtState(arguments[++i]));
    } else if (arguments[i].size() % 2 == 0 &&
               std::ranges::all_of(arguments[i], absl::ascii_isxdigit)) {
      query.frame = absl::HexStringToBytes(arguments[i]);
    } else if (arguments[i] != "--names") {
      return UsageError("'", arguments[i], "' is no frame in hexadecimal, or is not supported");
    }
  }
  return query;
}

absl::StatusOr<std::string> Trace(Switch& the_switch, Arguments arguments) {
  ASSIGN_OR_RETURN(const ExplainQuery query, ParseTrace(the_switch.GetConfig(), arguments));
  ASSIGN_OR_RETURN(const Explanation explanation, the_switch.Explain(query));
  std::string text = absl::StrCat("Flow: ", FormatMatch(query.match), "\n");
  absl::string_view bridge;
  for (const auto& [name, table, rule, notes] : explanation.tables) {
    if (std::exchange(bridge, name) != name)
      absl::StrAppend(&text, "\nbridge(\"", name, "\")\n", std::string(name.size() + 10, '-'),
                      "\n");
    if (rule == nullptr) {
      absl::StrAppendFormat(&text, "%2d. No match.\n", table);
    } else {
      const std::string match = FormatMatch(rule->spec.match);
      absl::StrAppendFormat(&text, "%2d. %s%spriority %d", table, match, match.empty() ? "" : ", ",
                            rule->spec.priority);
      if (rule->spec.cookie != 0) absl::StrAppendFormat(&text, ", cookie %#x", rule->spec.cookie);
      absl::StrAppend(&text, "\n    ", FormatActions(rule->spec.actions), "\n");
    }
    for (const std::string& note : notes) absl::StrAppend(&text, "     -> ", note, "\n");
  }
  const auto describe = [&](const FlowView& flow) {
    absl::StrAppend(&text, "\nMegaflow: ", FormatMatch(flow.match),
                    "\nDatapath actions: ", FormatFlowActions(flow), "\n");
  };
  std::ranges::for_each(explanation.earlier_flows, describe);
  describe(explanation.flow);
  return text;
}

}  // namespace

void AddFlowCommands(Commands& commands, Switch& the_switch) {
  const auto dump = std::bind_front(DumpFlows, std::ref(the_switch));
  const auto purge = [&](Arguments) -> absl::StatusOr<std::string> {
    RETURN_IF_ERROR(the_switch.PurgeFlows());
    return "";
  };
  // Flows are never stale once a write has returned, so this only brings the counts up to date.
  const auto wait = [&](Arguments) {
    the_switch.GetStatus();
    return "";
  };
  commands.Add("dpctl/dump-flows", {"[DP] [filter=MATCH]", 0, 4, dump});
  commands.Add("dpif/dump-flows", {"BRIDGE", 1, 3, dump});
  commands.Add("dpctl/del-flows", {"[DP]", 0, 1, purge});
  commands.Add("revalidator/purge", {"", 0, 0, purge});
  commands.Add("revalidator/wait", {"", 0, 0, wait});
  commands.Add("ofproto/trace", {"BRIDGE MATCH [FRAME] [--ct-next STATE]...", 2, SIZE_MAX,
                                 std::bind_front(Trace, std::ref(the_switch))});
}

}  // namespace flowtier::unixctl
