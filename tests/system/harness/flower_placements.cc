#include "tests/system/harness/suite_placements.h"

namespace flowtier {

std::vector<Placement> CapturePlacements() { return {kTc, kXdp}; }

std::vector<Placement> ComparedPlacements() {
  const Placement all = {"AllTiers",
                         {"hw", "xdp", "tc-bpf", "tc"},
                         {v1::HOOK_TC, v1::HOOK_TC, v1::HOOK_XDP, v1::HOOK_XDP},
                         2,
                         true};
  return {kTc, kHw, Ahead(all)};
}

std::vector<Placement> RuleChangePlacements() { return {kTc}; }

std::vector<Placement> RestartPlacements() {
  return {{"Flower", {"hw", "tc-bpf", "tc"}, {v1::HOOK_TC}, 4, true}};
}

Placement SoakPlacement() {
  return Ahead({"Flower", {"hw", "tc-bpf", "tc"}, {v1::HOOK_TC}, 3, true});
}

std::vector<Placement> TieringPlacements() {
  return {{"Hw", {"hw", "tc-bpf"}, {v1::HOOK_TC}, 4, true},
          {"BpfOverTc", {"tc-bpf", "tc"}, {v1::HOOK_TC}, 0, true}};
}

std::vector<Placement> TunnelPlacements() {
  return {{"Tc", {"tc"}, {v1::HOOK_TC}, 0, true}, kTcBpf, kUserAtTc};
}

std::vector<std::string> TunnelTypes() { return {"vxlan", "geneve", "gre"}; }

}  // namespace flowtier
