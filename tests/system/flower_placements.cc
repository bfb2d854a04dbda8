#include "tests/system/suite_placements.h"

namespace flowtier {

std::vector<Placement> ComparedPlacements() {
  const Placement all = {"AllTiers",
                         {"hw", "xdp", "tc-bpf", "tc"},
                         {v1::HOOK_TC, v1::HOOK_TC, v1::HOOK_XDP, v1::HOOK_XDP},
                         2,
                         true};
  return {kTc, kHw, all};
}

std::vector<Placement> RuleChangePlacements() { return {kTc}; }

}  // namespace flowtier
