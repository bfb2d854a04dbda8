#include "controller/switch/views.h"

#include <algorithm>
#include <cstring>

namespace flowtier {
namespace {

// Ties go by the match, so that the same rules always list alike.
bool ListsBefore(const RulePtr& a, const RulePtr& b) {
  if (a->spec.table != b->spec.table) return a->spec.table < b->spec.table;
  if (a->spec.priority != b->spec.priority) return a->spec.priority > b->spec.priority;
  const Match& x = a->spec.match;
  const Match& y = b->spec.match;
  for (const auto key : {&Match::value, &Match::mask}) {
    if (const int order = std::memcmp(&(x.*key), &(y.*key), sizeof(FlowKey))) return order < 0;
  }
  return std::memcmp(&x.metadata.OrDefault(), &y.metadata.OrDefault(), sizeof(MetadataMatch)) < 0;
}

// Of all its places together.
uint64_t CapacityOf(const Tier& tier, const PortStates& ports) {
  absl::flat_hash_map<const void*, size_t> places;
  const auto add = [&](const Room& room) { places[room.place] = room.capacity; };
  if (!tier.Traits().hardware) add(tier.RoomFor({}));
  for (const auto& [id, state] : ports) add(tier.RoomFor(id));
  uint64_t total = 0;
  for (const auto& [place, capacity] : places) {
    if (capacity == Room::kUnlimited) return 0;
    total += capacity;
  }
  return total;
}

}  // namespace

TierView ViewTier(TierKind kind, const TierList& tiers, const PortStates& ports) {
  const auto slot = std::ranges::find(tiers.Slots(), kind, &TierSlot::kind);
  if (slot == tiers.Slots().end()) return {.kind = kind};
  if (slot->tier == nullptr) return {.kind = kind, .unavailable = slot->unavailable};
  return {.kind = kind,
          .unavailable = slot->tier->Unavailable(),
          .capacity = CapacityOf(*slot->tier, ports)};
}

BridgeView ViewBridge(const Config& config, const BridgeConfig& bridge) {
  const size_t ports = std::ranges::count_if(
      *config.ports, [&](const auto& port) { return port.second.spec.bridge == bridge.spec.name; });
  return {bridge.spec, bridge.owner, ports, bridge.CountRules()};
}

std::vector<RuleView> ViewRules(const Config& config, const std::optional<std::string>& only_bridge,
                                const RuleFilter& filter, const std::string& owner) {
  std::vector<RuleView> views;
  for (const auto& [name, bridge] : config.bridges) {
    if (only_bridge && name != *only_bridge) continue;
    std::vector<RulePtr> rules = bridge->SelectRules(filter, owner);
    std::ranges::sort(rules, ListsBefore);
    for (RulePtr& rule : rules) views.push_back({name, std::move(rule)});
  }
  return views;
}

namespace {

absl::flat_hash_map<PortId, const PortSpec*> PortsById(const Config& config,
                                                       const std::string& bridge) {
  absl::flat_hash_map<PortId, const PortSpec*> ports;
  for (const auto& [name, port] : *config.ports) {
    if (bridge.empty() || port.spec.bridge == bridge) ports[port.id] = &port.spec;
  }
  return ports;
}

}  // namespace

std::vector<MembershipView> ListMemberships(MulticastTable& table, const Config& config,
                                            const std::string& bridge) {
  const auto ports = PortsById(config, bridge);
  std::set<MembershipView> views;
  for (const Membership& entry : table.List()) {
    if (const auto port = ports.find(entry.port); port != ports.end())
      views.insert(
          {port->second->bridge, entry.vlan, entry.Group().address.Text(), port->second->name});
  }
  return {views.begin(), views.end()};
}

std::vector<FdbEntryView> ListFdb(MacTable& macs, const Config& config, const std::string& bridge,
                                  absl::Time now) {
  const auto ports = PortsById(config, bridge);
  std::vector<FdbEntryView> views;
  for (const MacEntry& entry : macs.List()) {
    const auto port = ports.find(entry.port);
    if (port == ports.end()) continue;
    views.push_back({port->second->bridge, static_cast<uint16_t>(entry.address.vlan),
                     entry.address.mac, port->second->name,
                     std::max(now - absl::FromUnixMillis(entry.used_ms), absl::ZeroDuration())});
  }
  std::ranges::sort(views, {}, [](const FdbEntryView& view) {
    return std::tie(view.bridge, view.vlan, view.mac);
  });
  return views;
}

}  // namespace flowtier
