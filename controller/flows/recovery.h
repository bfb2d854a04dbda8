// Checks the entries that earlier daemons left in the kernel against the stored rules.

#ifndef FLOWTIER_CONTROLLER_FLOWS_RECOVERY_H_
#define FLOWTIER_CONTROLLER_FLOWS_RECOVERY_H_

#include <cstdint>
#include <vector>

#include "datapath/translate/mask_pool.h"
#include "datapath/translate/pipeline.h"
#include "offload/tier_list.h"

namespace flowtier {

struct Inheritance {
  TierKind tier;
  Tier::RecoveredEntry old;
  FlowPtr counted_as;  // Has the rules that its packets have been following, if they still exist.
};

struct NewDaemon {
  const Pipeline& pipeline;
  const std::vector<RulePtr>& rules;  // All of the pipeline's.
  MaskPool& masks;
  const TierList& tiers;
  // Makes an entry that only drains, for a note whose counters are in an earlier daemon's BPF map.
  absl::FunctionRef<std::unique_ptr<Tier::Entry>(FlowNote)> open_in_map;
};

// Gives each note an entry, from the fastest tier down. Starts the tiers.
std::vector<Inheritance> Examine(std::vector<FlowNote> notes, const NewDaemon& daemon,
                                 absl::Time now);

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_FLOWS_RECOVERY_H_
