// What `flowtier doctor` finds.

#ifndef FLOWTIER_TOOLS_DOCTOR_FINDINGS_H_
#define FLOWTIER_TOOLS_DOCTOR_FINDINGS_H_

#include <cstdint>
#include <string>
#include <vector>

namespace flowtier::doctor {

struct Finding {
  bool breaks = false;  // Rather than only slowing or limiting.
  std::string subject;
  std::string text;
  std::string remedy;  // A shell command, if there is one.
};

struct TierReport {
  std::string name;
  std::string why_not;  // Empty if it is available.
};

struct DeviceReport {
  std::string name;
  std::string driver;
  uint32_t mtu = 0;
  uint32_t queues = 0;
  bool is_port = false;
  std::string hook;                // That it has or would get, or "refused".
  std::vector<std::string> tiers;  // That can run its packets' flows.
  std::vector<std::string> notes;  // What `port add` would do or has done, and why.
};

struct Findings {
  std::string kernel;
  std::vector<TierReport> tiers;
  std::vector<DeviceReport> devices;
  std::vector<Finding> all;
};

}  // namespace flowtier::doctor

#endif  // FLOWTIER_TOOLS_DOCTOR_FINDINGS_H_
