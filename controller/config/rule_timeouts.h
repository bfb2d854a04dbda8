// RuleTimeouts: the rules that have a timeout, and which of them are due. For one thread at a time.

#ifndef FLOWTIER_CONTROLLER_CONFIG_RULE_TIMEOUTS_H_
#define FLOWTIER_CONTROLLER_CONFIG_RULE_TIMEOUTS_H_

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "controller/config/transaction.h"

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
  void Apply(const RuleChangesMap& changes);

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

  absl::flat_hash_map<RulePtr, Timer> timers_;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_CONFIG_RULE_TIMEOUTS_H_
