// flowtier as a subject, whole, confined to one tier, from another build, sampling, or patching
// ports.

#include <sys/vfs.h>
#include <linux/magic.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "datapath/base/status_macros.h"
#include "datapath/text/rule_text.h"
#include "proto/codec.h"
#include "tests/lab/socket_address.h"
#include "tests/lab/switch.h"
#include "tools/bench/subjects/pods.h"
#include "tools/bench/subjects/subject.h"
#include "tools/client/client.h"

namespace flowtier::bench {
namespace {

bool IsInMemory(const std::string& path) {
  struct statfs system = {};
  return statfs(path.c_str(), &system) == 0 && system.f_type == TMPFS_MAGIC;
}

absl::Status AddResources(const Client& client, ResourceKind kind, const std::string& text) {
  ASSIGN_OR_RETURN(const std::vector<ResourceLine> lines, ParseResourceFile(kind, text, "text"));
  v1::WriteRequest request;
  for (const ResourceLine& line : lines) {
    *request.add_updates()->mutable_insert() = EncodeResource(line.spec, /*bridge=*/"");
  }
  return lines.empty() ? absl::OkStatus() : client.Write(request).status();
}

class Flowtier final : public Subject {
 public:
  // With an overlay, `far_end` is the receiver's switch, which has the same rules.
  Flowtier(lab::Switch sw, Client client, Measure measure, std::unique_ptr<Subject> far_end)
      : far_end_(std::move(far_end)),
        switch_(std::move(sw)),
        client_(std::move(client)),
        lacks_disk_((measure == Measure::kLoad || measure == Measure::kChange) &&
                    IsInMemory(switch_.daemon().state_dir())) {}
  // Borrowed devices must go back as they were.
  ~Flowtier() override { switch_.Teardown().IgnoreError(); }

  absl::Status LoadRules(const std::string& text) override {
    if (far_end_ != nullptr) RETURN_IF_ERROR(far_end_->LoadRules(text));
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
  absl::StatusOr<uint64_t> Connections() override {
    ASSIGN_OR_RETURN(const v1::GetStatusResponse status, client_.GetStatus());
    return status.connections();
  }
  absl::Status FlushConnections() override {
    return switch_.WithLog(client_.FlushConnections().status());
  }
  std::string Caveat() const override {
    return lacks_disk_ ? "no disk" : collector_ && !CollectorHasHeard() ? "no samples" : "";
  }
  std::vector<pid_t> Processes() override {
    std::vector<pid_t> all = far_end_ != nullptr ? far_end_->Processes() : std::vector<pid_t>();
    all.push_back(switch_.daemon().pid());
    return all;
  }

  absl::Status ExportSamples(const lab::Namespace& ns) {
    ASSIGN_OR_RETURN(collector_, ns.Socket(AF_INET, SOCK_DGRAM));
    ASSIGN_OR_RETURN(lab::SocketAddress address, lab::SocketAddress::Parse("127.0.0.1", 6343));
    RETURN_IF_ERROR(os::Check(bind(collector_->Get(), address.get(), address.size()),
                              "cannot bind the collector"));
    return AddResources(client_, ResourceKind::kExport,
                        "export=1,sflow,collector=127.0.0.1,sampling=1000,interval=3600");
  }

 private:
  bool CollectorHasHeard() const {
    int datagrams = 0;
    while (recv(collector_->Get(), nullptr, 0, MSG_DONTWAIT) >= 0) ++datagrams;
    return datagrams > 0;
  }

  std::optional<Descriptor> collector_;
  const std::unique_ptr<Subject> far_end_;
  lab::Switch switch_;
  const Client client_;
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
  if (rig.workload.connections > 262'144) {
    flags.push_back(absl::StrCat("--max-connections=", rig.workload.connections));
  }
  if (rig.scenario.measure == Measure::kNewFlows && !rig.scenario.IsStateful()) {
    flags.emplace_back("--ahead-flows=0");
  } else if (flows > 131'072) {
    flags.push_back(absl::StrCat("--ahead-flows=", flows));
  }
  return flags;
}

// A rule for each of the rig's hops, which matches only the port.
std::string PatchRules(const Rig& rig) {
  const auto number = [&](const std::string& port) {
    return std::ranges::find(rig.ports, port) - rig.ports.begin() + 1;
  };
  std::string rules;
  for (const Rig::Hop& hop : rig.Hops()) {
    absl::StrAppend(&rules, "in_port=", number(hop.from),
                    " actions=", hop.to.empty() ? "drop" : absl::StrCat("output:", number(hop.to)),
                    "\n");
  }
  return rules;
}

// With `binary` empty, the daemon is this build's. It starts those of the later sites too.
absl::StatusOr<std::unique_ptr<Flowtier>> StartDaemon(Rig& rig, const std::string& binary,
                                                      const std::string& only_tier,
                                                      size_t site = 0) {
  std::unique_ptr<Subject> far_end;
  if (site + 1 < rig.Sites().size()) {
    ASSIGN_OR_RETURN(far_end, StartDaemon(rig, binary, only_tier, site + 1));
  }
  const auto [ns, remote] = rig.Sites()[site];
  ASSIGN_OR_RETURN(lab::Switch sw,
                   lab::Switch::Start(ns, {.binary = binary, .flags = FlagsFor(rig, only_tier)}));
  ASSIGN_OR_RETURN(Client client, Client::Connect(sw.daemon().address()));
  // The underlay has an address, which only a rule for the host lets a switch take.
  absl::Status status =
      rig.scenario.IsOverlay() ? sw.SetRule("priority=0 actions=host") : absl::OkStatus();
  for (const std::string& port : rig.ports) {
    if (status.ok()) status = sw.AddPort(port, HookFor(rig, port, only_tier));
  }
  if (status.ok() && !remote.empty()) {
    if (!rig.scenario.IsOverlay()) status = rig.AddNextHops();
    status.Update(sw.AddTunnelPort("tunnel", NameOf(rig.scenario.action), remote));
  }
  if (status.ok() && !only_tier.empty()) status = sw.FlowsIn(only_tier).status();
  if (status.ok()) status = AddResources(client, ResourceKind::kGroup, rig.workload.groups);
  auto subject = std::make_unique<Flowtier>(std::move(sw), std::move(client), rig.scenario.measure,
                                            std::move(far_end));
  RETURN_IF_ERROR(status);
  return subject;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Subject>> StartFlowtier(Rig& rig, const std::string& only_tier) {
  return StartDaemon(rig, "", only_tier);
}

absl::StatusOr<std::unique_ptr<Subject>> StartFlowtierBaseline(Rig& rig) {
  return StartDaemon(rig, rig.options.baseline_daemon, "");
}

absl::StatusOr<std::unique_ptr<Subject>> StartFlowtierSampling(Rig& rig) {
  ASSIGN_OR_RETURN(std::unique_ptr<Flowtier> subject, StartDaemon(rig, "", ""));
  RETURN_IF_ERROR(subject->ExportSamples(rig.switch_ns));
  return subject;
}

absl::StatusOr<std::unique_ptr<Subject>> StartCniFlowtier(Rig& rig) {
  RETURN_IF_ERROR(DetachPods(rig));
  ASSIGN_OR_RETURN(lab::Switch sw, lab::Switch::Start(rig.switch_ns, {.flags = FlagsFor(rig, "")}));
  ASSIGN_OR_RETURN(Client client, Client::Connect(sw.daemon().address()));
  RETURN_IF_ERROR(AttachPods(rig, "flowtier", sw.daemon().address()));
  return std::make_unique<Flowtier>(std::move(sw), std::move(client), rig.scenario.measure,
                                    nullptr);
}

absl::StatusOr<std::unique_ptr<Subject>> StartFlowtierPatch(Rig& rig) {
  ASSIGN_OR_RETURN(std::unique_ptr<Subject> subject, StartFlowtier(rig, ""));
  RETURN_IF_ERROR(subject->LoadRules(PatchRules(rig)));
  return subject;
}

}  // namespace flowtier::bench
