// Looks into a daemon's BPF table from outside, as bpftool would.

#ifndef FLOWTIER_TESTS_SYSTEM_HARNESS_KERNEL_MAPS_H_
#define FLOWTIER_TESTS_SYSTEM_HARNESS_KERNEL_MAPS_H_

#include <sys/types.h>

#include <vector>

#include "datapath/model/key.h"

namespace flowtier {

// The id of the map that has its flows.
uint32_t TableId(pid_t daemon);
bool MapExists(uint32_t id);

// For each hash bucket, the narrow words of its flows' masked keys. The daemon must be changing
// nothing.
std::vector<std::vector<FlowKey>> ReadBuckets(pid_t daemon);

}  // namespace flowtier

#endif  // FLOWTIER_TESTS_SYSTEM_HARNESS_KERNEL_MAPS_H_
