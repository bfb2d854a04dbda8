// CountNote: says that a counter in a BPF map counts for some total, and how far it has been read.

#ifndef FLOWTIER_OFFLOAD_RESTART_COUNT_NOTE_H_
#define FLOWTIER_OFFLOAD_RESTART_COUNT_NOTE_H_

#include <cstdint>

#include "offload/restart/durable_counts.h"

namespace flowtier {

// A place in a BPF map.
struct MapWord {
  static MapWord At(uint32_t map_id, uint64_t offset) {
    return {map_id, static_cast<uint32_t>(offset / sizeof(uint32_t))};
  }
  uint64_t Offset() const { return uint64_t{word} * sizeof(uint32_t); }

  uint32_t map_id;  // Zero for nowhere.
  uint32_t word;
};

// The stored form. Changing it takes a new version of the file.
struct CountNote {
  uint64_t total;  // A packed CounterKey.
  MapWord counts;  // An ft_totals or, from version 1, only its packets and bytes.
  MapWord packed;  // From version 1: 10 bits of further packets, above 22 of bytes.
  DurableCounts harvested;

  bool has_totals;  // Since version 2.
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_RESTART_COUNT_NOTE_H_
