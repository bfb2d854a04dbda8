// MapCounters: reads an array of counters that the BPF programs keep, in this daemon's map and in
// those of earlier daemons, whose programs may still be running. How far each counter has been read
// is in the PersistentCounters, so no packet counts twice. For one thread at a time.

#ifndef FLOWTIER_CONTROLLER_STATS_MAP_COUNTERS_H_
#define FLOWTIER_CONTROLLER_STATS_MAP_COUNTERS_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <vector>

#include "absl/functional/function_ref.h"
#include "controller/stats/persistent_counters.h"
#include "datapath/base/posix.h"
#include "offload/bpf/base/map_reference.h"

namespace flowtier {

class MapCounters {
 public:
  // A key of this `kind` is a map's id, and then `index_bits` for the counter. Earlier
  // daemons' maps are kept alive by `program`.
  MapCounters(PersistentCounters& persistent, CounterKey::Kind kind, int index_bits, int own_map,
              int program);

  // Calls `add` for each counter that has risen, with the amount.
  void Harvest(absl::FunctionRef<void(size_t index, uint64_t packets)> add);

  // This daemon's map, and those of earlier ones that are still read.
  std::vector<uint32_t> MapIds() const;

  // Once their last harvest is committed.
  void ReleaseOldMaps();

 private:
  struct Map {
    Descriptor descriptor;
    MapReference reference;
    std::vector<uint64_t> read;  // As in the file, unless that has run out of disk.
  };

  CounterKey KeyOf(uint32_t map, size_t index) const {
    return {kind_, uint64_t{map} << index_bits_ | index};
  }

  PersistentCounters& persistent_;
  const CounterKey::Kind kind_;
  const int index_bits_;
  const uint32_t own_id_;
  std::map<uint32_t, Map> maps_;  // By id.
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_STATS_MAP_COUNTERS_H_
