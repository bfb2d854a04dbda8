#include "controller/config/config.h"

#include <algorithm>

#include "controller/config/errors.h"

namespace flowtier {

namespace {

template <typename Map>
void CountDown(Cow<Map>& counts, const typename Map::key_type& key) {
  if (--counts.Mutable()[key] == 0) counts.Mutable().erase(key);
}

uint64_t KeyOfOwner(const std::string& owner) { return ft_mix(StableHash(owner), 0); }

// No two rules have the same.
uint64_t KeyOfRule(const Rule& rule) { return ft_mix(reinterpret_cast<uintptr_t>(&rule), 0); }

}  // namespace

void ForEachResourceNamed(const Actions& actions, absl::FunctionRef<void(ResourceId)> visit) {
  ForEachAction<action::Group>(
      actions, [&](action::Group group) { visit({ResourceKind::kGroup, group.id}); });
  ForEachAction<action::Meter>(
      actions, [&](action::Meter meter) { visit({ResourceKind::kMeter, meter.id}); });
}

void BridgeConfig::AddRule(const RulePtr& rule) {
  tables[rule->spec.table].Mutable().Insert(rule);
  ForEachPortNamed(rule->spec, [&](PortNumber port) { ++mentions.Mutable()[port]; });
  ForEachResourceNamed(rule->spec.actions, [&](ResourceId id) { ++uses.Mutable()[id]; });
  ForEachAction<action::Learn>(
      rule->spec.actions, [&](const action::Learn& learn) { ++taught.Mutable()[learn.table]; });
  if (rule->learned) ++learned.Mutable()[{rule->spec.table, rule->spec.cookie}];
  OwnedRules& owned = by_owner[KeyOfOwner(rule->owner)].Mutable();
  if (owned.rules.Empty()) owned.owner = rule->owner;
  owned.rules[KeyOfRule(*rule)] = rule.get();
}

void BridgeConfig::RemoveRule(const Rule& rule) {
  Classifier& table = tables.at(rule.spec.table).Mutable();
  table.Erase(rule);
  if (table.Size() == 0) tables.erase(rule.spec.table);
  ForEachPortNamed(rule.spec, [&](PortNumber port) { CountDown(mentions, port); });
  ForEachResourceNamed(rule.spec.actions, [&](ResourceId id) { CountDown(uses, id); });
  ForEachAction<action::Learn>(rule.spec.actions,
                               [&](const action::Learn& learn) { CountDown(taught, learn.table); });
  if (rule.learned) CountDown(learned, {rule.spec.table, rule.spec.cookie});
  CowHashMap<const Rule*>& owned = by_owner[KeyOfOwner(rule.owner)].Mutable().rules;
  owned.Erase(KeyOfRule(rule));
  if (owned.Empty()) by_owner.Erase(KeyOfOwner(rule.owner));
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

size_t BridgeConfig::CostToSelect(const RuleFilter& filter, const std::string& owner) const {
  if (filter.strict) return 1;
  if (owner.empty()) return CountRules();
  const Cow<OwnedRules>* owned = by_owner.Find(KeyOfOwner(owner));
  return owned != nullptr ? (*owned)->rules.Size() : 0;
}

std::vector<RulePtr> BridgeConfig::SelectRules(const RuleFilter& filter,
                                               const std::string& owner) const {
  std::vector<RulePtr> selected;
  const auto wanted = [&](const Rule& rule) {
    return filter.Selects(rule.spec) && (owner.empty() || rule.owner == owner);
  };
  // By its owner, a rule takes a few times as long to reach as by its table.
  if (!filter.strict && CostToSelect(filter, owner) < CountRules() / 4) {
    if (const Cow<OwnedRules>* owned = by_owner.Find(KeyOfOwner(owner))) {
      (*owned)->rules.ForEach([&](uint64_t /*key*/, const Rule* rule) {
        if (wanted(*rule)) selected.push_back(FindRule(rule->spec));
      });
    }
    return selected;
  }
  const auto consider = [&](const RulePtr& rule) {
    if (rule != nullptr && wanted(*rule)) selected.push_back(rule);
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
    bool to_host = false;
    ForEachAction<action::Host>(rule->spec.actions, [&](action::Host) { to_host = true; });
    return to_host && match.value.Agrees(in_port.Place(Raw(port)), match.mask & in_port.Mask());
  });
}

bool PortFilter::Selects(const PortSpec& port) const {
  return port.bridge == bridge && std::ranges::includes(port.labels, labels);
}

ResourceKey ResourceKey::Of(const std::string& bridge, const ResourceSpec& spec) {
  const auto kind = static_cast<ResourceKind>(spec.index());
  return {kind, kind == ResourceKind::kZone ? "" : bridge,
          std::visit([](const auto& it) -> uint32_t { return it.id; }, spec)};
}

std::string ResourceKey::Name() const { return absl::StrCat(ResourceName(kind), " ", id); }

absl::Status ResourceKey::Missing() const {
  return Error(absl::StatusCode::kNotFound,
               kind == ResourceKind::kGroup ? "NO_SUCH_GROUP" : "NO_SUCH_METER", "bridge '", bridge,
               "' has no ", Name(), "; add it first");
}

Config::Config() {
  bridges[kDefaultBridge].Mutable().spec.name = kDefaultBridge;
  ports.Mutable();
  resources.Mutable();
}

size_t Config::CountRules() const {
  size_t count = 0;
  for (const auto& [name, bridge] : bridges) count += bridge->CountRules();
  return count;
}

absl::flat_hash_set<std::string> Config::Owners() const {
  absl::flat_hash_set<std::string> owners;
  for (const auto& [name, bridge] : bridges) {
    owners.insert(bridge->owner);
    bridge->by_owner.ForEach(
        [&](uint64_t /*key*/, const Cow<OwnedRules>& owned) { owners.insert(owned->owner); });
  }
  for (const auto& [name, port] : *ports) owners.insert(port.owner);
  for (const auto& [key, resource] : *resources) owners.insert(resource->owner);
  return owners;
}

const BridgeConfig* Config::FindBridge(const std::string& name) const {
  const auto found = bridges.find(name);
  return found == bridges.end() ? nullptr : found->second.Get();
}

const PortConfig* Config::FindPort(const std::string& name) const {
  const auto found = ports->find(name);
  return found == ports->end() ? nullptr : &found->second;
}

bool Config::HasRule(const std::string& bridge, const RulePtr& rule) const {
  const BridgeConfig* found = FindBridge(bridge);
  return found != nullptr && found->FindRule(rule->spec) == rule;
}

ResourcePtr Config::FindResource(const ResourceKey& key) const {
  const auto found = resources->find(key);
  return found == resources->end() ? nullptr : found->second;
}

absl::Status Config::CheckNamed(const std::string& bridge, const Actions& actions) const {
  absl::Status status;
  ForEachResourceNamed(actions, [&](ResourceId id) {
    const ResourceKey key = {id.first, bridge, id.second};
    if (FindResource(key) == nullptr) status.Update(key.Missing());
  });
  return status;
}

const PortConfig* Config::PeerOf(const PortConfig& port) const {
  const PortConfig* peer = FindPort(port.spec.peer);
  return peer != nullptr && peer->spec.peer == port.spec.name ? peer : nullptr;
}

void Config::ForEachNewResource(const Config& to,
                                absl::FunctionRef<void(const ResourcePtr&)> visit) const {
  if (resources.Get() == to.resources.Get()) return;
  for (const auto& [key, resource] : *to.resources) {
    if (FindResource(key) != resource) visit(resource);
  }
}

std::optional<PortNumber> Config::NumberOf(const std::string& bridge,
                                           absl::string_view port) const {
  const PortConfig* found = FindPort(std::string(port));
  if (found == nullptr || found->spec.bridge != bridge) return std::nullopt;
  return found->number;
}

}  // namespace flowtier
