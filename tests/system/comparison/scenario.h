// Seeded random pipelines, with frames aimed at their rules.
//
// They use every match field and action that flowtier shares with Open vSwitch, and avoid only the
// cases in which the two differ on purpose or Open vSwitch is undefined.

#ifndef FLOWTIER_TESTS_SYSTEM_COMPARISON_SCENARIO_H_
#define FLOWTIER_TESTS_SYSTEM_COMPARISON_SCENARIO_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "datapath/model/types.h"
#include "tests/system/harness/traffic.h"

namespace flowtier {

inline constexpr int kScenarioPorts = 4;

// Ports 5 and 6 are patches to ports 1 and 2 of a second bridge.
inline constexpr char kSecondBridge[] = "second";

struct Scenario {
  std::string rules;              // One a line, each with a cookie of its own.
  std::vector<PortFrame> frames;  // Numbered by their index.
  std::string second_rules;
  std::string groups;
  std::string meters;
  std::map<int, std::string> vlans;  // By port, as "tag=1" or "trunks=1,2".

  // For a conversation, whose frames go one at a time: the OpenFlow version in which Open vSwitch
  // is to dump the rules, for flowtier to load.
  const char* dump_as = nullptr;
};

// What a switch made of a scenario.
struct Outcome {
  std::vector<PortFrame> outputs;     // Sorted.
  std::map<uint64_t, Counts> counts;  // By cookie.
  std::string dumped_rules;
  std::string dumped_groups;
  std::string dumped_meters;
};

Scenario RandomScenario(uint32_t seed);

// The same with registers, resubmit, move, clone, conjunctions, groups and the second bridge.
Scenario RandomServices(uint32_t seed);

}  // namespace flowtier

#endif  // FLOWTIER_TESTS_SYSTEM_COMPARISON_SCENARIO_H_
