// StageStore: the programs' arrays of stages and of those stages' masks. For one thread at a time.

#ifndef FLOWTIER_OFFLOAD_BPF_STAGE_STORE_H_
#define FLOWTIER_OFFLOAD_BPF_STAGE_STORE_H_

#include <cstdint>

#include "absl/container/flat_hash_map.h"
#include "datapath/translate/stage.h"
#include "offload/bpf/maps.h"
#include "offload/bpf/shared_memory.h"
#include "offload/bpf/step_store.h"

namespace flowtier {

class StageStore {
 public:
  // Both must outlive it.
  StageStore(BpfMaps& maps, StepStore& steps)
      : maps_(maps),
        steps_(steps),
        stage_indices_(1, maps.stages.size()),
        mask_indices_(0, maps.stage_masks.size()) {}

  // Whether it can take one more flow's own stage, next stage and mask.
  bool HasRoom() const { return stage_indices_.Available() >= 2 && mask_indices_.Available() > 0; }

  // Whether under a quarter of either array is free.
  bool IsCrowded() const {
    return stage_indices_.Available() < maps_.stages.size() / 4 ||
           mask_indices_.Available() < maps_.stage_masks.size() / 4;
  }

  // Each returns an index. For a stage it is zero if the steps have no room for its buckets.
  uint32_t Hold(const StagePtr& stage);
  uint32_t Hold(const FlowKey& mask);

  // Once no program can be using it on this holder's behalf.
  void Release(const Stage& stage);
  void Release(const FlowKey& mask);

  // Of one that is held.
  uint32_t IndexOf(const Stage& stage) const { return stages_.at(&stage).index; }

 private:
  struct HeldStage {
    StagePtr stage;
    uint32_t index = 0;
    uint32_t holders = 0;
    StepStore::List* candidates = nullptr;
  };
  struct HeldMask {
    uint32_t index = 0;
    uint32_t holders = 0;
  };

  BpfMaps& maps_;
  StepStore& steps_;
  Indices stage_indices_;
  Indices mask_indices_;
  absl::flat_hash_map<const Stage*, HeldStage> stages_;
  absl::flat_hash_map<FlowKey, HeldMask> masks_;
};

ft_mask EncodeMask(const FlowKey& mask);

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_BPF_STAGE_STORE_H_
