// flowtier as a subject, whole or confined to one tier.

#include <sys/vfs.h>
#include <linux/magic.h>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "datapath/base/status_macros.h"
#include "tests/lab/switch.h"
#include "tools/bench/subjects/subject.h"

namespace flowtier::bench {
namespace {

bool IsInMemory(const std::string& path) {
  struct statfs system = {};
  return statfs(path.c_str(), &system) == 0 && system.f_type == TMPFS_MAGIC;
}

class Flowtier final : public Subject {
 public:
  Flowtier(lab::Switch sw, Measure measure)
      : switch_(std::move(sw)),
        lacks_disk_((measure == Measure::kLoad || measure == Measure::kChange) &&
                    IsInMemory(switch_.daemon().state_dir())) {}
  // Borrowed devices must go back as they were.
  ~Flowtier() override { switch_.Teardown().IgnoreError(); }

  absl::Status LoadRules(const std::string& text) override {
    return switch_.WithLog(switch_.LoadRules(text));
  }
  absl::Status SetRule(const std::string& text) override {
    return switch_.WithLog(switch_.SetRule(text));
  }
  absl::StatusOr<lab::TierPackets> Packets() override { return switch_.Packets(); }
  absl::StatusOr<std::optional<uint64_t>> Handled() override {
    ASSIGN_OR_RETURN(const lab::TierPackets packets, Packets());
    return packets.Total();
  }
  std::string Caveat() const override { return lacks_disk_ ? "no disk" : ""; }
  std::vector<pid_t> Processes() override { return {switch_.daemon().pid()}; }

 private:
  lab::Switch switch_;
  const bool lacks_disk_;
};

// The wire's veths stand for NICs, which get the XDP hook by themselves. So does a tap that is
// known to keep its offloads off.
lab::Hook HookFor(const Rig& rig, const std::string& port, const std::string& tier) {
  if (tier == "tc-bpf" || tier == "tc" || tier == "hw") return lab::Hook::kTc;
  if (rig.options.for_xdp) return lab::Hook::kXdp;
  if (rig.outside != nullptr || rig.scenario.HasHosts()) return lab::Hook::kAuto;
  const bool plain_tap = rig.scenario.topology == Topology::kPvp && !rig.scenario.tap_offloads;
  return port != Guest::kPort || plain_tap ? lab::Hook::kXdp : lab::Hook::kAuto;
}

std::vector<std::string> FlagsFor(const Rig& rig, const std::string& tier) {
  std::vector<std::string> flags = {"--worker-cpus", absl::StrJoin(rig.options.affinity.cpus, ",")};
  if (!tier.empty()) flags.insert(flags.end(), {"--tiers", tier});
  // A whole table needs no flows.
  const size_t flows = rig.workload.prefixes.empty() ? rig.scenario.flows * rig.Hops().size() : 0;
  if (flows > 131'072) flags.push_back(absl::StrCat("--bpf-flows=", flows));
  if (rig.scenario.action == Action::kNat && flows > 131'072)
    flags.push_back(absl::StrCat("--max-connections=", flows));
  if (rig.scenario.measure == Measure::kNewFlows) {
    flags.emplace_back("--ahead-flows=0");
  } else if (flows > 131'072) {
    flags.push_back(absl::StrCat("--ahead-flows=", flows));
  }
  return flags;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Subject>> StartFlowtier(Rig& rig, const std::string& only_tier) {
  ASSIGN_OR_RETURN(lab::Switch sw,
                   lab::Switch::Start(rig.switch_ns, {.flags = FlagsFor(rig, only_tier)}));
  absl::Status status;
  for (const std::string& port : rig.ports) {
    if (status.ok()) status = sw.AddPort(port, HookFor(rig, port, only_tier));
  }
  if (status.ok() && rig.scenario.action == Action::kVxlan) {
    status = rig.AddNextHops();
    status.Update(sw.AddVxlanPort("tunnel", NextHopAddress(0)));
  }
  if (status.ok() && !only_tier.empty()) status = sw.FlowsIn(only_tier).status();
  auto subject = std::make_unique<Flowtier>(std::move(sw), rig.scenario.measure);
  RETURN_IF_ERROR(status);
  return subject;
}

}  // namespace flowtier::bench
