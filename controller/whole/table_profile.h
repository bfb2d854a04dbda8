// TableProfile: the shapes of one table's rules, which say whether to hold it whole.

#ifndef FLOWTIER_CONTROLLER_WHOLE_TABLE_PROFILE_H_
#define FLOWTIER_CONTROLLER_WHOLE_TABLE_PROFILE_H_

#include <cstdint>
#include <string>
#include <tuple>

#include "absl/container/flat_hash_map.h"
#include "datapath/classifier/classifier.h"

namespace flowtier {

class TableProfile {
 public:
  // The flow cache copes with the exceptions of fewer.
  static constexpr size_t kLeastRules = 1000;

  explicit TableProfile(const Classifier& table);

  void Add(const RuleSpec& rule);
  void Remove(const RuleSpec& rule);

  size_t Rules() const { return rules_; }

  // For people. Empty if the table should be held.
  std::string WhyNot(size_t most_rules) const;

 private:
  // A priority, a mask, and whether only translation can tell that the rule applies.
  using Shape = std::tuple<uint16_t, FlowKey, bool>;

  static Shape ShapeOf(const RuleSpec& rule) {
    return {rule.priority, rule.match.mask, rule.match.metadata || rule.IsClause()};
  }

  absl::flat_hash_map<Shape, size_t> shapes_;
  size_t rules_ = 0;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_WHOLE_TABLE_PROFILE_H_
