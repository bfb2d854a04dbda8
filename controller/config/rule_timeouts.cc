#include "controller/config/rule_timeouts.h"

namespace flowtier {

void RuleTimeouts::Track(const std::string& bridge, const RulePtr& rule, absl::Time now) {
  if (!HasTimeout(rule)) return;
  const MutexLock lock(mutex_);
  timers_[rule] = {
      .bridge = bridge, .last_used = now, .begun = rule->learned ? now : rule->created};
}

void RuleTimeouts::Apply(const RuleChangesMap& changes) {
  for (const auto& [bridge, rules] : changes) {
    for (const RulePtr& rule : rules.removed) Forget(rule);
    for (const RulePtr& rule : rules.added) Track(bridge, rule, rule->created);
  }
}

void RuleTimeouts::Forget(const RulePtr& rule) {
  if (!HasTimeout(rule)) return;
  const MutexLock lock(mutex_);
  timers_.erase(rule);
}

std::vector<RuleTimeouts::Expired> RuleTimeouts::Due(absl::Time now) {
  const MutexLock lock(mutex_);
  const auto passed = [&](uint16_t seconds, absl::Time since) {
    return seconds != 0 && now - since >= absl::Seconds(seconds);
  };
  std::vector<Expired> due;
  for (auto& [rule, timer] : timers_) {
    const uint64_t packets = rule->counts.Read().packets;
    if (std::exchange(timer.packets, packets) != packets) timer.last_used = now;
    if (rule->relearned.exchange(false)) timer.begun = now;
    const bool hard = passed(rule->spec.hard_timeout, timer.begun);
    if (hard || passed(rule->spec.idle_timeout, timer.last_used))
      due.push_back({timer.bridge, rule, hard});
  }
  return due;
}

}  // namespace flowtier
