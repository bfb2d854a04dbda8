// Open vSwitch as a subject, with its AF_XDP datapath, the one in the kernel, or flowtier-vswitchd.
// It has the workload's rules, or those that OVN makes of its policy.

#include <algorithm>
#include <fstream>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "datapath/base/status_macros.h"
#include "tests/lab/open_vswitch.h"
#include "tests/lab/switch.h"
#include "tools/bench/subjects/kernel_conntrack.h"
#include "tools/bench/subjects/subject.h"
#include "tools/client/client.h"

namespace flowtier::bench {
namespace {

size_t FlowLimit(const Rig& rig) {
  return std::max<size_t>(200'000, 4 * size_t{rig.scenario.flows});
}

bool HasCompany(const Rig& rig) { return rig.guest != nullptr || rig.scenario.HasHosts(); }

// Its threads poll without rest, and would starve whatever shared their processors.
std::vector<int> PollingCpus(const Rig& rig) {
  const Affinity& affinity = rig.options.affinity;
  return HasCompany(rig) && affinity.cpus.size() == 1 ? std::vector{affinity.aside} : affinity.cpus;
}

// Whether something does all the same, for want of processors.
bool IsCrowded(const Rig& rig) {
  const Affinity& affinity = rig.options.affinity;
  const std::vector<int> polling = PollingCpus(rig);
  return (HasCompany(rig) && polling == affinity.cpus) ||
         (!rig.scenario.IsClosedLoop() && std::ranges::count(polling, affinity.spare) > 0);
}

class OpenVswitch final : public Subject {
 public:
  OpenVswitch(lab::OpenVswitch ovs, Vswitchd kind, const Rig& rig)
      : ovs_(std::move(ovs)),
        ns_(rig.switch_ns),
        kind_(kind),
        flow_limit_(FlowLimit(rig)),
        crowded_(kind == Vswitchd::kAfXdp && IsCrowded(rig)) {}
  // Borrowed devices must go back without its XDP programs.
  ~OpenVswitch() override {
    ovs_.Run({"ovs-vsctl", "--timeout=20", "del-br", "br0"}).IgnoreError();
  }

  absl::Status LoadRules(const std::string& text) override {
    return ovs_.Run({"ovs-ofctl", "--no-names", "--bundle", "add-flows", "br0", "-"}, text)
        .status();
  }
  absl::Status SetRule(const std::string& text) override {
    return ovs_.Run({"ovs-ofctl", "--no-names", "add-flow", "br0", text}).status();
  }

  // It takes a pause for a slow round of its revalidators, and lowers its limit on flows.
  absl::Status Resume() override {
    if (kind_ == Vswitchd::kFlowtier) return absl::OkStatus();
    RETURN_IF_ERROR(ovs_.Run({"ovs-appctl", "revalidator/wait"}).status());
    return ovs_.Run({"ovs-appctl", "upcall/set-flow-limit", absl::StrCat(flow_limit_)}).status();
  }

  absl::StatusOr<lab::TierPackets> Packets() override {
    lab::TierPackets packets;
    if (kind_ == Vswitchd::kKernel) return packets;
    if (kind_ == Vswitchd::kFlowtier) {
      ASSIGN_OR_RETURN(const Client client, Client::Connect("unix:" + ovs_.Path("flowtier.sock")));
      return lab::PacketsOf(client);
    }
    ASSIGN_OR_RETURN(const std::string text,
                     ovs_.Run({"ovs-appctl", "dpif-netdev/pmd-stats-show"}));
    for (const absl::string_view line : absl::StrSplit(text, '\n')) {
      const std::pair<absl::string_view, absl::string_view> parts = absl::StrSplit(line, ": ");
      uint64_t count = 0;
      if (!absl::SimpleAtoi(parts.second, &count)) continue;
      if (absl::EndsWith(parts.first, " hits")) packets.by_tier["caches"] += count;
      if (absl::EndsWith(parts.first, " upcall")) packets.by_tier["upcalls"] += count;
    }
    return packets;
  }

  absl::StatusOr<std::optional<uint64_t>> Handled() override {
    if (kind_ == Vswitchd::kKernel) return std::nullopt;
    ASSIGN_OR_RETURN(const lab::TierPackets packets, Packets());
    return packets.Total();
  }

  absl::StatusOr<uint64_t> Connections() override {
    if (kind_ == Vswitchd::kKernel) return CountKernelConnections(ns_);
    ASSIGN_OR_RETURN(const std::string text, ovs_.Run({"ovs-appctl", "dpctl/ct-get-nconns"}));
    if (uint64_t count = 0; absl::SimpleAtoi(text, &count)) return count;
    return absl::InternalError("dpctl/ct-get-nconns gives no number: " + text);
  }
  absl::Status FlushConnections() override {
    if (kind_ == Vswitchd::kKernel) return FlushKernelConnections(ns_);
    return ovs_.Run({"ovs-appctl", "dpctl/flush-conntrack"}).status();
  }

  std::string Caveat() const override { return crowded_ ? "shared core" : ""; }
  std::vector<pid_t> Processes() override { return ovs_.Processes(); }

 private:
  lab::OpenVswitch ovs_;
  const lab::Namespace& ns_;
  const Vswitchd kind_;
  const size_t flow_limit_;
  const bool crowded_;
};

std::string PollingMask(const Rig& rig) {
  std::string mask(CPU_SETSIZE / 4, 0);
  for (const int cpu : PollingCpus(rig)) {
    mask[mask.size() - 1 - cpu / 4] |= 1 << cpu % 4;
  }
  mask.erase(0, mask.find_first_not_of('\0'));
  for (char& digit : mask) digit = "0123456789abcdef"[static_cast<int>(digit)];
  return mask;
}

// Its flows must outlast the others' turns, and be as many as the scenario's.
std::string Setup(const Rig& rig, bool afxdp) {
  std::string words = absl::StrCat(
      "set Open_vSwitch . other_config:max-idle=3600000 other_config:flow-limit=", FlowLimit(rig),
      " other_config:pmd-cpu-mask=", PollingMask(rig),
      " external_ids:ovn-bridge=br0 -- add-br br0 -- set Bridge br0 fail_mode=secure "
      "datapath_type=",
      afxdp ? "netdev" : "system");
  for (int number = 1; const std::string& port : rig.ports) {
    absl::StrAppendFormat(&words,
                          " -- add-port br0 %1$s -- set Interface %1$s ofport_request=%2$d "
                          "external_ids:iface-id=%1$s",
                          port, number++);
    if (afxdp) absl::StrAppend(&words, " type=afxdp options:n_rxq=", rig.options.width.queues);
  }
  return words;
}

// OVN tracks each connection in the zones of both its ports.
absl::StatusOr<lab::OpenVswitch> LaunchFlowtier(const Rig& rig) {
  ASSIGN_OR_RETURN(const std::string daemon, lab::OpenVswitch::Flowtier());
  ASSIGN_OR_RETURN(const lab::TempDir dir, lab::TempDir::Create());
  const std::string config = dir.path() + "/flowtierd.conf";
  std::ofstream(config) << "worker-cpus = [" << absl::StrJoin(rig.options.affinity.cpus, ",")
                        << "]\nmax-connections = "
                        << std::max(262'144U, 2 * rig.workload.connections) << '\n';
  return lab::OpenVswitch::Start(rig.switch_ns, Setup(rig, /*afxdp=*/true),
                                 daemon + " --config " + config);
}

absl::StatusOr<lab::OpenVswitch> Launch(const Rig& rig, Vswitchd kind) {
  const bool afxdp = kind != Vswitchd::kKernel;
  absl::StatusOr<lab::OpenVswitch> ovs =
      kind == Vswitchd::kFlowtier ? LaunchFlowtier(rig)
                                  : lab::OpenVswitch::Start(rig.switch_ns, Setup(rig, afxdp),
                                                            afxdp ? lab::OpenVswitch::kUserspace
                                                                  : lab::OpenVswitch::kKernel);
  if (absl::IsNotFound(ovs.status())) return absl::UnimplementedError(ovs.status().message());
  RETURN_IF_ERROR(ovs.status());
  if (!ovs->Run({"ovs-ofctl", "show", "br0"}).ok()) {
    return absl::UnimplementedError(afxdp ? "it cannot make a userspace bridge"
                                          : "the kernel has no openvswitch module");
  }
  for (const std::string& port : rig.ports) {
    ASSIGN_OR_RETURN(const std::string error,
                     ovs->Run({"ovs-vsctl", "get", "Interface", port, "error"}));
    if (error != "[]\n") return absl::UnimplementedError(absl::StripAsciiWhitespace(error));
  }
  return ovs;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Subject>> StartOpenVswitch(Rig& rig, Vswitchd kind) {
  if (IsTunnel(rig.scenario.action) || rig.scenario.Blocks()) {
    return absl::UnimplementedError(
        absl::StrCat("the runner cannot set it up for ", NameOf(rig.scenario.action)));
  }
  ASSIGN_OR_RETURN(lab::OpenVswitch ovs, Launch(rig, kind));
  if (kind == Vswitchd::kKernel && rig.scenario.IsStateful()) {
    RETURN_IF_ERROR(CheckKernelTracks(rig.switch_ns, rig.workload.connections));
  }
  if (!rig.workload.groups.empty()) {
    RETURN_IF_ERROR(
        ovs.Run({"ovs-ofctl", "-O", "OpenFlow15", "add-groups", "br0", "-"}, rig.workload.groups)
            .status());
  }
  return std::make_unique<OpenVswitch>(std::move(ovs), kind, rig);
}

absl::StatusOr<std::unique_ptr<Subject>> StartOvn(Rig& rig, Vswitchd kind) {
  if (const absl::Status found = os::FindProgram("ovn-northd").status(); !found.ok())
    return absl::UnimplementedError(found.message());
  ASSIGN_OR_RETURN(lab::OpenVswitch ovs, Launch(rig, kind));
  os::Argv network = absl::StrSplit(
      absl::StrReplaceAll(absl::StripAsciiWhitespace(rig.workload.ovn), {{"\n", " -- "}}), ' ');
  for (std::string& word : network) std::ranges::replace(word, '~', ' ');
  RETURN_IF_ERROR(ovs.ApplyOvn(network, rig.ports));
  return std::make_unique<OpenVswitch>(std::move(ovs), kind, rig);
}

}  // namespace flowtier::bench
