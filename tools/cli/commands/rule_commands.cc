#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "datapath/base/status_macros.h"
#include "datapath/text/rule_text.h"
#include "proto/codec.h"
#include "tools/cli/commands/commands.h"
#include "tools/cli/commands/progress.h"
#include "tools/cli/commands/text.h"

namespace flowtier::cli {
namespace {

absl::StatusOr<RuleFilter> ParseFilter(const Context& context, const std::string& match) {
  ASSIGN_OR_RETURN(const PortNames ports, FetchPortNames(context));
  return ParseRuleFilter(match, ports);
}

v1::RuleSelector Selector(const Context& context, const RuleFilter& filter) {
  v1::RuleSelector selector = EncodeSelector(filter);
  selector.set_bridge(context.bridge());
  return selector;
}

void Upsert(const Context& context, const RuleSpec& spec, v1::Update& update) {
  v1::Rule& rule = *update.mutable_upsert()->mutable_rule();
  EncodeRule(spec, rule);
  rule.set_bridge(context.bridge());
}

absl::Status PrintRule(const v1::RuleState& state) {
  ASSIGN_OR_RETURN(const std::string text, RuleText(state));
  PrintLine(state.learned() ? text + "  # learned" : text);
  return absl::OkStatus();
}

absl::Status NameOtherBridges(const Context& context) {
  ASSIGN_OR_RETURN(const v1::ListBridgesResponse reply, context.client.ListBridges());
  std::vector<std::string> others;
  for (const v1::BridgeState& state : reply.bridges()) {
    if (state.rules() != 0 && state.bridge().name() != context.bridge())
      others.push_back(absl::StrCat(state.bridge().name(), " (", state.rules(), ")"));
  }
  if (others.empty()) return absl::OkStatus();
  PrintDiagnostic(absl::StrCat("note: none in bridge '", context.bridge(),
                               "'; give --bridge for the rules of ", absl::StrJoin(others, ", ")));
  return absl::OkStatus();
}

}  // namespace

absl::Status AddRule(const Context& context, const std::string& text) {
  ASSIGN_OR_RETURN(const PortNames ports, FetchPortNames(context));
  ASSIGN_OR_RETURN(const RuleSpec rule, ParseRule(text, ports));
  v1::WriteRequest request = context.NewWrite();
  Upsert(context, rule, *request.add_updates());
  return context.Show(context.Write(request), PrintChanges);
}

absl::Status DeleteRules(const Context& context, const std::string& match, DeleteFlags flags) {
  ASSIGN_OR_RETURN(RuleFilter filter, ParseFilter(context, match));
  filter.strict = flags.strict;
  // An empty shell variable must not empty the bridge.
  if (filter == RuleFilter() && !flags.all) {
    return absl::InvalidArgumentError("give a MATCH that selects some rules, or --all for all");
  }
  v1::WriteRequest request = context.NewWrite();
  *request.add_updates()->mutable_delete_selected()->mutable_rules() = Selector(context, filter);
  return context.Show(context.Write(request), [&](const v1::WriteResponse& reply) {
    // Lists show every owner's rules, so say whose were looked at.
    const std::string whose = absl::StrCat(": owner '", context.owner(), "' has no such rule");
    PrintLine(absl::StrCat(reply.removed(), " removed",
                           reply.removed() == 0 && !context.flags.force ? whose : ""));
  });
}

absl::Status ListRules(const Context& context, const std::string& match) {
  ASSIGN_OR_RETURN(const RuleFilter filter, ParseFilter(context, match));
  v1::ListRulesRequest request;
  request.set_owner(context.listed_owner());
  *request.mutable_selector() = Selector(context, filter);
  bool found = false;
  JsonList list{v1::ListRulesResponse()};
  {
    PrintingProgress progress;
    RETURN_IF_ERROR(context.client.ForEachRule(request, [&](const v1::RuleState& state) {
      found = true;
      progress.Count();
      return context.flags.json ? list.Add(state) : PrintRule(state);
    }));
  }
  if (context.flags.json) return list.End();
  return found || context.flags.bridge ? absl::OkStatus() : NameOtherBridges(context);
}

absl::Status LoadRules(const Context& context, const std::string& path, LoadFlags flags) {
  const std::string file_name = path == "-" ? "<stdin>" : path;
  std::vector<RuleLine> rules;
  {
    ASSIGN_OR_RETURN(const std::string text, ReadText(path));
    ASSIGN_OR_RETURN(const PortNames ports, FetchPortNames(context));
    const Progress progress("parsing");
    ASSIGN_OR_RETURN(rules, ParseRuleFile(text, file_name, ports));
  }

  v1::WriteRequest request = context.NewWrite();
  request.set_validate_only(flags.dry_run);
  if (flags.replace) {
    request.mutable_reconcile()->add_kinds(v1::ENTITY_KIND_RULE);
    request.mutable_reconcile()->add_bridges(context.bridge());
  }
  const absl::StatusOr<v1::WriteResponse> reply = WriteWithProgress(
      context.client, request, rules.size(),
      [&](size_t index, v1::Update& update) { Upsert(context, rules[index].rule, update); });
  if (const auto index = ErrorIndex(reply.status()); index && *index < rules.size()) {
    return WithContext(reply.status(), absl::StrCat(file_name, ":", rules[*index].line));
  }
  return context.Show(
      reply, [&](const v1::WriteResponse& changes) { PrintLoaded(changes, flags.dry_run); });
}

}  // namespace flowtier::cli
