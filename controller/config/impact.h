// Impact: tells cheaply which flows a change to the pipeline might affect, so that only those are
// translated again. It may say yes wrongly, but never no.

#ifndef FLOWTIER_CONTROLLER_CONFIG_IMPACT_H_
#define FLOWTIER_CONTROLLER_CONFIG_IMPACT_H_

#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "controller/config/flow_summary.h"
#include "controller/config/rule_changes.h"
#include "datapath/translate/flow.h"
#include "datapath/translate/pipeline.h"

namespace flowtier {

class Impact {
 public:
  // `ports` are those that have come, gone or changed in any way, and `resources` says whether a
  // group or meter has. `rules` and `after` must outlive the object.
  Impact(const RuleChangesMap& rules, absl::flat_hash_set<PortId> ports, const Pipeline& before,
         const Pipeline& after, bool resources = false);

  // Whether the flow's verdict or mask might have to change.
  bool MayAffect(const Flow& flow) const;

  // The summary of each flow that it may affect has one of these.
  std::vector<FlowSummary> Patterns() const;

  // Whether it uses a changed port, so that the tiers might answer differently about it.
  bool TouchesPorts(const Flow& flow) const;

  const std::vector<PortId>& CameUp() const { return came_up_; }
  bool AnyPort() const { return !ports_.empty(); }

  // Visits each rule that has come or gone, with each port that it may match. A flow that is
  // affected overlaps one of them. Returns false, perhaps midway, if more than a few rules have
  // changed, if any port has, or if `visit` does.
  bool ForEachChangedPairing(absl::FunctionRef<bool(const RuleAtPort&)> visit) const;

  // Visits, until told to stop, the new rules with each port that they may match, and the ports
  // that have come up with each such rule.
  void ForEachNewPairing(absl::FunctionRef<bool(const RuleAtPort&)> visit) const;

 private:
  struct BridgeImpact {
    const RuleChanges* changes;
    // Those that may match anew. Empty if there are too many to compare with each flow.
    std::vector<const RuleSpec*> added;
  };

  static bool MayAffect(const Flow& flow, PortNumber in_port, const BridgeImpact& bridge);

  const Pipeline& after_;
  bool resources_;
  absl::flat_hash_set<PortId> ports_;
  std::vector<PortId> came_up_;
  absl::flat_hash_map<const Pipeline::Bridge*, BridgeImpact> bridges_;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_CONFIG_IMPACT_H_
