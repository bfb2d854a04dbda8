// What processes and the machine have used.

#ifndef FLOWTIER_TOOLS_BENCH_USAGE_H_
#define FLOWTIER_TOOLS_BENCH_USAGE_H_

#include <sys/types.h>

#include <cstdint>
#include <vector>

#include "absl/time/time.h"

namespace flowtier::bench {

// Those that this thread may run on.
std::vector<int> AllowedCpus();

// Of these processes together. It includes what the kernel has done on their threads.
absl::Duration ProcessorTime(const std::vector<pid_t>& processes);
// Of all processors together, to about 10 ms for each.
absl::Duration IdleTime();

uint64_t ResidentBytes(const std::vector<pid_t>& processes);
// Of the BPF maps and programs that they hold. What they have mapped of that is also resident.
uint64_t BpfBytes(const std::vector<pid_t>& processes);

}  // namespace flowtier::bench

#endif  // FLOWTIER_TOOLS_BENCH_USAGE_H_
