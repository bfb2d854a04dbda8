// FlowTable: every flow in the switch, and its life. A flow is what Open vSwitch calls a megaflow.
// For the holder of the controller's lock. The calls that are said to yield let other threads make
// calls meanwhile, so they hold on to flows by their ids, and look again at what they find there.
//
//   a worker's miss -> in `user` <-> in a kernel tier <- a rule, ahead of traffic
//                          |               |
//                          v               v
//                        gone  <------  draining    (idle, or no longer what the rules say)
//
// A flow counts packets in several places at once: each worker's copy, and its entries in tiers.
// Each is harvested into the counters by difference.

#ifndef FLOWTIER_CONTROLLER_FLOWS_FLOW_TABLE_H_
#define FLOWTIER_CONTROLLER_FLOWS_FLOW_TABLE_H_

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "absl/time/time.h"
#include "controller/config/impact.h"
#include "controller/flows/port_index.h"
#include "controller/flows/recovery.h"
#include "controller/flows/stage_graph.h"
#include "controller/flows/summary_table.h"
#include "controller/placement/ahead.h"
#include "controller/placement/placer.h"
#include "datapath/afxdp/workers.h"
#include "datapath/base/fair_mutex.h"
#include "datapath/base/slab.h"
#include "datapath/state/state.h"

namespace flowtier {

struct FlowStatus : PlacedFlow {
  absl::Time last_used;
  RulePtr ahead_of;  // The rule that it was made from, for as long as it keeps a place.
};

class FlowTable {
 public:
  static constexpr absl::Duration kIdleTimeout = absl::Seconds(10);

  // Told of each flow that has changed tier or, with `gone`, has been removed.
  using Observer = std::function<void(const FlowStatus&, bool gone)>;
  // Whether something else, such as a whole table, serves a rule's packets from a port.
  using NeedsNoFlow = std::function<bool(const RuleAtPort&)>;

  using Id = uint32_t;  // It may be another flow's once this one has gone.

  FlowTable(FairMutex& lock, Workers& workers, State& state, const TierList& tiers,
            NeedsNoFlow needs_no_flow, size_t most_ahead, Observer observer,
            std::function<void()> commit_counts);
  // Leaves the kernel tiers as they are.
  ~FlowTable();

  // Before all else. Goes on with the flows of earlier daemons that the pipeline still agrees with.
  void Inherit(const std::shared_ptr<const Pipeline>& pipeline, std::vector<Inheritance> inherited,
               absl::Time now);

  // Once the devices have this daemon's programs, withdraws what it has not gone on with.
  void FinishInheriting() { mover_.WithdrawDismissed(); }

  // Places flows ahead of traffic, for `sources` and the pairings that are new. Yields.
  void PlaceAhead(std::vector<RuleAtPort> sources, const Impact& impact, absl::Time now);

  // Removes those that come from the impact's ports or lead to them, whatever they do. Yields.
  void RemoveFlowsOfPorts(const Impact& impact, absl::Time now);

  // Takes the flows that the workers have made, and places them. Withdraws those that changes to
  // the State have proved wrong. Yields.
  void Adopt(absl::Time now);

  // The same, for changes that the caller has made and will wait for with the tiers'
  // AwaitWithdrawals.
  void Enforce(absl::Time now);

  // Puts a new pipeline in force. It calls `published` once the workers have that, and yields from
  // then on. On return, every flow that the change contradicts has been withdrawn. Returns what
  // those that were placed ahead of traffic were made from.
  std::vector<RuleAtPort> Publish(const std::shared_ptr<const Pipeline>& pipeline,
                                  const Impact& impact, absl::FunctionRef<void()> published,
                                  absl::Time now);

  void Poll(absl::Time now) { mover_.Poll(now); }

  // Brings the counters up to date, or without `wait` those of filters only soon. Yields.
  void Harvest(absl::Time now, bool wait = true);
  // The same for these ports' own, by the flows that use them.
  void HarvestPorts(absl::Span<const PortId> ports, absl::Time now, bool wait);

  // Makes a flattened flow for the connection of each packet, if a tier without stages would take
  // it. The packets that BPF has reported get theirs `only_for_hardware`. Yields.
  void Flatten(absl::Span<const FlowKey> packets, bool only_for_hardware, absl::Time now);

  // Harvests, removes idle flows, and runs a placement round. Yields, but not to itself.
  void Maintain(absl::Time now);
  // In place of that, if no packet has come.
  void SkipRound(absl::Time now) { placer_.SkipRound(now); }
  // Whether a round would have anything to do but for packets that a BPF program or worker counts.
  bool NeedsRounds() const;

  // How often a flow has been translated again.
  uint64_t Revalidations() const { return revalidations_; }
  const TierTraffic& Traffic(TierKind tier) const { return mover_.Traffic(tier); }
  const Placer& GetPlacer() const { return placer_; }
  const TierList& Tiers() const { return tiers_; }
  MaskPool& Masks() const { return workers_.Masks(); }
  // Yields.
  void ForEach(absl::FunctionRef<void(Id, const FlowStatus&)> visit) const;
  const FlowStatus* Find(Id id) const { return records_.Find(id); }
  // Of the flows that match a packet, the one in the fastest tier. Null if there is none.
  const FlowStatus* Find(const FlowKey& key, const Stage* stage = nullptr) const;

 private:
  struct Copy {
    std::unique_ptr<CachedFlow> cached;
    Counts harvested;
  };

  struct Record : FlowStatus {
    absl::InlinedVector<Copy, 1> copies;
    absl::Time copies_used;
    Id id = 0;
    uint32_t connection_packets = 0;  // For a flattened flow: the low bits, as last read.
    bool wants_placing = true;
  };

  // Records are found by their flow's mask and masked key. Each stage has masks of its own.
  struct ByMatch {
    using is_transparent = void;
    static const Flow& Of(const Flow& flow) { return flow; }
    static const Flow& Of(const Record* record) { return *record->flow; }

    size_t operator()(const auto& a) const {
      return absl::HashOf(Of(a).mask.get(), Of(a).key & *Of(a).mask);
    }
    bool operator()(const auto& a, const auto& b) const {
      return Of(a).mask == Of(b).mask && Of(a).key.Agrees(Of(b).key, *Of(a).mask) &&
             Of(a).verdict.IsFlattened() == Of(b).verdict.IsFlattened();
    }
  };

  static constexpr size_t kSlice = 128;  // The flows that long work deals with between two yields.

  // flow_table.cc
  Record& Add(const FlowPtr& flow, absl::Time now);
  Record& Add(std::unique_ptr<CachedFlow> cached, absl::Time now);
  std::vector<std::unique_ptr<CachedFlow>> TakeNewFlows(absl::Time now);
  bool IsCurrent(const Flow& flow) const;
  void SetFlow(Record& record, FlowPtr flow);
  void Place(Record& record);
  void SetOrigin(Record& record, RulePtr rule);
  void Relearn(const Flow& flow, uint64_t arrival) const;
  void EvictCopies(absl::Span<Record* const> records, absl::Time now);
  void Remove(absl::Span<Record* const> records, absl::Time now);
  // Gives `visit` the records that there are at these ids, a slice at a time. Yields.
  void InSlices(absl::Span<const Id> ids, absl::FunctionRef<void(std::vector<Record*>)> visit);
  void RemoveIf(absl::Span<const Id> ids, absl::FunctionRef<bool(Record&)> unwanted,
                absl::Time now);
  void RemoveOrphans(absl::Time now);

  // revalidation.cc
  void FollowState(absl::Time now);
  std::vector<Id> FindSuspects(const Impact& impact, const absl::flat_hash_set<PortId>& unsettled);
  bool FindOverlapping(const Impact& impact, std::vector<Id>& found) const;
  bool Revalidate(Record& record, absl::Time now);

  // rounds.cc
  static uint32_t PacketsOfConnection(const Flow& flow);
  void Harvest(Record& record, absl::Time now);
  void ReadTiersCounters(bool wait);
  void BeginHarvest(absl::Time now);
  void Collect(absl::Time now, absl::FunctionRef<void(Record&)> visit);
  void FollowConnection(Record& record, absl::Time now);
  void GiveUpIdle(absl::Span<const Id> needed, std::vector<Id>& idle) const;
  bool MayBeNeeded(const Record& record) const;
  void TakeBackConnections(absl::Time now);

  FairMutex& lock_;
  Workers& workers_;
  State& state_;
  std::shared_ptr<const Pipeline> pipeline_;
  std::optional<AheadFlows> retranslator_;  // With that pipeline.
  const TierList& tiers_;
  const NeedsNoFlow needs_no_flow_;
  const size_t most_ahead_;
  const Observer observer_;
  const std::function<void()> commit_counts_;
  Mover mover_;
  Placer placer_;
  Slab<Record> records_;
  SummaryTable summaries_;
  PortIndex by_port_;
  absl::flat_hash_set<Record*, ByMatch, ByMatch> by_match_;
  absl::btree_set<std::pair<DependencyKey, Record*>> by_dependency_;
  StageGraph<Record> stages_;
  absl::flat_hash_set<Record*> flattened_;

  // Of any flow's verdict, since the table was last empty.
  FlowKey rewritten_;
  bool learns_ = false;

  size_t ahead_ = 0;
  int publishing_ = 0;  // While any is, flows may follow an earlier pipeline.
  uint64_t revalidations_ = 0;
  absl::Time last_maintained_;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_FLOWS_FLOW_TABLE_H_
