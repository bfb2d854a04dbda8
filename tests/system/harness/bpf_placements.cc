#include "tests/system/harness/suite_placements.h"

namespace flowtier {

std::vector<Placement> CapturePlacements() { return kEveryTier; }

std::vector<Placement> ComparedPlacements() {
  const Placement both = {
      "MixedHooks", {"xdp", "tc-bpf"}, {v1::HOOK_XDP, v1::HOOK_XDP, v1::HOOK_XDP, v1::HOOK_TC}};
  return {kUserAtXdp, kUserAtTc, kXdp, kTcBpf, both, Ahead(both)};
}

std::vector<Placement> RuleChangePlacements() {
  return {kUserAtXdp, kUserAtTc, kXdp, kTcBpf, Ahead(kXdp)};
}

std::vector<Placement> RestartPlacements() {
  return {{"Bpf", {"xdp", "tc-bpf"}, {v1::HOOK_XDP}}, Ahead(kTcBpf)};
}

Placement SoakPlacement() {
  return Ahead({"Bpf", {"xdp", "tc-bpf"}, {v1::HOOK_XDP, v1::HOOK_XDP, v1::HOOK_TC}});
}

std::vector<Placement> TieringPlacements() {
  return {Ahead({"Xdp", {"xdp", "user"}, {v1::HOOK_XDP}})};
}

std::vector<Placement> TunnelPlacements() { return {kUserAtTc, kXdp, kTcBpf}; }

std::vector<std::string> TunnelTypes() { return {"vxlan"}; }

}  // namespace flowtier
