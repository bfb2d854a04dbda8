#include "controller/switch/services.h"

#include <algorithm>
#include <atomic>

#include "absl/container/flat_hash_set.h"
#include "datapath/text/rule_text.h"

namespace flowtier {
namespace {

// A meter that is changed keeps its slot, and so its flows. It starts full.
void SetMeter(const MeterSpec& spec, ft_meter& meter) {
  constexpr uint64_t kSecond = uint64_t{1'000'000'000} * FT_METER_TICKS;
  constexpr uint64_t kBytesInKilobit = 125;
  const uint64_t unit_cost = (kSecond << FT_METER_COST_SHIFT) / spec.rate;
  const absl::uint128 depth =
      absl::uint128(kSecond) * (spec.burst != 0 ? spec.burst : spec.rate) / spec.rate;
  std::atomic_ref(meter.packet_cost) = spec.packets ? unit_cost : 0;
  std::atomic_ref(meter.byte_cost) = spec.packets ? 0 : unit_cost / kBytesInKilobit;
  std::atomic_ref(meter.depth) = static_cast<uint64_t>(depth);
  for (__u64* word : {&meter.full_at, &meter.passed, &meter.dropped})
    std::atomic_ref<__u64>{* word} = 0;
  meter.id = spec.id;
}

}  // namespace

bool Services::Apply(const Config& before, const Config& after) {
  std::map<std::string, BridgeResources> changed;
  const auto of = [&](const ResourceKey& key) -> BridgeResources& {
    if (!changed.contains(key.bridge)) changed[key.bridge] = ResourcesOf(key.bridge).OrDefault();
    return changed[key.bridge];
  };
  bool zones = false;
  before.ForEachNewResource(after, [&](const ResourcePtr& fresh) {
    const ResourceKey& key = fresh->key;
    zones |= key.kind == ResourceKind::kZone;
    if (const auto* group = std::get_if<GroupSpec>(&fresh->spec)) {
      const auto name = [](const Actions& actions) { return StableHash(FormatActions(actions)); };
      of(key).groups[key.id] = std::make_shared<const Group>(*group, name);
    } else if (const auto* meter = std::get_if<MeterSpec>(&fresh->spec)) {
      const auto [slot, added] = of(key).meter_slots.try_emplace(key.id);
      if (added) slot->second = TakeSlot();
      SetMeter(*meter, meters_[slot->second]);
    } else if (const auto* mirror = std::get_if<MirrorSpec>(&fresh->spec)) {
      of(key).mirrors[key.id] = {*mirror, std::make_shared<SharedCounts>()};
    } else if (const auto* spec = std::get_if<ExportSpec>(&fresh->spec)) {
      of(key).exports[key.id] = *spec;
    }
  });
  after.ForEachNewResource(before, [&](const ResourcePtr& old) {
    const ResourceKey& key = old->key;
    if (after.FindResource(key) != nullptr) return;
    zones |= key.kind == ResourceKind::kZone;
    if (key.kind == ResourceKind::kGroup) of(key).groups.erase(key.id);
    if (key.kind == ResourceKind::kMirror) of(key).mirrors.erase(key.id);
    if (key.kind == ResourceKind::kExport) of(key).exports.erase(key.id);
    if (key.kind == ResourceKind::kMeter)
      slot_taken_[of(key).meter_slots.extract(key.id).mapped()] = false;
  });

  for (auto& [bridge, resources] : changed) {
    bridges_.erase(bridge);
    if (after.FindBridge(bridge) != nullptr) bridges_[bridge] = Boxed(std::move(resources));
  }
  if (zones) {
    std::vector<ZoneSpec> specs;
    for (const auto& [key, resource] : *after.resources) {
      if (const auto* zone = std::get_if<ZoneSpec>(&resource->spec)) specs.push_back(*zone);
    }
    state_->connections.SetZones(specs);
  }
  return !changed.empty();
}

void Services::SetPolicing(const std::map<PortId, Policing>& ports) {
  for (auto& [port, policed] : policed_) {
    if (ports.contains(port) && ports.at(port) == policed.policing) continue;
    policed.dropped_before = CountPoliced(port);
    for (const uint16_t slot : std::exchange(policed.slots, {})) slot_taken_[slot] = false;
  }
  std::erase_if(policed_, [&](const auto& entry) { return !ports.contains(entry.first); });
  for (const auto& [port, policing] : ports) {
    Policed& policed = policed_[port];
    if (std::exchange(policed.policing, policing) == policing) continue;
    for (const MeterSpec& meter : policing.Meters())
      SetMeter(meter, meters_[policed.slots.emplace_back(TakeSlot())]);
  }
}

Policers Services::PolicersOf(PortId port) const {
  const auto found = policed_.find(port);
  return found != policed_.end() ? found->second.slots : Policers();
}

uint64_t Services::CountPoliced(PortId port) const {
  const auto found = policed_.find(port);
  if (found == policed_.end()) return 0;
  uint64_t dropped = found->second.dropped_before;
  for (const uint16_t slot : found->second.slots) dropped += std::atomic_ref(meters_[slot].dropped);
  return dropped;
}

uint16_t Services::TakeSlot() {
  do {
    last_slot_ = (last_slot_ + 1) % FT_MAX_METERS;
  } while (slot_taken_[last_slot_]);
  slot_taken_[last_slot_] = true;
  return last_slot_;
}

Boxed<BridgeResources> Services::ResourcesOf(const std::string& bridge) const {
  const auto found = bridges_.find(bridge);
  return found != bridges_.end() ? found->second : Boxed<BridgeResources>();
}

void Services::ForgetMoved(const Config& before, const Config& after) {
  absl::flat_hash_set<std::pair<uint64_t, PortId>> settled;
  for (const auto& [name, port] : *after.ports) {
    const PortConfig* old = before.FindPort(name);
    if (old != nullptr && old->spec.vlans == port.spec.vlans)
      settled.emplace(StableHash(port.spec.bridge), port.id);
  }
  state_->macs.RemoveIf([&](const MacEntry& entry) {
    return !settled.contains(std::pair(entry.address.bridge, entry.port));
  });
  absl::flat_hash_set<uint64_t> snooping;
  for (const auto& [name, bridge] : after.bridges) {
    if (bridge->spec.snooping != Snooping::kOff) snooping.insert(StableHash(name));
  }
  state_->multicast.RemoveIf([&](const Membership& entry) {
    return !snooping.contains(entry.bridge) ||
           !settled.contains(std::pair(entry.bridge, entry.port));
  });
}

size_t Services::Expire(const Config& config, absl::Time now, FairMutex& lock) {
  absl::flat_hash_map<uint64_t, absl::Duration> ageing;
  for (const auto& [name, bridge] : config.bridges)
    ageing[StableHash(name)] = bridge->spec.MacAgeing();
  state_->macs.Expire(now, [&](uint64_t bridge) { return ageing[bridge]; });
  state_->multicast.Expire(now);
  state_->connections.Expire(now, [&] { lock.Yield(); });
  return state_->fragments.Expire(now);
}

ResourceView Services::View(const ResourcePtr& resource) const {
  const ResourceKey& key = resource->key;
  const Boxed<BridgeResources> resources = ResourcesOf(key.bridge);
  ResourceView view = {resource};
  if (key.kind == ResourceKind::kGroup) {
    for (const Group::Member& member : resources->groups.at(key.id)->Members())
      view.buckets.push_back(member.counts.Read());
  } else if (key.kind == ResourceKind::kMeter) {
    ft_meter& meter = meters_[resources->meter_slots.at(key.id)];
    view.passed = std::atomic_ref(meter.passed);
    view.dropped = std::atomic_ref(meter.dropped);
  } else if (key.kind == ResourceKind::kMirror) {
    view.mirrored = resources->mirrors.at(key.id).second->Read();
  } else if (key.kind == ResourceKind::kZone) {
    view.connections = state_->connections.OpenIn(key.id);
  }
  return view;
}

size_t Services::FlushFdb(const std::string& bridge) {
  const uint64_t id = StableHash(bridge);
  return state_->macs.RemoveIf(
      [&](const MacEntry& entry) { return bridge.empty() || entry.address.bridge == id; });
}

}  // namespace flowtier
