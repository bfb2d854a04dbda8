// The records of packed tables' entries, and their counts.

#ifndef FLOWTIER_OFFLOAD_BPF_TABLE_RECORDS_H_
#define FLOWTIER_OFFLOAD_BPF_TABLE_RECORDS_H_

#include <cstdint>
#include <span>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "absl/status/statusor.h"
#include "datapath/model/types.h"
#include "offload/bpf/base/shared_memory.h"
#include "offload/bpf/table/arena.h"

namespace flowtier {

// The counters that entries may have for each processor. For one thread at a time.
class CpuCounters {
 public:
  CpuCounters(std::span<ft_cpu_counters> cpus, uint32_t map_id) : cpus_(cpus), map_id_(map_id) {}

  // The share of them that is free.
  double Spare() const { return static_cast<double>(indices_.Available()) / int{FT_CPU_COUNTERS}; }

  // Gives the totals a counter, which starts with `counts`, and returns its index. One must be
  // free.
  uint32_t Give(ft_totals& totals, Counts counts);
  void Free(const ft_totals& totals) { indices_.Free(IndexOf(totals)); }

  Counts Read(const ft_totals& totals) const;
  uint64_t TakeLastArrival(const ft_totals& totals) const;

  static uint32_t IndexOf(const ft_totals& totals) {
    return totals.word * sizeof(uint32_t) / sizeof(ft_cpu_counter);
  }

 private:
  const std::span<ft_cpu_counters> cpus_;
  const uint32_t map_id_;
  Indices indices_{0, FT_CPU_COUNTERS};
};

// What all packed tables share. It must outlive them.
struct TableMemory {
  ft_record& Record(Address record) const { return arena.At<ft_record>(record); }

  // All that the entry has counted.
  Counts Read(Address record) const;
  void Prefetch(Address record) const;
  // See Tier::Entry.
  uint64_t TakeLastArrival(Address record) const;
  // Has the next daemon look for the entry's packed counter there.
  void NoteCounter(Address record, Address counter) const;

  Arena& arena;
  CpuCounters& cpu_counters;
  uint64_t seed;
};

// Hands out records, which it takes from the arena some at a time. They also have numbers, which it
// keeps low. For one thread at a time.
class RecordPool {
 public:
  explicit RecordPool(const TableMemory& memory) : memory_(memory) {}

  // Zeroed.
  absl::StatusOr<Address> Allocate();
  // Once no program can be using it.
  void Free(Address record);

  uint32_t NumberOf(Address record) const;
  Address At(uint32_t number) const {
    return chunks_[number / kChunkRecords].block.address + number % kChunkRecords * kRecordWords;
  }

 private:
  static constexpr uint32_t kRecordWords = sizeof(ft_record) / sizeof(uint32_t);
  static constexpr uint32_t kChunkRecords = 64;

  struct Chunk {
    Arena::Block block;  // Empty unless some record is taken.
    uint64_t taken = 0;
  };

  const TableMemory& memory_;
  std::vector<Chunk> chunks_;
  absl::btree_set<uint32_t> with_room_;
  absl::btree_map<Address, uint32_t> by_address_;
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_BPF_TABLE_RECORDS_H_
