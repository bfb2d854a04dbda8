// Open vSwitch as the reference for what rules mean: its userspace datapath, in namespaces of its
// own, with real frames on veths.

#ifndef FLOWTIER_TESTS_SYSTEM_OPEN_VSWITCH_H_
#define FLOWTIER_TESTS_SYSTEM_OPEN_VSWITCH_H_

#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <vector>

#include "tests/system/scenario.h"
#include "tests/system/traffic.h"
#include "tools/lab/namespace.h"
#include "tools/lab/process.h"
#include "tools/lab/temp_dir.h"

namespace flowtier {

class OpenVswitch {
 public:
  // Needs the programs on PATH and $OVS_SCHEMA, as `./dev env` sets them.
  OpenVswitch();

  Outcome Run(const Scenario& scenario);

 private:
  std::vector<std::string> Environment() const;
  std::string Command(const lab::Argv& argv, const std::string& input = "") const;
  void StartDatabase();
  void StartSwitch();
  void Collect(std::vector<PortFrame>& outputs) const;
  std::map<uint64_t, Counts> ReadCounts() const;

  lab::TempDir dir_;
  lab::Namespace ns_;
  std::deque<Host> hosts_;
  std::vector<lab::Process> daemons_;
};

}  // namespace flowtier

#endif  // FLOWTIER_TESTS_SYSTEM_OPEN_VSWITCH_H_
