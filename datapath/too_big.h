// The ICMP error that tells a sender of a smaller MTU.

#ifndef FLOWTIER_DATAPATH_TOO_BIG_H_
#define FLOWTIER_DATAPATH_TOO_BIG_H_

#include <cstdint>
#include <vector>

#include "datapath/packet.h"

namespace flowtier {

// A frame for the parsed packet's sender, as if from its destination, with kPacketHeadroom in
// front. Empty if the packet is one that gets no ICMP errors.
std::vector<uint8_t> TooBigReply(const Packet& packet, const FlowKey& key, uint32_t mtu);

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_TOO_BIG_H_
