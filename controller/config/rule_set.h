// RuleSet: a set of rules that lists them as they were added, except that the last takes the place
// of one that is erased. That is also their order in memory, so a walk over a million is quick.

#ifndef FLOWTIER_CONTROLLER_CONFIG_RULE_SET_H_
#define FLOWTIER_CONTROLLER_CONFIG_RULE_SET_H_

#include <cstdint>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/types/span.h"
#include "datapath/model/rule.h"

namespace flowtier {

class RuleSet {
 public:
  bool Contains(const RulePtr& rule) const { return places_.contains(rule.get()); }

  void Insert(RulePtr rule) {
    if (places_.try_emplace(rule.get(), rules_.size()).second) rules_.push_back(std::move(rule));
  }

  // False if it was not there.
  bool Erase(const RulePtr& rule) {
    const auto found = places_.find(rule.get());
    if (found == places_.end()) return false;
    const uint32_t place = found->second;
    places_[rules_.back().get()] = place;
    places_.erase(rule.get());
    rules_[place].swap(rules_.back());
    rules_.pop_back();
    return true;
  }

  absl::Span<const RulePtr> All() const { return rules_; }
  size_t size() const { return rules_.size(); }
  bool empty() const { return rules_.empty(); }
  auto begin() const { return rules_.begin(); }
  auto end() const { return rules_.end(); }

 private:
  std::vector<RulePtr> rules_;
  absl::flat_hash_map<const Rule*, uint32_t> places_;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_CONFIG_RULE_SET_H_
