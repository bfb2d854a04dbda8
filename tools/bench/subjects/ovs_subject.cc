// Open vSwitch as a subject, with its AF_XDP datapath or the one in the kernel.

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "datapath/base/status_macros.h"
#include "tests/lab/open_vswitch.h"
#include "tools/bench/subjects/kernel_conntrack.h"
#include "tools/bench/subjects/subject.h"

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
  OpenVswitch(lab::OpenVswitch ovs, bool afxdp, const Rig& rig)
      : ovs_(std::move(ovs)),
        ns_(rig.switch_ns),
        afxdp_(afxdp),
        flow_limit_(FlowLimit(rig)),
        crowded_(afxdp && IsCrowded(rig)) {}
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
    RETURN_IF_ERROR(ovs_.Run({"ovs-appctl", "revalidator/wait"}).status());
    return ovs_.Run({"ovs-appctl", "upcall/set-flow-limit", absl::StrCat(flow_limit_)}).status();
  }

  absl::StatusOr<lab::TierPackets> Packets() override {
    lab::TierPackets packets;
    if (!afxdp_) return packets;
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
    if (!afxdp_) return std::nullopt;
    ASSIGN_OR_RETURN(const lab::TierPackets packets, Packets());
    return packets.Total();
  }

  absl::StatusOr<uint64_t> Connections() override {
    if (!afxdp_) return CountKernelConnections(ns_);
    ASSIGN_OR_RETURN(const std::string text, ovs_.Run({"ovs-appctl", "dpctl/ct-get-nconns"}));
    if (uint64_t count = 0; absl::SimpleAtoi(text, &count)) return count;
    return absl::InternalError("dpctl/ct-get-nconns gives no number: " + text);
  }
  absl::Status FlushConnections() override {
    if (!afxdp_) return FlushKernelConnections(ns_);
    return ovs_.Run({"ovs-appctl", "dpctl/flush-conntrack"}).status();
  }

  std::string Caveat() const override { return crowded_ ? "shared core" : ""; }
  std::vector<pid_t> Processes() override { return ovs_.Processes(); }

 private:
  lab::OpenVswitch ovs_;
  const lab::Namespace& ns_;
  const bool afxdp_;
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
      " -- add-br br0 -- set Bridge br0 fail_mode=secure datapath_type=",
      afxdp ? "netdev" : "system");
  for (int number = 1; const std::string& port : rig.ports) {
    absl::StrAppendFormat(&words, " -- add-port br0 %1$s -- set Interface %1$s ofport_request=%2$d",
                          port, number++);
    if (afxdp) absl::StrAppend(&words, " type=afxdp options:n_rxq=", rig.options.width.queues);
  }
  return words;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Subject>> StartOpenVswitch(Rig& rig, bool afxdp) {
  if (rig.scenario.action == Action::kVxlan || rig.scenario.Blocks()) {
    return absl::UnimplementedError(
        absl::StrCat("the runner cannot set it up for ", NameOf(rig.scenario.action)));
  }
  absl::StatusOr<lab::OpenVswitch> ovs =
      lab::OpenVswitch::Start(rig.switch_ns, Setup(rig, afxdp), /*kernel_datapath=*/!afxdp);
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
  if (!afxdp && rig.scenario.IsStateful()) {
    RETURN_IF_ERROR(CheckKernelTracks(rig.switch_ns, rig.workload.connections));
  }
  if (!rig.workload.groups.empty()) {
    RETURN_IF_ERROR(
        ovs->Run({"ovs-ofctl", "-O", "OpenFlow15", "add-groups", "br0", "-"}, rig.workload.groups)
            .status());
  }
  return std::make_unique<OpenVswitch>(*std::move(ovs), afxdp, rig);
}

}  // namespace flowtier::bench
