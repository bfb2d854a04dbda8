// RuleTimeouts: the rules that have a timeout, and which of them are due. Thread-safe.

#ifndef FLOWTIER_CONTROLLER_CONFIG_RULE_TIMEOUTS_H_
#define FLOWTIER_CONTROLLER_CONFIG_RULE_TIMEOUTS_H_

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "controller/config/rule_changes.h"
#include "datapath/base/mutex.h"

namespace flowtier {

class RuleTimeouts {
 public:
  struct Expired {
    std::string bridge;
    RulePtr rule;
    bool hard;
  };

  static bool HasTimeout(const RulePtr& rule) {
    return rule->spec.idle_timeout != 0 || rule->spec.hard_timeout != 0;
  }

  // It has been idle since `now` at most.
  void Track(const std::string& bridge, const RulePtr& rule, absl::Time now);
  // Writes may do this out of order, so a rule that is due may be gone already. Forget it then.
  void Apply(const RuleChangesMap& changes);
  void Forget(const RulePtr& rule);

  // The rules' counts must be up to date. A rule is idle from the call that last saw them rise, so
  // none expires early.
  std::vector<Expired> Due(absl::Time now);

 private:
  struct Timer {
    std::string bridge;
    uint64_t packets = 0;
    absl::Time last_used;
    absl::Time begun;  // Its hard timeout. When a rule was last learned is not stored.
  };

  Mutex mutex_;
  absl::flat_hash_map<RulePtr, Timer> timers_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_CONFIG_RULE_TIMEOUTS_H_
