// What the machine is, and what it and its processes have used.

#ifndef FLOWTIER_TOOLS_BENCH_RUNNER_USAGE_H_
#define FLOWTIER_TOOLS_BENCH_RUNNER_USAGE_H_

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "tests/lab/namespace.h"

namespace flowtier::bench {

// Those that this thread may run on.
std::vector<int> AllowedCpus();

// "2 processors (AMD EPYC), Linux 6.12.0".
std::string DescribeMachine();
// Whether QEMU translates this processor's instructions.
bool IsEmulated();

// Of these processes together. It includes what the kernel has done on their threads.
absl::Duration ProcessorTime(const std::vector<pid_t>& processes);
// Of all processors together, to about 10 ms for each.
absl::Duration IdleTime();

// One of a namespace's counters in /proc/net/snmp, such as "Tcp" and "RetransSegs".
absl::StatusOr<uint64_t> SnmpCounter(const lab::Namespace& ns, const std::string& protocol,
                                     const std::string& name);

uint64_t ResidentBytes(const std::vector<pid_t>& processes);
// Of the BPF maps and programs that they hold. What they have mapped of that is also resident.
uint64_t BpfBytes(const std::vector<pid_t>& processes);

}  // namespace flowtier::bench

#endif  // FLOWTIER_TOOLS_BENCH_RUNNER_USAGE_H_
