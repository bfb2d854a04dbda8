// Tier: a place outside the daemon that runs flows.
//
// A tier runs a flow exactly as the `user` tier would, or refuses it. It makes no decisions: it
// never evicts or moves a flow, and holds each until told otherwise. Only the controller calls it,
// from one thread at a time.

#ifndef FLOWTIER_OFFLOAD_TIER_H_
#define FLOWTIER_OFFLOAD_TIER_H_

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "datapath/flow.h"

namespace flowtier {

class Tier {
 public:
  // A flow's place in a tier. Its life is: running, withdrawn, settled, destroyed. One that is
  // destroyed while running stays in the tier, which is how forwarding outlives the daemon.
  class Entry {
   public:
    virtual ~Entry() = default;

    // What it has carried since the last call.
    virtual Counts Harvest() = 0;

    // On return, it gets no newly arriving packet. Some may still be on their way through.
    virtual void Withdraw() = 0;

    // Whether those are through too, so that the next Harvest is the last.
    virtual bool Settled() const = 0;
  };

  virtual ~Tier() = default;

  virtual TierKind Kind() const = 0;

  // Whether it can run the flow, given room. If not, the message is one line for people. The
  // answer changes only when one of the flow's ports does.
  virtual absl::Status Accepts(const Flow& flow) const = 0;

  // Whether it could take another flow, and if not, why.
  virtual absl::Status HasRoom() const = 0;

  // Starts running a flow that it accepts. A failure is worth retrying later.
  virtual absl::StatusOr<std::unique_ptr<Entry>> Install(const Flow& flow) = 0;

  // The packets whose fate it has decided.
  virtual uint64_t Packets() const = 0;

  // Called a few times a second, after the entries have been harvested.
  virtual void Maintain() = 0;
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_TIER_H_
