#include "datapath/model/rule.h"

#include "datapath/base/status_macros.h"

namespace flowtier {

absl::StatusOr<RuleSpec> LearnedRule(const action::Learn& learn,
                                     absl::FunctionRef<FieldValue(Slice)> read) {
  using Kind = action::Learn::Part::Kind;
  RuleSpec rule = {.cookie = learn.cookie,
                   .priority = learn.priority,
                   .idle_timeout = learn.idle_timeout,
                   .hard_timeout = learn.hard_timeout,
                   .table = learn.table};
  std::vector<FieldBits> terms;
  Actions actions;
  for (const auto& [kind, to, from, constant] : learn.parts) {
    const FieldValue value = from ? read(*from) : constant;
    if (kind == Kind::kOutput) {
      if (value <= UINT16_MAX)
        actions.push_back(OutputTo(static_cast<PortNumber>(static_cast<uint16_t>(value))));
      continue;
    }
    const FieldBits bits = {to.field, value << to.offset, to.Mask()};
    if (kind == Kind::kMatch) terms.push_back(bits);
    if (kind == Kind::kLoad) actions.emplace_back(action::SetField{bits});
  }
  rule.actions = std::move(actions);
  ASSIGN_OR_RETURN(rule.match, Match::FromTerms(terms));
  RETURN_IF_ERROR(ValidateActions(rule.actions, rule.match, rule.table));
  return rule;
}

bool RuleFilter::Selects(const RuleSpec& rule) const {
  if (table && rule.table != *table) return false;
  if ((priority || strict) && rule.priority != priority.value_or(kDefaultPriority)) return false;
  if (((rule.cookie ^ cookie) & cookie_mask) != 0) return false;
  if (out_port) {
    bool sends = false;
    ForEachAction<action::Output>(rule.actions,
                                  [&](action::Output to) { sends |= to.port == out_port; });
    if (!sends) return false;
  }
  return strict ? match == rule.match : match.Contains(rule.match);
}

}  // namespace flowtier
