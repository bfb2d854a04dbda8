// The part of a Transaction that lets it follow writes which have overtaken it.

#include <algorithm>

#include "controller/config/transaction.h"

namespace flowtier {
namespace {

RulePtr RuleIn(const Config& config, const std::string& bridge, const RuleSpec& key) {
  const BridgeConfig* found = config.FindBridge(bridge);
  return found != nullptr ? found->FindRule(key) : nullptr;
}

bool Teaches(const Rule& rule) {
  bool teaches = false;
  ForEachAction<action::Learn>(rule.spec.actions, [&](const action::Learn&) { teaches = true; });
  return teaches;
}

bool SameEntities(const Config& a, const Config& b) {
  const auto same = [](const auto& x, const auto& y) {
    return x.second->spec == y.second->spec && x.second->owner == y.second->owner;
  };
  return a.last_id == b.last_id && (a.ports.Get() == b.ports.Get() || *a.ports == *b.ports) &&
         (a.resources.Get() == b.resources.Get() || *a.resources == *b.resources) &&
         std::ranges::equal(a.bridges, b.bridges, same);
}

}  // namespace

bool Transaction::Conflicts(const std::string& bridge, const RuleChanges& others) const {
  const auto has_touched = [&](const RulePtr& rule) {
    return RuleIn(config_, bridge, rule->spec) != RuleIn(base_, bridge, rule->spec) ||
           rules_kept_.contains(rule.get()) || teachers_.contains(rule.get()) ||
           (removes_teacher_ && (rule->learned || Teaches(*rule)));
  };
  const auto would_have_selected = [&](const RulePtr& rule) {
    return std::ranges::any_of(selections_, [&](const Selection& it) {
      return it.bridge.value_or(bridge) == bridge && (it.learned_too || !rule->learned) &&
             (it.owner.empty() || it.owner == rule->owner) && it.filter.Selects(rule->spec);
    });
  };
  return std::ranges::any_of(others.removed, has_touched) ||
         std::ranges::any_of(others.added, has_touched) ||
         std::ranges::any_of(others.added, would_have_selected);
}

// Its rules and filters may have named ports, and have only their numbers now.
bool Transaction::ReliesOnSamePorts(const Config& next) const {
  const auto is_used = [&](const std::string& bridge) {
    return rules_.contains(bridge) ||
           std::ranges::count(selections_, bridge, &Selection::bridge) > 0;
  };
  const auto stays = [&](const auto& entry) {
    const auto& [name, port] = entry;
    return next.NumberOf(port.spec.bridge, name) == port.number || !is_used(port.spec.bridge);
  };
  const auto bridge_stays = [&](const auto& entry) {
    return next.FindBridge(entry.first) != nullptr || !is_used(entry.first);
  };
  return (next.ports.Get() == base_.ports.Get() || std::ranges::all_of(*base_.ports, stays)) &&
         std::ranges::all_of(base_.bridges, bridge_stays);
}

// A port is never given a number that some rule names.
bool Transaction::HasChosenNamedNumber(const Config& next) const {
  return std::ranges::any_of(PortsPut(), [&](const auto& entry) {
    const PortConfig* port = config_.FindPort(entry.first);
    if (port == nullptr || port->spec.number || base_.FindPort(entry.first) != nullptr)
      return false;
    const BridgeConfig* bridge = next.FindBridge(port->spec.bridge);
    return bridge != nullptr && bridge->mentions && bridge->mentions->contains(port->number);
  });
}

bool Transaction::Rebase(const Config& next, const RuleChangesMap& meanwhile) {
  if (HasChosenNamedNumber(next)) return false;
  if (touches_entities_ ? !SameEntities(base_, next) : !ReliesOnSamePorts(next)) return false;
  for (const auto& [bridge, others] : meanwhile) {
    if (Conflicts(bridge, others)) return false;
  }
  for (const auto& [bridge, rule] : rules_undone_) {
    if (next.resources.Get() != base_.resources.Get()) return false;  // It may have named one.
    if (RuleIn(next, bridge, rule->spec) != RuleIn(base_, bridge, rule->spec)) return false;
  }

  // Only one of the two has changed anything but rules.
  auto own = std::move(config_.bridges);
  if (!touches_entities_) config_ = next;
  config_.bridges.clear();
  for (const auto& [name, entity] : touches_entities_ ? own : next.bridges) {
    const BridgeSpec spec = entity->spec;
    const std::string owner = entity->owner;
    const bool has_own_rules = rules_.contains(name) || next.FindBridge(name) == nullptr;
    Cow<BridgeConfig>& bridge = config_.bridges[name];
    bridge = has_own_rules ? std::move(own.at(name)) : Cow(next.bridges.at(name));
    if (const auto others = meanwhile.find(name); has_own_rules && others != meanwhile.end()) {
      for (const RulePtr& rule : others->second.removed) bridge.Mutable().RemoveRule(*rule);
      for (const RulePtr& rule : others->second.added) bridge.Mutable().AddRule(rule);
    }
    if (bridge->spec == spec && bridge->owner == owner) continue;
    bridge.Mutable().spec = spec;
    bridge.Mutable().owner = owner;
  }
  const bool sound = config_.CountRules() <= kMaxRules && CheckResources().ok();
  earlier_bases_.push_back(std::exchange(base_, next));
  return sound;
}

}  // namespace flowtier
