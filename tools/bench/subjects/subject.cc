#include "tools/bench/subjects/subject.h"

namespace flowtier::bench {

absl::Span<const SubjectKind> SubjectKinds() {
  static constexpr SubjectKind kKinds[] = {
      {"flowtier", [](Rig& rig) { return StartFlowtier(rig, ""); }, true},
      {"flowtier-hw", [](Rig& rig) { return StartFlowtier(rig, "hw"); }, true},
      {"flowtier-xdp", [](Rig& rig) { return StartFlowtier(rig, "xdp"); }, true, true},
      {"flowtier-tc-bpf", [](Rig& rig) { return StartFlowtier(rig, "tc-bpf"); }, true},
      {"flowtier-tc", [](Rig& rig) { return StartFlowtier(rig, "tc"); }, true},
      {"flowtier-user", [](Rig& rig) { return StartFlowtier(rig, "user"); }, true, true},
      {"bare-xdp", StartBareXdp, false, true},
      {"bare-afxdp", StartBareAfXdp, false, true},
      {"bridge", StartBridge},
      {"mirred", StartMirred},
      {"linux-router", StartLinuxRouter, false, false, Action::kRoute},
      {"nftables", StartNftables, false, false, Action::kBlock},
      {"router-namespace", StartRouterNamespace, false, false, Action::kTenant},
      {"ovs-afxdp", [](Rig& rig) { return StartOpenVswitch(rig, true); }, true, true},
      {"ovs-kernel", [](Rig& rig) { return StartOpenVswitch(rig, false); }, true},
  };
  return kKinds;
}

}  // namespace flowtier::bench
