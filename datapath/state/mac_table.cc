#include "datapath/state/mac_table.h"

#include <algorithm>

#include "bpf/layout.h"

namespace flowtier {
namespace {

// The top bit sets it apart from a connection's.
Topic TopicOf(Station station) {
  return ft_mix(station.bridge, uint64_t{station.vlan} << 48 | station.mac) | uint64_t{1} << 63;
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

std::optional<Tie> MacTable::Learn(Station station, PortId port, size_t capacity,
                                   std::optional<absl::Time> now) {
  const Topic topic = TopicOf(station);
  const std::lock_guard lock(mutex_);
  const auto known = index_.find(station);
  if (known != index_.end() && (*known->second)->port == port) {
    if (now) Touch(known->second, *now);
    return changes_.TieTo(Tie::Kind::kSourceMac, topic, *known->second);
  }
  if (!now) return std::nullopt;

  if (known != index_.end()) Remove(**known->second);
  for (Bridge& bridge = bridges_[station.bridge]; bridge.size >= capacity;) {
    const auto size = [](const auto& entries) { return entries.second.size(); };
    Remove(*std::ranges::max_element(bridge.ports, {}, size)->second.front());
  }
  auto* entry = static_cast<MacEntry*>(file_.Allocate());
  if (entry == nullptr) return std::nullopt;
  *entry = {.station = station, .used_ms = absl::ToUnixMillis(*now), .port = port};
  OrderStores();
  entry->topic = topic;
  Index(*entry);
  changes_.Announce(topic);
  return changes_.TieTo(Tie::Kind::kSourceMac, topic, entry);
}

std::pair<PortId, Tie> MacTable::Find(Station station) {
  const std::lock_guard lock(mutex_);
  const auto known = index_.find(station);
  return {known != index_.end() ? (*known->second)->port : PortId{},
          changes_.TieTo(Tie::Kind::kDestinationMac, TopicOf(station), nullptr)};
}

void MacTable::Renew(const Tie& tie, absl::Time now) {
  const std::lock_guard lock(mutex_);
  const auto& entry = *static_cast<const MacEntry*>(tie.record);
  if (entry.topic == tie.topic) Touch(index_.at(entry.station), now);
}

size_t MacTable::RemoveIf(absl::FunctionRef<bool(const MacEntry&)> unwanted) {
  const std::lock_guard lock(mutex_);
  std::vector<MacEntry*> found;
  for (const auto& [station, place] : index_) {
    if (unwanted(**place)) found.push_back(*place);
  }
  for (MacEntry* entry : found) Remove(*entry);
  return found.size();
}

void MacTable::Expire(absl::Time now, absl::FunctionRef<absl::Duration(uint64_t)> ageing) {
  const std::lock_guard lock(mutex_);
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
  const std::lock_guard lock(mutex_);
  std::vector<MacEntry> entries;
  for (const auto& [station, place] : index_) entries.push_back(**place);
  return entries;
}

void MacTable::Index(MacEntry& entry) {
  Entries& entries = EntriesOf(entry);
  index_[entry.station] = entries.insert(entries.end(), &entry);
  ++bridges_[entry.station.bridge].size;
}

void MacTable::Remove(MacEntry& entry) {
  EntriesOf(entry).erase(index_.extract(entry.station).mapped());
  --bridges_[entry.station.bridge].size;
  changes_.Announce(entry.topic);
  file_.Free(&entry);
}

void MacTable::Touch(Entries::iterator place, absl::Time now) {
  (*place)->used_ms = absl::ToUnixMillis(now);
  Entries& entries = EntriesOf(**place);
  entries.splice(entries.end(), entries, place);
}

}  // namespace flowtier
