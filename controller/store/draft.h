// Draft: one write's changes to rules, by their ids, and what of that has yet to be stored.

#ifndef FLOWTIER_CONTROLLER_STORE_DRAFT_H_
#define FLOWTIER_CONTROLLER_STORE_DRAFT_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "controller/config/rule_changes.h"

namespace flowtier {

// Of rules: what one thread encodes while another stores, and the least between two breaks.
inline constexpr size_t kStoreBatch = 2048;

struct IdRange {
  bool Contains(uint64_t id) const { return id >= first && id <= last; }

  uint64_t first;
  uint64_t last;
};

// None is so long that deleting it would keep others waiting.
std::vector<IdRange> SplitRange(IdRange ids);

// A rule loses its id when it is removed, so a draft has its own record of those.
struct Draft {
  using Id = uint64_t;

  struct Added {
    std::string bridge;
    absl::Span<const RulePtr> rules;
    uint64_t first_id;
  };

  static size_t IdsFor(const RuleChangesMap& changes);

  // It takes the first of so many ids, and gives the new rules the rest. The changes must outlive
  // it.
  Draft(uint64_t first_id, const RuleChangesMap& changes);

  Id GetId() const { return ids.first; }
  bool IsWritten() const { return removed.empty() && added.empty(); }

  IdRange ids;
  std::vector<IdRange> removed;
  std::vector<Added> added;  // None is empty.
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_STORE_DRAFT_H_
