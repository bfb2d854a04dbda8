#include "controller/frontend/ovsdb/report.h"

#include <net/if.h>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "datapath/base/clock.h"
#include "datapath/text/values.h"
#include "proto/version.h"

namespace flowtier::ovsdb {
namespace {

Json UpOrDown(bool is_up) { return is_up ? "up" : "down"; }

StringMap StatusOf(const Remarks& remarks) {
  StringMap status;
  if (!remarks.error.empty()) status["error"] = remarks.error;
  if (!remarks.unsupported.empty())
    status["unsupported"] = absl::StrJoin(remarks.unsupported, ", ");
  return status;
}

StringMap StatusOf(const BfdStatus& bfd) {
  return {{"state", BfdStateName(bfd.state)},
          {"forwarding", bfd.IsUp() ? "true" : "false"},
          {"diagnostic", BfdDiagnosticName(bfd.diagnostic)},
          {"remote_state", BfdStateName(bfd.remote_state)},
          {"remote_diagnostic", BfdDiagnosticName(bfd.remote_diagnostic)},
          {"flap_count", absl::StrCat(bfd.flaps)}};
}

StringMap StatusOf(const PortPlan& plan, const PortView& port) {
  const PortState& state = port.state;
  StringMap status = StatusOf({.unsupported = plan.remarks.unsupported});
  if (port.config.spec.options.kind == PortKind::kDevice && !state.nic.driver.empty())
    status["driver_name"] = state.nic.driver;
  if (!state.warnings.empty()) status["warning"] = absl::StrJoin(state.warnings, "; ");
  return status;
}

Json StatisticsOf(const PortStatistics& counts) {
  return MapOf<uint64_t>({{"rx_bytes", counts.received.bytes},
                          {"rx_packets", counts.received.packets},
                          {"rx_dropped", counts.receive_drops},
                          {"rx_errors", counts.receive_errors},
                          {"tx_bytes", counts.sent.bytes},
                          {"tx_packets", counts.sent.packets},
                          {"tx_dropped", counts.send_drops},
                          {"tx_errors", counts.send_errors}});
}

// Those of a port that is not there. Some stay so, in case Open vSwitch has left values in them.
Json EmptyInterface(const std::string& error) {
  Json columns = {{"ofport", -1}, {"error", error.empty() ? Nothing() : Json(error)}};
  for (const char* name : {"mtu", "mac_in_use", "ifindex", "admin_state", "link_state",
                           "link_speed", "link_resets", "duplex"})
    columns[name] = Nothing();
  for (const char* name : {"status", "bfd_status", "statistics"})
    columns[name] = MapOf(StringMap());
  return columns;
}

Json InterfaceColumns(const PortPlan& plan, const PortView* port, bool periodic) {
  if (port == nullptr) return EmptyInterface(plan.remarks.error);
  if (port->HasLostDevice() && plan.spec.options.kind != PortKind::kTunnel)
    return EmptyInterface(NoDeviceError(plan.spec.name));
  const PortState& state = port->state;
  const PortKind kind = port->config.spec.options.kind;
  Json columns = EmptyInterface(plan.remarks.error);
  columns["ofport"] = Raw(port->config.number);
  columns["admin_state"] = UpOrDown(port->IsEnabled());
  columns["link_state"] = UpOrDown(state.up);
  if (kind == PortKind::kDevice || kind == PortKind::kInternal) {
    columns["mtu"] = state.mtu;
    columns["mac_in_use"] = text::FormatMac(state.visible_mac);
    columns["ifindex"] =
        kind == PortKind::kDevice ? state.ifindex : if_nametoindex(plan.spec.name.c_str());
  }
  columns["status"] = MapOf(StatusOf(plan, *port));
  if (port->bfd) columns["bfd_status"] = MapOf(StatusOf(*port->bfd));
  columns["statistics"] = StatisticsOf(port->counts);
  if (!periodic) columns.erase("statistics");
  return columns;
}

// A member has the bond's number and remarks, and its own link.
Json MemberColumns(const PortPlan& plan, const PortView* bond, const std::string& name) {
  Json columns = InterfaceColumns(plan, bond, /*periodic=*/false);
  if (bond == nullptr || bond->HasLostDevice()) return columns;
  const std::vector<MemberState>& members = bond->state.members;
  const auto member = std::ranges::find(members, name, &MemberState::name);
  if (member == members.end() || member->ifindex == 0) {
    if (if_nametoindex(name.c_str()) == 0) return EmptyInterface(NoDeviceError(name));
    return EmptyInterface(!plan.remarks.error.empty()
                              ? plan.remarks.error
                              : absl::StrCat("it has not joined its bond: ",
                                             absl::StrJoin(bond->state.warnings, "; ")));
  }
  columns["ifindex"] = member->ifindex;
  columns["link_state"] = UpOrDown(member->up);
  StringMap status = StatusOf(plan, *bond);
  status["bond_active"] = member->active ? "true" : "false";
  columns["status"] = MapOf(status);
  columns["statistics"] = MapOf(StringMap());
  return columns;
}

Json ControllerColumns(const ControllerPlan& plan, const openflow::ControllerStatus& controller,
                       bool periodic) {
  constexpr std::array kRoles = {"other", "other", "master", "slave"};
  const auto& connection = controller.connection;
  StringMap status = StatusOf(plan.remarks);
  status["state"] = connection ? "ACTIVE" : "BACKOFF";
  if (connection)
    status["sec_since_connect"] =
        absl::StrCat(absl::ToInt64Seconds(MonotonicNow() - connection->since));
  if (!controller.last_error.empty()) status["last_error"] = controller.last_error;
  Json columns = {
      {"is_connected", connection.has_value()},
      {"role", connection ? Json(kRoles.at(static_cast<int>(connection->role))) : Nothing()}};
  if (periodic) columns["status"] = MapOf(status);
  return columns;
}

Json Capabilities() {
  StringMap capabilities = {
      {"max_vlan_headers", "2"}, {"max_mpls_depth", "0"}, {"max_hash_alg", "0"}};
  for (const char* name :
       {"check_pkt_len", "clone", "ct_clear", "ct_flush", "ct_label", "ct_mark", "ct_orig_tuple",
        "ct_orig_tuple6", "ct_state", "ct_state_nat", "ct_timeout", "ct_zero_snat", "ct_zone"}) {
    capabilities[name] = "true";
  }
  return MapOf(capabilities);
}

}  // namespace

bool IsStatusColumn(const std::string& column) {
  static const std::set<std::string> kOthers = {
      "_version",    "external_ids",     "cur_cfg",      "iface_types",  "datapath_types",
      "datapath_id", "datapath_version", "capabilities", "is_connected", "role"};
  static const Json kOfInterfaces = EmptyInterface("");
  return kOthers.contains(column) || kOfInterfaces.contains(column);
}

Json Report(const Replica& replica, const Plan& outcome, Switch& the_switch,
            const Reconciler& reconciler, bool periodic) {
  Json operations = Json::array();
  const auto update = [&](const char* table, const std::string& uuid, const Json& columns) {
    const std::optional<Row> row = replica.Find(table, uuid);
    Json changes = Json::object();
    for (const auto& [column, value] : columns.items()) {
      if (row && row->Raw(column) != value) changes[column] = value;
    }
    if (changes.empty()) return;
    const Json is_this_row = Json::array({"_uuid", "==", Json::array({"uuid", uuid})});
    operations.push_back({{"op", "update"},
                          {"table", table},
                          {"where", Json::array({is_this_row})},
                          {"row", std::move(changes)}});
  };

  const std::vector<PortView> views = the_switch.GetPorts(
      [](const PortConfig& port) { return port.owner == openflow::kOwner; }, periodic);
  absl::flat_hash_map<std::string, const PortView*> ports;
  for (const PortView& view : views) ports[view.config.spec.name] = &view;
  std::map<ResourceKey, Counts> mirrored;
  if (periodic) mirrored = the_switch.GetMirrorCounts();
  const std::string version = absl::StrCat("flowtier ", kVersion);
  for (const BridgePlan& bridge : outcome.bridges) {
    update("Bridge", bridge.uuid,
           {{"datapath_id", absl::StrFormat("%016x", bridge.settings.datapath_id)},
            {"datapath_version", version},
            {"status", MapOf(StatusOf(bridge.remarks))}});
    for (const PortPlan& port : bridge.ports) {
      const PortView* view = ports[port.spec.name];
      const bool is_bond = port.interfaces.size() > 1;
      for (const auto& [name, uuid] : port.interfaces)
        update("Interface", uuid,
               is_bond ? MemberColumns(port, view, name) : InterfaceColumns(port, view, periodic));
      if (periodic)
        update("Port", port.uuid,
               {{"statistics",
                 is_bond && view != nullptr ? StatisticsOf(view->counts) : MapOf(StringMap())}});
    }
    for (const MonitorPlan& monitor : bridge.monitors) {
      if (!periodic || monitor.key.kind != ResourceKind::kMirror) continue;
      const Counts counts = mirrored[monitor.key];
      update("Mirror", monitor.uuid,
             {{"statistics",
               MapOf<uint64_t>({{"tx_bytes", counts.bytes}, {"tx_packets", counts.packets}})}});
    }
    for (const ControllerPlan& controller : bridge.controllers)
      update(
          "Controller", controller.uuid,
          ControllerColumns(
              controller, reconciler.StatusOf(bridge.spec.name, controller.settings.session.target),
              periodic));
  }
  for (const Row& datapath : replica.All("Datapath"))
    update("Datapath", datapath.Uuid(),
           {{"datapath_version", version}, {"capabilities", Capabilities()}});
  for (const Row& root : replica.All("Open_vSwitch")) {
    update("Open_vSwitch", root.Uuid(),
           {{"cur_cfg", outcome.sequence},
            {"iface_types", SetOf(kInterfaceTypes)},
            {"datapath_types", SetOf(Json::array({"netdev", "system"}))}});
  }
  return operations;
}

LogLines LogLines::Of(const Plan& outcome) {
  LogLines lines;
  const auto add = [&](const Remarks& remarks, const auto&... subject) {
    if (!remarks.error.empty()) lines.errors.insert(absl::StrCat(subject..., ": ", remarks.error));
    if (!remarks.unsupported.empty())
      lines.notes.insert(absl::StrCat(subject..., ": not supported, and so without effect: ",
                                      absl::StrJoin(remarks.unsupported, ", ")));
  };
  add(outcome.remarks, "Open_vSwitch");
  for (const auto& [id, zone] : outcome.zones) add(zone.remarks, "zone ", id);
  for (const BridgePlan& bridge : outcome.bridges) {
    add(bridge.remarks, "bridge ", bridge.spec.name);
    for (const PortPlan& port : bridge.ports) add(port.remarks, "interface ", port.spec.name);
    for (const ControllerPlan& controller : bridge.controllers)
      add(controller.remarks, "controller ", controller.settings.session.target);
  }
  return lines;
}

}  // namespace flowtier::ovsdb
