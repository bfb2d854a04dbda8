// Seeded random pipelines, with frames aimed at their rules.
//
// They use every match field and action that flowtier shares with Open vSwitch, and avoid only the
// cases in which the two differ on purpose or Open vSwitch is undefined.

#ifndef FLOWTIER_TESTS_SYSTEM_SCENARIO_H_
#define FLOWTIER_TESTS_SYSTEM_SCENARIO_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "datapath/types.h"
#include "tests/system/traffic.h"

namespace flowtier {

inline constexpr int kScenarioPorts = 4;

struct Scenario {
  std::string rules;              // One a line, each with a cookie of its own.
  std::vector<PortFrame> frames;  // Numbered by their index.
};

// What a switch made of a scenario.
struct Outcome {
  std::vector<PortFrame> outputs;     // Sorted.
  std::map<uint64_t, Counts> counts;  // By cookie.
};

Scenario RandomScenario(uint32_t seed);

}  // namespace flowtier

#endif  // FLOWTIER_TESTS_SYSTEM_SCENARIO_H_
