#include "tools/bench/subjects/subject.h"

namespace flowtier::bench {

absl::Span<const SubjectKind> SubjectKinds() {
  using enum Action;
  static constexpr Action kRouterActions[] = {kRoute};
  static constexpr Action kNftablesActions[] = {kBlock, kBlockExcept, kFirewall,
                                                kNat,   kSnat,        kBalance};
  static constexpr Action kTenantActions[] = {kTenant};
  static constexpr Action kOvnActions[] = {kFirewall, kBalance};
  static constexpr SubjectKind kKinds[] = {
      {"flowtier", [](Rig& rig) { return StartFlowtier(rig, ""); }, true},
      {"flowtier-hw", [](Rig& rig) { return StartFlowtier(rig, "hw"); }, true},
      {"flowtier-xdp", [](Rig& rig) { return StartFlowtier(rig, "xdp"); }, true, true},
      {"flowtier-tc-bpf", [](Rig& rig) { return StartFlowtier(rig, "tc-bpf"); }, true},
      {"flowtier-tc", [](Rig& rig) { return StartFlowtier(rig, "tc"); }, true},
      {"flowtier-user", [](Rig& rig) { return StartFlowtier(rig, "user"); }, true, true},
      {kBaselineSubject, StartFlowtierBaseline, true},
      {"flowtier-sampling", StartFlowtierSampling, true},
      {"flowtier-patch", StartFlowtierPatch},
      {"bare-xdp", StartBareXdp, false, true},
      {"bare-afxdp", StartBareAfXdp, false, true},
      {"bridge", StartBridge},
      {"mirred", StartMirred},
      {"cni-bridge", StartCniBridge},
      {"cni-flowtier", StartCniFlowtier},
      {"linux-router", StartLinuxRouter, false, false, kRouterActions},
      {"nftables", StartNftables, false, false, kNftablesActions},
      {"router-namespace", StartRouterNamespace, false, false, kTenantActions},
      {"ovs-afxdp", [](Rig& rig) { return StartOpenVswitch(rig, Vswitchd::kAfXdp); }, true, true},
      {"ovs-kernel", [](Rig& rig) { return StartOpenVswitch(rig, Vswitchd::kKernel); }, true},
      {"ovn-flowtier", [](Rig& rig) { return StartOvn(rig, Vswitchd::kFlowtier); }, false, true,
       kOvnActions},
      {"ovn-afxdp", [](Rig& rig) { return StartOvn(rig, Vswitchd::kAfXdp); }, false, true,
       kOvnActions},
  };
  return kKinds;
}

}  // namespace flowtier::bench
