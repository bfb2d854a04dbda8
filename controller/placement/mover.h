// Mover: takes flows from tier to tier, adding before it removes. For one thread at a time.
//
// A slow tier's entry is pending at first. Meanwhile the flow stays where it is, or goes to the
// best tier that can take it at once. An entry that has been withdrawn drains: it is harvested into
// the counters until its count is final, which keeps rule counters exact across moves.

#ifndef FLOWTIER_CONTROLLER_PLACEMENT_MOVER_H_
#define FLOWTIER_CONTROLLER_PLACEMENT_MOVER_H_

#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "controller/placement/placed_flow.h"
#include "datapath/translate/counters.h"
#include "offload/tier_list.h"

namespace flowtier {

struct TierTraffic {
  uint64_t flows = 0;
  uint64_t moves_in = 0;
  uint64_t moves_out = 0;
};

class Mover {
 public:
  // Told of each flow that has changed tier.
  using Observer = std::function<void(const PlacedFlow&)>;

  // Told of a withdrawn entry's last packet; see Tier::Entry::TakeLastArrival.
  using LastPacket = std::function<void(const Flow&, uint64_t arrival)>;

  Mover(const TierList& tiers, Counters& counters, ConnectionTable& connections, Observer observer,
        LastPacket last_packet)
      : tiers_(tiers),
        counters_(counters),
        connections_(connections),
        observer_(std::move(observer)),
        last_packet_(std::move(last_packet)) {}

  // A flow starts in `user`, and must stay at its address until it has been released.
  void Admit(PlacedFlow& flow);
  void Release(PlacedFlow& flow);

  // Withdraws its entry, whose last counts go to the rules that the flow has now.
  void ReturnToUser(PlacedFlow& flow);

  // Puts the flow in the best tier that accepts it, has not failed it and admits it at once.
  void Place(PlacedFlow& flow) { Place(flow, TierKind::kUser); }

  // Carries out a round's moves, in order, each as soon as its tier has room. Forgets any of the
  // last round's that are still waiting.
  void Execute(std::vector<std::pair<PlacedFlow*, TierKind>> moves);

  // Moves the flows whose pending entries have begun to run, and those that this makes room for.
  void Poll(absl::Time now);

  // See Tier::Entry::Replacement.
  void ReplaceEntry(PlacedFlow& flow);

  // Returns whether the flow's entry had stopped running, in which case it needs placing again.
  bool LeaveIfFailed(PlacedFlow& flow);

  // Returns what the flow's entries have carried since the last call. What its former entries have
  // is in the counters already, and goes straight to its counts.
  static Counts Harvest(PlacedFlow& flow);
  // Harvests the draining entry whose turn it is, if there is any.
  void HarvestNextDraining();
  size_t CountDraining() const { return draining_.size(); }
  // Those whose last counts have been harvested. Retire them once those have been committed.
  std::vector<std::unique_ptr<Tier::Entry>> TakeDrained() { return std::exchange(drained_, {}); }

  // For entries of an earlier daemon: one that runs a flow which is in `user`, and one that is to
  // go. That must run until this daemon is the one that gets its misses, and then
  // WithdrawDismissed.
  void Adopt(PlacedFlow& flow, TierKind tier, std::unique_ptr<Tier::Entry> entry);
  void Dismiss(FlowPtr flow, std::unique_ptr<Tier::Entry> entry);
  void WithdrawDismissed();

  // Has AwaitWithdrawals wait for the draining entries whose flows are `stale`.
  void Invalidate(absl::FunctionRef<bool(const Flow&)> stale);

  // Tells a flattened flow's connections that their packets go past the tracker. False if one has
  // changed. Installing a flow does this.
  bool Offload(const Flow& flow);

  // Visits the flows of the entries that are draining.
  void ForEachDraining(absl::FunctionRef<void(const Flow&)> visit) const {
    for (const Draining& draining : draining_) visit(*draining.flow);
  }

  // Whether no entry is draining and no move is waiting.
  bool Still() const { return draining_.empty() && waiting_.empty() && with_pending_.empty(); }

  const TierTraffic& Traffic(TierKind tier) const { return traffic_[tier]; }

 private:
  struct Draining {
    FlowPtr flow;
    std::unique_ptr<Tier::Entry> entry;
    std::shared_ptr<Counts> flow_counts;  // The flow's `drained`, if it has one.
  };

  void Place(PlacedFlow& flow, TierKind planned);
  absl::StatusOr<std::unique_ptr<Tier::Entry>> Install(PlacedFlow& flow, Tier& tier, bool planned);
  bool TryMove(PlacedFlow& flow, TierKind to);
  void TryWaitingMoves();
  void Switch(PlacedFlow& flow, TierKind tier, std::unique_ptr<Tier::Entry> entry);
  void Resolve(PlacedFlow& flow);
  void Drain(PlacedFlow& flow, std::unique_ptr<Tier::Entry> entry);
  void DropPending(PlacedFlow& flow, absl::FunctionRef<bool(TierKind)> unwanted);
  void Credit(const Flow& flow, Counts counts);

  const TierList& tiers_;
  Counters& counters_;
  ConnectionTable& connections_;
  const Observer observer_;
  const LastPacket last_packet_;
  absl::flat_hash_set<PlacedFlow*> with_pending_;
  std::vector<std::pair<PlacedFlow*, TierKind>> waiting_;
  std::deque<Draining> draining_;
  std::vector<std::unique_ptr<Tier::Entry>> drained_;
  std::vector<Tier::Entry*> dismissed_;
  PerTier<TierTraffic> traffic_;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_PLACEMENT_MOVER_H_
