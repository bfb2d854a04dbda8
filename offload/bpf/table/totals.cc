#include "offload/bpf/table/totals.h"

#include <algorithm>
#include <thread>

#include "offload/bpf/base/shared_memory.h"

namespace flowtier {

Counts ReadCounts(const void* counts) {
  const auto* words = static_cast<const uint64_t*>(counts);
  return {Acquire(words[0]), Acquire(words[1])};
}

uint32_t AwaitCounter(const uint32_t& counter) {
  uint32_t value;
  while ((value = Acquire(counter)) == FT_SPILLING) std::this_thread::yield();
  return value;
}

// If the counter is spilled between the two readings, the first sum lacks what it had. The totals
// have that by then.
Counts ReadTotals(const ft_totals& totals, const uint32_t& packed) {
  Counts sum = ReadCounts(&totals);
  const uint32_t counts = AwaitCounter(packed) % (1U << FT_PACKED_BITS);
  sum += {counts >> FT_PACKED_BYTE_BITS, counts % (1U << FT_PACKED_BYTE_BITS)};
  const Counts later = ReadCounts(&totals);
  return {std::max(sum.packets, later.packets), std::max(sum.bytes, later.bytes)};
}

Counts ReadTotals(const ft_totals& totals, const void* first, size_t cpus, size_t stride) {
  Counts sum = ReadCounts(&totals);
  for (size_t cpu = 0; cpu < cpus; ++cpu) {
    sum += ReadCounts(static_cast<const char*>(first) + cpu * stride);
  }
  return sum;
}

}  // namespace flowtier
