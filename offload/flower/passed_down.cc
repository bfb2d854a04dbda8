#include "offload/flower/passed_down.h"

#include "offload/bpf/passed_down.h"
#include "offload/flower/fit.h"

namespace flowtier {
namespace {

using P = Prerequisite;

// In a sum that filters of this class work out afresh. It leaves out SCTP's CRC.
bool IsCorrupt(const Packet& packet, const FlowKey& key, ft_flower_class type) {
  if (type == FT_FLOWER_LINK || !Meets(key, P::kIp)) return false;
  const uint8_t* ip = packet.data + packet.l3;
  const bool ipv4 = Meets(key, P::kIpv4);
  if (ipv4 && InternetChecksum(ip, size_t{4} * (ip[0] & 0xf)) != 0) return true;
  if (type != FT_FLOWER_TRANSPORT || packet.l4 == 0 || Meets(key, P::kSctp)) return false;
  const uint8_t* header = packet.data + packet.l4;
  if (Meets(key, P::kUdp) && Load<uint16_t>(header + 6) == 0) return false;
  const uint16_t addresses = ~ntohs(InternetChecksum(ip + (ipv4 ? 12 : 8), ipv4 ? 8 : 32));
  const uint32_t pseudo_header =
      Meets(key, P::kIcmp) ? 0 : addresses + key.ip_proto + packet.l4_length;
  return InternetChecksum(header, packet.l4_length, pseudo_header) != 0;
}

}  // namespace

std::optional<std::string> WhyKeptFromFlower(const Packet& packet, const FlowKey& key,
                                             const Flow& flow, const PortStates& ports) {
  if (auto why = WhyProgramsPassDown(packet, key, flow)) return why;
  if (packet.extensions > 0) return "IPv6 with extension headers";
  if (key.ip_frag != 0 && packet.l4 != 0) return "a first fragment";
  if (Meets(key, P::kArp) && key.ip_proto != 1 && key.ip_proto != 2) {
    return "ARP other than a request or reply";
  }
  if (packet.length - (packet.Tagged() ? kVlanTagBytes : 0) > LongestFrame(flow, ports)) {
    return "a frame that is too long for an output";
  }
  if (key.ip_frag != 0 && ClassOf(flow) == FT_FLOWER_TRANSPORT) {
    return "a fragment whose checksum changes";
  }
  if (IsCorrupt(packet, key, ClassOf(flow))) return "a packet with a wrong checksum";
  return std::nullopt;
}

}  // namespace flowtier
