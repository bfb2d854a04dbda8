#include "controller/frontend/ovsdb/plan_monitoring.h"

#include "controller/frontend/ovsdb/options.h"
#include "controller/frontend/ovsdb/plan_ports.h"
#include "datapath/base/mapped_file.h"

namespace flowtier::ovsdb {
namespace {

constexpr uint32_t kSflowExport = 0xffffffff;
constexpr uint32_t kIpfixExport = 0xfffffffe;
constexpr uint32_t kUsualSampling = 400;

bool IsPlanned(const BridgePlan& bridge, const ResourceKey& key) {
  return std::ranges::any_of(bridge.monitors,
                             [&](const MonitorPlan& other) { return other.key == key; });
}

void AddMonitor(BridgePlan& bridge, MonitorPlan monitor, absl::Status validity) {
  monitor.key = ResourceKey::Of(bridge.spec.name, monitor.spec);
  if (IsPlanned(bridge, monitor.key)) validity.Update(absl::AlreadyExistsError("its id is taken"));
  validity.ok() ? bridge.monitors.push_back(std::move(monitor))
                : bridge.remarks.DoWithout(monitor.name, validity.message());
}

void PlanMirror(const Replica& replica, const Row& row, BridgePlan& bridge) {
  const auto ports_in = [&](const char* column) {
    std::vector<std::string> names;
    for (const Row& port : replica.Follow(row, column, "Port"))
      names.push_back(NameOfPort(replica, port));
    return names;
  };
  MirrorSpec mirror = {.id = static_cast<uint32_t>(StableHash(row.Uuid())),
                       .all = row.IsSet("select_all"),
                       .ingress = ports_in("select_src_port"),
                       .egress = ports_in("select_dst_port")};
  while (IsPlanned(bridge, {ResourceKind::kMirror, bridge.spec.name, mirror.id})) ++mirror.id;
  for (const int64_t vlan : row.Integers("select_vlan")) mirror.vlans.push_back(vlan);
  mirror.output_vlan = row.Integer("output_vlan").value_or(0);
  for (const std::string& output : ports_in("output_port")) {
    mirror.output = output;
    std::erase(mirror.ingress, output);
    std::erase(mirror.egress, output);
  }
  const std::string name = "mirror " + (row.IsSet("name") ? row.String("name") : row.Uuid());
  RemarkIfSet(row, {"snaplen"}, bridge.remarks, name + ":");
  absl::Status validity = Validate(mirror);
  const auto is_output = [&](const PortPlan& port) { return port.spec.name == mirror.output; };
  if (!mirror.output.empty() && std::ranges::none_of(bridge.ports, is_output))
    validity.Update(absl::NotFoundError("its output port is in another bridge"));
  AddMonitor(bridge, {row.Uuid(), name, mirror}, validity);
}

uint32_t ReadSampling(const Row& row) {
  return std::clamp<int64_t>(row.Integer("sampling").value_or(kUsualSampling), 0, UINT32_MAX);
}

uint32_t ClampInterval(int64_t seconds) { return std::clamp<int64_t>(seconds, 1, 3600); }

// A target that is wrong does not hold up the others.
void AddExport(const Row& row, const std::string& name, ExportSpec spec, BridgePlan& bridge,
               std::string agent_device = "") {
  for (const std::string& target : row.Strings("targets")) {
    const absl::StatusOr<ExportSpec::Collector> collector = ExportSpec::Collector::Parse(target);
    collector.ok() ? spec.collectors.push_back(*collector)
                   : bridge.remarks.DoWithout(name + ":targets", collector.status().message());
  }
  AddMonitor(bridge, {row.Uuid(), name, spec, std::move(agent_device)}, Validate(spec));
}

void PlanSflow(const Row& row, BridgePlan& bridge) {
  constexpr int64_t kUsualPolling = 30;
  const int64_t polling = row.Integer("polling").value_or(kUsualPolling);
  if (polling <= 0) bridge.remarks.unsupported.emplace_back("sflow:polling");
  if (row.Integer("header").value_or(FT_SAMPLE_BYTES) != FT_SAMPLE_BYTES)
    bridge.remarks.unsupported.emplace_back("sflow:header");
  const ExportSpec spec = {.id = kSflowExport,
                           .protocol = ExportSpec::Protocol::kSflow,
                           .sampling = ReadSampling(row),
                           .interval = ClampInterval(polling > 0 ? polling : kUsualPolling),
                           .agent = IpAddress::Parse(row.String("agent"))};
  AddExport(row, "sflow", spec, bridge, spec.agent ? "" : row.String("agent"));
}

// Without a timeout Open vSwitch sends each record at once. The shortest interval comes closest.
void PlanIpfix(const Row& row, const std::string& name, ExportSpec spec, BridgePlan& bridge) {
  spec.interval = ClampInterval(row.Integer("cache_active_timeout").value_or(0));
  RemarkIfSet(row, {"cache_max_flows"}, bridge.remarks, name + ":");
  Options options(row, "other_config", bridge.remarks, name + ":");
  options.Allow("enable-input-sampling", "true");
  options.Allow("enable-output-sampling", "false");
  options.Allow("enable-tunnel-sampling", "false");
  AddExport(row, name, std::move(spec), bridge);
}

}  // namespace

void PlanMonitoring(const Replica& replica, const Row& bridge, BridgePlan& plan) {
  for (const Row& row : replica.Follow(bridge, "mirrors", "Mirror")) PlanMirror(replica, row, plan);
  for (const Row& row : replica.Follow(bridge, "sflow", "sFlow")) PlanSflow(row, plan);
  for (const Row& row : replica.Follow(bridge, "ipfix", "IPFIX")) {
    ExportSpec spec = {.id = kIpfixExport, .sampling = ReadSampling(row)};
    spec.observation_domain = row.Integer("obs_domain_id").value_or(0);
    spec.observation_point = row.Integer("obs_point_id").value_or(0);
    PlanIpfix(row, "ipfix", std::move(spec), plan);
  }
  for (const Row& set : replica.All("Flow_Sample_Collector_Set")) {
    if (set.String("bridge") != bridge.Uuid()) continue;
    const auto id = static_cast<uint32_t>(set.Integer("id").value_or(0));
    for (const Row& row : replica.Follow(set, "ipfix", "IPFIX"))
      PlanIpfix(row, absl::StrCat("collector set ", id), {.id = id}, plan);
  }
}

}  // namespace flowtier::ovsdb
