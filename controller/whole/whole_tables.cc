#include "controller/whole/whole_tables.h"

#include <algorithm>

namespace flowtier {
namespace {

// Each may need a second place while it is replaced.
constexpr size_t kMostHeld = FT_WHOLE_TABLES / 2;

std::vector<RulePtr> InTable(const RuleSet& rules, uint8_t table) {
  std::vector<RulePtr> found;
  std::ranges::copy_if(rules, std::back_inserter(found),
                       [&](const RulePtr& rule) { return rule->spec.table == table; });
  return found;
}

}  // namespace

WholeTables::Prepared WholeTables::Prepare(const Config& after, const RuleChangesMap& rules) {
  Prepared prepared;
  for (const auto& [name, changes] : rules) {
    // A table that is changed in place keeps the lock for as long as that takes.
    constexpr size_t kMostInPlace = 4096;
    const BridgeConfig* config = after.FindBridge(name);
    if (changes.Size() <= std::max(kMostInPlace, config != nullptr ? config->CountRules() / 32 : 0))
      continue;
    Bridge& fresh = prepared.bridges_[name];
    if (config != nullptr) lock_.Unlocked([&] { Profile(config->tables, fresh.large); });

    const auto current = bridges_.find(name);
    const std::shared_ptr<HeldTable> old =
        current != bridges_.end() ? current->second.held : nullptr;
    const std::optional<uint8_t> number = Choose(fresh, old.get());
    if (const absl::StatusOr<uint32_t> place = FindPlace(old.get()); number && place.ok()) {
      reserved_.set(*place);
      auto created = lock_.Unlocked(
          [&] { return HeldTable::Create(parts_, *place, *number, *config->tables.at(*number)); });
      created.ok() ? void(fresh.held = *std::move(created)) : void(reserved_.reset(*place));
    }
    // For the events that tell of the rules' going.
    if (old != nullptr) old->HarvestRules([&] { lock_.Yield(); });
  }
  return prepared;
}

void WholeTables::Discard(Prepared& prepared) {
  for (auto& [name, bridge] : std::exchange(prepared.bridges_, {})) {
    if (bridge.held == nullptr) continue;
    reserved_.reset(bridge.held->Place());
    draining_.emplace_back(std::move(bridge.held))->Withdraw();
  }
}

void WholeTables::Update(const Pipeline& pipeline, const RuleChangesMap& rules, bool surroundings,
                         Prepared* prepared) {
  for (const auto& table : AllTables()) table->Sweep();
  for (const auto& [name, changes] : rules) {
    const RuleChanges* left = &changes;
    if (prepared != nullptr && prepared->bridges_.contains(name)) {
      Bridge& bridge = bridges_[name];
      if (bridge.held != nullptr) replaced_.push_back(std::move(bridge.held));
      bridge = std::move(prepared->bridges_.extract(name).mapped());
      if (bridge.held != nullptr) reserved_.reset(bridge.held->Place());
      left = &prepared->since[name];
      surroundings = true;
    }
    Count(pipeline, name, *left);
    Follow(name, *left);
  }
  for (auto& [name, bridge] : bridges_) {
    const bool beyond =
        rules.size() > rules.count(name) && bridge.held != nullptr && bridge.held->CrossesBridges();
    Close(pipeline, name,
          std::exchange(bridge.other_tables_changed, false) || surroundings || beyond);
  }
  SetPorts(pipeline);
  for (auto& [name, bridge] : bridges_) {
    if (bridge.held != nullptr) bridge.held->Published();
  }
  for (auto& table : std::exchange(replaced_, {}))
    draining_.emplace_back(std::move(table))->Withdraw();
}

void WholeTables::Count(const Pipeline& pipeline, const std::string& name,
                        const RuleChanges& changes) {
  std::map<uint8_t, TableProfile>& large = bridges_[name].large;
  const auto apply = [&](const RuleSet& rules, void (TableProfile::*change)(const RuleSpec&)) {
    for (const RulePtr& rule : rules) {
      const auto profile = large.find(rule->spec.table);
      if (profile != large.end()) (profile->second.*change)(rule->spec);
    }
  };
  apply(changes.removed, &TableProfile::Remove);
  apply(changes.added, &TableProfile::Add);
  const Pipeline::Bridge* bridge = pipeline.FindBridge(name);
  if (bridge == nullptr) return large.clear();
  std::erase_if(large,
                [](const auto& entry) { return entry.second.Rules() < TableProfile::kLeastRules; });
  Profile(bridge->tables, large);
}

// Adds those that have become large.
void WholeTables::Profile(const Tables& tables, std::map<uint8_t, TableProfile>& large) {
  for (const auto& [number, table] : tables) {
    if (table->Size() >= TableProfile::kLeastRules) large.try_emplace(number, *table);
  }
}

// The one that is held already, or else the largest.
std::optional<uint8_t> WholeTables::Choose(const Bridge& bridge, const HeldTable* held) const {
  std::optional<uint8_t> best;
  for (const auto& [number, profile] : bridge.large) {
    if (!profile.WhyNot(most_rules_).empty()) continue;
    if (held != nullptr && held->Number() == number) return number;
    if (!best || profile.Rules() > bridge.large.at(*best).Rules()) best = number;
  }
  return best;
}

void WholeTables::Follow(const std::string& name, const RuleChanges& changes) {
  Bridge& bridge = bridges_[name];
  const std::optional<uint8_t> table = Choose(bridge, bridge.held.get());
  if (bridge.held != nullptr && bridge.held->Number() == table) {
    const std::vector<RulePtr> removed = InTable(changes.removed, *table);
    const std::vector<RulePtr> added = InTable(changes.added, *table);
    bridge.other_tables_changed =
        removed.size() < changes.removed.size() || added.size() < changes.added.size();
    if (bridge.held->Change(removed, added)) return;
  }
  if (bridge.held != nullptr) replaced_.emplace_back(std::move(bridge.held))->HarvestRules();
  bridge.wanted = table;
  if (bridge.large.empty()) bridges_.erase(name);
}

// A bridge that finds no place tries again with each update.
void WholeTables::Close(const Pipeline& pipeline, const std::string& name, bool replan) {
  Bridge& bridge = bridges_.at(name);
  const Pipeline::Bridge& rules = *pipeline.FindBridge(name);
  if (bridge.held != nullptr) {
    if (bridge.held->Close(pipeline, rules, replan)) return;
    bridge.wanted = replaced_.emplace_back(std::move(bridge.held))->Number();
  }
  if (!bridge.wanted) return;
  const absl::StatusOr<uint32_t> place = FindPlace();
  bridge.failure = place.status();
  if (!place.ok()) return;
  const uint8_t number = *std::exchange(bridge.wanted, std::nullopt);
  auto created = HeldTable::Create(parts_, *place, number, *rules.tables.at(number));
  bridge.failure = created.status();
  if (!created.ok()) return;
  bridge.held = *std::move(created);
  bridge.held->Close(pipeline, rules, true);
}

absl::StatusOr<uint32_t> WholeTables::FindPlace(const HeldTable* to_replace) {
  if (!parts_.tiers.Any([](const Tier& tier) { return tier.Traits().whole_table_hook != 0; })) {
    return absl::UnavailableError("--tiers allows neither xdp nor tc-bpf");
  }
  // Writes may replace tables faster than the rounds release them.
  std::erase_if(draining_, [](const auto& table) { return table->Drained(); });
  std::bitset<FT_WHOLE_TABLES> taken;
  for (const auto& [name, other] : bridges_) {
    if (other.held != nullptr) taken.set(other.held->Place());
  }
  if (taken.count() >= kMostHeld && to_replace == nullptr) {
    return absl::ResourceExhaustedError(absl::StrCat(kMostHeld, " other bridges have one"));
  }
  taken |= reserved_;
  for (const auto* leaving : {&replaced_, &draining_}) {
    for (const auto& old : *leaving) taken.set(old->Place());
  }
  if (taken.all()) return absl::UnavailableError("earlier tables had yet to drain");
  uint32_t place = 0;
  while (taken[place]) ++place;
  return place;
}

void WholeTables::SetPorts(const Pipeline& pipeline) {
  const auto set = [&](PortId port, ft_whole whole) {
    Publish(parts_.bpf.maps->ports[Raw(port)].whole.word, whole.word);
  };
  auto unserved = std::exchange(ports_, {});
  for (const auto& [name, bridge] : bridges_) {
    if (bridge.held == nullptr) continue;
    for (const auto& [number, id] : pipeline.FindBridge(name)->ports) {
      if (!bridge.held->Serves(id)) continue;
      set(id, bridge.held->WordFor(number));
      ports_[id] = bridge.held.get();
      unserved.erase(id);
    }
  }
  for (const auto& [id, table] : unserved) set(id, {});
}

bool WholeTables::Serves(const RuleAtPort& source) const {
  const auto found = ports_.find(source.port);
  return found != ports_.end() && found->second->Number() == source.rule->spec.table &&
         found->second->Serves(*source.rule, source.port);
}

std::vector<std::shared_ptr<HeldTable>> WholeTables::AllTables() const {
  std::vector<std::shared_ptr<HeldTable>> tables = draining_;
  for (const auto& [name, bridge] : bridges_) {
    if (bridge.held != nullptr) tables.push_back(bridge.held);
  }
  return tables;
}

void WholeTables::Sweep() {
  for (const auto& table : AllTables()) {
    while (table->Sweep()) lock_.Yield();
    if (table->Drained()) std::erase(draining_, table);
  }
}

void WholeTables::Harvest() {
  for (const auto& table : AllTables()) table->Harvest();
}

// Only a loss of power needs the rules read: a daemon reads what the last one has left unread.
void WholeTables::Maintain(absl::Time now) {
  Sweep();
  Harvest();
  for (const auto& table : AllTables()) table->Reorder();
  if (now < rules_due_) return;
  rules_due_ = now + absl::Minutes(1);
  HarvestRules();
}

void WholeTables::HarvestRules() {
  for (const auto& table : AllTables()) table->HarvestRules([&] { lock_.Yield(); });
}

std::string WholeTables::WhyNot(const Bridge& bridge, uint8_t table) const {
  if (std::string why = bridge.large.at(table).WhyNot(most_rules_); !why.empty()) return why;
  if (bridge.held == nullptr) return std::string(bridge.failure.message());
  if (bridge.held->Number() == table) return "";
  return absl::StrCat("a bridge has one whole table, which is table ", bridge.held->Number());
}

std::vector<LargeTableView> WholeTables::View() const {
  std::vector<LargeTableView> views;
  for (const auto& [name, bridge] : bridges_) {
    for (const auto& [number, profile] : bridge.large) {
      views.push_back({name, number, profile.Rules(), WhyNot(bridge, number)});
    }
  }
  return views;
}

const Outcome* WholeTables::Explain(const FlowKey& key, std::vector<TableVisit>& visits) const {
  const Outcome* found = nullptr;
  for (TableVisit& visit : visits) {
    const auto bridge = bridges_.find(visit.bridge);
    if (bridge == bridges_.end() || !bridge->second.large.contains(visit.table)) continue;
    const std::string why_not = WhyNot(bridge->second, visit.table);
    std::string note = absl::StrCat(
        "its ", bridge->second.large.at(visit.table).Rules(),
        why_not.empty() ? " rules are held whole" : " rules are not held whole: " + why_not);
    if (why_not.empty()) {
      const absl::StatusOr<const Outcome*> outcome =
          bridge->second.held->OutcomeOf(visit.rule.get(), key);
      if (outcome.ok()) found = *outcome;
      if (!outcome.ok())
        absl::StrAppend(&note, ", but not for this packet: ", outcome.status().message());
    }
    visit.notes.insert(visit.notes.begin(), std::move(note));
  }
  return found;
}

}  // namespace flowtier
