// RuleChanges: how one bridge's rules differ from one version to another.

#ifndef FLOWTIER_CONTROLLER_CONFIG_RULE_CHANGES_H_
#define FLOWTIER_CONTROLLER_CONFIG_RULE_CHANGES_H_

#include <cstdint>
#include <map>
#include <string>

#include "controller/config/rule_set.h"

namespace flowtier {

struct RuleChanges {
  // Each undoes the other.
  void Add(const RulePtr& rule);
  void Remove(const RulePtr& rule);

  size_t Size() const { return added.size() + removed.size(); }

  RuleSet added;
  RuleSet removed;  // A changed rule is in both, as two Rules.

  // The Basis::TableBit of each table in which, perhaps,
  uint64_t may_match_anew = 0;  // a rule has come, or a clause has gone;
  uint64_t moves_stages = 0;    // a rule that has come or gone matches on more of the metadata than
                              // a stage is given, and so can end one even where it does not match.
};

// By bridge.
using RuleChangesMap = std::map<std::string, RuleChanges>;

size_t CountChanges(const RuleChangesMap& changes);

// Makes `changes` go on to the version that `later` leads to.
void Append(RuleChangesMap& changes, const RuleChangesMap& later);

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_CONFIG_RULE_CHANGES_H_
