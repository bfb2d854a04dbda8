// Model: a switch with one NIC, a BPF table and `user`, on a simulated clock. A strategy moves its
// flows. The NIC adds and deletes one flow at a time, deletions first, and its counters lag.

#ifndef FLOWTIER_CONTROLLER_PLACEMENT_SIMULATION_MODEL_H_
#define FLOWTIER_CONTROLLER_PLACEMENT_SIMULATION_MODEL_H_

#include <cstdint>
#include <deque>
#include <vector>

#include "absl/types/span.h"
#include "controller/placement/policy.h"

namespace flowtier::simulation {

struct Hardware {
  size_t nic_flows = 1000;
  size_t bpf_flows = 2000;
  float insertion_seconds = 100e-6;  // A deletion takes half of it.
  float lag_seconds = 1;             // Between the updates of its counters.
};

struct Score {
  double hw = 0;  // Packets.
  double bpf = 0;
  double user = 0;
  uint64_t moves = 0;  // Into the NIC.

  double Total() const { return hw + bpf + user; }
};

class Model {
 public:
  struct Flow {
    bool exists = false;
    TierKind tier = TierKind::kUser;
    bool queued = false;      // For the NIC.
    bool entered = false;     // It went into the NIC in this round.
    uint8_t idle_rounds = 0;  // As far as the controller can tell.
    uint32_t seen = 0;        // Packets that the controller has learnt of in this round.
    uint32_t unreported = 0;
  };

  class Strategy {
   public:
    virtual ~Strategy() = default;
    virtual void OnNewFlow(Model& model, uint32_t flow) = 0;
    virtual void OnRound(Model& model) = 0;
  };

  explicit Model(Hardware hardware) : hardware_(hardware) {}

  // Carries one round's packets, and then lets the strategy act.
  void Run(absl::Span<const uint32_t> packets, Strategy& strategy, Score& score);

  const std::vector<Flow>& Flows() const { return flows_; }
  int Rounds() const { return rounds_; }
  // Of `hw` or `xdp`.
  Room RoomIn(TierKind tier) const;
  // There must be room.
  void Send(uint32_t flow, TierKind to);

 private:
  void Put(Flow& flow, TierKind tier);
  void RunNic(absl::Span<const uint32_t> packets, Score& score);
  void Carry(Flow& flow, uint32_t packets, Score& score) const;

  const Hardware hardware_;
  std::vector<Flow> flows_;
  std::deque<uint32_t> queue_;
  size_t in_nic_ = 0;
  size_t in_bpf_ = 0;
  double nic_owes_ = 0;  // Seconds of work before its next insertion.
  int rounds_ = 0;
};

}  // namespace flowtier::simulation

#endif  // FLOWTIER_CONTROLLER_PLACEMENT_SIMULATION_MODEL_H_
