// Sighting: a packet that the switch may learn from.
//
// Packets do not reach the tables in the order in which they came. One may wait for a worker, while
// a later one follows a flow that the first is about to prove wrong. So each has a place in one
// order, and only a later packet undoes what another has taught. When a flow is withdrawn, the
// tables are shown its last packet.

#ifndef FLOWTIER_DATAPATH_STATE_SIGHTING_H_
#define FLOWTIER_DATAPATH_STATE_SIGHTING_H_

#include <cstdint>

namespace flowtier {

struct Sighting {
  // `taught` is the order of the packet that was last learned from.
  bool IsOlderThan(uint64_t taught) const { return order < taught; }

  uint64_t order = 0;  // See ft_upcalls.
  // It has followed a flow, and so may correct what is known. It brings back nothing that has been
  // flushed or has expired since, and keeps nothing from ageing.
  bool replayed = false;
};

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_STATE_SIGHTING_H_
