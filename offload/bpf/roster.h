// Roster: the writer's side of a whole table's ft_roster, which bpf/roster.h searches. Rules are
// named by the lines of their entries. For one thread at a time.

#ifndef FLOWTIER_OFFLOAD_BPF_ROSTER_H_
#define FLOWTIER_OFFLOAD_BPF_ROSTER_H_

#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "datapath/model/key.h"
#include "offload/bpf/whole_lines.h"

namespace flowtier {

class Roster {
 public:
  // What a roster's rules have in common.
  struct Kind {
    uint32_t level;
    uint32_t action_class;
    uint64_t first_word;

    friend bool operator==(const Kind&, const Kind&) = default;
    template <typename H>
    friend H AbslHashValue(H hash, const Kind& kind) {
      return H::combine(std::move(hash), kind.level, kind.action_class, kind.first_word);
    }
  };

  static Kind KindOf(const ft_whole_entry& rule) { return {rule.level, rule.value, rule.key[0]}; }
  // Whether all that it has beyond the first word lies in one IPv4 address.
  static bool Suits(const FlowKey& mask);
  static size_t LinesFor(size_t members);

  // It seats no rule until Start.
  Roster(ft_roster& header, const WholeLines& lines, uint64_t seed)
      : header_(header), lines_(lines), seed_(seed) {}

  // With LinesFor(members) of its own, which come after all entries.
  void Start(const Kind& kind, const FlowKey& mask, size_t members, uint32_t first_line);
  bool Exists() const { return !seats_.empty(); }

  // Does nothing if the rule is of another kind, or its line of seats is full.
  void Seat(uint32_t rule, absl::FunctionRef<void(MapWord)> note);

  // These three accept any entry. A closed seat may still count for a grace period.
  void Close(uint32_t rule);
  void Free(uint32_t rule);
  Counts Read(uint32_t rule) const;

 private:
  uint32_t SeatOf(uint32_t rule) const { return Exists() ? seats_[rule] : 0; }
  __be32& Address(uint32_t seat) const;
  uint32_t& Slate(uint32_t seat) const;
  uint32_t& Owner(uint32_t seat) const;

  ft_roster& header_;
  const WholeLines& lines_;
  const uint64_t seed_;
  std::vector<uint32_t> seats_;  // By rule, or zero.
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_BPF_ROSTER_H_
