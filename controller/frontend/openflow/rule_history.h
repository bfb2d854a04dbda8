// RuleHistory: a changed rule is a new Rule, but in OpenFlow it keeps its counts, and if it was
// only modified its age too. This adds those back. Thread-safe.

#ifndef FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_RULE_HISTORY_H_
#define FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_RULE_HISTORY_H_

#include <memory>

#include "absl/container/flat_hash_map.h"
#include "controller/frontend/openflow/codec/rule_reports.h"
#include "datapath/base/mutex.h"

namespace flowtier::openflow {

class RuleHistory {
 public:
  void Inherit(const RulePtr& heir, const RulePtr& old, bool counts, bool age) {
    const MutexLock lock(mutex_);
    const auto found = entries_.find(old.get());
    const Entry earlier = found != entries_.end() ? found->second : Entry{.created = old->created};
    entries_[heir.get()] = {heir, counts ? old : nullptr, counts ? earlier.Total() : Counts(),
                            age ? earlier.created : heir->created};
  }

  RuleReport Report(const Rule& rule, absl::Time now) const {
    const absl::Time used = std::max(rule.created, absl::FromUnixSeconds(rule.last_used));
    RuleReport report = {rule.spec, rule.counts.Read(), now - rule.created, now - used,
                         now - rule.created};
    const MutexLock lock(mutex_);
    if (const auto found = entries_.find(&rule); found != entries_.end()) {
      report.counts += found->second.Total();
      report.age = now - found->second.created;
    }
    return report;
  }

  // Frees what it has of rules that have gone.
  void Sweep() {
    const MutexLock lock(mutex_);
    absl::erase_if(entries_, [](const auto& entry) { return entry.second.heir.expired(); });
    for (auto& [rule, entry] : entries_) {
      if (entry.old.use_count() == 1) entry = {entry.heir, nullptr, entry.Total(), entry.created};
    }
  }

 private:
  struct Entry {
    Counts Total() const { return old != nullptr ? old->counts.Read() += settled : settled; }

    std::weak_ptr<const Rule> heir;  // It keeps the key's address from being reused.
    RulePtr old;                     // While some flow may still add to its counts.
    Counts settled;
    absl::Time created;
  };

  mutable Mutex mutex_;
  absl::flat_hash_map<const Rule*, Entry> entries_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace flowtier::openflow

#endif  // FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_RULE_HISTORY_H_
