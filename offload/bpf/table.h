// BpfTable: the flows that the XDP and tc programs run, in a packed table for each port and stage.
//
// One store links a flow in, one store unlinks it, and it keeps its record, steps and stages until
// a grace period later. For one thread at a time.

#ifndef FLOWTIER_OFFLOAD_BPF_TABLE_H_
#define FLOWTIER_OFFLOAD_BPF_TABLE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/container/node_hash_map.h"
#include "offload/bpf/base/grace_periods.h"
#include "offload/bpf/maps.h"
#include "offload/bpf/stage_store.h"
#include "offload/bpf/step_store.h"
#include "offload/bpf/table/packed_table.h"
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
                                                      uint8_t hooks);

  // Puts the busiest masks and flows first, and guesses at each port's next step, going by the
  // harvests since the last call.
  void Reorder();
  // Does some of the work that fits the memory to the flows. Call it once a round, until it is
  // false.
  bool Compact();

  // Whole tables share these.
  const TableMemory& Memory() const { return memory_; }
  StepStore& Steps() { return steps_; }

 private:
  class Entry;

  // A flow is its port's, or its stage's if that is not the first.
  using Owner = std::pair<PortId, const Stage*>;
  static Owner OwnerOf(const Flow& flow) { return {flow.InPort(), flow.verdict.OwnStage()}; }

  struct Flows {
    Flows(const TableMemory& memory, Address& published) : table(memory, published) {}

    PackedTable table;
    Majority first_steps;
    size_t last_size = 0;  // At the end of a round.
  };

  // What a flow keeps from being reused.
  struct Holdings {
    const Stage* own_stage = nullptr;
    const Stage* next_stage = nullptr;
    StepStore::List* steps = nullptr;
    Address record = 0;
  };

  absl::StatusOr<std::unique_ptr<Tier::Entry>> Add(const Flow& flow, TierKind tier, uint8_t hooks,
                                                   bool per_cpu);
  // Fills in the entry's value and data.
  absl::Status Hold(const Flow& flow, uint8_t hooks, Holdings& held, TableEntry& entry);
  void Release(const Holdings& held);
  Flows& FlowsOf(Owner owner);
  void Changed(Owner owner, const Flows& flows);
  void SetLikelyStep(Owner owner, uint32_t step);

  BpfMaps& maps_;
  GracePeriods& grace_;
  FlowJournal& journal_;
  const int masks_per_port_;
  Arena arena_;
  CpuCounters cpu_counters_;
  const TableMemory memory_;
  RecordPool records_{memory_};
  StepStore steps_;
  StageStore stages_{maps_, steps_};
  uint32_t running_ = 0;
  uint32_t entries_ = 0;                     // Those, and the withdrawn ones.
  absl::node_hash_map<Owner, Flows> flows_;  // None is empty.
  absl::flat_hash_set<Owner> changed_;
  std::optional<std::vector<Owner>> to_compact_;  // In this round.
  const absl::Status full_;
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_BPF_TABLE_H_
