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

// Whether the rule's table has been searched while the registers were as the rule wants them.
bool HasSearchedWithRegistersOf(const RuleSpec& rule, const Basis& basis) {
  const uint64_t table = Basis::TableBit(rule.table);
  if ((basis.tables & table) == 0) return false;
  if (!rule.match.metadata) return true;
  const Registers wanted = RegistersOf(rule.match.metadata->value);
  const Registers mask = RegistersOf(rule.match.metadata->mask);
  uint32_t wrong = 0;  // A bit for each word.
  const auto set = [&](uint32_t word, uint32_t value) {
    wrong = (wrong & ~(1U << word)) | uint32_t{(value & mask[word]) != wanted[word]} << word;
  };
  for (uint32_t word = 0; word < mask.size(); ++word) set(word, 0);
  if (basis.registers.empty()) return wrong == 0;
  return std::ranges::any_of(basis.registers, [&](const RegisterChange& change) {
    set(change.word, change.value);
    return wrong == 0 && (change.tables & table) != 0;
  });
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
    if (changes.Size() > kMostRulesToCompare) continue;
    for (const RulePtr& rule : changes.added) bridge.added.push_back(&rule->spec);
    for (const RulePtr& rule : changes.removed) {
      if (rule->spec.IsClause()) bridge.added.push_back(&rule->spec);
    }
  }
}

std::vector<FlowSummary> Impact::Patterns() const {
  using enum FlowSummary::Flag;
  std::vector<FlowSummary> patterns;
  for (const PortId port : ports_) patterns.emplace_back().WithPort(port);
  if (!ports_.empty()) patterns.emplace_back().With(kPortSet);
  if (resources_) patterns.emplace_back().With(kResources);
  for (const auto& [bridge, impact] : bridges_) {
    const RuleChanges& changes = *impact.changes;
    if (bridge == nullptr || changes.Size() == 0)
      continue;  // The flows of one that is gone go with its ports.
    const auto add = [&, &bridge = bridge]() -> FlowSummary& {
      return patterns.emplace_back().WithBridge(*bridge);
    };
    if (changes.Size() > kMostRulesToCompare) {
      add();
      continue;
    }
    if (!changes.removed.empty()) add().With(kLearnedRules);
    for (const RuleSet* rules : {&changes.added, &changes.removed}) {
      for (const RulePtr& rule : *rules) {
        const uint64_t table = Basis::TableBit(rule->spec.table);
        (changes.moves_stages & table) != 0 ? add().WithTables(table)
                                            : add().WithMatchOf(rule->spec);
      }
    }
  }
  std::ranges::sort(patterns);
  patterns.erase(std::ranges::unique(patterns).begin(), patterns.end());
  return patterns;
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
  const RuleChanges& changes = *bridge.changes;
  if (verdict.NextStage() != nullptr && (verdict.basis->tables & changes.moves_stages) != 0)
    return true;

  // Removing a rule that did not match changes nothing, unless it would now be learned.
  const auto removed = [&](const RulePtr& rule) { return changes.removed.Contains(rule); };
  if (std::ranges::any_of(verdict.rules, removed)) return true;
  if (verdict.dependencies && std::ranges::any_of(verdict.dependencies->learned, removed))
    return true;
  if ((verdict.basis->tables & changes.may_match_anew) == 0) return false;
  if (changes.Size() > kMostRulesToCompare) return true;

  // A new rule is harmless if it differs from the flow in a bit that all the flow's packets share.
  FlowKey key = flow.key;
  key.in_port = htons(Raw(in_port));
  const FlowKey known = *flow.mask & ~verdict.basis->rewritten & ~BitsWithoutFlowerKey(key);
  return std::ranges::any_of(bridge.added, [&](const RuleSpec* rule) {
    return key.Agrees(rule->match.value, rule->match.mask & known) &&
           HasSearchedWithRegistersOf(*rule, *verdict.basis);
  });
}

bool Impact::ForEachChangedPairing(absl::FunctionRef<bool(const RuleAtPort&)> visit) const {
  return ports_.empty() && !resources_ && std::ranges::all_of(bridges_, [&](const auto& entry) {
           const RuleChanges& changes = *entry.second.changes;
           return entry.first != nullptr && changes.Size() <= kMostRulesToCompare &&
                  VisitPairings(*entry.first, changes.added, visit) &&
                  VisitPairings(*entry.first, changes.removed, visit);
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
