// Edit: the changes that a flow makes to a packet before one of its outputs.

#ifndef FLOWTIER_DATAPATH_PACKET_EDIT_H_
#define FLOWTIER_DATAPATH_PACKET_EDIT_H_

#include <cstdint>
#include <string>

#include "absl/container/inlined_vector.h"
#include "datapath/model/key.h"
#include "datapath/packet/packet.h"

namespace flowtier {

inline constexpr size_t kIcmpBodyAt = 4;  // After the type, code and checksum.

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

  // Overwrites an ICMP message from kIcmpBodyAt on. No flow has one, and its length is even.
  std::string icmp_body;

  // Added to the TTL. Only a whole table's outcomes have one, so Apply leaves it out.
  int8_t ttl_change = 0;

  bool ChangesVlans() const { return vlan_pops != 0 || !vlan_pushes.empty(); }
  bool Empty() const {
    return !mask.Any() && !ChangesVlans() && icmp_body.empty() && ttl_change == 0;
  }

  // Updates checksums by difference, so that a wrong one stays wrong. The packet must be parsed,
  // match the edit's flow, and have kPacketHeadroom free in front.
  void Apply(Packet& packet) const;

  friend bool operator==(const Edit&, const Edit&) = default;
};

// Overwrites some 16-bit words, and returns what that adds to a ones' complement sum (RFC 1624).
uint32_t Overwrite(uint8_t* at, const void* value, size_t bytes);
void UpdateChecksum(uint8_t* at, uint32_t delta);

// In network order, of the bytes and whatever else adds up to `sum`.
uint16_t InternetChecksum(const uint8_t* bytes, size_t size, uint32_t sum = 0);

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_PACKET_EDIT_H_
