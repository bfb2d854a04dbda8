#include "controller/config.h"

#include <algorithm>

namespace flowtier {

void BridgeConfig::AddRule(const RulePtr& rule) {
  tables[rule->spec.table].Mutable().Insert(rule);
  ForEachPortNamed(rule->spec, [&](PortNumber port) { ++mentions.Mutable()[port]; });
}

void BridgeConfig::RemoveRule(const Rule& rule) {
  Classifier& table = tables.at(rule.spec.table).Mutable();
  table.Erase(rule);
  if (table.Size() == 0) tables.erase(rule.spec.table);
  ForEachPortNamed(rule.spec, [&](PortNumber port) {
    if (--mentions.Mutable()[port] == 0) mentions.Mutable().erase(port);
  });
}

size_t BridgeConfig::CountRules() const {
  size_t count = 0;
  for (const auto& [number, table] : tables) count += table->Size();
  return count;
}

RulePtr BridgeConfig::FindRule(const RuleSpec& key) const {
  const auto table = tables.find(key.table);
  return table == tables.end() ? nullptr : table->second->Find(key.match, key.priority);
}

std::vector<RulePtr> BridgeConfig::SelectRules(const RuleFilter& filter) const {
  std::vector<RulePtr> selected;
  const auto consider = [&](const RulePtr& rule) {
    if (rule != nullptr && filter.Selects(rule->spec)) selected.push_back(rule);
  };
  for (const auto& [number, table] : tables) {
    if (filter.table && number != *filter.table) continue;
    if (filter.strict) {
      consider(table->Find(filter.match, filter.priority.value_or(kDefaultPriority)));
    } else {
      table->ForEach(filter.match, consider);
    }
  }
  return selected;
}

bool BridgeConfig::SendsToHost(PortNumber port) const {
  const FieldInfo& in_port = Describe(Field::kInPort);
  return std::ranges::any_of(SelectRules({}), [&](const RulePtr& rule) {
    const Match& match = rule->spec.match;
    return match.value.Agrees(in_port.Place(Raw(port)), match.mask & in_port.Mask()) &&
           std::ranges::count(rule->spec.actions, Action{action::Host{}}) > 0;
  });
}

bool PortFilter::Selects(const PortSpec& port) const {
  return port.bridge == bridge && std::ranges::includes(port.labels, labels);
}

Config::Config() {
  bridges[kDefaultBridge].Mutable().spec.name = kDefaultBridge;
  ports.Mutable();
}

size_t Config::CountRules() const {
  size_t count = 0;
  for (const auto& [name, bridge] : bridges) count += bridge->CountRules();
  return count;
}

const BridgeConfig* Config::FindBridge(const std::string& name) const {
  const auto found = bridges.find(name);
  return found == bridges.end() ? nullptr : found->second.Get();
}

const PortConfig* Config::FindPort(const std::string& name) const {
  const auto found = ports->find(name);
  return found == ports->end() ? nullptr : &found->second;
}

std::optional<PortNumber> Config::NumberOf(const std::string& bridge,
                                           absl::string_view port) const {
  const PortConfig* found = FindPort(std::string(port));
  if (found == nullptr || found->spec.bridge != bridge) return std::nullopt;
  return found->number;
}

}  // namespace flowtier
