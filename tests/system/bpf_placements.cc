#include "tests/system/suite_placements.h"

namespace flowtier {

std::vector<Placement> ComparedPlacements() {
  const Placement both = {
      "MixedHooks", {"xdp", "tc-bpf"}, {v1::HOOK_XDP, v1::HOOK_XDP, v1::HOOK_XDP, v1::HOOK_TC}};
  return {kUserAtXdp, kUserAtTc, kXdp, kTcBpf, both};
}

std::vector<Placement> RuleChangePlacements() { return kEveryTier; }

}  // namespace flowtier
