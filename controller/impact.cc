#include "controller/impact.h"

#include <algorithm>

namespace flowtier {
namespace {

// Comparing a flow with this many rules costs about as much as translating it.
constexpr size_t kMostRulesToCompare = 64;

}  // namespace

Impact::Impact(const RuleChangesMap& rules, absl::flat_hash_set<PortId> ports,
               const Pipeline& after)
    : after_(after), ports_(std::move(ports)) {
  for (const auto& [name, changes] : rules) {
    BridgeImpact& bridge = bridges_[after.FindBridge(name)] = {.changes = &changes};
    for (const RulePtr& rule : changes.added) {
      bridge.tables_added_to |= Verdict::TableBit(rule->spec.table);
      if (changes.added.size() <= kMostRulesToCompare) bridge.added.push_back(&rule->spec);
    }
  }
}

bool Impact::TouchesPorts(const Flow& flow) const {
  if (ports_.empty()) return false;
  return ports_.contains(flow.InPort()) ||
         std::ranges::any_of(flow.verdict.steps,
                             [&](const Step& step) { return ports_.contains(step.port); });
}

bool Impact::MayAffect(const Flow& flow) const {
  const Verdict& verdict = flow.verdict;
  if (TouchesPorts(flow) || (verdict.depends_on_port_set && !ports_.empty())) return true;

  const Pipeline::Port& port = *after_.FindPort(flow.InPort());
  const auto found = bridges_.find(port.bridge);
  if (found == bridges_.end()) return false;
  const BridgeImpact& bridge = found->second;
  // Removing a rule that did not match changes nothing.
  for (const RulePtr& rule : verdict.rules) {
    if (bridge.changes->removed.contains(rule)) return true;
  }
  if ((verdict.tables & bridge.tables_added_to) == 0) return false;
  if (bridge.added.empty()) return true;

  // A new rule is harmless if it differs from the flow in a bit that all the flow's packets share.
  FlowKey key = flow.key;
  key.in_port = htons(Raw(port.number));
  const FlowKey known = *flow.mask & ~verdict.rewritten;
  return std::ranges::any_of(bridge.added, [&](const RuleSpec* rule) {
    return (verdict.tables & Verdict::TableBit(rule->table)) != 0 &&
           key.Agrees(rule->match.value, rule->match.mask & known);
  });
}

}  // namespace flowtier
