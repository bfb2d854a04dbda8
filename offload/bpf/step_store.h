// StepStore: the programs' array of steps, in which equal lists are shared. For one thread at a
// time.

#ifndef FLOWTIER_OFFLOAD_BPF_STEP_STORE_H_
#define FLOWTIER_OFFLOAD_BPF_STEP_STORE_H_

#include <cstdint>
#include <span>
#include <string>

#include "absl/container/node_hash_map.h"
#include "absl/types/span.h"
#include "bpf/layout.h"
#include "offload/bpf/base/shared_memory.h"

namespace flowtier {

class StepStore {
 public:
  struct Place {
    uint32_t first = 0;
    uint32_t holders = 0;
  };
  using List = std::pair<const std::string, Place>;  // With the steps' bytes.

  StepStore(std::span<ft_step> array, uint32_t first)
      : array_(array), indices_(first, array.size()) {}

  size_t Available() const { return indices_.Available(); }
  size_t Lists() const { return lists_.size(); }
  bool Has(absl::Span<const ft_step> steps) const { return lists_.contains(BytesOf(steps)); }

  // As EncodeSteps gives them. Null if there is no room.
  List* Hold(absl::Span<const ft_step> steps);
  // Once no program can be running it on this holder's behalf.
  void Release(List& list);

 private:
  static absl::string_view BytesOf(absl::Span<const ft_step> steps) {
    return {reinterpret_cast<const char*>(steps.data()), steps.size() * sizeof(ft_step)};
  }

  const std::span<ft_step> array_;
  Indices indices_;
  absl::node_hash_map<std::string, Place> lists_;
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_BPF_STEP_STORE_H_
