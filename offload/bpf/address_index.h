// AddressIndex: the writer's side of a whole table's ft_address_index, which bpf/address_index.h
// searches. Rules are named by the lines of their entries. For one thread at a time.

#ifndef FLOWTIER_OFFLOAD_BPF_ADDRESS_INDEX_H_
#define FLOWTIER_OFFLOAD_BPF_ADDRESS_INDEX_H_

#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "datapath/model/key.h"
#include "offload/bpf/whole_lines.h"

namespace flowtier {

class AddressIndex {
 public:
  // What an address index's rules have in common.
  struct Kind {
    uint32_t subtable;
    uint32_t action_class;
    uint64_t first_word;

    friend bool operator==(const Kind&, const Kind&) = default;
    template <typename H>
    friend H AbslHashValue(H hash, const Kind& kind) {
      return H::combine(std::move(hash), kind.subtable, kind.action_class, kind.first_word);
    }
  };

  static Kind KindOf(const ft_whole_entry& rule) {
    return {rule.subtable, rule.value, rule.key[0]};
  }
  // Whether all that it has beyond the first word lies in one IPv4 address.
  static bool Suits(const FlowKey& mask);
  static size_t LinesFor(size_t members);

  // It indexes no rule until Start.
  AddressIndex(ft_address_index& header, const WholeLines& lines, uint64_t seed)
      : header_(header), lines_(lines), seed_(seed) {}

  // With LinesFor(members) of its own, which come after all entries.
  void Start(const Kind& kind, const FlowKey& mask, size_t members, uint32_t first_line);
  bool Exists() const { return !slots_.empty(); }

  // Does nothing if the rule is of another kind, or its line of slots is full.
  void AddToIndex(uint32_t rule, absl::FunctionRef<void(MapWord)> note);

  // These three accept any entry. A closed slot may still count for a grace period.
  void Close(uint32_t rule);
  void Free(uint32_t rule);
  Counts Read(uint32_t rule) const;

 private:
  uint32_t SlotOf(uint32_t rule) const { return Exists() ? slots_[rule] : 0; }
  __be32& Address(uint32_t slot) const;
  uint32_t& PackedCounter(uint32_t slot) const;
  uint32_t& Owner(uint32_t slot) const;

  ft_address_index& header_;
  const WholeLines& lines_;
  const uint64_t seed_;
  std::vector<uint32_t> slots_;  // By rule, or zero.
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_BPF_ADDRESS_INDEX_H_
