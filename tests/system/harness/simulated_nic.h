// The test VM's simulated offload NIC (tests/nic). There is one at a time.

#ifndef FLOWTIER_TESTS_SYSTEM_HARNESS_SIMULATED_NIC_H_
#define FLOWTIER_TESTS_SYSTEM_HARNESS_SIMULATED_NIC_H_

#include <cstdint>
#include <string>

#include "tests/lab/namespace.h"

namespace flowtier {

// Whether this is a guest that `./dev vm --nic` started.
bool HasSimulatedNic();

// Replaces the NIC with a new one in `ns`, whose ports are nic1 to nic4.
void ResetNic(const lab::Namespace& ns);

// By the names of the module's parameters.
void SetNic(const std::string& parameter, const std::string& value);
uint64_t GetNic(const std::string& parameter);

}  // namespace flowtier

#endif  // FLOWTIER_TESTS_SYSTEM_HARNESS_SIMULATED_NIC_H_
