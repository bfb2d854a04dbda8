// ActionClasses: sorts a table's rules by what they do. A routing table has a class for each next
// hop, and a blocklist has two.

#ifndef FLOWTIER_CONTROLLER_WHOLE_ACTION_CLASSES_H_
#define FLOWTIER_CONTROLLER_WHOLE_ACTION_CLASSES_H_

#include <cstdint>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "datapath/model/rule.h"

namespace flowtier {

class ActionClasses {
 public:
  static constexpr uint32_t kMiss = 0;  // That of packets that match no rule.
  static constexpr uint32_t kMost = 1024;
  static constexpr uint32_t kUnclassed = kMost + 1;

  struct Class {
    RulePtr example;  // It may have been deleted since. Null for kMiss.
    size_t rules = 0;
  };

  // Returns the rule's class.
  uint32_t Add(const RulePtr& rule);
  void Remove(uint32_t id);

  // By id. Apart from kMiss, one without rules does not exist.
  const std::vector<Class>& All() const { return classes_; }

  // Whether any has come or gone since the last call.
  bool TakeChanged() { return std::exchange(changed_, false); }

 private:
  struct ByDeeds {
    size_t operator()(const Rule* rule) const;
    bool operator()(const Rule* a, const Rule* b) const;
  };

  std::vector<Class> classes_{1};
  absl::flat_hash_map<const Rule*, uint32_t, ByDeeds, ByDeeds> ids_;
  bool changed_ = true;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_WHOLE_ACTION_CLASSES_H_
