#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "datapath/status_macros.h"
#include "datapath/text/rule_text.h"
#include "proto/codec.h"
#include "tools/cli/commands.h"

namespace flowtier::cli {
namespace {

const char* NameOf(v1::Tier tier) {
  const bool known = tier != v1::TIER_UNSPECIFIED && v1::Tier_IsValid(tier);
  return known ? TierName(static_cast<TierKind>(tier)) : "unknown";
}

absl::Status PrintFlow(const v1::Flow& flow) {
  const auto no_names = [](absl::string_view) { return std::optional<PortNumber>(); };
  ASSIGN_OR_RETURN(const Match match, DecodeFlowMatch(flow.match()));
  ASSIGN_OR_RETURN(const Actions actions, DecodeActions(flow.actions(), no_names));
  PrintLine(absl::StrFormat(
      "tier=%s, bridge=%s, port=%s, n_packets=%d, n_bytes=%d, idle=%.1fs, %s actions=%s",
      NameOf(flow.tier()), flow.bridge(), flow.in_port(), flow.counters().packets(),
      flow.counters().bytes(), flow.idle_seconds(), FormatMatch(match), FormatActions(actions)));
  if (!flow.drop_reason().empty()) PrintLine("    dropped as: " + flow.drop_reason());
  for (const v1::Refusal& refusal : flow.refusals()) {
    PrintLine(absl::StrCat("    not in ", NameOf(refusal.tier()), ": ", refusal.reason()));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ListFlows(const Context& context, const std::string& tier, uint32_t limit) {
  v1::ListFlowsRequest request;
  request.set_bridge(context.flags.bridge.value_or(""));
  if (const auto kind = FindTier(tier)) request.set_tier(static_cast<v1::Tier>(*kind));
  request.set_limit(limit);
  ASSIGN_OR_RETURN(const v1::ListFlowsResponse reply, context.client.ListFlows(request));
  if (context.flags.json) return PrintJson(reply);
  for (const v1::Flow& flow : reply.flows()) RETURN_IF_ERROR(PrintFlow(flow));
  return absl::OkStatus();
}

}  // namespace flowtier::cli
