// Room: how much a place that runs flows can hold, and how fast it takes them. A place is one NIC,
// the BPF table or the `tc` tier.

#ifndef FLOWTIER_OFFLOAD_ROOM_H_
#define FLOWTIER_OFFLOAD_ROOM_H_

#include <cstddef>
#include <cstdint>

#include "bpf/layout.h"

namespace flowtier {

struct Room {
  static constexpr size_t kUnlimited = SIZE_MAX;

  const void* place = nullptr;     // The same for all the tiers and ports that share it.
  size_t capacity = 0;             // As far as is known.
  size_t used = 0;                 // With the backlog.
  size_t backlog = 0;              // Flows that it has yet to add.
  float insertion_seconds = 0;     // For each, as measured.
  size_t most_swaps = INT32_MAX;   // In one round, if what departs takes time to drain.
  const char* shortage = nullptr;  // What it is short of, if that has cut its capacity.
  int masks_per_port = FT_MAX_MASKS;
  bool short_of_stages = false;  // Then it should be rid of idle flows, however few it has.

  size_t Free() const { return capacity > used ? capacity - used : 0; }
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_ROOM_H_
