#include "controller/frontend/ovsdb/plan.h"

#include "controller/frontend/ovsdb/options.h"
#include "controller/frontend/ovsdb/plan_monitoring.h"
#include "controller/frontend/ovsdb/plan_ports.h"
#include "datapath/text/values.h"

namespace flowtier::ovsdb {
namespace {

using openflow::Version;

openflow::Versions ReadVersions(const Row& bridge, Remarks& remarks) {
  static const std::map<std::string, Version> kKnown = {{"OpenFlow10", Version::k10},
                                                        {"OpenFlow13", Version::k13},
                                                        {"OpenFlow14", Version::k14},
                                                        {"OpenFlow15", Version::k15}};
  openflow::Versions versions = 0;
  for (const std::string& name : bridge.Strings("protocols")) {
    const auto known = kKnown.find(name);
    known != kKnown.end() ? void(versions |= BitOf(known->second))
                          : remarks.unsupported.push_back(name);
  }
  return versions != 0 ? versions : openflow::kAllVersions;
}

ControllerPlan PlanController(const Row& row, const TlsFiles& tls) {
  ControllerPlan plan = {row.Uuid()};
  openflow::SessionOptions& session = plan.settings.session;
  session.target = row.String("target");
  const std::string type = row.String("type");
  session.is_service = type.empty() ? absl::StartsWith(session.target, "p") : type == "service";
  session.is_notified = row.Integer("enable_async_messages") != 0;
  const absl::Duration probe = absl::Milliseconds(row.Integer("inactivity_probe").value_or(5000));
  session.probe =
      probe > absl::ZeroDuration() ? std::max(probe, absl::Seconds(1)) : absl::InfiniteDuration();
  if (const std::optional<int64_t> backoff = row.Integer("max_backoff"))
    plan.settings.longest_backoff = std::max(absl::Milliseconds(*backoff), absl::Seconds(1));
  if (absl::StartsWith(session.target, "ssl:") || absl::StartsWith(session.target, "pssl:"))
    plan.settings.tls = tls;
  if (row.String("connection_mode") == "in-band") plan.remarks.unsupported.emplace_back("in-band");
  RemarkIfSet(row, {"local_ip", "controller_rate_limit", "controller_queue_size", "other_config"},
              plan.remarks);
  return plan;
}

void ReadOtherConfig(const Row& bridge, BridgePlan& plan) {
  Options options(bridge, "other_config", plan.remarks);
  plan.spec.mac_ageing_seconds = options.TakeNumber<uint32_t>("mac-aging-time").value_or(0);
  plan.spec.mac_table_size =
      std::min(options.TakeNumber<uint32_t>("mac-table-size").value_or(0), kMaxMacTable);
  plan.settings.description = options.Take("dp-desc").value_or("None");
  const std::optional<std::string> id = options.Take("datapath-id");
  if (id && !absl::SimpleHexAtoi(*id, &plan.settings.datapath_id))
    plan.remarks.unsupported.emplace_back("other_config:datapath-id");
  if (const std::optional<std::string> mac = options.Take("hwaddr")) {
    plan.mac = text::ParseMac(*mac);
    if (!plan.mac) plan.remarks.unsupported.emplace_back("other_config:hwaddr");
  }
  options.Allow("disable-in-band", "true");
  const bool is_strict = options.Take("mcast-snooping-disable-flood-unregistered") == "true";
  if (bridge.IsSet("mcast_snooping_enable"))
    plan.spec.snooping = is_strict ? Snooping::kStrict : Snooping::kOn;
}

BridgePlan PlanBridge(const Replica& replica, const Row& row, const TlsFiles& tls) {
  using enum BridgePlan::Mode;
  BridgePlan plan = {row.Uuid(), {row.String("name")}};
  if (plan.spec.name == kDefaultBridge) plan.remarks.error = "that name is reserved";
  plan.ports = PlanPorts(replica, row);
  plan.settings.versions = ReadVersions(row, plan.remarks);
  ReadOtherConfig(row, plan);
  PlanMonitoring(replica, row, plan);
  RemarkIfSet(row, {"stp_enable", "rstp_enable", "netflow", "auto_attach"}, plan.remarks);
  if (!row.Integers("flood_vlans").empty()) plan.remarks.unsupported.emplace_back("flood_vlans");

  for (const auto& [id, uuid] : row.Map("flow_tables")) {
    const std::optional<Row> table = replica.Find("Flow_Table", uuid);
    if (!table) continue;
    plan.settings.table_names[Options::ParseNumber<uint8_t>(id).value_or(0)] =
        table->String("name");
    RemarkIfSet(*table, {"flow_limit"}, plan.remarks);
  }

  const bool is_secure = row.String("fail_mode") == "secure";
  plan.mode = is_secure ? kSecure : kStandalone;
  absl::Duration longest_probe = absl::Seconds(1);
  for (const Row& controller : replica.Follow(row, "controller", "Controller")) {
    const openflow::SessionOptions& session =
        plan.controllers.emplace_back(PlanController(controller, tls)).settings.session;
    if (session.is_service) continue;
    plan.mode = kControlled;
    longest_probe =
        std::max(longest_probe,
                 session.probe != absl::InfiniteDuration() ? session.probe : absl::Seconds(5));
  }
  if (plan.mode == kControlled && !is_secure) plan.settings.fails_open_after = 3 * longest_probe;
  return plan;
}

// The schema lets two rows refer to one port or interface.
void KeepFirstMentions(std::vector<BridgePlan>& bridges) {
  std::set<std::string> names;
  for (BridgePlan& bridge : bridges) {
    std::erase_if(bridge.ports, [&](const PortPlan& port) {
      const std::vector<std::string> own = port.Names();
      const auto used =
          std::ranges::find_if(own, [&](const std::string& name) { return names.contains(name); });
      if (used == own.end()) {
        names.insert(own.begin(), own.end());
        return false;
      }
      bridge.remarks.unsupported.push_back("a second use of " + *used);
      return true;
    });
  }
}

ZonePlan PlanZone(const Replica& replica, const Row& zone) {
  constexpr std::array<const char*, kPhases.size()> kTimeouts = {
      "tcp_syn_sent", "tcp_established", "tcp_fin_wait", "tcp_time_wait",
      "udp_first",    "udp_multiple",    "icmp_first"};
  ZonePlan plan = {.limit = zone.Integer("limit")};
  for (const Row& policy : replica.Follow(zone, "timeout_policy", "CT_Timeout_Policy")) {
    Options timeouts(policy, "timeouts", plan.remarks);
    for (size_t i = 0; i < kTimeouts.size(); ++i)
      plan.timeouts[i] = timeouts.TakeNumber<uint32_t>(kTimeouts[i]).value_or(0);
  }
  return plan;
}

}  // namespace

std::vector<std::string> PortPlan::Names() const {
  std::vector<std::string> names = spec.options.bond.value_or(BondSpec()).members;
  names.push_back(spec.name);
  return names;
}

Plan Plan::Of(const Replica& replica) {
  Plan plan;
  for (const Row& root : replica.All("Open_vSwitch")) {
    plan.sequence = root.Integer("next_cfg").value_or(0);
    Options options(root, "other_config", plan.remarks);
    const absl::Duration period =
        absl::Milliseconds(options.TakeNumber<uint32_t>("stats-update-interval").value_or(0));
    plan.statistics_period = std::max(plan.statistics_period, period);
    options.Take("flow-restore-wait");  // Rules outlast a restart anyway.
    options.Allow("vlan-limit", "0");
    options.Allow("vlan-limit", "2");

    TlsFiles tls;
    for (const Row& ssl : replica.Follow(root, "ssl", "SSL")) {
      tls = {ssl.String("private_key"), ssl.String("certificate"), ssl.String("ca_cert")};
      RemarkIfSet(ssl, {"bootstrap_ca_cert"}, plan.remarks);
    }
    for (const Row& bridge : replica.Follow(root, "bridges", "Bridge"))
      plan.bridges.push_back(PlanBridge(replica, bridge, tls));
  }
  KeepFirstMentions(plan.bridges);
  for (const Row& datapath : replica.All("Datapath")) {
    for (const auto& [id, uuid] : datapath.Map("ct_zones")) {
      if (const std::optional<Row> zone = replica.Find("CT_Zone", uuid))
        plan.zones[Options::ParseNumber<uint16_t>(id).value_or(0)] = PlanZone(replica, *zone);
    }
  }
  return plan;
}

}  // namespace flowtier::ovsdb
