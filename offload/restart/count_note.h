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
  static constexpr int kPackedByteBits = 22;
  static Counts InPackedCounter(uint32_t packed) {
    return {packed >> kPackedByteBits, packed % (1U << kPackedByteBits)};
  }

  uint64_t total;  // A packed CounterKey.
  MapWord counts;  // 64 bits of packets, then of bytes.
  MapWord packed;  // 32 bits of further counts. They move to the others, so read those first.
  DurableCounts harvested;
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_RESTART_COUNT_NOTE_H_
