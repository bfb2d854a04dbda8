#include "datapath/state/pending_rules.h"

namespace flowtier {

RulePtr PendingRules::Lookup(const std::string& bridge, uint8_t table, const FlowKey& key,
                             const MetadataKey& metadata, FlowKey& consulted,
                             Classifier::Reads& reads) {
  const MutexLock lock(mutex_);
  const auto found = tables_.find({bridge, table});
  if (found == tables_.end()) return nullptr;
  const RulePtr* rule = found->second.rules.Lookup(key, metadata, consulted, reads);
  return rule != nullptr ? *rule : nullptr;
}

RulePtr PendingRules::Find(const std::string& bridge, const RuleSpec& key) {
  if (!Any()) return nullptr;
  const MutexLock lock(mutex_);
  const auto found = tables_.find({bridge, key.table});
  return found != tables_.end() ? found->second.rules.Find(key.match, key.priority) : nullptr;
}

bool PendingRules::Add(PendingRule pending, size_t room) {
  constexpr size_t kMostWaiting = 1 << 14;
  const RuleSpec& spec = pending.rule->spec;
  const MutexLock lock(mutex_);
  if (waiting_.size() == kMostWaiting || room == 0) return false;
  Table& table = tables_[{pending.bridge, spec.table}];
  if (const RulePtr old = table.rules.Find(spec.match, spec.priority)) {
    Erase(table, *old);
  } else if (table.by_cookie[spec.cookie] >= room) {
    return false;
  }
  table.rules.Insert(pending.rule);
  ++table.by_cookie[spec.cookie];
  any_ = true;
  if (waiting_.empty()) doorbell_.Ring();
  waiting_.push_back(std::move(pending));
  return true;
}

std::vector<PendingRule> PendingRules::Take() {
  const MutexLock lock(mutex_);
  if (!waiting_.empty()) doorbell_.Clear();
  return std::exchange(waiting_, {});
}

void PendingRules::Forget(const std::vector<PendingRule>& pending_rules) {
  const MutexLock lock(mutex_);
  for (const auto& [bridge, rule, parent] : pending_rules) {
    const auto table = tables_.find({bridge, rule->spec.table});
    if (table == tables_.end() ||
        table->second.rules.Find(rule->spec.match, rule->spec.priority) != rule)
      continue;
    Erase(table->second, *rule);
    if (table->second.rules.Size() == 0) tables_.erase(table);
  }
  any_ = !tables_.empty();
}

void PendingRules::Erase(Table& table, const Rule& rule) {
  --table.by_cookie[rule.spec.cookie];
  table.rules.Erase(rule);
}

}  // namespace flowtier
