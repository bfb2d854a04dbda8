#include "offload/bpf/tunnel_table.h"

#include <bpf/bpf.h>

#include <algorithm>

namespace flowtier {
namespace {

constexpr size_t kMostEndpoints = FT_MAX_PORTS;

ft_tunnel_match MatchOf(const TunnelSpec& tunnel) {
  ft_tunnel_match match = {.key = tunnel.key.value_or(0),
                           .kind = tunnel.DeviceKind(),
                           .scope = (tunnel.key ? 0U : uint32_t{FT_ANY_KEY}) |
                                    (tunnel.remote ? 0U : uint32_t{FT_ANY_REMOTE})};
  tunnel.remote.value_or(IpAddress()).ToWords(match.address);
  return match;
}

}  // namespace

absl::Status BpfTunnelTable::SetPort(const TunnelSpec& tunnel, PortId id) const {
  const ft_tunnel_match match = MatchOf(tunnel);
  ft_tunnel_port port = {.port = Raw(id)};
  tunnel.FixedLocal().ToWords(port.local);
  if (bpf_map_update_elem(map_, &match, &port, BPF_ANY) == 0) return absl::OkStatus();
  return SystemError("add the tunnel to its BPF map");
}

void BpfTunnelTable::ClearPort(const TunnelSpec& tunnel) const { Mark(MatchOf(tunnel), false); }

void BpfTunnelTable::SetDevice(uint32_t kind, bool exists) const {
  Mark({.kind = kind, .scope = FT_DEVICE_EXISTS}, exists);
}

void BpfTunnelTable::SetEndpoints(absl::Span<const PortId> ports,
                                  const absl::flat_hash_set<IpAddress>& addresses) {
  const auto mark = [&](PortId port, IpAddress address, bool on) {
    ft_tunnel_match match = {.key = Raw(port), .scope = FT_HOST_HAS_ADDRESS};
    address.ToWords(match.address);
    Mark(match, on);
  };
  absl::erase_if(endpoints_, [&](const auto& endpoint) {
    const auto& [port, address] = endpoint;
    if (std::ranges::count(ports, port) != 0 && addresses.contains(address)) return false;
    mark(port, address, false);
    return true;
  });
  for (const PortId port : ports) {
    for (const IpAddress address : addresses) {
      if (endpoints_.size() == kMostEndpoints) return;
      if (endpoints_.emplace(port, address).second) mark(port, address, true);
    }
  }
}

void BpfTunnelTable::Mark(const ft_tunnel_match& match, bool on) const {
  const ft_tunnel_port nothing{};
  on ? bpf_map_update_elem(map_, &match, &nothing, BPF_ANY) : bpf_map_delete_elem(map_, &match);
}

}  // namespace flowtier
