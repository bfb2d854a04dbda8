#include "controller/export/sample.h"

#include <netinet/in.h>
#include <linux/if_ether.h>

#include <algorithm>

#include "datapath/packet/packet.h"

namespace flowtier {
namespace {

std::optional<IpAddress> AddressIn(const FlowKey& key, __be32 ipv4, const __u8 (&ipv6)[16]) {
  if (key.eth_type == htons(ETH_P_IP)) return IpAddress::Ipv4(ntohl(ipv4));
  if (key.eth_type != htons(ETH_P_IPV6)) return std::nullopt;
  return IpAddress::FromBytes({reinterpret_cast<const char*>(ipv6), sizeof(ipv6)});
}

}  // namespace

// The parser believes no IP header that claims more than the frame has. So the frame is padded, and
// a buffer of many packets is cut down to one.
std::string Sample::Parse() {
  std::string frame = start;
  frame.resize(std::max<size_t>({length, start.size(), ETH_ZLEN}));
  auto* const data = reinterpret_cast<uint8_t*>(frame.data());
  uint32_t l3 = kEthHeaderBytes;
  const auto type = [&] { return ntohs(Load<uint16_t>(data + l3 - 2)); };
  for (int i = 0; i < FT_MAX_VLANS && (type() == ETH_P_8021Q || type() == ETH_P_8021AD); ++i)
    l3 += kVlanTagBytes;
  const bool ipv6 = type() == ETH_P_IPV6;
  const uint32_t uncounted = ipv6 ? 40 : 0;
  if ((ipv6 || type() == ETH_P_IP) && length >= l3 + uncounted) {
    uint8_t* const field = data + l3 + (ipv6 ? 4 : 2);
    const uint32_t claimed = ntohs(Load<uint16_t>(field));
    const uint32_t room = length - l3 - uncounted;
    const uint32_t counted = claimed != 0 ? std::min(claimed, room) : room;
    Store(field, htons(counted));
    ip_bytes = counted + uncounted;
  }
  key = {};
  Packet{data, static_cast<uint32_t>(frame.size())}.Parse(key);
  return frame;
}

std::optional<IpAddress> Sample::Source() const {
  return AddressIn(key, key.ipv4_src, key.ipv6_src);
}

std::optional<IpAddress> Sample::Destination() const {
  return AddressIn(key, key.ipv4_dst, key.ipv6_dst);
}

}  // namespace flowtier
