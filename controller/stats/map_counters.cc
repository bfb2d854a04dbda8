#include "controller/stats/map_counters.h"

#include <bpf/bpf.h>

#include <algorithm>
#include <utility>

#include "offload/bpf/base/libbpf.h"

namespace flowtier {

MapCounters::MapCounters(PersistentCounters& persistent, CounterKey::Kind kind, int index_bits,
                         int own_map, int program)
    : persistent_(persistent), kind_(kind), index_bits_(index_bits), own_id_(MapInfo(own_map).id) {
  std::vector<uint64_t> keys = persistent.Ids(kind);
  keys.push_back(KeyOf(own_id_, 0).id);
  for (const uint64_t key : keys) {
    const uint32_t id = key >> index_bits;
    if (maps_.contains(id)) continue;
    Map& map = maps_[id] = {Descriptor(bpf_map_get_fd_by_id(id))};
    if (map.descriptor && id != own_id_)
      map.reference = MapReference(map.descriptor.Get(), program);
    map.read.resize(std::min(ReadCounters(map.descriptor.Get()).size(), size_t{1} << index_bits));
    for (size_t i = 0; i < map.read.size(); ++i) map.read[i] = persistent.Get(KeyOf(id, i)).packets;
  }
}

void MapCounters::Harvest(absl::FunctionRef<void(size_t index, uint64_t packets)> add) {
  for (auto& [id, map] : maps_) {
    const std::vector<uint64_t> values = ReadCounters(map.descriptor.Get());
    for (size_t i = 0; i < std::min(values.size(), map.read.size()); ++i) {
      const uint64_t before = std::exchange(map.read[i], values[i]);
      if (values[i] > before) add(i, values[i] - before);
      // The first is noted even at zero, so that the next daemon finds the map.
      if (i == 0 || values[i] != 0) persistent_.Set(KeyOf(id, i), {values[i]});
    }
  }
}

std::vector<uint32_t> MapCounters::MapIds() const {
  std::vector<uint32_t> ids;
  ids.reserve(maps_.size());
  for (const auto& [id, map] : maps_) ids.push_back(id);
  return ids;
}

void MapCounters::ReleaseOldMaps() {
  if (std::erase_if(maps_, [&](const auto& entry) { return entry.first != own_id_; }) == 0) return;
  for (const uint64_t key : persistent_.Ids(kind_)) {
    if (key >> index_bits_ != own_id_) persistent_.Erase({kind_, key});
  }
}

}  // namespace flowtier
