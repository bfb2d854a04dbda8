// AheadFlows: makes flows from rules, so that no packet has to visit `user` first.
//
// A rule gives flows if the tables treat all the packets of its match alike. Where the BPF table is
// the best that its port has, that is one flow for the whole match. But flower matches on the
// Ethernet type and the tags, and some actions on the protocol or the TTL. Those flows are made for
// the usual packets only, and the rest miss as they would have.

#ifndef FLOWTIER_CONTROLLER_PLACEMENT_AHEAD_H_
#define FLOWTIER_CONTROLLER_PLACEMENT_AHEAD_H_

#include <memory>
#include <optional>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "datapath/translate/mask_pool.h"
#include "datapath/translate/pipeline.h"
#include "offload/tier_list.h"

namespace flowtier {

class AheadFlows {
 public:
  // All must outlive it.
  AheadFlows(const Pipeline& pipeline, MaskPool& masks, const TierList& tiers)
      : pipeline_(pipeline), masks_(masks), tiers_(tiers) {}

  // Visits, in order and until told to stop, the flows for each rule's packets from its port that
  // some tier would take at once. It asks `go_on` between two sources, and returns how many of
  // those it has dealt with.
  using Visit = absl::FunctionRef<bool(const RuleAtPort& source, FlowPtr flow)>;
  size_t Make(absl::Span<const RuleAtPort> sources, Visit visit, absl::FunctionRef<bool()> go_on);

  // The verdict for such a flow now, unless it no longer suits all its packets or its port.
  std::optional<Verdict> Retranslate(const Flow& flow);

 private:
  // A flow as the tables have it, which has yet to get its mask and a place.
  struct Candidate {
    std::shared_ptr<Flow> flow;
    FlowKey mask;
  };
  using Candidates = absl::InlinedVector<Candidate, 1>;
  class Planner;

  // Any thread may call it.
  Candidates Plan(const RuleAtPort& source, bool refine, Classifier::Overlaps& overlaps) const;
  bool Complete(Candidate& candidate);
  bool AnyRoom(PortId port) const;
  bool Offloads(PortId port) const;
  bool HasPlace(const Flow& flow) const;

  const Pipeline& pipeline_;
  MaskPool& masks_;
  const TierList& tiers_;
  Classifier::Overlaps overlaps_;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_PLACEMENT_AHEAD_H_
