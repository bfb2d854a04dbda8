// Prerequisite: what a packet must be for a field to exist in it.

#ifndef FLOWTIER_DATAPATH_MODEL_PREREQUISITE_H_
#define FLOWTIER_DATAPATH_MODEL_PREREQUISITE_H_

#include <cstdint>

#include "datapath/model/key.h"

namespace flowtier {

enum class Prerequisite : uint8_t {
  kNone,
  kVlan,
  kArp,  // Or RARP.
  kIpv4,
  kIpv6,
  kIp,
  kTcp,
  kUdp,
  kSctp,
  kPorts,  // TCP, UDP or SCTP.
  kIcmp,
  kIcmpv6,
  kNd,  // A neighbour solicitation or advertisement.
  kNdSolicit,
  kNdAdvert,
};

// Whether a packet with this key meets the prerequisite, and which bits of the key decide that.
bool Meets(const FlowKey& key, Prerequisite prerequisite);
FlowKey DecidingBits(Prerequisite prerequisite);

// What a match needs in order to meet it, for messages: "tcp, udp or sctp".
const char* PrerequisiteText(Prerequisite prerequisite);

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_MODEL_PREREQUISITE_H_
