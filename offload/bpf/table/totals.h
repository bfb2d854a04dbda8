// Reading the counts that bpf/table/counting.h keeps, in this daemon's maps or an earlier one's.

#ifndef FLOWTIER_OFFLOAD_BPF_TABLE_TOTALS_H_
#define FLOWTIER_OFFLOAD_BPF_TABLE_TOTALS_H_

#include <cstddef>
#include <cstdint>

#include "bpf/table/layout.h"
#include "datapath/model/types.h"

namespace flowtier {

// 64 bits of packets, then of bytes.
Counts ReadCounts(const void* counts);

// With those of a packed counter. The sum has every packet that was counted before the call, once.
Counts ReadTotals(const ft_totals& totals, const uint32_t& packed);

// With those of each processor, of which `first` has the first's.
Counts ReadTotals(const ft_totals& totals, const void* first, size_t cpus, size_t stride);

// What a counter has, once no program is moving that to its record.
uint32_t AwaitCounter(const uint32_t& counter);

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_BPF_TABLE_TOTALS_H_
