// Prefilter: the writer's side of an ft_prefilter, which saves a search most of its probes when a
// table has many subtables. It may say yes wrongly, so nothing is taken out of it: once it is out
// of date, the table builds another. For one thread at a time.

#ifndef FLOWTIER_OFFLOAD_BPF_TABLE_PREFILTER_H_
#define FLOWTIER_OFFLOAD_BPF_TABLE_PREFILTER_H_

#include <cstdint>
#include <memory>
#include <optional>

#include "absl/types/span.h"
#include "offload/bpf/table/subtable.h"

namespace flowtier {

class Prefilter {
 public:
  // An empty one that suits these subtables, in their order. Unset if none would pay, or there is
  // no memory for it.
  static std::optional<Prefilter> Create(const TableMemory& memory,
                                         absl::Span<const std::unique_ptr<Subtable>> subtables);

  Arena::Block GetBlock() const { return block_; }

  // Zero for a subtable that leaves too many of the prefilter's bits open to be in it.
  uint16_t BitOf(const Subtable& subtable) const;
  // How many cells it marks for each of the subtable's entries, if that is in it.
  uint32_t MarksForEach(const Subtable& subtable) const;
  void Add(const Subtable& subtable, const FlowKey& key) const;

  ft_prefilter Describe(absl::Span<const ft_subtable> subtables) const;

 private:
  Prefilter(const TableMemory& memory, const FlowKey& mask)
      : memory_(&memory), mask_(mask), terms_(TermsOf(mask)) {}

  const TableMemory* memory_;
  FlowKey mask_;
  ft_terms terms_;
  Arena::Block block_;  // Of two cells in each word.
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_BPF_TABLE_PREFILTER_H_
