// WholeTable: the writer's side of one whole table, which is a packed table of rules and another of
// outcomes.
//
// Entries are added and removed in the next generation, which no program sees until a port is given
// its number. A removed entry is unlinked a grace period after that, and freed after another. For
// one thread at a time.

#ifndef FLOWTIER_OFFLOAD_BPF_WHOLE_TABLE_H_
#define FLOWTIER_OFFLOAD_BPF_WHOLE_TABLE_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "datapath/model/rule.h"
#include "offload/bpf/maps.h"
#include "offload/bpf/table/packed_table.h"

namespace flowtier {

class WholeTable {
 public:
  using Id = uint32_t;  // Of an entry. They are kept low.

  enum class Ttl : uint8_t { kAny, kLasts, kExpires };

  static constexpr size_t kMostSubtables = PackedTable::kMostSubtables;

  // An empty table, in one of the programs' FT_WHOLE_TABLES places. Its entries stay there until
  // they are freed, however this process ends.
  WholeTable(BpfMaps& maps, const TableMemory& memory, uint32_t place);

  absl::StatusOr<Id> AddRule(const RuleSpec& rule, uint32_t action_class);
  std::optional<Id> FindRule(const RuleSpec& rule) const;
  size_t Rules() const { return rules_.Size(); }  // With those that are departing.
  uint32_t ClassOf(Id rule) const { return At(rule).value; }
  // The bits that any of its rules has matched on.
  const FlowKey& Matched() const { return matched_; }

  absl::StatusOr<Id> AddOutcome(const Match& guard, uint32_t action_class, Ttl ttl,
                                uint32_t first_step);

  // For an entry that no generation in use is too old to have: lets packets find and count it
  // without its record.
  void Settle(Id entry);
  // For a settled entry, which many packets meet. It needs the controller's lock.
  void CountPerCpu(Id entry);

  void Remove(Id entry);
  bool IsAlive(Id entry) const { return At(entry).died == kAlive; }
  void Unlink(Id entry) { TableOf(entry).Erase(records_.At(entry)); }
  void Free(Id entry) { records_.Free(records_.At(entry)); }

  // Closes the generation. False if that was the last.
  bool Advance() { return ++next_generation_ < kAlive - 1; }
  // What puts the last closed one in force at a port.
  ft_whole For(PortNumber port) const;

  Counts Read(Id entry) const { return memory_.Read(records_.At(entry)); }
  MapWord LocateCounts(Id entry) const { return memory_.arena.Locate(records_.At(entry)); }

  // See PackedTable.
  void Observe(Id outcome, uint64_t packets);
  void Reorder() { outcomes_.Reorder(); }
  bool Compact() { return rules_.Compact() || outcomes_.Compact(); }

 private:
  static constexpr uint32_t kAlive = UINT32_MAX;

  ft_record& At(Id entry) const { return memory_.Record(records_.At(entry)); }
  PackedTable& TableOf(Id entry) { return is_outcome_[entry] ? outcomes_ : rules_; }
  absl::StatusOr<Id> Add(PackedTable& table, const SubtableShape& shape, const TableEntry& entry);

  const TableMemory& memory_;
  const uint32_t place_;
  RecordPool records_{memory_};
  PackedTable rules_;
  PackedTable outcomes_;
  std::vector<bool> is_outcome_;  // By id.
  uint32_t next_generation_ = 1;
  FlowKey matched_;
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_BPF_WHOLE_TABLE_H_
