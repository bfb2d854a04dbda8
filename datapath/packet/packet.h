// Packet: a frame in a buffer, and the parser that finds its headers and its key.
//
// The parser takes any bytes. A header that is cut short or has an impossible length is treated as
// absent, with all that follows it: its fields match as zero, and edits leave it alone. The BPF
// parser (bpf/parse.h) hands all such frames to this one.
//
// A first fragment has its transport fields, like a whole packet. In a later one they are zero.

#ifndef FLOWTIER_DATAPATH_PACKET_PACKET_H_
#define FLOWTIER_DATAPATH_PACKET_PACKET_H_

#include <cstdint>
#include <cstring>

#include "datapath/model/key.h"

namespace flowtier {

inline constexpr uint32_t kEthHeaderBytes = 14;
inline constexpr uint32_t kMacPairBytes = 12;
inline constexpr uint32_t kVlanTagBytes = 4;

// What a buffer must have free before the frame, for pushing tags.
inline constexpr uint32_t kPacketHeadroom = FT_MAX_VLANS * kVlanTagBytes;

struct Packet {
  uint8_t* data;
  uint32_t length;

  // The rest is set by Parse. Offsets are from `data`, and zero for a header that is absent.
  uint32_t l3 = 0;
  uint32_t l4 = 0;
  uint32_t l4_length = 0;  // To the end of the IP packet, so without padding.
  uint16_t eth_type = 0;   // In host order.
  uint8_t ip_proto = 0;
  uint16_t extensions = 0;       // IPv6 extension headers.
  uint16_t fragment_header = 0;  // IPv6's.
  bool source_routed = false;    // The IPv6 destination is not the final one.

  // A fragment that could take a datagram past the rules, and that no tier forwards: a first one
  // that lacks some of the headers, or a later one that would overwrite them.
  bool bad_fragment = false;

  // Fills all of `key`, which must start as zero, but in_port. False if the frame is too short
  // for its Ethernet header, which no tier forwards.
  bool Parse(FlowKey& key);

  bool Tagged() const;

  void PushVlan(uint16_t tpid, uint16_t tci);  // In network order.
  void PopVlan();
};

// Unaligned access, in the frame's own byte order.
template <typename T>
T Load(const uint8_t* at) {
  T value;
  std::memcpy(&value, at, sizeof(value));
  return value;
}

template <typename T>
void Store(uint8_t* at, T value) {
  std::memcpy(at, &value, sizeof(value));
}

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_PACKET_PACKET_H_
