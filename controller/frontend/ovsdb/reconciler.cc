#include "controller/frontend/ovsdb/reconciler.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>

#include "controller/config/errors.h"
#include "datapath/base/mapped_file.h"
#include "datapath/base/status_macros.h"
#include "spdlog/spdlog.h"

namespace flowtier::ovsdb {
namespace {

using openflow::kOwner;
constexpr auto kUpsert = Transaction::Put::kUpsert;

// A bridge's mode is stored with it, so that a restart is not taken for a change.
constexpr char kModeLabel[] = "openvswitch.mode";
constexpr std::array kModeNames = {"standalone", "secure", "controlled"};

bool IsWanted(const PortPlan& port) { return port.remarks.error.empty(); }

std::string OwnedByOther(const std::string& owner) {
  return absl::StrCat("it belongs to '", owner, "', who has made it over gRPC");
}

// As Open vSwitch chooses: the lowest that a maker has given one of its devices, or else one of its
// own.
MacAddress ChooseMac(const BridgePlan& bridge, const std::vector<PortView>& devices) {
  constexpr uint8_t kGroup = 1;
  constexpr uint8_t kLocal = 2;
  std::optional<MacAddress> lowest;
  for (const PortView& device : devices) {
    const MacAddress& mac = device.state.mac;
    if (mac != MacAddress() && (mac[0] & (kGroup | kLocal)) == 0)
      lowest = std::min(lowest.value_or(mac), mac);
  }
  if (lowest) return *lowest;
  MacAddress own;
  uint64_t hash = StableHash(bridge.uuid);
  for (uint8_t& byte : own) byte = std::exchange(hash, hash >> 8);
  own[0] = (own[0] & ~kGroup) | kLocal;
  return own;
}

// A bridge's internal ports take after its devices.
void FollowDevices(BridgePlan& bridge, const std::vector<PortView>& devices) {
  constexpr uint32_t kUsualMtu = 1500;
  if (!bridge.mac) bridge.mac = ChooseMac(bridge, devices);
  uint64_t& id = bridge.settings.datapath_id;
  if (id == 0) {
    for (const uint8_t byte : *bridge.mac) id = id << 8 | byte;
  }
  std::optional<uint32_t> mtu;
  for (const PortView& device : devices) {
    if (!device.HasLostDevice()) mtu = std::min(mtu.value_or(FT_MAX_MTU), device.state.mtu);
  }
  for (PortPlan& port : bridge.ports) {
    PortOptions& options = port.spec.options;
    if (options.kind == PortKind::kInternal && options.mtu == 0)
      options.mtu = mtu.value_or(kUsualMtu);
    if (port.spec.number == kLocalPort) options.mac = bridge.mac;
  }
}

// Of two tunnels that would take the same packets, one that is there already stays.
void RefuseTwinTunnels(const Config& config, Plan& plan) {
  absl::flat_hash_map<TunnelSpec::Identity, std::string> taken;
  for (const auto& [name, port] : *config.ports) {
    if (port.owner != kOwner && port.spec.options.kind == PortKind::kTunnel)
      taken.emplace(port.spec.options.tunnel.Identify(), name);
  }
  for (const bool existing : {true, false}) {
    for (BridgePlan& bridge : plan.bridges) {
      for (PortPlan& port : bridge.ports) {
        const PortSpec& spec = port.spec;
        if (!IsWanted(port) || spec.options.kind != PortKind::kTunnel ||
            (config.FindPort(spec.name) != nullptr) != existing)
          continue;
        const auto [twin, is_first] = taken.emplace(spec.options.tunnel.Identify(), spec.name);
        if (!is_first)
          port.remarks.error = absl::StrCat("port ", twin->second,
                                            " has the same type, remote address, key and UDP port");
      }
    }
  }
}

absl::Status Restart(Transaction& transaction, const BridgePlan& bridge) {
  const std::string& name = bridge.spec.name;
  RETURN_IF_ERROR(transaction.DeleteRules(name, {}));
  RETURN_IF_ERROR(transaction.DeleteResources(ResourceKind::kGroup, name));
  RETURN_IF_ERROR(transaction.DeleteResources(ResourceKind::kMeter, name));
  if (bridge.mode != BridgePlan::Mode::kStandalone) return absl::OkStatus();
  return transaction.PutRule(name, {.actions = Actions{action::Normal()}, .priority = 0}, kUpsert);
}

// OpenFlow has the rest of the spec.
BridgeSpec Merge(const BridgeConfig* old, const BridgePlan& bridge) {
  BridgeSpec spec = old != nullptr ? old->spec : bridge.spec;
  spec.mac_ageing_seconds = bridge.spec.mac_ageing_seconds;
  spec.mac_table_size = bridge.spec.mac_table_size;
  spec.snooping = bridge.spec.snooping;
  spec.labels[kModeLabel] = kModeNames.at(static_cast<int>(bridge.mode));
  return spec;
}

std::optional<IpAddress> Ipv4AddressOf(const std::string& device) {
  ifaddrs* all = nullptr;
  if (getifaddrs(&all) != 0) return std::nullopt;
  std::optional<IpAddress> address;
  for (const ifaddrs* each = all; each != nullptr && !address; each = each->ifa_next) {
    if (each->ifa_name != device || each->ifa_addr == nullptr ||
        each->ifa_addr->sa_family != AF_INET)
      continue;
    const auto* socket_address = reinterpret_cast<const sockaddr_in*>(each->ifa_addr);
    address = IpAddress::Ipv4(ntohl(socket_address->sin_addr.s_addr));
  }
  freeifaddrs(all);
  return address;
}

// `users` has the port that is wanted for each name. A bond that is to hand a member to another
// port cannot stay, since that port is checked before the bond would let go.
bool CanStay(const PortConfig& port,
             const absl::flat_hash_map<std::string, const PortSpec*>& users) {
  const auto found = users.find(port.spec.name);
  if (found == users.end()) return false;
  const PortSpec& wanted = *found->second;
  const std::optional<BondSpec>& bond = port.spec.options.bond;
  const auto is_wanted_elsewhere = [&](const std::string& member) {
    return users.contains(member) && users.at(member) != &wanted;
  };
  return wanted.name == port.spec.name && wanted.bridge == port.spec.bridge &&
         wanted.number == port.number && wanted.options.kind == port.spec.options.kind &&
         wanted.options.bond.has_value() == bond.has_value() &&
         !(bond && std::ranges::any_of(bond->members, is_wanted_elsewhere));
}

}  // namespace

std::string NoDeviceError(const std::string& name) {
  return absl::StrCat("could not open network device ", name, " (No such device)");
}

Plan Reconciler::Apply(Plan plan) {
  const Config config = switch_.GetConfig();
  for (BridgePlan& bridge : plan.bridges) {
    const BridgeConfig* old = config.FindBridge(bridge.spec.name);
    if (old != nullptr && old->owner != kOwner && bridge.remarks.error.empty())
      bridge.remarks.error = OwnedByOther(old->owner);
    for (PortPlan& port : bridge.ports) CheckPort(config, port);
  }
  RefuseTwinTunnels(config, plan);
  for (BridgePlan& bridge : plan.bridges) Number(config, bridge);
  RemoveUnwanted(plan);
  for (BridgePlan& bridge : plan.bridges) {
    PutBridge(bridge);
    // Before the ports, so that a mirror's new output port never takes part in switching.
    PutMonitors(bridge);
  }
  PutPorts(plan, /*internal=*/false);
  for (BridgePlan& bridge : plan.bridges) {
    const auto is_its_device = [&](const PortConfig& port) {
      return port.spec.bridge == bridge.spec.name && port.spec.options.kind == PortKind::kDevice;
    };
    FollowDevices(bridge, switch_.GetPorts(is_its_device, /*counted=*/false));
  }
  PutPorts(plan, /*internal=*/true);
  PutZones(plan);
  StartServers(plan);
  return plan;
}

// With `force`, a port may be a device that has the host's addresses, as in Open vSwitch.
absl::Status Reconciler::Write(bool force, absl::FunctionRef<absl::Status(Transaction&)> stage) {
  return switch_.Write({.owner = kOwner, .force = force, .sync_later = true}, stage).status();
}

// A port keeps its place while its device is away.
void Reconciler::CheckPort(const Config& config, PortPlan& port) const {
  if (!IsWanted(port)) return;
  const std::string& name = port.spec.name;
  const PortConfig* old = config.FindPort(name);
  if (old != nullptr && old->owner != kOwner) port.remarks.error = OwnedByOther(old->owner);
  if (old == nullptr && port.spec.options.kind == PortKind::kDevice && !port.spec.options.bond &&
      if_nametoindex(name.c_str()) == 0)
    port.remarks.error = NoDeviceError(name);
}

// A request wins over the number that a port has, and that over the one that it last had.
void Reconciler::Number(const Config& config, BridgePlan& bridge) {
  absl::flat_hash_set<PortNumber> taken;
  for (const auto& [name, port] : *config.ports) {
    if (port.spec.bridge == bridge.spec.name && port.owner != kOwner) taken.insert(port.number);
  }
  std::vector<std::array<std::optional<PortNumber>, 4>> choices;
  for (PortPlan& port : bridge.ports) {
    const PortConfig* old = config.FindPort(port.spec.name);
    const auto present = old != nullptr && old->spec.bridge == bridge.spec.name
                             ? std::optional(old->number)
                             : std::nullopt;
    const std::optional<PortNumber> request = std::exchange(port.spec.number, std::nullopt);
    choices.push_back(
        {request == present ? request : std::nullopt, request, present, port.last_number});
  }
  for (size_t rank = 0; rank < 4; ++rank) {
    for (size_t i = 0; i < choices.size(); ++i) {
      PortPlan& port = bridge.ports[i];
      const std::optional<PortNumber> choice = choices[i][rank];
      if (IsWanted(port) && !port.spec.number && choice && taken.insert(*choice).second)
        port.spec.number = choice;
    }
  }
  constexpr uint16_t kLastAutomatic = 0x7fff;  // Those above are for requests.
  uint16_t& last = last_numbers_[bridge.spec.name];
  for (PortPlan& port : bridge.ports) {
    if (!port.spec.number && taken.size() >= kLastAutomatic)
      port.remarks.error = "its bridge has no number left";
    if (!IsWanted(port) || port.spec.number) continue;
    const auto refused = refusals_.find(port.spec.name);
    port.spec.number = refused != refusals_.end() ? refused->second.spec.number : std::nullopt;
    while (!port.spec.number || !taken.insert(*port.spec.number).second)
      port.spec.number = PortNumber{last = last % kLastAutomatic + 1};
  }
}

// Also the ports that cannot become what is wanted without being added again.
void Reconciler::RemoveUnwanted(const Plan& plan) {
  absl::flat_hash_set<std::string> bridges;
  absl::flat_hash_map<std::string, const PortSpec*> ports;
  for (const BridgePlan& bridge : plan.bridges) {
    if (!bridge.remarks.error.empty()) continue;
    bridges.insert(bridge.spec.name);
    // Before a change of mode empties the bridge, which none of them may write to afterwards.
    std::set<std::string> targets;
    for (const ControllerPlan& controller : bridge.controllers)
      targets.insert(controller.settings.session.target);
    if (servers_.contains(bridge.spec.name)) servers_[bridge.spec.name]->KeepOnly(targets);
    for (const PortPlan& port : bridge.ports) {
      if (!IsWanted(port)) continue;
      for (const std::string& name : port.Names()) ports[name] = &port.spec;
    }
  }
  std::erase_if(servers_, [&](const auto& server) { return !bridges.contains(server.first); });
  std::erase_if(last_numbers_, [&](const auto& last) { return !bridges.contains(last.first); });
  const Config config = switch_.GetConfig();
  std::vector<std::string> old_ports;
  for (const auto& [name, port] : *config.ports) {
    if (port.owner == kOwner && !CanStay(port, ports)) old_ports.push_back(name);
  }
  std::vector<std::string> old_bridges;
  for (const auto& [name, bridge] : config.bridges) {
    if (bridge->owner == kOwner && !bridges.contains(name)) old_bridges.push_back(name);
  }
  if (old_ports.empty() && old_bridges.empty()) return;
  const absl::Status status = Write(/*force=*/true, [&](Transaction& transaction) {
    for (const std::string& name : old_ports) RETURN_IF_ERROR(transaction.DeletePort(name));
    for (const std::string& name : old_bridges) RETURN_IF_ERROR(transaction.DeleteBridge(name));
    return absl::OkStatus();
  });
  if (!status.ok())
    spdlog::error("cannot remove ports and bridges: {}", std::string(status.message()));
}

void Reconciler::PutBridge(BridgePlan& bridge) {
  const Config config = switch_.GetConfig();
  const std::string& name = bridge.spec.name;
  const BridgeConfig* stored = config.FindBridge(name);
  if (bridge.remarks.error.empty() &&
      (stored == nullptr || stored->spec != Merge(stored, bridge))) {
    const absl::Status status = Write(/*force=*/false, [&](Transaction& transaction) {
      const BridgeConfig* old = transaction.Base().FindBridge(name);
      const BridgeSpec spec = Merge(old, bridge);
      RETURN_IF_ERROR(transaction.PutBridge(spec, kUpsert));
      return old == nullptr || old->spec.labels != spec.labels ? Restart(transaction, bridge)
                                                               : absl::OkStatus();
    });
    bridge.remarks.error = std::string(status.message());
  }
  if (bridge.remarks.error.empty()) return;
  for (PortPlan& port : bridge.ports)
    port.remarks.error = absl::StrCat("bridge ", name, " is refused: ", bridge.remarks.error);
}

void Reconciler::PutMonitors(BridgePlan& bridge) {
  if (!bridge.remarks.error.empty()) return;
  const Config config = switch_.GetConfig();
  for (const ResourceKind kind : {ResourceKind::kMirror, ResourceKind::kExport}) {
    for (const auto& [key, old] : std::ranges::subrange(
             config.resources->lower_bound({kind, bridge.spec.name, 0}),
             config.resources->upper_bound({kind, bridge.spec.name, UINT32_MAX}))) {
      if (old->owner != kOwner || std::ranges::count(bridge.monitors, key, &MonitorPlan::key) != 0)
        continue;
      const absl::Status status = Write(/*force=*/false, [&old = old](Transaction& transaction) {
        return transaction.DeleteResource(old->key);
      });
      if (!status.ok())
        spdlog::error("cannot remove {}: {}", key.Name(), std::string(status.message()));
    }
  }
  for (MonitorPlan& monitor : bridge.monitors) {
    if (!monitor.agent_device.empty()) {
      std::optional<IpAddress>& agent = std::get<ExportSpec>(monitor.spec).agent;
      agent = Ipv4AddressOf(monitor.agent_device);
      if (!agent)
        bridge.remarks.DoWithout("sflow:agent", monitor.agent_device + " has no IPv4 address");
    }
    const ResourcePtr old = config.FindResource(monitor.key);
    if (old != nullptr && old->owner == kOwner && old->spec == monitor.spec) continue;
    const absl::Status status = Write(/*force=*/false, [&](Transaction& transaction) {
      return transaction.PutResource(bridge.spec.name, monitor.spec, kUpsert);
    });
    if (!status.ok()) bridge.remarks.DoWithout(monitor.name, status.message());
  }
}

void Reconciler::PutPorts(Plan& plan, bool internal) {
  const Config config = switch_.GetConfig();
  std::vector<PortPlan*> changed;
  for (BridgePlan& bridge : plan.bridges) {
    for (PortPlan& port : bridge.ports) {
      PortSpec& spec = port.spec;
      if (!IsWanted(port) || (spec.options.kind == PortKind::kInternal) != internal) continue;
      if (const BridgeConfig* stored = config.FindBridge(spec.bridge)) spec.Join(stored->spec);
      if (const PortConfig* old = config.FindPort(spec.name); old != nullptr && old->spec == spec)
        continue;
      const auto refused = refusals_.find(spec.name);
      const bool is_hopeless = refused != refusals_.end() && refused->second.spec == spec &&
                               refused->second.ifindex == if_nametoindex(spec.name.c_str());
      is_hopeless ? void(port.remarks.error = refused->second.error) : changed.push_back(&port);
    }
  }
  for (absl::flat_hash_set<const PortPlan*> tried; !changed.empty();) {
    const absl::Status status = Write(/*force=*/true, [&](Transaction& transaction) {
      for (size_t i = 0; i < changed.size(); ++i)
        RETURN_IF_ERROR(WithIndex(transaction.PutPort(changed[i]->spec, kUpsert, i), i));
      return absl::OkStatus();
    });
    if (status.ok()) return;
    const auto blamed = changed.begin() + IndexOf(status).value_or(changed.size() - 1);
    PortPlan& port = **blamed;
    port.remarks.error = std::string(status.message());
    const PortConfig* old = config.FindPort(port.spec.name);
    if (tried.insert(&port).second) {
      refusals_[port.spec.name] = {port.spec, if_nametoindex(port.spec.name.c_str()),
                                   port.remarks.error};
    } else {
      old = nullptr;
    }
    // A port that is there keeps the settings that can be refused, and still gets its VLANs.
    old != nullptr ? void(std::tie(port.spec.options, port.spec.bfd) =
                              std::tie(old->spec.options, old->spec.bfd))
                   : void(changed.erase(blamed));
  }
}

// ovs-appctl may have given a zone its limit.
void Reconciler::PutZones(Plan& plan) {
  const Config config = switch_.GetConfig();
  std::map<uint16_t, ZoneSpec> before;
  std::map<uint16_t, ZoneSpec> after;
  for (const auto& [key, resource] : *config.resources) {
    if (key.kind != ResourceKind::kZone || resource->owner != kOwner) continue;
    const ZoneSpec& zone = before[key.id] = std::get<ZoneSpec>(resource->spec);
    if (zone.limit != 0) after[zone.id] = {zone.id, zone.limit};
  }
  for (auto& [id, zone] : plan.zones) {
    const ResourcePtr old = config.FindResource({ResourceKind::kZone, "", id});
    if (old != nullptr && old->owner != kOwner) zone.remarks.error = OwnedByOther(old->owner);
    if (zone.remarks.error.empty())
      after[id] = {id, zone.limit.value_or(after[id].limit), zone.timeouts};
  }
  if (before == after) return;
  const absl::Status status = Write(/*force=*/false, [&](Transaction& transaction) {
    RETURN_IF_ERROR(transaction.DeleteResources(ResourceKind::kZone, ""));
    for (const auto& [id, zone] : after)
      RETURN_IF_ERROR(transaction.PutResource("", zone, kUpsert));
    return absl::OkStatus();
  });
  if (!status.ok()) plan.remarks.error = absl::StrCat("cannot set zones: ", status.message());
}

void Reconciler::StartServers(const Plan& plan) {
  for (const BridgePlan& bridge : plan.bridges) {
    if (!bridge.remarks.error.empty()) continue;
    std::vector<openflow::ControllerSettings> controllers;
    controllers.reserve(bridge.controllers.size());
    for (const ControllerPlan& controller : bridge.controllers)
      controllers.push_back(controller.settings);
    std::unique_ptr<openflow::Server>& server = servers_[bridge.spec.name];
    if (server == nullptr)
      server = std::make_unique<openflow::Server>(switch_, bridge.spec.name, bridge.settings,
                                                  run_directory_);
    server->Configure(bridge.settings, std::move(controllers));
  }
}

openflow::ControllerStatus Reconciler::StatusOf(const std::string& bridge,
                                                const std::string& target) const {
  const auto server = servers_.find(bridge);
  return server != servers_.end() ? server->second->Status(target) : openflow::ControllerStatus();
}

}  // namespace flowtier::ovsdb
