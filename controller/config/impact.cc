#include "controller/config/impact.h"

#include <algorithm>

namespace flowtier {
namespace {

// Comparing a flow with this many rules costs about as much as translating it.
constexpr size_t kMostRulesToCompare = 64;

bool IsUp(const Pipeline& pipeline, PortId id) {
  const Pipeline::Port* port = pipeline.FindPort(id);
  return port != nullptr && port->up;
}

// Unset if the rule is for any port.
std::optional<PortNumber> IngressOf(const Rule& rule) {
  if (rule.spec.match.mask.in_port == 0) return std::nullopt;
  return PortNumber{ntohs(rule.spec.match.value.in_port)};
}

// False if `visit` is.
bool VisitPairings(const Pipeline::Bridge& bridge, const RuleSet& rules,
                   absl::FunctionRef<bool(const RuleAtPort&)> visit) {
  for (const RulePtr& rule : rules) {
    const std::optional<PortNumber> ingress = IngressOf(*rule);
    const auto [first, end] = ingress ? bridge.ports.equal_range(*ingress)
                                      : std::pair(bridge.ports.begin(), bridge.ports.end());
    for (auto port = first; port != end; ++port) {
      if (!visit({rule, port->second})) return false;
    }
  }
  return true;
}

}  // namespace

Impact::Impact(const RuleChangesMap& rules, absl::flat_hash_set<PortId> ports,
               const Pipeline& before, const Pipeline& after, bool resources)
    : after_(after), resources_(resources), ports_(std::move(ports)) {
  for (const PortId id : ports_) {
    if (IsUp(after, id) && !IsUp(before, id)) came_up_.push_back(id);
  }
  for (const auto& [name, changes] : rules) {
    BridgeImpact& bridge = bridges_[after.FindBridge(name)] = {.changes = &changes};
    const auto add = [&](const RulePtr& rule) {
      bridge.tables_added_to |= Basis::TableBit(rule->spec.table);
      if (bridge.added.size() <= kMostRulesToCompare) bridge.added.push_back(&rule->spec);
    };
    for (const RulePtr& rule : changes.added) add(rule);
    // A clause is in no flow's rules, so its going is like another rule's coming.
    for (const RulePtr& rule : changes.removed) {
      if (rule->spec.IsClause()) add(rule);
      bridge.tables_removed_from |= Basis::TableBit(rule->spec.table);
    }
    if (bridge.added.size() > kMostRulesToCompare) bridge.added.clear();
  }
}

bool Impact::TouchesPorts(const Flow& flow) const {
  if (ports_.empty()) return false;
  return ports_.contains(flow.InPort()) ||
         std::ranges::any_of(flow.verdict.steps, [&](const Step& step) {
           return ports_.contains(step.port) ||
                  (step.encap && ports_.contains(step.encap->underlay));
         });
}

bool Impact::MayAffect(const Flow& flow) const {
  const Verdict& verdict = flow.verdict;
  if (TouchesPorts(flow) || (verdict.basis->depends_on_port_set && !ports_.empty())) return true;

  if (resources_ && verdict.basis->uses_resources) return true;
  if (after_.FindPort(flow.InPort()) == nullptr) return false;  // It went with an earlier change.
  const Pipeline::Port& port = *after_.FindPort(flow.InPort());
  if (verdict.basis->crosses_bridges) {
    return std::ranges::any_of(
        bridges_, [&](const auto& bridge) { return MayAffect(flow, port.number, bridge.second); });
  }
  const auto found = bridges_.find(port.bridge);
  return found != bridges_.end() && MayAffect(flow, port.number, found->second);
}

bool Impact::MayAffect(const Flow& flow, PortNumber in_port, const BridgeImpact& bridge) {
  const Verdict& verdict = flow.verdict;
  // Where a stage ends depends on rules that do not match too, such as one on ct_label. A cached
  // flow that ends elsewhere than a new translation would never get the flows of its next stage.
  const uint64_t changed_tables = bridge.tables_added_to | bridge.tables_removed_from;
  if (verdict.NextStage() != nullptr && (verdict.basis->tables & changed_tables) != 0) return true;

  // Removing a rule that did not match changes nothing, unless it would now be learned.
  const auto removed = [&](const RulePtr& rule) { return bridge.changes->removed.Contains(rule); };
  if (std::ranges::any_of(verdict.rules, removed)) return true;
  if (verdict.dependencies && std::ranges::any_of(verdict.dependencies->learned, removed))
    return true;
  if ((verdict.basis->tables & bridge.tables_added_to) == 0) return false;
  if (bridge.added.empty()) return true;

  // A new rule is harmless if it differs from the flow in a bit that all the flow's packets share.
  FlowKey key = flow.key;
  key.in_port = htons(Raw(in_port));
  const FlowKey known = *flow.mask & ~verdict.basis->rewritten & ~BitsWithoutFlowerKey(key);
  return std::ranges::any_of(bridge.added, [&](const RuleSpec* rule) {
    return (verdict.basis->tables & Basis::TableBit(rule->table)) != 0 &&
           key.Agrees(rule->match.value, rule->match.mask & known);
  });
}

bool Impact::ForEachChangedPairing(absl::FunctionRef<bool(const RuleAtPort&)> visit) const {
  return ports_.empty() && !resources_ && std::ranges::all_of(bridges_, [&](const auto& entry) {
           const auto& [added, removed] = *entry.second.changes;
           return entry.first != nullptr && added.size() + removed.size() <= kMostRulesToCompare &&
                  VisitPairings(*entry.first, added, visit) &&
                  VisitPairings(*entry.first, removed, visit);
         });
}

void Impact::ForEachNewPairing(absl::FunctionRef<bool(const RuleAtPort&)> visit) const {
  for (const auto& [bridge, impact] : bridges_) {
    if (bridge != nullptr && !VisitPairings(*bridge, impact.changes->added, visit)) return;
  }
  bool going = true;
  for (const PortId id : came_up_) {
    const Pipeline::Port& port = *after_.FindPort(id);
    for (const auto& [number, table] : port.bridge->tables) {
      table->ForEach({}, [&](const RulePtr& rule) {
        if (going && IngressOf(*rule).value_or(port.number) == port.number)
          going = visit({rule, id});
      });
      if (!going) return;
    }
  }
}

}  // namespace flowtier
