// What becomes of a packet that is too big for a tunnel: an ICMP error that tells its sender of the
// smaller MTU, or fragments.

#ifndef FLOWTIER_DATAPATH_PACKET_TOO_BIG_H_
#define FLOWTIER_DATAPATH_PACKET_TOO_BIG_H_

#include <cstdint>
#include <vector>

#include "datapath/packet/packet.h"

namespace flowtier {

// Whether the parsed packet is one to drop and answer: its sender does path MTU discovery, and can
// be told. Any other is for fragmenting.
bool GetsTooBigReply(const Packet& packet, const FlowKey& key);

// A frame for the packet's sender, as if from its destination, with kPacketHeadroom in front. Empty
// if it gets none.
std::vector<uint8_t> TooBigReply(const Packet& packet, const FlowKey& key, uint32_t mtu);

// The parsed packet as frames of at most `longest` bytes, which must leave room for an IP header
// and 8 more. Empty unless it is IPv4 that a router would fragment.
std::vector<std::vector<uint8_t>> FragmentIpv4(const Packet& packet, uint32_t longest);

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_PACKET_TOO_BIG_H_
