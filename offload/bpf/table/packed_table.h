// PackedTable: the writer's side of one ft_packed_table. Reading an entry's counts takes no system
// call, nor does writing one, unless the arena must grow. An insert moves only a few entries for a
// resizing, and Compact does the rest.
//
// An entry is named by its record, which the caller allocates, and frees a grace period after
// erasing it. A table without entries holds no memory. For one thread at a time.

#ifndef FLOWTIER_OFFLOAD_BPF_TABLE_PACKED_TABLE_H_
#define FLOWTIER_OFFLOAD_BPF_TABLE_PACKED_TABLE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "offload/bpf/table/majority.h"
#include "offload/bpf/table/prefilter.h"
#include "offload/bpf/table/subtable.h"

namespace flowtier {

class PackedTable {
 public:
  // Whether one subtable's entries beat another's.
  using Precedence = bool (*)(const SubtableShape&, const SubtableShape&);

  static constexpr size_t kMostSubtables = FT_MOST_SUBTABLES / 2 - 1;

  // It keeps its address in `published`. With no precedence, entries that overlap must agree, and
  // the busiest are tried first.
  PackedTable(const TableMemory& memory, Address& published, Precedence precedence = nullptr)
      : memory_(memory), published_(published), precedence_(precedence) {}

  absl::Span<const std::unique_ptr<Subtable>> Subtables() const { return subtables_; }
  size_t Size() const { return size_; }
  bool Empty() const { return size_ == 0; }

  // Entries with the same key may be found in any order. It starts frozen.
  absl::Status Insert(const SubtableShape& shape, const TableEntry& entry, Address record);
  // The same for a record with generations, which joins any other versions of its key.
  absl::Status InsertVersion(const SubtableShape& shape, const TableEntry& entry, Address record);
  void Erase(Address record);

  // The record of the newest version, or zero.
  Address Find(const SubtableShape& shape, const FlowKey& key) const;

  // See Subtable. A version must be frozen for as long as programs may be in a generation that
  // lacks it.
  void Freeze(Address record);
  void Thaw(Address record) { SubtableOf(record).Thaw(record); }
  void CountPerCpu(Address record) { SubtableOf(record).CountPerCpu(record); }

  // For a table without precedence. Reorder goes by what it has been told since the last call. It
  // also has an entry that has most of the packets compared before any hashing, if that counts for
  // each processor and has no action data.
  void Observe(Address record, uint64_t packets);
  void Reorder();

  // Does some of the work that fits the table to its contents. False if there was none.
  bool Compact();

 private:
  struct Cursor {
    size_t subtable = 0;
    uint32_t bucket = 0;
  };

  Subtable* FindSubtable(const SubtableShape& shape) const;
  Subtable& SubtableOf(Address record) const;
  // The entry's subtable, ready for it.
  absl::StatusOr<Subtable*> Prepare(const SubtableShape& shape, const TableEntry& entry);
  void Remove(const Subtable& empty);
  void Added(Subtable& subtable, const FlowKey& key);
  bool Move(Subtable& subtable, uint32_t buckets);
  bool BuildPrefilter();
  void Discard(std::optional<Prefilter>& prefilter);
  // Has the programs search the table as it now is.
  absl::Status Republish();
  size_t FirstFiltered() const;
  uint32_t Describe(ft_packed_table& table) const;

  const TableMemory& memory_;
  Address& published_;
  const Precedence precedence_;
  std::vector<std::unique_ptr<Subtable>> subtables_;  // In the order of the search.
  size_t size_ = 0;                                   // Records.

  Arena::Block block_;                 // What the programs have,
  bool outdated_ = false;              // which lacks a change,
  std::vector<Arena::Block> retired_;  // and may still lead to these.

  Majority busiest_;
  Address preferred_ = 0;

  std::optional<Prefilter> prefilter_;
  std::optional<Prefilter> next_prefilter_;
  size_t first_filtered_ = 0;  // As the programs have it.
  Cursor built_;               // How far that has come.
  size_t changes_ = 0;         // Keys added or erased, since the prefilter was chosen.
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_BPF_TABLE_PACKED_TABLE_H_
