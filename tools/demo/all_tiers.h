// The demo of all five tiers. It needs a kernel with flower, and the test VM's simulated NIC.

#ifndef FLOWTIER_TOOLS_DEMO_ALL_TIERS_H_
#define FLOWTIER_TOOLS_DEMO_ALL_TIERS_H_

#include <string>
#include <vector>

#include "absl/status/status.h"

namespace flowtier::demo {

// `nic` is DemoOptions::simulated_nic. Fails if a tier does not carry the traffic meant for it.
absl::Status ShowAllTiers(const std::vector<std::string>& nic);

}  // namespace flowtier::demo

#endif  // FLOWTIER_TOOLS_DEMO_ALL_TIERS_H_
