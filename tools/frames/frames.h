// Builds Ethernet frames, with correct lengths and checksums, for tests and benchmarks.
//
//   Frame frame = BuildFrame({.vlans = {{.tci = 5}}, .proto = IPPROTO_TCP, .dst_port = 80});
//
// It shares no code with the datapath, so that each checks the other.

#ifndef FLOWTIER_TOOLS_FRAMES_FRAMES_H_
#define FLOWTIER_TOOLS_FRAMES_FRAMES_H_

#include <netinet/in.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace flowtier {

using Frame = std::vector<uint8_t>;

struct VlanTag {
  uint16_t tpid = 0x8100;
  uint16_t tci = 0;
};

enum class Fragment : uint8_t { kNo, kFirst, kLater };

struct FrameSpec {
  std::string eth_dst = "02:00:00:00:00:02";
  std::string eth_src = "02:00:00:00:00:01";
  std::vector<VlanTag> vlans;  // Outermost first.

  // If set, the payload follows the Ethernet header directly.
  std::optional<uint16_t> eth_type;
  // If set, the frame is ARP with this operation, and `src` and `dst` as its addresses.
  std::optional<uint16_t> arp;

  // Otherwise it is IPv4 or IPv6, as these are.
  std::string src = "10.0.0.1";
  std::string dst = "10.0.0.2";
  uint8_t tos = 0;
  uint8_t ttl = 64;
  uint32_t flow_label = 0x12345;    // IPv6 only.
  int option_words = 0;             // IPv4 only.
  std::vector<uint8_t> extensions;  // IPv6 only: header types. A routing header has a segment left.
  Fragment fragment = Fragment::kNo;

  // TCP, UDP, SCTP, ICMP and ICMPv6 get a header, except in a later fragment.
  uint8_t proto = IPPROTO_UDP;
  uint16_t src_port = 1000;  // Or ICMP type.
  uint16_t dst_port = 2000;  // Or ICMP code.
  uint16_t tcp_flags = 0x010;
  uint32_t tcp_seq = 1;
  uint32_t tcp_ack = 1;
  uint16_t tcp_window = 8192;
  std::optional<uint8_t> tcp_window_scale;  // If set, the last option.
  std::vector<uint8_t> tcp_options;         // Other options, as bytes. They are padded with NOPs.
  uint16_t icmp_id = 1;
  bool udp_checksum = true;

  std::string payload = "eighteen bytes....";
  size_t padding = 0;  // Zeros after the IP packet.
};

Frame BuildFrame(const FrameSpec& spec);

std::string Hex(const Frame& frame);

}  // namespace flowtier

#endif  // FLOWTIER_TOOLS_FRAMES_FRAMES_H_
