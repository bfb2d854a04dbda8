// StageStore: the programs' array of stages. For one thread at a time.

#ifndef FLOWTIER_OFFLOAD_BPF_STAGE_STORE_H_
#define FLOWTIER_OFFLOAD_BPF_STAGE_STORE_H_

#include <cstdint>

#include "absl/container/flat_hash_map.h"
#include "datapath/translate/stage.h"
#include "offload/bpf/base/shared_memory.h"
#include "offload/bpf/maps.h"
#include "offload/bpf/step_store.h"

namespace flowtier {

class StageStore {
 public:
  // Both must outlive it.
  StageStore(BpfMaps& maps, StepStore& steps)
      : maps_(maps), steps_(steps), stage_indices_(1, maps.stages.size()) {}

  // Whether it can take one more flow's own stage and next stage.
  bool HasRoom() const { return stage_indices_.Available() >= 2; }

  // Whether under a quarter of it is free.
  bool IsCrowded() const { return stage_indices_.Available() < maps_.stages.size() / 4; }

  // Returns its index, which is zero if the steps have no room for its buckets.
  uint32_t Hold(const StagePtr& stage);

  // Once no program can be using it on this holder's behalf.
  void Release(const Stage& stage);

  // Of one that is held.
  uint32_t IndexOf(const Stage& stage) const { return stages_.at(&stage).index; }

 private:
  struct HeldStage {
    StagePtr stage;
    uint32_t index = 0;
    uint32_t holders = 0;
    StepStore::List* candidates = nullptr;
  };

  BpfMaps& maps_;
  StepStore& steps_;
  Indices stage_indices_;
  absl::flat_hash_map<const Stage*, HeldStage> stages_;
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_BPF_STAGE_STORE_H_
