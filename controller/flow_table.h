// FlowTable: every flow in the switch, and its life. For one thread at a time.
//
//   a worker's miss -> in `user` <-> in a kernel tier
//                          |               |
//                          v               v
//                        gone  <------  draining    (idle, or no longer what the rules say)
//
// A slow tier's entry is pending at first. Meanwhile the flow stays where it is, or goes to the
// best tier that can take it at once.
//
// A flow counts packets in several places at once: each worker's copy, its entry in a tier, and
// entries that are draining. Each is harvested into the ledger by difference until its count is
// final, which keeps rule counters exact across moves.

#ifndef FLOWTIER_CONTROLLER_FLOW_TABLE_H_
#define FLOWTIER_CONTROLLER_FLOW_TABLE_H_

#include <functional>
#include <memory>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "absl/time/time.h"
#include "controller/impact.h"
#include "controller/placement.h"
#include "datapath/user/workers.h"

namespace flowtier {

struct FlowStatus {
  FlowPtr flow;
  TierKind tier = TierKind::kUser;
  Failures failures;
  Counts counts;
  absl::Time last_used;
};

class FlowTable {
 public:
  static constexpr absl::Duration kIdleTimeout = absl::Seconds(10);

  // Told of each flow that has changed tier or, with `gone`, has been removed.
  using Observer = std::function<void(const FlowStatus&, bool gone)>;

  FlowTable(Workers& workers, const Placement& placement, Observer observer)
      : workers_(workers), placement_(placement), observer_(std::move(observer)) {}
  // Leaves the kernel tiers as they are.
  ~FlowTable();

  // Takes the flows that the workers have made, and places them.
  void Adopt(absl::Time now);

  // Puts a new pipeline in force. On return, every flow that it contradicts has been withdrawn.
  void Publish(const std::shared_ptr<const Pipeline>& pipeline, const Impact& impact,
               absl::Time now);

  // Moves the flows whose pending entries have begun to run.
  void Poll(absl::Time now);

  // Brings the ledger up to date.
  void Harvest(absl::Time now);

  // Harvests, removes idle flows, and moves those that were waiting for room.
  void Maintain(absl::Time now);

  size_t FlowsIn(TierKind tier) const { return flows_in_[static_cast<size_t>(tier)]; }
  void ForEach(absl::FunctionRef<void(const FlowStatus&)> visit) const;

 private:
  struct Copy {
    std::unique_ptr<CachedFlow> cached;
    Counts harvested;
  };

  struct Pending {
    TierKind tier;
    std::unique_ptr<Tier::Entry> entry;
  };

  struct Record : FlowStatus {
    absl::InlinedVector<Copy, 1> copies;
    std::unique_ptr<Tier::Entry> entry;  // Null in `user`.
    std::vector<Pending> pending;
    absl::Time copies_used;
    absl::Time last_packet;  // Unlike last_used, only by what has been counted.
    std::optional<absl::Time> retry_at;
    absl::Duration retry_pause = absl::Seconds(1);
    bool wants_move = true;
  };

  struct Draining {
    FlowPtr flow;
    std::unique_ptr<Tier::Entry> entry;
  };

  // Records are found by their flow's mask and masked key.
  struct ByMatch {
    using is_transparent = void;
    static const Flow& Of(const Flow& flow) { return flow; }
    static const Flow& Of(const std::unique_ptr<Record>& record) { return *record->flow; }

    size_t operator()(const auto& a) const {
      return absl::HashOf(Of(a).mask.get(), Of(a).key & *Of(a).mask);
    }
    bool operator()(const auto& a, const auto& b) const {
      return Of(a).mask == Of(b).mask && Of(a).key.Agrees(Of(b).key, *Of(a).mask);
    }
  };

  Record& Add(std::unique_ptr<CachedFlow> cached, absl::Time now);
  void Harvest(Record& record, absl::Time now);
  void Credit(const Flow& flow, Counts counts);
  bool Revalidate(Record& record, const Pipeline& pipeline, absl::Time now);
  void Place(Record& record);
  void Move(Record& record, TierKind tier, std::unique_ptr<Tier::Entry> entry);
  void Resolve(Record& record);
  void Drain(Record& record, std::unique_ptr<Tier::Entry> entry);
  void DropPending(Record& record, absl::FunctionRef<bool(TierKind)> unwanted);
  bool LeaveIfFailed(Record& record);
  static bool MayRetry(Record& record, const absl::Status& failure, absl::Time now);
  void Collect(absl::Time now);
  void EvictCopies(absl::Span<Record* const> records, absl::Time now);
  void Remove(absl::Span<Record* const> records, absl::Time now);

  Workers& workers_;
  const Placement& placement_;
  const Observer observer_;
  absl::flat_hash_set<std::unique_ptr<Record>, ByMatch, ByMatch> records_;
  absl::flat_hash_set<Record*> with_pending_;
  std::vector<Draining> draining_;
  std::array<size_t, kAllTiers.size() + 1> flows_in_{};
  absl::Time last_maintained_;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_FLOW_TABLE_H_
