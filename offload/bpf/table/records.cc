#include "offload/bpf/table/records.h"

#include <algorithm>
#include <bit>

#include "datapath/base/status_macros.h"
#include "offload/bpf/table/totals.h"

namespace flowtier {
namespace {

// With one store, since a kill may come at any time.
void SetFurtherCounts(ft_totals& totals, MapWord place, bool per_cpu) {
  ft_totals fresh = {};
  fresh.map_id = place.map_id;
  fresh.word = place.word;
  fresh.per_cpu = per_cpu;
  Publish(totals.more, fresh.more);
}

}  // namespace

uint32_t CpuCounters::Give(ft_totals& totals, Counts counts) {
  const uint32_t index = indices_.Take();
  for (ft_cpu_counters& cpu : cpus_) cpu.counters[index] = {};
  cpus_[0].counters[index] = {counts.packets, counts.bytes};
  SetFurtherCounts(totals, MapWord::At(map_id_, index * sizeof(ft_cpu_counter)), /*per_cpu=*/true);
  return index;
}

Counts CpuCounters::Read(const ft_totals& totals) const {
  return ReadTotals(totals, &cpus_[0].counters[IndexOf(totals)], cpus_.size(), sizeof(cpus_[0]));
}

uint64_t CpuCounters::TakeLastArrival(const ft_totals& totals) const {
  __u64 last = 0;
  for (ft_cpu_counters& cpu : cpus_) {
    last = std::max(last, std::atomic_ref(cpu.counters[IndexOf(totals)].arrival).exchange(0));
  }
  return last;
}

Counts TableMemory::Read(Address address) const {
  const ft_record& record = Record(address);
  if (record.totals.more == 0) return ReadCounts(&record.totals);
  if (record.totals.per_cpu != 0) return cpu_counters.Read(record.totals);
  return ReadTotals(record.totals, record.parked != 0 ? record.parked : arena.At(record.slot));
}

void TableMemory::Prefetch(Address record) const {
  if (const Address slot = Record(record).slot) __builtin_prefetch(&arena.At(slot));
}

uint64_t TableMemory::TakeLastArrival(Address address) const {
  ft_record& record = Record(address);
  const uint64_t last = std::atomic_ref(record.arrival).exchange(0);
  if (record.totals.per_cpu == 0) return last;
  return std::max(last, cpu_counters.TakeLastArrival(record.totals));
}

void TableMemory::NoteCounter(Address record, Address counter) const {
  SetFurtherCounts(Record(record).totals, arena.Locate(counter), /*per_cpu=*/false);
}

absl::StatusOr<Address> RecordPool::Allocate() {
  if (with_room_.empty()) {
    with_room_.insert(chunks_.size());
    chunks_.emplace_back();
  }
  const uint32_t index = *with_room_.begin();
  Chunk& chunk = chunks_[index];
  if (chunk.taken == 0) {
    ASSIGN_OR_RETURN(chunk.block, memory_.arena.Allocate(size_t{kChunkRecords} * kRecordWords,
                                                         Arena::Use::kCold));
    by_address_[chunk.block.address] = index;
  }
  const int place = std::countr_one(chunk.taken);
  chunk.taken |= uint64_t{1} << place;
  if (chunk.taken == UINT64_MAX) with_room_.erase(index);
  const Address record = At(index * kChunkRecords + place);
  memory_.Record(record) = {};
  return record;
}

void RecordPool::Free(Address record) {
  const ft_totals& totals = memory_.Record(record).totals;
  if (totals.per_cpu != 0) memory_.cpu_counters.Free(totals);
  const uint32_t number = NumberOf(record);
  Chunk& chunk = chunks_[number / kChunkRecords];
  chunk.taken &= ~(uint64_t{1} << number % kChunkRecords);
  with_room_.insert(number / kChunkRecords);
  if (chunk.taken != 0) return;
  by_address_.erase(chunk.block.address);
  memory_.arena.Free(std::exchange(chunk.block, {}));
}

uint32_t RecordPool::NumberOf(Address record) const {
  const auto [start, index] = *std::prev(by_address_.upper_bound(record));
  return index * kChunkRecords + (record - start) / kRecordWords;
}

}  // namespace flowtier
