#include "datapath/model/tunnel.h"

#include <arpa/inet.h>

namespace flowtier {

IpAddress IpAddress::FromBytes(absl::string_view bytes) {
  absl::uint128 value = 0;
  for (const uint8_t byte : bytes) value = value << 8 | byte;
  return IpAddress(bytes.size() == sizeof(in_addr) ? value | kMapped : value);
}

IpAddress IpAddress::FromWords(const __be32 (&words)[4]) {
  return FromBytes({reinterpret_cast<const char*>(words), sizeof(words)});
}

std::optional<IpAddress> IpAddress::Parse(const std::string& text) {
  char bytes[sizeof(in6_addr)];
  if (text.find('\0') != std::string::npos) return std::nullopt;
  if (inet_pton(AF_INET, text.c_str(), bytes) == 1) return FromBytes({bytes, sizeof(in_addr)});
  if (inet_pton(AF_INET6, text.c_str(), bytes) == 1) return FromBytes({bytes, sizeof(bytes)});
  return std::nullopt;
}

bool IpAddress::IsUnicast() const {
  return !IsUnspecified() && (IsIpv4() ? (Value() >> 28) < 0xe : (value_ >> 120) != 0xff);
}

std::string IpAddress::Bytes() const {
  __be32 words[4];
  ToWords(words);
  return std::string(reinterpret_cast<const char*>(words), sizeof(words)).substr(IsIpv4() ? 12 : 0);
}

void IpAddress::ToWords(__be32 (&words)[4]) const {
  for (int i = 0; i < 4; ++i) words[i] = htonl(static_cast<uint32_t>(value_ >> 32 * (3 - i)));
}

std::string IpAddress::Text() const {
  char text[INET6_ADDRSTRLEN];
  return inet_ntop(IsIpv4() ? AF_INET : AF_INET6, Bytes().data(), text, sizeof(text));
}

uint16_t TunnelSpec::UdpPort() const {
  if (type == TunnelType::kGre || dst_port != 0) return dst_port;
  return type == TunnelType::kVxlan ? 4789 : 6081;
}

// The kernel's UDP tunnel devices take both versions of IP, but GRE has a device for each.
uint32_t TunnelSpec::DeviceKind() const {
  if (type == TunnelType::kGre) {
    return FT_GRE + (remote.value_or(local.value_or(IpAddress::Ipv4(0))).IsIpv4() ? 4 : 6);
  }
  return (type == TunnelType::kVxlan ? FT_VXLAN : FT_GENEVE) + UdpPort();
}

bool TunnelSpec::Reaches(IpAddress address) const {
  if (type == TunnelType::kGre) return address.IsIpv4() == (DeviceKind() == FT_GRE + 4);
  return !local || local->IsIpv4() == address.IsIpv4();
}

ft_tunnel Encap::Shared() const {
  ft_tunnel tunnel = {.key = key, .option = htonl(option_data)};
  remote.ToWords(tunnel.remote);
  local.ToWords(tunnel.local);
  return tunnel;
}

}  // namespace flowtier
