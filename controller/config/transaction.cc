#include "controller/config/transaction.h"

#include <algorithm>
#include <bitset>

#include "controller/config/errors.h"
#include "controller/config/validation.h"
#include "datapath/base/memory_limits.h"
#include "datapath/base/status_macros.h"
#include "datapath/text/rule_text.h"

namespace flowtier {
namespace {

using Code = absl::StatusCode;
using NumberSet = std::bitset<1 << 16>;  // Of ports' numbers or ids.

std::string Name(const RuleSpec& rule) {
  const std::string match = FormatMatch(rule.match);
  return absl::StrCat("rule table=", rule.table, ",priority=", rule.priority,
                      match.empty() ? "" : ",", match);
}

absl::Status TooManyRules() {
  return Error(Code::kResourceExhausted, "LIMIT", "a switch has at most ", kMaxRules, " rules");
}

// Counts how two maps of entities differ.
void Compare(const auto& before, const auto& after, auto same, auto was_put, WriteCounts& counts) {
  for (const auto& [name, entity] : after) {
    const auto old = before.find(name);
    if (old == before.end()) {
      ++counts.added;
    } else if (!same(old->second, entity)) {
      ++counts.changed;
    } else {
      counts.unchanged += was_put(name);
    }
  }
  for (const auto& [name, entity] : before) counts.removed += !after.contains(name);
}

}  // namespace

absl::Status CheckRoomForWrite(size_t bytes) {
  constexpr size_t kForAnyWrite = 32 << 20;
  const absl::Status room = CheckMemory(kForAnyWrite + bytes);
  return room.ok() ? room : WithReason(WithContext(room, "the write does not fit"), "NO_MEMORY");
}

absl::Status Transaction::CheckOwner(absl::string_view what, const std::string& owner) const {
  if (MayChange(owner)) return absl::OkStatus();
  return Error(Code::kPermissionDenied, "OTHER_OWNER", what, " belongs to '", owner,
               "'; write as that owner, or use force");
}

absl::Status Transaction::CheckPut(absl::string_view what, const std::string& owner,
                                   Put put) const {
  if (put != Put::kInsert) return CheckOwner(what, owner);
  return Error(Code::kAlreadyExists, "ALREADY_EXISTS", what, " already exists");
}

absl::StatusOr<const BridgeConfig*> Transaction::GetBridge(const std::string& name) const {
  const BridgeConfig* bridge = config_.FindBridge(name);
  if (bridge == nullptr) return NoSuchBridgeError(name);
  return bridge;
}

absl::Status Transaction::PutBridge(BridgeSpec spec, Put put) {
  touches_entities_ = true;
  RETURN_IF_ERROR(Validate(spec));
  const bool shared = spec.name == kDefaultBridge;
  if (const BridgeConfig* old = config_.FindBridge(spec.name)) {
    RETURN_IF_ERROR(
        CheckPut(absl::StrCat("bridge ", spec.name), shared ? owner_ : old->owner, put));
  }
  bridges_put_.insert(spec.name);
  BridgeConfig& bridge = config_.bridges[spec.name].Mutable();
  const bool has_new_option = bridge.spec.geneve_option != spec.geneve_option;
  bridge.spec = std::move(spec);
  if (!shared) bridge.owner = owner_;
  if (!has_new_option) return absl::OkStatus();
  for (auto& [name, port] : config_.ports.Mutable()) {
    if (port.spec.bridge == bridge.spec.name) port.spec.Join(bridge.spec);
  }
  return absl::OkStatus();
}

absl::Status Transaction::DeleteBridge(const std::string& name) {
  touches_entities_ = true;
  if (name == kDefaultBridge) return InvalidError("the bridge 'default' cannot be deleted");
  ASSIGN_OR_RETURN(const BridgeConfig* bridge, GetBridge(name));
  RETURN_IF_ERROR(CheckOwner(absl::StrCat("bridge ", name), bridge->owner));
  for (const auto& [port_name, port] : *config_.ports) {
    if (port.spec.bridge != name) continue;
    RETURN_IF_ERROR(CheckOwner(absl::StrCat("its port ", port_name), port.owner));
  }
  for (const RulePtr& rule : Select(*bridge, {name})) {
    if (!MayChange(rule->owner)) return CheckOwner("its " + Name(rule->spec), rule->owner);
    RemoveRule(name, rule);
  }
  for (const auto& [key, resource] : *config_.resources) {
    if (key.bridge == name) RETURN_IF_ERROR(CheckOwner("its " + key.Name(), resource->owner));
  }
  RETURN_IF_ERROR(DeletePorts({.bridge = name}));
  std::erase_if(config_.resources.Mutable(),
                [&](const auto& entry) { return entry.first.bridge == name; });
  config_.bridges.erase(name);
  return absl::OkStatus();
}

absl::Status Transaction::PutPort(PortSpec spec, Put put, size_t index) {
  touches_entities_ = true;
  RETURN_IF_ERROR(Validate(spec));
  ASSIGN_OR_RETURN(const BridgeConfig* bridge, GetBridge(spec.bridge));
  if (const PortConfig* old = config_.FindPort(spec.name)) {
    RETURN_IF_ERROR(CheckPut(absl::StrCat("port ", spec.name), old->owner, put));
    if (old->spec.bridge != spec.bridge) {
      return Error(Code::kFailedPrecondition, "OTHER_BRIDGE", "port ", spec.name, " is in bridge '",
                   old->spec.bridge, "'; delete it there first");
    }
  }
  if (const PortConfig* old = base_.FindPort(spec.name);
      old != nullptr && (old->spec.options.kind != spec.options.kind ||
                         old->spec.options.bond.has_value() != spec.options.bond.has_value())) {
    return Error(Code::kFailedPrecondition, "OTHER_KIND", "port ", spec.name,
                 " is of another type; delete it first, in a write of its own");
  }
  ASSIGN_OR_RETURN(const PortNumber number, ChooseNumber(spec, *bridge));
  ASSIGN_OR_RETURN(const PortId id, ChooseId(spec.name));
  spec.Join(bridge->spec);
  ports_put_[spec.name] = index;
  bridges_used_.insert(spec.bridge);
  PortConfig& port = config_.ports.Mutable()[spec.name];
  port = {.spec = std::move(spec), .owner = owner_, .number = number, .id = id};
  return absl::OkStatus();
}

absl::StatusOr<PortNumber> Transaction::ChooseNumber(const PortSpec& spec,
                                                     const BridgeConfig& bridge) const {
  NumberSet taken;
  for (const auto& [name, port] : *config_.ports) {
    if (port.spec.bridge != spec.bridge) continue;
    if (name == spec.name && !spec.number) return port.number;
    if (name != spec.name && port.number == spec.number) {
      return Error(Code::kAlreadyExists, "NUMBER_TAKEN", "port ", name, " already has number ",
                   Raw(port.number));
    }
    taken.set(Raw(port.number));
  }
  if (spec.number) return *spec.number;
  for (const auto& [key, resource] : *config_.resources) {
    if (key.kind != ResourceKind::kGroup || key.bridge != spec.bridge) continue;
    for (const Bucket& bucket : std::get<GroupSpec>(resource->spec).buckets) {
      if (bucket.watch_port) taken.set(Raw(*bucket.watch_port));
      ForEachPortNamed(bucket.actions, [&](PortNumber port) { taken.set(Raw(port)); });
    }
  }
  for (uint16_t raw = 1; raw <= Raw(kMaxPortNumber); ++raw) {
    const PortNumber number{raw};
    if (!taken[raw] && !(bridge.mentions && bridge.mentions->contains(number))) return number;
  }
  return Error(Code::kResourceExhausted, "LIMIT", "every port number is taken or named by a rule");
}

// A port that is deleted and put back in one transaction keeps its id, and so its device.
absl::StatusOr<PortId> Transaction::ChooseId(const std::string& name) {
  NumberSet taken;
  for (const Config* config : {&base_, &config_}) {
    if (const PortConfig* port = config->FindPort(name)) return port->id;
    for (const auto& [other, port] : *config->ports) taken.set(Raw(port.id));
  }
  constexpr int kIds = FT_MAX_PORTS - 1;
  if (taken.count() == kIds) {
    return Error(Code::kResourceExhausted, "LIMIT", "a switch has at most ", kIds, " ports");
  }
  do {
    config_.last_id = static_cast<PortId>(Raw(config_.last_id) % kIds + 1);
  } while (taken[Raw(config_.last_id)]);
  return config_.last_id;
}

absl::Status Transaction::DeletePort(const std::string& name) {
  touches_entities_ = true;
  const PortConfig* port = config_.FindPort(name);
  if (port == nullptr) return Error(Code::kNotFound, "NOT_FOUND", "there is no port '", name, "'");
  RETURN_IF_ERROR(CheckOwner(absl::StrCat("port ", name), port->owner));
  config_.ports.Mutable().erase(name);
  return absl::OkStatus();
}

absl::Status Transaction::DeletePorts(const PortFilter& filter) {
  touches_entities_ = true;
  RETURN_IF_ERROR(GetBridge(filter.bridge).status());
  std::erase_if(config_.ports.Mutable(), [&](const auto& port) {
    return filter.Selects(port.second.spec) && MayChange(port.second.owner);
  });
  return absl::OkStatus();
}

absl::Status Transaction::PutRule(const std::string& bridge_name,
                                  const std::shared_ptr<Rule>& fresh, Put put, RulePtr* found) {
  const RuleSpec& spec = fresh->spec;
  ASSIGN_OR_RETURN(const BridgeConfig* bridge, GetBridge(bridge_name));
  RETURN_IF_ERROR(config_.CheckNamed(bridge_name, spec.actions));
  bridges_used_.insert(bridge_name);
  constexpr size_t kBetweenChecks = 256;
  if (++work_ % kBetweenChecks == 0) RETURN_IF_ERROR(CheckRoom());
  const auto is_same = [&](const RulePtr& rule) {
    return rule == fresh || (rule != nullptr && put != Put::kRenew && !rule->learned &&
                             rule->owner == owner_ && rule->spec == spec);
  };
  RulePtr rule = bridge->FindRule(spec);
  if (found != nullptr) *found = rule;
  if (rule != nullptr && (put == Put::kInsert || !MayChange(rule->owner))) {
    return CheckPut(Name(spec), rule->owner, put);
  }
  if (!is_same(rule)) {
    if (rule != nullptr) RemoveRule(bridge_name, rule);
    // A reconcile has yet to remove the rules that the new ones replace.
    if (rules_gained_ >= static_cast<int64_t>(kMaxRules)) return TooManyRules();
    // A rule that ends up as it began is the same rule, with its counters.
    const BridgeConfig* original = base_.FindBridge(bridge_name);
    rule = original != nullptr && !rules_[bridge_name].removed.empty() ? original->FindRule(spec)
                                                                       : nullptr;
    if (!is_same(rule)) {
      fresh->owner = owner_;
      fresh->created = now_;
      AddRule(bridge_name, fresh);
      return absl::OkStatus();
    }
    AddRule(bridge_name, rule);
  }
  if (!rules_[bridge_name].added.Contains(rule)) rules_kept_.insert(rule.get());
  return absl::OkStatus();
}

absl::Status Transaction::DeleteRule(const std::string& bridge_name, const RuleSpec& key) {
  ASSIGN_OR_RETURN(const BridgeConfig* bridge, GetBridge(bridge_name));
  const RulePtr rule = bridge->FindRule(key);
  if (rule == nullptr) return Error(Code::kNotFound, "NOT_FOUND", "there is no ", Name(key));
  if (!MayChange(rule->owner)) return CheckOwner(Name(key), rule->owner);
  ++work_;
  RemoveRule(bridge_name, rule);
  return absl::OkStatus();
}

absl::Status Transaction::DeleteRules(const std::string& bridge_name, const RuleFilter& filter) {
  ASSIGN_OR_RETURN(const std::vector<RulePtr> rules, SelectRules(bridge_name, filter));
  for (const RulePtr& rule : rules) RemoveRule(bridge_name, rule);
  return absl::OkStatus();
}

absl::StatusOr<std::vector<RulePtr>> Transaction::SelectRules(const std::string& bridge_name,
                                                              const RuleFilter& filter) {
  ASSIGN_OR_RETURN(const BridgeConfig* bridge, GetBridge(bridge_name));
  return Select(*bridge, {bridge_name, filter, ChangeableOwner()});
}

std::vector<RulePtr> Transaction::Select(const BridgeConfig& bridge, Selection selection) {
  work_ += bridge.CostToSelect(selection.filter, selection.owner);
  const Selection& kept = selections_.emplace_back(std::move(selection));
  return bridge.SelectRules(kept.filter, kept.owner);
}

// Beyond what the rules take now, there must be room to store them and put them in force, to
// delete them, and for the next daemon to load them.
absl::Status Transaction::CheckRoom() const {
  constexpr size_t kForEachRule = 192;
  constexpr size_t kForEachChange = 256;
  return CheckRoomForWrite(kForEachRule * config_.CountRules() +
                           kForEachChange * CountChanges(rules_));
}

void Transaction::Learn(const std::string& bridge_name, const RulePtr& rule,
                        const RulePtr& teacher) {
  if (teacher != nullptr && !base_.HasRule(bridge_name, teacher)) return;
  teachers_.insert(teacher.get());
  const BridgeConfig* bridge = config_.FindBridge(bridge_name);
  if (bridge == nullptr || config_.CountRules() >= kMaxRules) return;
  const RulePtr old = bridge->FindRule(rule->spec);
  ++work_;
  if (old != nullptr && old->spec == rule->spec) return RaiseTo(old->taught, rule->taught);
  if (old != nullptr && old->owner != rule->owner) return;
  if (old != nullptr) RemoveRule(bridge_name, old);
  AddRule(bridge_name, rule);
}

void Transaction::DeleteOrphans(const std::string& bridge) {
  std::set<std::tuple<std::string, uint8_t, uint64_t>> orphaned;  // Owners, tables and cookies.
  const auto for_each_taught = [](const RulePtr& rule, auto visit) {
    ForEachAction<action::Learn>(rule->spec.actions, [&](const action::Learn& learn) {
      if (learn.delete_learned) visit(std::tuple(rule->owner, learn.table, learn.cookie));
    });
  };
  for (const RulePtr& rule : rules_[bridge].removed)
    for_each_taught(rule, [&](const auto& kind) { orphaned.insert(kind); });
  if (orphaned.empty()) return;
  const std::vector<RulePtr> rules = config_.FindBridge(bridge)->SelectRules({});
  work_ += rules.size();
  for (const RulePtr& rule : rules)
    for_each_taught(rule, [&](const auto& kind) { orphaned.erase(kind); });
  for (const RulePtr& rule : rules) {
    if (rule->learned && orphaned.contains({rule->owner, rule->spec.table, rule->spec.cookie}))
      RemoveRule(bridge, rule);
  }
}

void Transaction::AddRule(const std::string& bridge_name, const RulePtr& rule) {
  config_.bridges.at(bridge_name).Mutable().AddRule(rule);
  ++rules_gained_;
  rules_[bridge_name].Add(rule);
}

void Transaction::RemoveRule(const std::string& bridge_name, const RulePtr& rule) {
  config_.bridges.at(bridge_name).Mutable().RemoveRule(*rule);
  --rules_gained_;
  rules_kept_.erase(rule.get());
  if (rules_[bridge_name].added.Contains(rule)) rules_undone_.emplace_back(bridge_name, rule);
  rules_[bridge_name].Remove(rule);
  ForEachAction<action::Learn>(rule->spec.actions, [&](const action::Learn& learn) {
    removes_teacher_ |= learn.delete_learned;
  });
}

absl::Status Transaction::Reconcile(const Scope& scope) {
  force_ = scope.every_owner;
  touches_entities_ |= scope.bridges || scope.ports || !scope.resources.empty();
  if (scope.rules && scope.within.empty())
    selections_.push_back({.owner = ChangeableOwner(), .learned_too = false});
  const auto covers = [&](const std::string& bridge) {
    return scope.within.empty() || scope.within.contains(bridge);
  };
  for (const std::string& name : scope.within) {
    if (base_.FindBridge(name) == nullptr) RETURN_IF_ERROR(GetBridge(name).status());
  }
  if (scope.ports) {
    std::erase_if(config_.ports.Mutable(), [&](const auto& entry) {
      const auto& [name, port] = entry;
      return MayChange(port.owner) && covers(port.spec.bridge) && !ports_put_.contains(name);
    });
  }
  if (!scope.resources.empty()) {
    std::erase_if(config_.resources.Mutable(), [&](const auto& entry) {
      const auto& [key, resource] = entry;
      return scope.resources.contains(key.kind) && MayChange(resource->owner) &&
             covers(key.bridge) && !resources_put_.contains(key);
    });
  }
  // Whatever the base lacks was put here, and so stays.
  for (const auto& [name, bridge] : base_.bridges) {
    if (!covers(name) || config_.FindBridge(name) == nullptr) continue;
    if (scope.rules) {
      for (const RulePtr& rule :
           Select(*bridge, {name, {}, ChangeableOwner(), /*learned_too=*/false})) {
        const bool stale = !rule->learned && !rules_kept_.contains(rule.get());
        if (stale && !rules_[name].removed.Contains(rule)) RemoveRule(name, rule);
      }
    }
    const bool wanted = bridges_put_.contains(name) || bridges_used_.contains(name);
    if (scope.bridges && name != kDefaultBridge && MayChange(bridge->owner) && !wanted) {
      RETURN_IF_ERROR(WithContext(DeleteBridge(name), absl::StrCat("removing bridge ", name)));
    }
  }
  return absl::OkStatus();
}

absl::Status Transaction::Finish() {
  for (const auto& [name, bridge] : config_.bridges) {
    if (removes_teacher_ && rules_.contains(name) && bridge->learned && !bridge->learned->empty())
      DeleteOrphans(name);
  }
  if (!ports_put_.empty()) RETURN_IF_ERROR(CheckPortsTogether(config_));
  if (rules_gained_ > 0 || config_.ports->size() > base_.ports->size() ||
      config_.resources->size() > base_.resources->size()) {
    RETURN_IF_ERROR(CheckRoom());
  }
  return config_.CountRules() > kMaxRules ? TooManyRules() : CheckResources();
}

absl::Status Transaction::ActAs(const std::string& owner) {
  if (!force_)
    return InvalidError("an update may name its own owner only with force or every_owner");
  RETURN_IF_ERROR(ValidateOwner(owner));
  owner_ = owner;
  return absl::OkStatus();
}

std::set<std::string> Transaction::OwnersAffected() const {
  std::set<std::string> owners;
  if (Count().Any()) owners.insert(owner_);
  for (const auto& [name, changes] : rules_) {
    for (const RuleSet* rules : {&changes.removed, &changes.added}) {
      for (auto last = owners.end(); const RulePtr& rule : *rules) {
        if (last == owners.end() || *last != rule->owner) last = owners.insert(rule->owner).first;
      }
    }
  }
  for (const auto& [name, index] : ports_put_) {
    const PortConfig* old = base_.FindPort(name);
    const PortConfig* now = config_.FindPort(name);
    if (now != nullptr && (old == nullptr || *old != *now)) owners.insert(now->owner);
  }
  for (const auto& [name, bridge] : config_.bridges) {
    const BridgeConfig* old = base_.FindBridge(name);
    if (old == nullptr || old->spec != bridge->spec || old->owner != bridge->owner)
      owners.insert(bridge->owner);
  }
  for (const auto& [name, port] : *base_.ports) {
    const PortConfig* now = config_.FindPort(name);
    if (now == nullptr || now->owner != port.owner) owners.insert(port.owner);
  }
  for (const auto& [name, bridge] : base_.bridges) {
    const BridgeConfig* now = config_.FindBridge(name);
    if (now == nullptr || now->owner != bridge->owner) owners.insert(bridge->owner);
  }
  const auto add_owner = [&](const ResourcePtr& resource) { owners.insert(resource->owner); };
  base_.ForEachNewResource(config_, add_owner);
  config_.ForEachNewResource(base_, add_owner);
  owners.erase("");
  return owners;
}

WriteCounts Transaction::Count() const {
  WriteCounts counts = {.unchanged = rules_kept_.size()};
  for (const auto& [name, changes] : rules_) {
    const BridgeConfig* before = base_.FindBridge(name);
    const size_t changed = before == nullptr || changes.removed.empty()
                               ? 0
                               : std::ranges::count_if(changes.added, [&](const RulePtr& rule) {
                                   return before->FindRule(rule->spec) != nullptr;
                                 });
    counts.changed += changed;
    counts.added += changes.added.size() - changed;
    counts.removed += changes.removed.size() - changed;
  }
  Compare(
      base_.bridges, config_.bridges,
      [](const auto& a, const auto& b) { return a->spec == b->spec && a->owner == b->owner; },
      [&](const std::string& name) { return bridges_put_.contains(name); }, counts);
  if (base_.ports.Get() != config_.ports.Get()) {
    Compare(
        *base_.ports, *config_.ports, std::equal_to(),
        [&](const std::string& name) { return ports_put_.contains(name); }, counts);
  }
  if (base_.resources.Get() != config_.resources.Get()) {
    Compare(
        *base_.resources, *config_.resources, std::equal_to(),
        [&](const ResourceKey& key) { return resources_put_.contains(key); }, counts);
  }
  return counts;
}

}  // namespace flowtier
