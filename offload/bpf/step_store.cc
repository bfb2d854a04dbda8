#include "offload/bpf/step_store.h"

#include <utility>

namespace flowtier {
namespace {

// An ft_encap or an ft_observer.
bool HasRecord(const ft_step& step) {
  return step.target == FT_TARGET_TUNNEL || step.target == FT_TARGET_SAMPLE;
}

}  // namespace

StepStore::List* StepStore::Hold(absl::Span<const ft_step> steps) {
  const absl::string_view bytes = BytesOf(steps);
  auto list = lists_.find(bytes);
  if (list == lists_.end()) {
    if (indices_.Available() < steps.size()) return nullptr;
    uint32_t next = 0;
    std::vector<uint32_t> records;  // From the last.
    size_t records_taken = 0;
    for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
      const uint32_t index = indices_.Take();
      ft_step& placed = array_[index] = *step;
      if (HasRecord(placed)) placed.index = records[records_taken++];
      if (placed.target == FT_TARGET_NONE) {
        records.push_back(index);
      } else {
        placed.next = std::exchange(next, index);
      }
    }
    list = lists_.emplace(bytes, Place{.first = next}).first;
  }
  ++list->second.holders;
  return &*list;
}

void StepStore::Release(List& list) {
  if (--list.second.holders > 0) return;
  for (uint32_t index = list.second.first; index != 0; index = array_[index].next) {
    indices_.Free(index);
    if (HasRecord(array_[index])) indices_.Free(array_[index].index);
  }
  lists_.erase(lists_.find(list.first));
}

}  // namespace flowtier
