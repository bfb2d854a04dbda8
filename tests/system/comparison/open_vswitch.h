// Open vSwitch as the reference for what rules mean: its userspace datapath, in namespaces of its
// own, with real frames on veths.

#ifndef FLOWTIER_TESTS_SYSTEM_COMPARISON_OPEN_VSWITCH_H_
#define FLOWTIER_TESTS_SYSTEM_COMPARISON_OPEN_VSWITCH_H_

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "tests/lab/namespace.h"
#include "tests/lab/open_vswitch.h"
#include "tests/system/comparison/scenario.h"
#include "tests/system/harness/traffic.h"

namespace flowtier {

class OpenVswitch {
 public:
  // Needs the programs on PATH and $OVS_SCHEMA, as `./dev env` sets them.
  OpenVswitch();

  Outcome Run(const Scenario& scenario);

 private:
  void Prepare(const Scenario& scenario);
  std::string Control(const std::string& version, const std::string& command,
                      const std::string& bridge = "br0") const;
  void Collect(std::vector<PortFrame>& outputs) const;
  std::map<uint64_t, Counts> ReadCounts() const;

  lab::Namespace ns_;
  std::deque<Host> hosts_;
  std::optional<lab::OpenVswitch> ovs_;
  bool patched_ = false;
  std::map<int, std::string> vlans_;
};

}  // namespace flowtier

#endif  // FLOWTIER_TESTS_SYSTEM_COMPARISON_OPEN_VSWITCH_H_
