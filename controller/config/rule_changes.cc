#include "controller/config/rule_changes.h"

#include "datapath/translate/flow.h"

namespace flowtier {
namespace {

uint64_t StagesMovedBy(const RuleSpec& rule) {
  static const MetadataKey kGiven = [] {
    MetadataKey rest = ~MetadataKey();
    std::ranges::fill(rest.registers, 0);
    rest.metadata = rest.ct_state = rest.ct_zone = rest.conj_id = rest.pkt_mark = 0;
    return ~rest;
  }();
  const bool is_given = !rule.match.metadata || kGiven.Covers(rule.match.metadata->mask);
  return is_given ? 0 : Basis::TableBit(rule.table);
}

}  // namespace

void RuleChanges::Add(const RulePtr& rule) {
  if (removed.Erase(rule)) return;
  added.Insert(rule);
  may_match_anew |= Basis::TableBit(rule->spec.table);
  moves_stages |= StagesMovedBy(rule->spec);
}

// A clause is in no flow's rules, so its going is like another rule's coming.
void RuleChanges::Remove(const RulePtr& rule) {
  if (added.Erase(rule)) return;
  removed.Insert(rule);
  if (rule->spec.IsClause()) may_match_anew |= Basis::TableBit(rule->spec.table);
  moves_stages |= StagesMovedBy(rule->spec);
}

size_t CountChanges(const RuleChangesMap& changes) {
  size_t count = 0;
  for (const auto& [bridge, rules] : changes) count += rules.Size();
  return count;
}

void Append(RuleChangesMap& changes, const RuleChangesMap& later) {
  for (const auto& [bridge, rules] : later) {
    RuleChanges& sum = changes[bridge];
    for (const RulePtr& rule : rules.removed) sum.Remove(rule);
    for (const RulePtr& rule : rules.added) sum.Add(rule);
  }
}

}  // namespace flowtier
