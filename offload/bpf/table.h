// BpfTable: the writer's side of the flow table that the XDP and tc programs read.
//
// It lives in mapped arrays, so writing a flow or reading its counters takes no system call. A flow
// is one slot in a hash chain. One store links it in, one store unlinks it, and it keeps its
// slot, steps and mask until a grace period later. For one thread at a time.

#ifndef FLOWTIER_OFFLOAD_BPF_TABLE_H_
#define FLOWTIER_OFFLOAD_BPF_TABLE_H_

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "absl/types/span.h"
#include "offload/bpf/grace_periods.h"
#include "offload/bpf/maps.h"
#include "offload/bpf/stage_store.h"
#include "offload/bpf/step_store.h"
#include "offload/tier.h"

namespace flowtier {

class BpfTable {
 public:
  // All must outlive the table, and the table its entries.
  BpfTable(BpfMaps& maps, GracePeriods& grace, FlowJournal& journal,
           int masks_per_port = FT_MAX_MASKS);

  Room GetRoom() const;
  absl::Status HasRoom(const Flow& flow) const;
  absl::StatusOr<std::unique_ptr<Tier::Entry>> Insert(const Flow& flow, TierKind tier,
                                                      std::vector<ft_step> steps);

  // Puts the busiest masks first, and guesses at each port's next step and each stage's flow, going
  // by recent harvests.
  void SortMasks();

  StepStore& Steps() { return steps_; }

 private:
  class Entry;

  // At what the next packet will find.
  struct Guess {
    uint32_t first_step = 0;
    uint32_t slot = FT_NO_SLOT;  // Only of a running flow that has to do with stages.

    friend bool operator==(Guess, Guess) = default;
  };

  struct MaskSlot {
    std::shared_ptr<const FlowKey> mask;  // Null if the slot is free.
    uint32_t running = 0;                 // Flows.
    uint32_t holders = 0;                 // Those, and the withdrawn ones.
    uint64_t recent_packets = 0;
    Guess likely;
    uint64_t lead = 0;  // Of that over all others, in this round's packets.

    void Count(Guess candidate, uint64_t packets);
  };
  using MaskSlots = std::array<MaskSlot, FT_MAX_MASKS + 1>;

  // Whose masks a flow is looked up by: its port's, or those of its stage if that is not the first.
  using Owner = std::pair<PortId, const Stage*>;
  static Owner OwnerOf(const Flow& flow) { return {flow.InPort(), flow.verdict.OwnStage()}; }

  // The stages that a flow belongs to and leads to.
  struct Stages {
    const Stage* own;
    const Stage* next;
  };

  // There is always one, since a slot keeps its mask counted in the MaskPool.
  uint32_t MaskId(const Flow& flow);
  uint32_t Bucket(const FlowKey& masked, const FlowKey& mask, uint32_t mask_id) const;
  ft_flow& Follow(uint32_t bucket, ft_link link) const { return maps_.flows[bucket + link - 1]; }
  void ForEachCounter(ft_flow& record, auto visit) const;
  // Null if the chain is as long as it may be.
  ft_link* EndOfChain(uint32_t bucket) const;
  // Zero if none is within reach.
  ft_link NearestFreeSlot(uint32_t bucket) const;
  void HoldMask(const Flow& flow, uint32_t id, Guess likely);
  void ReleaseMask(Owner owner, MaskSlot& slot);
  void PublishOrder(Owner owner);
  absl::StatusOr<Stages> HoldStages(const Flow& flow);
  void Release(Stages stages);

  BpfMaps& maps_;
  GracePeriods& grace_;
  FlowJournal& journal_;
  const int masks_per_port_;
  std::vector<bool> taken_;  // By slot.
  Indices per_cpu_slots_;
  StepStore steps_;
  StageStore stages_{maps_, steps_};
  uint32_t running_ = 0;
  uint32_t records_ = 0;  // Those, and the withdrawn ones.
  absl::node_hash_map<Owner, MaskSlots> masks_;
  const absl::Status full_;
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_BPF_TABLE_H_
