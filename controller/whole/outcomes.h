// Outcomes: what becomes of a whole table's packets once their rule is known.
//
// An outcome is like a flow for all the rules of a class. It is translated through the whole
// pipeline, with the class in place of the table's search, and matches on what the other tables and
// the actions consult. A packet without one misses, as it would with no whole table.

#ifndef FLOWTIER_CONTROLLER_WHOLE_OUTCOMES_H_
#define FLOWTIER_CONTROLLER_WHOLE_OUTCOMES_H_

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "controller/whole/action_classes.h"
#include "datapath/translate/pipeline.h"
#include "offload/bpf/whole_table.h"
#include "offload/tier_list.h"

namespace flowtier {

inline constexpr size_t kMostOutcomes = 1 << 14;

struct Outcome {
  // What no other has too.
  using Identity = std::tuple<PortId, uint32_t, WholeTable::Ttl, Match>;

  Identity Identify() const { return {flow.InPort(), action_class, ttl, guard}; }
  TierKind FastestTier() const;
  bool Covers(const FlowKey& key) const;
  // Whether it does and counts the same as one with its identity.
  bool SameAs(const Outcome& other) const;

  uint32_t action_class;
  WholeTable::Ttl ttl;
  Match guard;  // With the port's number.
  Flow flow;
  uint8_t hooks;  // The whole_table_hook of each tier that runs it.
};

using ClassAtPort = std::pair<uint32_t, PortId>;

struct OutcomePlan {
  std::vector<Outcome> outcomes;
  absl::flat_hash_map<ClassAtPort, std::string> refusals;  // Why some packets have none.
  bool crosses_bridges = false;
};

// `matched` has the bits that the table's rules match on.
OutcomePlan PlanOutcomes(const Pipeline& pipeline, const Pipeline::Bridge& bridge, uint8_t table,
                         const FlowKey& matched, const ActionClasses& classes,
                         const TierList& tiers);

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_WHOLE_OUTCOMES_H_
