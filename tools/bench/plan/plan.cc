#include "tools/bench/plan/plan.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "datapath/base/status_macros.h"

namespace flowtier::bench {
namespace {

using enum Measure;
using Names = std::vector<std::string>;

// Fewer would be over in a millisecond or two.
constexpr uint32_t kUsualNewConnections = 100'000;

Names UsualSubjects(const Scenario& scenario) {
  const Measure measure = scenario.measure;
  const Action action = scenario.action;
  if (scenario.OpensConnections()) return {"nftables", "flowtier", "ovs-afxdp"};
  if (action == Action::kSnat) return {"nftables", "flowtier", "flowtier-patch"};
  if ((action == Action::kNat || action == Action::kFirewall) && measure == kRate) {
    return {"nftables", "flowtier", "ovs-afxdp", "bare-xdp"};
  }
  if (scenario.IsOverlay()) return {"bridge", "flowtier"};
  if (IsTunnel(action)) return {"bare-xdp", "flowtier"};
  if (action == Action::kRoute && measure == kRate) return {"linux-router", "flowtier", "bare-xdp"};
  if (scenario.Blocks()) return {"nftables", "flowtier", "bare-xdp"};
  if (action == Action::kTenant) return {"router-namespace", "flowtier"};
  if (scenario.HasHosts()) return {"bridge", "flowtier", "ovs-afxdp"};
  if (measure == kNewFlows || measure == kLoad || measure == kChange || measure == kMemory) {
    return {"ovs-afxdp", "flowtier"};
  }
  return {"bare-xdp", "flowtier", "ovs-afxdp"};
}

std::vector<Scenario> DefaultPlan(int cpus) {
  const int cores = std::min(cpus, 2);
  return {
      {.flows = 1},
      {.subjects = {"bare-xdp", "flowtier", "flowtier-hw", "flowtier-tc-bpf", "flowtier-tc",
                    "bridge", "mirred", "ovs-afxdp", "ovs-kernel"}},
      {.flows = 100'000},
      {.subjects = {"bare-afxdp", "flowtier-user", "ovs-afxdp"}},
      {.topology = Topology::kPvp},
      {.topology = Topology::kContainer, .subjects = {"bridge", "flowtier", "ovs-afxdp"}},
      {.topology = Topology::kDrop},
      {.flows = 1, .subjects = {"flowtier"}, .widths = {{1, 1}, {4, cores}}},
      {.topology = Topology::kPvp, .subjects = {"flowtier"}, .widths = {{1, 1}, {16, 1}}},
      {.measure = kZeroLoss, .subjects = {"flowtier", "ovs-afxdp"}},
      {.measure = kLatency, .offered = 100, .subjects = {"flowtier", "ovs-afxdp"}},
      {.measure = kLatency, .offered = 100'000},
      {.measure = kCpu, .offered = 100'000},
      {.measure = kTcp},
      {.measure = kTcpRoundTrip},
      {.measure = kNewFlows, .flows = 10'000},
      {.measure = kLoad, .flows = 10'000},
      {.measure = kChange, .flows = 10'000},
      // Memory hardly varies, and each sample takes four seconds.
      {.measure = kMemory, .flows = 10'000, .most_rounds = 1},
  };
}

// Makes a copy of each scenario for each of a flag's values, if the setting means anything to it.
template <typename Value, typename Values>
absl::Status Multiply(std::vector<Scenario>& plan, const char* flag, Value Scenario::* setting,
                      const Values& values, bool (*applies)(const Scenario&)) {
  if (values.empty()) return absl::OkStatus();
  if (std::ranges::none_of(plan, applies)) {
    return absl::InvalidArgumentError(absl::StrCat(flag, " would change nothing that is measured"));
  }
  std::vector<Scenario> product;
  for (const Scenario& scenario : plan) {
    if (!applies(scenario)) {
      product.push_back(scenario);
      continue;
    }
    for (const Value& value : values) product.emplace_back(scenario).*setting = value;
  }
  plan = std::move(product);
  return absl::OkStatus();
}

std::vector<Width> Widths(const Sweep& sweep) {
  std::vector<Width> widths;
  for (const int cores : sweep.cores.empty() ? std::vector{1} : sweep.cores) {
    for (const int queues : sweep.queues.empty() ? std::vector{cores} : sweep.queues) {
      if (queues >= cores || queues == std::ranges::max(sweep.queues)) {
        widths.push_back({queues, cores});
      }
    }
  }
  return widths;
}

absl::StatusOr<std::vector<Scenario>> Combinations(const Sweep& sweep) {
  std::vector<Scenario> plan = {{.subjects = sweep.subjects, .widths = Widths(sweep)}};
  const auto always = [](const Scenario&) { return true; };
  const auto has_wire = [](const Scenario& it) { return !it.HasHosts(); };
  const auto has_tap = [](const Scenario& it) { return it.topology == Topology::kPvp; };
  const auto has_layer = [](const Scenario& it) { return !it.HasHosts() && it.classbench.empty(); };
  const auto has_load = [](const Scenario& it) {
    return it.measure == kLatency || it.measure == kCpu;
  };
  absl::Status status;
  const auto vary = [&](const auto&... how) { status.Update(Multiply(plan, how...)); };
  vary("--measure", &Scenario::measure, sweep.measures, always);
  vary("--topology", &Scenario::topology, sweep.topologies, always);
  vary("--tap-offloads", &Scenario::tap_offloads, sweep.tap_offloads, has_tap);
  vary("--classbench", &Scenario::classbench, sweep.classbench, has_wire);
  vary("--layer", &Scenario::layer, sweep.layers, has_layer);
  const bool routes_hosts = std::ranges::any_of(sweep.actions, [](Action it) {
    return it == Action::kTenant || it == Action::kSnat || IsTunnel(it);
  });
  vary("--action", &Scenario::action, sweep.actions, routes_hosts ? +always : +has_wire);
  vary("--traffic", &Scenario::traffic, sweep.traffic, has_wire);
  vary("--size", &Scenario::frame_bytes, sweep.frame_bytes, has_wire);
  vary("--flows", &Scenario::flows, sweep.flows, has_wire);
  const bool usual = sweep.offered.empty() && std::ranges::any_of(plan, has_load);
  vary("--offered", &Scenario::offered,
       usual ? std::vector<uint32_t>{100, 10'000, 100'000} : sweep.offered, has_load);
  RETURN_IF_ERROR(status);
  return plan;
}

}  // namespace

absl::StatusOr<std::vector<Scenario>> Plan(const Sweep& sweep, int cpus) {
  if (const int most = sweep.cores.empty() ? 1 : std::ranges::max(sweep.cores); most > cpus) {
    return absl::InvalidArgumentError(
        absl::StrCat("--cores ", most, ": there are only ", cpus, " processors to use"));
  }
  ASSIGN_OR_RETURN(std::vector<Scenario> plan,
                   sweep == Sweep() ? DefaultPlan(cpus) : Combinations(sweep));
  for (Scenario& scenario : plan) {
    RETURN_IF_ERROR(scenario.Check());
    if (scenario.subjects.empty()) scenario.subjects = UsualSubjects(scenario);
    if (scenario.OpensConnections() && sweep.flows.empty()) scenario.flows = kUsualNewConnections;
  }
  return plan;
}

}  // namespace flowtier::bench
