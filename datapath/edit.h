// Edit: the changes that a flow makes to a packet before one of its outputs.

#ifndef FLOWTIER_DATAPATH_EDIT_H_
#define FLOWTIER_DATAPATH_EDIT_H_

#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "datapath/key.h"
#include "datapath/packet.h"

namespace flowtier {

struct Edit {
  // In network order, as on the wire.
  struct Tag {
    uint16_t tpid;
    uint16_t tci;
    friend bool operator==(Tag, Tag) = default;
  };

  // The header bits to overwrite. VLAN tags are not among them.
  FlowKey value;
  FlowKey mask;

  // A changed tag is popped and pushed again.
  uint8_t vlan_pops = 0;
  absl::InlinedVector<Tag, FT_MAX_VLANS> vlan_pushes;  // Innermost first.

  bool ChangesVlans() const { return vlan_pops != 0 || !vlan_pushes.empty(); }
  bool Empty() const { return !mask.Any() && !ChangesVlans(); }

  // Updates checksums by difference, so that a wrong one stays wrong. The packet must be parsed,
  // match the edit's flow, and have kPacketHeadroom free in front.
  void Apply(Packet& packet) const;

  friend bool operator==(const Edit&, const Edit&) = default;
};

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_EDIT_H_
