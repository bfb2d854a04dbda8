// Looks into a daemon's BPF table from outside, as bpftool would.

#ifndef FLOWTIER_TESTS_SYSTEM_HARNESS_KERNEL_MAPS_H_
#define FLOWTIER_TESTS_SYSTEM_HARNESS_KERNEL_MAPS_H_

#include <sys/types.h>

#include <cstdint>
#include <string>

namespace flowtier {

// The id of a map that has counts of its flows.
uint32_t TableId(pid_t daemon);
bool MapExists(uint32_t id);

// How many of its whole tables' rules count in their slots, or have. No call tells, but its notes
// for the next daemon do.
int CountSettledRules(const std::string& state_dir);

}  // namespace flowtier

#endif  // FLOWTIER_TESTS_SYSTEM_HARNESS_KERNEL_MAPS_H_
