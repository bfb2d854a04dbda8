#include "controller/whole/action_classes.h"

#include <algorithm>

namespace flowtier {

size_t ActionClasses::ByDeeds::operator()(const Rule* rule) const {
  return HashOfActions(rule->spec.actions);
}

// With the Ethernet type, a class needs outcomes for just one.
bool ActionClasses::ByDeeds::operator()(const Rule* a, const Rule* b) const {
  const auto deeds = [](const RuleSpec& rule) {
    return std::tie(rule.match.value.eth_type, rule.match.mask.eth_type, rule.pin, rule.actions);
  };
  return deeds(a->spec) == deeds(b->spec);
}

uint32_t ActionClasses::Add(const RulePtr& rule) {
  if (const auto known = ids_.find(rule.get()); known != ids_.end()) {
    ++classes_[known->second].rules;
    return known->second;
  }
  if (ids_.size() == kMost) return kUnclassed;
  const uint32_t id =
      std::ranges::find(classes_.begin() + 1, classes_.end(), 0, &Class::rules) - classes_.begin();
  if (id == classes_.size()) classes_.emplace_back();
  classes_[id] = {rule, 1};
  changed_ = true;
  return ids_[rule.get()] = id;
}

void ActionClasses::Remove(uint32_t id) {
  if (id == kUnclassed || --classes_[id].rules > 0) return;
  ids_.erase(classes_[id].example.get());
  classes_[id] = {};
  changed_ = true;
}

}  // namespace flowtier
