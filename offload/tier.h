// Tier: a place outside the daemon that runs flows.
//
// A tier runs a flow exactly as the `user` tier would, or refuses it. It makes no decisions: it
// never evicts or moves a flow, and holds each until told otherwise. Only the controller calls it,
// from one thread at a time.

#ifndef FLOWTIER_OFFLOAD_TIER_H_
#define FLOWTIER_OFFLOAD_TIER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "datapath/packet/packet.h"
#include "datapath/translate/flow.h"
#include "offload/port_state.h"
#include "offload/restart/flow_journal.h"
#include "offload/room.h"
#include "offload/tier_traits.h"

namespace flowtier {

class Pipeline;

class Tier {
 public:
  // A flow's place in a tier. Its life is: perhaps pending, running or failed, withdrawn, settled,
  // retired. One that is destroyed while running stays in the tier, which is how forwarding
  // outlives the daemon.
  class Entry {
   public:
    // Harvesting an idle entry should touch no more of the object than this.
    static constexpr size_t kHotBytes = 48;

    virtual ~Entry() = default;

    // Unset while pending, and OK while running. It changes only during calls to the tier.
    virtual std::optional<absl::Status> Outcome() const { return absl::OkStatus(); }

    // False if Harvest cannot tell whether it is in use.
    virtual bool HasCounters() const { return true; }

    // What it has carried since the last call.
    virtual Counts Harvest() = 0;
    // For a flow that learns: the place of its last packet in the order of ft_upcalls. Zero if it
    // has had none since the last call, or cannot tell.
    virtual uint64_t TakeLastArrival() { return 0; }
    // Hints that Harvest is about to be called. The second needs what the first has fetched.
    virtual void Prefetch() const {}
    virtual void PrefetchFurther() const {}

    // Called once a round. If another kind of entry would now suit the flow's traffic better, it
    // returns one, which is running.
    virtual std::unique_ptr<Entry> Replacement(const Flow& /*flow*/) { return nullptr; }

    // Stops it, perhaps in the background.
    virtual void Withdraw() = 0;

    // For a withdrawn entry that the rules now contradict. After this and AwaitWithdrawals, it gets
    // no newly arriving packet. Some may still be on their way through.
    virtual void Invalidate() {}

    // Whether those are through too, so that the next Harvest is the last.
    virtual bool Settled() const = 0;

    // Call it once that last count has been committed.
    void Retire() { Note().Close(); }

    // From now on, its packets count for this flow's rules.
    void Reattribute(const Flow& flow) { Note().SetRules(flow); }

   private:
    virtual FlowNote& Note() = 0;
  };

  // An entry that an earlier daemon left.
  struct RecoveredEntry {
    FlowNote note;
    FlowPtr flow;  // What its packets get now. Null if they differ, or it has been withdrawn.

    std::unique_ptr<Entry> entry;  // In place of the note, which it takes.
    bool runs = false;             // It does just as `flow` says. Any other is to be withdrawn.
  };

  virtual ~Tier() = default;

  virtual TierKind Kind() const = 0;
  const TierTraits& Traits() const { return TraitsOf(Kind()); }

  // Why it can take no flow at all at present, or nothing.
  virtual std::string Unavailable() const { return ""; }

  // Whether it can run the flow, given room. If not, the message is one line for people. The
  // answer changes only when one of the flow's ports does, or as SetPipeline says.
  virtual absl::Status Accepts(const Flow& flow) const = 0;

  // What kind of frame it is, if the tier leaves it to the workers although it has the flow.
  // `packet` has been parsed into `key`.
  virtual std::optional<std::string> WhyPassedDown(const Packet& /*packet*/, const FlowKey& /*key*/,
                                                   const Flow& /*flow*/) const {
    return std::nullopt;
  }

  // What adds the bits that it must match on to the masks of this port's flows. Null if none are.
  virtual MaskRefiner RefinerFor(const PortState& /*port*/) const { return nullptr; }

  // Of the place that would hold a flow from this port.
  virtual Room RoomFor(PortId ingress) const = 0;

  // Whether that has room for this flow. If not, ResourceExhausted says why.
  virtual absl::Status HasRoom(const Flow& flow) const = 0;

  // Starts running a flow that it accepts. A failure, here or as the entry's outcome, is worth
  // retrying: never if it is Unimplemented, once there is room if ResourceExhausted, or else later.
  virtual absl::StatusOr<std::unique_ptr<Entry>> Install(const FlowPtr& flow) = 0;

  // Called once, before any Install, with all that earlier daemons left here. It fills in their
  // entries, and removes from the ports whatever else of its kind it finds.
  virtual void Inherit(absl::Span<RecoveredEntry* const> /*recovered*/, absl::Time /*now*/) {}

  // Called a few times a second, after the entries have been harvested.
  virtual void Maintain(absl::Time /*now*/) {}

  // Called when some port has changed, once the flows that it rules out have been withdrawn.
  virtual void PortsChanged() {}

  // Called with each new pipeline, the first before Inherit. It must live until the next call.
  // Returns the ports whose flows must be placed again, because the tier's answers about them rest
  // on rules that are not the flows' own.
  virtual std::vector<PortId> SetPipeline(const Pipeline& /*pipeline*/) { return {}; }

  // The rest is for a tier that works in the background.

  // Brings the entries' outcomes up to date.
  virtual void Poll(absl::Time /*now*/) {}

  // Brings their counts up to date: soon, or with `wait` by the time that it returns. Any thread
  // may call it.
  virtual void ReadCounters(bool /*wait*/) {}

  // Whether it may be in a driver, holding the lock that all requests about devices need.
  virtual bool Busy() const { return false; }

  // Any thread may call these two, at any time. The first waits for the invalidated entries,
  // and fails if one could not be removed.
  virtual absl::Status AwaitWithdrawals() { return absl::OkStatus(); }
  virtual void AwaitSettling() {}
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_TIER_H_
