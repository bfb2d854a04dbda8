#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "datapath/base/status_macros.h"
#include "datapath/text/rate_text.h"
#include "proto/codec.h"
#include "tools/cli/commands/commands.h"
#include "tools/cli/commands/text.h"

namespace flowtier::cli {
namespace {

void PrintRefusals(const v1::Flow& flow, absl::string_view prefix, RefusalText& reasons) {
  for (const v1::Refusal& refusal : flow.refusals()) {
    const std::string tier = NameOf(refusal.tier());
    PrintLine(absl::StrCat(prefix, tier, ": ", reasons.Next(tier, refusal.reason())));
  }
}

absl::Status PrintFlow(const v1::Flow& flow, RefusalText& reasons) {
  ASSIGN_OR_RETURN(const std::string text, FlowText(flow));
  PrintLine(absl::StrFormat(
      "tier=%s, bridge=%s, port=%s, n_packets=%d, n_bytes=%d, idle=%.1fs, %s%s",
      NameOf(flow.tier()), flow.bridge(), flow.in_port(), flow.counters().packets(),
      flow.counters().bytes(), flow.idle_seconds(), flow.ahead() ? "ahead, " : "", text));
  if (!flow.drop_reason().empty()) PrintLine("    dropped as: " + flow.drop_reason());
  PrintRefusals(flow, "    not in ", reasons);
  return absl::OkStatus();
}

// Takes hex as tools print it: with spaces, colons or a leading 0x.
absl::StatusOr<std::string> ParseHex(absl::string_view text) {
  absl::ConsumePrefix(&text, "0x");
  std::string digits;
  for (const char digit : text) {
    if (digit == ':' || absl::ascii_isspace(digit)) continue;
    if (!absl::ascii_isxdigit(digit)) {
      return absl::InvalidArgumentError(
          absl::StrCat("the frame has '", std::string(1, digit), "', which is not a hex digit"));
    }
    digits += digit;
  }
  if (digits.empty() || digits.size() % 2 != 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("the frame has ", digits.size(), " hex digits, and needs two for each byte"));
  }
  return absl::HexStringToBytes(digits);
}

absl::StatusOr<v1::ExplainRequest> RequestFor(const Context& context, const std::string& text,
                                              const std::optional<std::string>& frame) {
  ASSIGN_OR_RETURN(const PortNames ports, FetchPortNames(context));
  ASSIGN_OR_RETURN(const RuleFilter filter, ParseRuleFilter(text, ports));
  if (filter != RuleFilter{.match = filter.match}) {
    return absl::InvalidArgumentError("a packet has only fields: no table, priority or cookie");
  }
  const FieldInfo& in_port = Describe(Field::kInPort);
  if (in_port.Get(filter.match.mask) == 0) {
    return absl::InvalidArgumentError("say which port the packet comes in by, as in in_port=1");
  }
  if (filter.match.metadata.OrDefault().value.ct_state != 0) {
    return absl::InvalidArgumentError(
        "a packet arrives untracked; give the state that ct is to find as in --ct-next trk,est");
  }
  v1::ExplainRequest request;
  request.set_bridge(context.bridge());
  if (!frame) {
    *request.mutable_match() = EncodeMatch(filter.match);
    return request;
  }
  if (filter.match.mask != in_port.Mask()) {
    return absl::InvalidArgumentError("with a frame, give only in_port; the rest is in the frame");
  }
  request.mutable_in_port()->set_number(static_cast<uint32_t>(in_port.Get(filter.match.value)));
  ASSIGN_OR_RETURN(*request.mutable_frame(), ParseHex(*frame));
  return request;
}

std::string Whereabouts(const v1::ExplainResponse& reply) {
  const v1::Flow& flow = reply.flow();
  if (reply.whole_table()) return " (in a whole table; it needs no flow)";
  if (!reply.cached()) {
    return flow.tier() == v1::TIER_USER ? " (no flow yet)"
                                        : ", after a first packet in user (no flow yet)";
  }
  return absl::StrCat(" (", flow.ahead() ? "placed ahead of traffic; " : "",
                      FormatRate(flow.packets_per_second()), " pkt/s)");
}

void PrintLabelled(absl::string_view label, absl::string_view text) {
  PrintLine(absl::StrFormat("%-10s %s", label, text));
}

// The last stage's actions are the final ones, which have a line of their own.
absl::Status PrintStages(const v1::ExplainResponse& reply) {
  int stage = 1;
  for (const v1::Flow& flow : reply.earlier_flows()) {
    ASSIGN_OR_RETURN(const std::string text, FlowText(flow));
    PrintLabelled(absl::StrCat("stage ", stage++, ":"), text);
  }
  ASSIGN_OR_RETURN(const std::string match, MatchText(reply.flow()));
  PrintLabelled(stage == 1 ? "mask:" : absl::StrCat("stage ", stage, ":"), match);
  return absl::OkStatus();
}

absl::Status PrintExplanation(const v1::ExplainResponse& reply) {
  std::string bridge = reply.flow().bridge();
  for (const v1::TableVisit& visit : reply.tables()) {
    if (std::exchange(bridge, visit.bridge()) != visit.bridge()) PrintLine("bridge " + bridge);
    std::string rule = "no rule matches";
    if (visit.has_rule()) {
      ASSIGN_OR_RETURN(rule, RuleText(visit.rule()));
    }
    PrintLabelled(absl::StrCat("table ", visit.table(), ":"), rule);
    for (const std::string& note : visit.notes()) PrintLabelled("", note);
  }
  const v1::Flow& flow = reply.flow();
  ASSIGN_OR_RETURN(std::string actions, ActionsText(flow));
  if (!flow.drop_reason().empty())
    absl::StrAppend(&actions, " (counted as ", flow.drop_reason(), ")");
  PrintLine("");
  PrintLabelled("actions:", actions);
  RETURN_IF_ERROR(PrintStages(reply));
  PrintLabelled("tier:", absl::StrCat(NameOf(flow.tier()), Whereabouts(reply)));
  RefusalText reasons;
  PrintRefusals(flow, "  ", reasons);
  return absl::OkStatus();
}

// People leave them out, and would then blame the table that checks them.
void NoteMissingMacs(const v1::Match& given, const v1::ExplainResponse& reply) {
  for (const auto& [field, name] :
       {std::pair(v1::FIELD_ETH_SRC, "dl_src"), std::pair(v1::FIELD_ETH_DST, "dl_dst")}) {
    const auto has = [wanted = field](const v1::Match& match) {
      return std::ranges::any_of(match.fields(), [&](const v1::FieldBits& bits) {
        return bits.field().field() == wanted;
      });
    };
    const bool was_read = has(reply.flow().match()) ||
                          std::ranges::any_of(reply.earlier_flows(), has, &v1::Flow::match);
    if (was_read && !has(given))
      PrintLabelled("note:", absl::StrCat(name, " matters here, and was taken as zero"));
  }
}

}  // namespace

absl::Status Explain(const Context& context, const std::string& text,
                     const std::optional<std::string>& frame,
                     const std::vector<std::string>& ct_next) {
  ASSIGN_OR_RETURN(v1::ExplainRequest request, RequestFor(context, text, frame));
  for (const std::string& flags : ct_next) {
    const absl::StatusOr<uint32_t> state = ParseCtState(flags);
    if (!state.ok()) return WithContext(state.status(), "--ct-next " + flags);
    request.add_ct_next(*state);
  }
  ASSIGN_OR_RETURN(const v1::ExplainResponse reply, context.client.Explain(request));
  if (context.flags.json) return PrintJson(reply);
  RETURN_IF_ERROR(PrintExplanation(reply));
  if (!frame) NoteMissingMacs(request.match(), reply);
  return absl::OkStatus();
}

absl::Status ListFlows(const Context& context, const std::string& tier, uint32_t limit) {
  v1::ListFlowsRequest request;
  request.set_bridge(context.flags.bridge.value_or(""));
  if (const auto kind = FindTier(tier)) request.set_tier(static_cast<v1::Tier>(*kind));
  request.set_limit(limit);
  ASSIGN_OR_RETURN(const v1::ListFlowsResponse reply,
                   WithProgress("listing", [&] { return context.client.ListFlows(request); }));
  PrintingProgress progress;
  JsonList list(reply);
  RefusalText reasons;
  for (const v1::Flow& flow : reply.flows()) {
    progress.Count();
    RETURN_IF_ERROR(context.flags.json ? list.Add(flow) : PrintFlow(flow, reasons));
  }
  return context.flags.json ? list.End() : absl::OkStatus();
}

}  // namespace flowtier::cli
