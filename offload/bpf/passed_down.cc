#include "offload/bpf/passed_down.h"

namespace flowtier {
namespace {

constexpr int kMostExtensions = 4;

bool IsMalformed(const Packet& packet, const FlowKey& key) {
  using P = Prerequisite;
  if (packet.l3 == 0) return Meets(key, P::kIp) || Meets(key, P::kArp);
  const bool has_transport =
      Meets(key, P::kPorts) || Meets(key, P::kIcmp) || Meets(key, P::kIcmpv6);
  return has_transport && packet.l4 == 0 && (key.ip_frag & FT_FRAG_LATER) == 0;
}

bool IsSnap(const Packet& packet, const FlowKey& key) {
  const uint32_t type = kMacPairBytes + kVlanTagBytes * CountVlans(key);
  return packet.length > type + 2 && ntohs(Load<uint16_t>(packet.data + type)) < 0x600 &&
         packet.data[type + 2] == 0xaa;
}

}  // namespace

std::optional<std::string> WhyProgramsPassDown(const Packet& packet, const FlowKey& key,
                                               const Flow& flow) {
  if (IsMalformed(packet, key)) return "a malformed frame";
  if (IsSnap(packet, key)) return "a SNAP frame";
  if (packet.extensions > kMostExtensions) return "IPv6 with over four extension headers";
  if (packet.length - (packet.Tagged() ? kVlanTagBytes : 0) >
      LongestForTunnels(key, flow.verdict.steps)) {
    return "a frame that is too long for a tunnel";
  }
  return std::nullopt;
}

}  // namespace flowtier
