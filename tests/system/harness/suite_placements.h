// The placements for the suites that several test programs share. Each program defines them.

#ifndef FLOWTIER_TESTS_SYSTEM_HARNESS_SUITE_PLACEMENTS_H_
#define FLOWTIER_TESTS_SYSTEM_HARNESS_SUITE_PLACEMENTS_H_

#include <vector>

#include "tests/system/harness/fixture.h"

namespace flowtier {

std::vector<Placement> CapturePlacements();
std::vector<Placement> ComparedPlacements();
std::vector<Placement> RuleChangePlacements();
// Each port's flows are in the first tier, but for those pinned to the others.
std::vector<Placement> RestartPlacements();
// The first tier of each is given little room, and the second takes the overflow.
Placement SoakPlacement();
std::vector<Placement> TieringPlacements();
std::vector<Placement> TunnelPlacements();
// The host's kernel may have only VXLAN.
std::vector<std::string> TunnelTypes();

}  // namespace flowtier

#endif  // FLOWTIER_TESTS_SYSTEM_HARNESS_SUITE_PLACEMENTS_H_
