#include "datapath/state/mac_table.h"

#include <algorithm>

#include "bpf/layout.h"

namespace flowtier {
namespace {

// The top bit sets it apart from a connection's.
DependencyKey DependencyKeyOf(FdbKey address) {
  return ft_mix(address.bridge, uint64_t{address.vlan} << 48 | address.mac) | uint64_t{1} << 63;
}

}  // namespace

MacTable::MacTable(MappedFile file, Changes& changes, absl::Time now)
    : changes_(changes), file_(std::move(file)) {
  for (void* record : file_.TakeInherited()) {
    auto& entry = *static_cast<MacEntry*>(record);
    entry.used_ms = absl::ToUnixMillis(now);
    Index(entry);
  }
}

std::optional<Dependency> MacTable::Learn(FdbKey address, PortId port, size_t capacity,
                                          std::optional<absl::Time> now, Sighting sighting) {
  const DependencyKey dependency_key = DependencyKeyOf(address);
  const MutexLock lock(mutex_);
  if (const auto known = index_.find(address); known != index_.end()) {
    auto& [place, taught] = known->second;
    if ((*place)->port == port) {
      taught = std::max(taught, sighting.order);
      if (now && !sighting.replayed) Touch(place, *now);
      return changes_.DependOn(Dependency::Kind::kSourceMac, dependency_key, *place);
    }
    if (!now || sighting.IsOlderThan(taught)) return std::nullopt;
    Remove(**place);
  } else if (!now || sighting.replayed) {
    return std::nullopt;
  }
  for (Bridge& bridge = bridges_[address.bridge]; bridge.size >= capacity;) {
    const auto size = [](const auto& entries) { return entries.second.size(); };
    Remove(*std::ranges::max_element(bridge.ports, {}, size)->second.front());
  }
  auto* entry = static_cast<MacEntry*>(file_.Allocate());
  if (entry == nullptr) return std::nullopt;
  *entry = {.address = address, .used_ms = absl::ToUnixMillis(*now), .port = port};
  OrderStores();
  entry->dependency_key = dependency_key;
  Index(*entry, sighting.order);
  changes_.Announce(dependency_key);
  return changes_.DependOn(Dependency::Kind::kSourceMac, dependency_key, entry);
}

std::pair<PortId, Dependency> MacTable::Find(FdbKey address) {
  const MutexLock lock(mutex_);
  const auto known = index_.find(address);
  return {known != index_.end() ? (*known->second.place)->port : PortId{},
          changes_.DependOn(Dependency::Kind::kDestinationMac, DependencyKeyOf(address), nullptr)};
}

void MacTable::Renew(const Dependency& dependency, absl::Time now) {
  const MutexLock lock(mutex_);
  const auto& entry = *static_cast<const MacEntry*>(dependency.record);
  if (entry.dependency_key == dependency.key) Touch(index_.at(entry.address).place, now);
}

size_t MacTable::RemoveIf(absl::FunctionRef<bool(const MacEntry&)> unwanted) {
  const MutexLock lock(mutex_);
  std::vector<MacEntry*> found;
  for (const auto& [address, known] : index_) {
    if (unwanted(**known.place)) found.push_back(*known.place);
  }
  for (MacEntry* entry : found) Remove(*entry);
  return found.size();
}

void MacTable::Expire(absl::Time now, absl::FunctionRef<absl::Duration(uint64_t)> ageing) {
  const MutexLock lock(mutex_);
  for (auto& [id, bridge] : bridges_) {
    const int64_t oldest = absl::ToUnixMillis(now - ageing(id));
    for (auto& [port, entries] : bridge.ports) {
      while (!entries.empty() && entries.front()->used_ms <= oldest) Remove(*entries.front());
    }
    std::erase_if(bridge.ports, [](const auto& port) { return port.second.empty(); });
  }
  std::erase_if(bridges_, [](const auto& bridge) { return bridge.second.size == 0; });
}

std::vector<MacEntry> MacTable::List() {
  const MutexLock lock(mutex_);
  std::vector<MacEntry> entries;
  for (const auto& [address, known] : index_) entries.push_back(**known.place);
  return entries;
}

void MacTable::Index(MacEntry& entry, uint64_t taught) {
  Entries& entries = EntriesOf(entry);
  index_[entry.address] = {entries.insert(entries.end(), &entry), taught};
  ++bridges_[entry.address.bridge].size;
}

void MacTable::Remove(MacEntry& entry) {
  EntriesOf(entry).erase(index_.extract(entry.address).mapped().place);
  --bridges_[entry.address.bridge].size;
  changes_.Announce(entry.dependency_key);
  file_.Free(&entry);
}

void MacTable::Touch(Entries::iterator place, absl::Time now) {
  (*place)->used_ms = absl::ToUnixMillis(now);
  Entries& entries = EntriesOf(**place);
  entries.splice(entries.end(), entries, place);
}

}  // namespace flowtier
