// Checks this namespace's devices, as the daemon would if they were ports.

#ifndef FLOWTIER_TOOLS_DOCTOR_DEVICES_H_
#define FLOWTIER_TOOLS_DOCTOR_DEVICES_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "flowtier/v1/switch.pb.h"
#include "tools/doctor/findings.h"

namespace flowtier::doctor {

struct DeviceQuestion {
  std::vector<std::string> names;  // With none, all.
  // As `port add` would be given them, for the devices that are not ports.
  std::string hook = "auto";
  bool zero_copy = false;
};

// After the tiers have been found.
absl::Status CheckDevices(const DeviceQuestion& question, const v1::ListPortsResponse& ports,
                          Findings& findings);

}  // namespace flowtier::doctor

#endif  // FLOWTIER_TOOLS_DOCTOR_DEVICES_H_
