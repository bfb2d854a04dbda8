// The subjects that are all in the kernel: a bare XDP redirect, the Linux bridge and tc mirred.

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "datapath/base/status_macros.h"
#include "tools/bench/rig/bare_program.h"
#include "tools/bench/subjects/bridge.h"
#include "tools/bench/subjects/subject.h"

namespace flowtier::bench {
namespace {

absl::Status Run(const Rig& rig, const auto&... words) {
  return rig.switch_ns.Output(absl::StrSplit(absl::StrCat(words...), ' ')).status();
}

struct BareXdp final : Subject {
  std::vector<Descriptor> programs;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Subject>> StartBareXdp(Rig& rig) {
  auto subject = std::make_unique<BareXdp>();
  for (const auto& [from, to, mac] : rig.Hops()) {
    ASSIGN_OR_RETURN(subject->programs.emplace_back(), AttachBareRedirect(rig.switch_ns, from, to));
  }
  return subject;
}

absl::StatusOr<std::unique_ptr<Subject>> StartBridge(Rig& rig) {
  if (rig.Hops()[0].to.empty()) return absl::UnimplementedError("it has no drop");
  if (rig.scenario.IsOverlay()) {
    const Action type = rig.scenario.action;
    for (const auto& [ns, remote] : rig.Sites()) {
      RETURN_IF_ERROR(
          ns.Ip({absl::StrCat("link add tunnel up type ", NameOf(type), " id 1 dstport ",
                              UdpPortOf(type), " noudpcsum remote ", remote)}));
      RETURN_IF_ERROR(AddBridge(ns, "br0", {"in", "tunnel"}));
    }
    return std::make_unique<Subject>();
  }
  RETURN_IF_ERROR(AddBridge(rig.switch_ns, "br0", rig.ports));
  if (rig.scenario.HasHosts()) return std::make_unique<Subject>();
  // A source comes in by two ports, and the sink never sends, so there is nothing to learn.
  for (const auto& [from, to, mac] : rig.Hops()) {
    RETURN_IF_ERROR(Run(rig, "bridge link set dev ", from, " learning off"));
    RETURN_IF_ERROR(
        Run(rig, "bridge fdb add 02:00:00:00:00:0", mac, " dev ", to, " master static"));
  }
  return std::make_unique<Subject>();
}

absl::StatusOr<std::unique_ptr<Subject>> StartMirred(Rig& rig) {
  for (const auto& [from, to, mac] : rig.Hops()) {
    absl::Status status = Run(rig, "tc qdisc add dev ", from, " clsact");
    status.Update(Run(rig, "tc filter add dev ", from, " ingress u32 match u32 0 0 action ",
                      to.empty() ? "drop" : "mirred egress redirect dev " + to));
    if (!status.ok()) return absl::UnimplementedError(status.message());
  }
  return std::make_unique<Subject>();
}

}  // namespace flowtier::bench
