#include "tools/bench/plan/scenario.h"

#include <filesystem>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace flowtier::bench {

absl::Status Scenario::Check() const {
  const auto refuse = [&](const auto&... why) {
    return absl::InvalidArgumentError(absl::StrCat(why...));
  };
  if (HasHosts() && topology != Topology::kPort) {
    return refuse(NameOf(measure), " is measured only from port to port");
  }
  if (topology == Topology::kDrop && measure != Measure::kRate) {
    return refuse("the drop topology has no ", NameOf(measure), ", only a rate");
  }
  if (measure == Measure::kChange && (action != Action::kForward || !classbench.empty())) {
    return refuse("change takes the action forward, and no ClassBench file");
  }
  if (measure == Measure::kNewFlows && traffic != Traffic::kUniform) {
    return refuse("new-flows takes uniform traffic");
  }
  if (IsStateful() &&
      (topology != Topology::kPort || !classbench.empty() || measure == Measure::kLoad)) {
    return refuse(NameOf(action), " is measured from port to port, with its own few rules");
  }
  if (action == Action::kFirewall && measure != Measure::kRate)
    return refuse("firewall is measured only by its rate");
  if (action == Action::kBalance && !OpensConnections()) {
    return refuse("balance is measured only by new-flows");
  }
  if (action == Action::kSnat && !OpensConnections() && !HasHosts()) {
    return refuse("snat is measured by new-flows, or between containers");
  }
  if ((action == Action::kSnat || action == Action::kBalance) && layer != Layer::kL3) {
    return refuse(NameOf(action), " has its own packets, and takes no layer");
  }
  if ((layer == Layer::kIpv6 || layer == Layer::kTagged) &&
      (!IsClosedLoop() || topology != Topology::kPort ||
       (action != Action::kForward && action != Action::kMac && !Blocks()))) {
    return refuse(NameOf(layer), " frames only circle from port to port, with forward or mac");
  }
  if (layer == Layer::kMasks && (IsStateful() || measure == Measure::kChange)) {
    return refuse("the layer masks has rules of its own");
  }
  if (action == Action::kNextHop && !classbench.empty()) {
    return refuse("next-hop takes no ClassBench file");
  }
  const bool usual_layer = layer == Layer::kL3 || (Blocks() && layer == Layer::kIpv6);
  if (IsEdge() && (topology != Topology::kPort || !classbench.empty() || !usual_layer)) {
    return refuse(NameOf(action), " is measured from port to port, with its own rules");
  }
  if (HasHosts() ? action != Action::kForward && action != Action::kSnat &&
                       action != Action::kTenant && !IsOverlay()
                 : action == Action::kTenant) {
    return refuse(
        "measures between containers take the action forward, snat, vxlan, geneve or tenant, and "
        "only they take tenant");
  }
  if (Blocks() && measure != Measure::kRate) {
    return refuse(NameOf(action), " has no ", NameOf(measure), ", only a rate");
  }
  for (const Width width : widths) {
    if (width.cores > 1 && !IsClosedLoop()) {
      return refuse(topology == Topology::kDrop ? "drop" : NameOf(measure),
                    " has one sender, which cannot keep ", width.cores, " cores busy");
    }
    if (width.queues < width.cores) {
      return refuse(width.cores, " cores need as many queues, not ", width.queues);
    }
  }
  return absl::OkStatus();
}

std::string Scenario::Title(bool with_sizes) const {
  if (HasHosts()) {
    return absl::StrCat(NameOf(measure), ": between two containers",
                        action == Action::kForward ? "" : absl::StrCat(", ", NameOf(action)));
  }
  std::vector<std::string> parts = {NameOf(topology)};
  if (tap_offloads) parts.emplace_back("tap offloads");
  parts.push_back(classbench.empty() ? NameOf(layer)
                                     : std::filesystem::path(classbench).filename().string());
  if (traffic != Traffic::kUniform) parts.emplace_back(NameOf(traffic));
  if (action != Action::kForward) parts.emplace_back(NameOf(action));
  if (with_sizes) parts.push_back(Sizes());
  return absl::StrCat(NameOf(measure), ": ", absl::StrJoin(parts, ", "));
}

std::string Scenario::Sizes() const {
  if (HasExchanges() && measure != Measure::kLongTcp) return "a connection for each request";
  if (HasHosts()) return "one connection";
  return absl::StrCat(flows, flows == 1 ? " flow, " : " flows, ", frame_bytes, " bytes",
                      offered != 0 ? absl::StrCat(", ", offered, " pkt/s") : "");
}

}  // namespace flowtier::bench
