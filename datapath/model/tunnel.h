// Tunnels: what a tunnel port is asked to be, and how a flow's packets leave by one.

#ifndef FLOWTIER_DATAPATH_MODEL_TUNNEL_H_
#define FLOWTIER_DATAPATH_MODEL_TUNNEL_H_

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "absl/numeric/int128.h"
#include "absl/strings/string_view.h"
#include "bpf/layout.h"
#include "datapath/model/types.h"

namespace flowtier {

// Of either version. An IPv4 address is kept mapped into IPv6.
class IpAddress {
 public:
  IpAddress() = default;
  explicit IpAddress(absl::uint128 value) : value_(value) {}
  static IpAddress Ipv4(uint32_t value) { return IpAddress(kMapped | value); }
  // From 4 or 16 bytes in network order.
  static IpAddress FromBytes(absl::string_view bytes);
  static IpAddress FromWords(const __be32 (&words)[4]);
  static std::optional<IpAddress> Parse(const std::string& text);

  bool IsIpv4() const { return (value_ >> 32) == (kMapped >> 32); }
  bool IsUnspecified() const { return Value() == 0; }
  bool IsUnicast() const;
  // As a field has it.
  absl::uint128 Value() const { return IsIpv4() ? value_ & UINT32_MAX : value_; }
  std::string Bytes() const;
  void ToWords(__be32 (&words)[4]) const;
  std::string Text() const;

  friend bool operator==(IpAddress, IpAddress) = default;
  template <typename H>
  friend H AbslHashValue(H state, IpAddress address) {
    return H::combine(std::move(state), address.value_);
  }

 private:
  static constexpr uint64_t kMapped = uint64_t{0xffff} << 32;

  absl::uint128 value_ = 0;
};

// The values are the API's.
enum class TunnelType : uint8_t { kVxlan = 1, kGeneve, kGre };

constexpr const char* TunnelTypeName(TunnelType type) {
  return std::array{"vxlan", "geneve", "gre"}[static_cast<int>(type) - 1];
}

// A kind of Geneve option, with four bytes of data.
struct GeneveOption {
  static constexpr uint32_t kBytes = FT_GENEVE_OPTION_BYTES;

  // As it is in a packet, in host order.
  uint32_t Header() const { return uint32_t{option_class} << 16 | type << 8 | 1; }

  uint16_t option_class = 0;
  uint8_t type = 0;

  friend bool operator==(GeneveOption, GeneveOption) = default;
};

struct TunnelSpec {
  // Which packets it takes. No two ports have the same.
  struct Identity {
    uint32_t kind;
    std::optional<IpAddress> remote;
    std::optional<uint32_t> key;

    friend bool operator==(const Identity&, const Identity&) = default;
    template <typename H>
    friend H AbslHashValue(H state, const Identity& of) {
      return H::combine(std::move(state), of.kind, of.remote.value_or(IpAddress()),
                        of.key.value_or(0));
    }
  };

  Identity Identify() const { return {DeviceKind(), remote, key}; }
  // Ports of one kind share a device. See FT_VXLAN.
  uint32_t DeviceKind() const;
  uint16_t UdpPort() const;
  uint32_t LargestKey() const { return type == TunnelType::kGre ? UINT32_MAX : 0xffffff; }
  // Whether it can send there.
  bool Reaches(IpAddress address) const;
  // From the outer IP header to the inner frame.
  uint32_t Overhead(IpAddress to) const {
    return (to.IsIpv4() ? 20 : 40) + (type == TunnelType::kGre ? 8 : 16);
  }
  // Zero for any.
  IpAddress FixedLocal() const { return local && !local->IsUnspecified() ? *local : IpAddress(); }

  TunnelType type = TunnelType::kVxlan;
  std::optional<IpAddress> remote;  // For these two, unset means each flow's own.
  std::optional<uint32_t> key;
  std::optional<IpAddress> local;
  uint16_t dst_port = 0;               // Zero means the type's usual one.
  std::optional<GeneveOption> option;  // Its bridge's, which carries tun_metadata0.

  friend bool operator==(const TunnelSpec&, const TunnelSpec&) = default;
};

// A path that is narrower than this counts as this wide, and the kernel fragments its packets.
inline constexpr uint32_t kLeastUnderlayMtu = 576;

// A port with this label is a container's, and may send no tunnel's outer packets anywhere.
inline constexpr char kContainerLabel[] = "cni.container";

// What a port is to the underlay, which decides whether tunnels' outer packets may pass it.
struct UnderlayRole {
  // Of a port whose other end is a device with one of the host's addresses.
  enum class Gateway : uint8_t {
    kNo,           // It is no such port, or it is an underlay.
    kYes,          // No tunnel runs over it.
    kIfInOverlay,  // The tunnels leave that open. None does if its own bridge has a tunnel port.
  };

  bool is_virtual = false;   // It leads to a container, a VM or a tunnel, and not to a wire.
  bool has_address = false;  // The host has one on its device.
  Gateway gateway = Gateway::kNo;

  friend bool operator==(const UnderlayRole&, const UnderlayRole&) = default;
};

// What the kernel routes a tunnel's outer packets by.
struct PathKey {
  IpAddress remote;
  IpAddress local;        // Zero for any.
  uint16_t udp_port = 0;  // Zero for GRE.

  friend bool operator==(const PathKey&, const PathKey&) = default;
  template <typename H>
  friend H AbslHashValue(H state, const PathKey& key) {
    return H::combine(std::move(state), key.remote, key.local, key.udp_port);
  }
};

// How the kernel would reach a tunnel's far end.
struct Path {
  std::string unreachable;  // Why; empty if it is not.
  IpAddress local;
  IpAddress next_hop;
  int ifindex = 0;
  uint32_t mtu = 0;
  std::optional<std::array<MacAddress, 2>> macs;  // The next hop's and the device's, if known.

  friend bool operator==(const Path&, const Path&) = default;
};

// Bidirectional Forwarding Detection (RFC 5880) on a port.
struct BfdSpec {
  uint32_t min_tx_ms = 100;
  uint32_t min_rx_ms = 1000;
  uint8_t multiplier = 3;

  friend bool operator==(BfdSpec, BfdSpec) = default;
};

inline constexpr uint16_t kBfdUdpPort = 3784;

// The outer headers of a step.
struct Encap {
  ft_tunnel Shared() const;
  // Receivers may refuse UDP over IPv6 that has none.
  bool HasChecksum() const { return type != TunnelType::kGre && !remote.IsIpv4(); }

  TunnelType type;
  uint32_t key;
  std::optional<GeneveOption> option;
  uint32_t option_data = 0;
  uint16_t udp_port;
  IpAddress remote;
  IpAddress local;
  uint32_t max_frame;  // Not counting the frame's outer tag, which is allowed for.

  // Only if the path's device is a port.
  PortId underlay{};
  std::optional<std::array<MacAddress, 2>> macs;

  friend bool operator==(const Encap&, const Encap&) = default;
};

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_MODEL_TUNNEL_H_
