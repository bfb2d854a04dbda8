// BpfTunnelTable: how the programs tell which port a tunnelled packet is for. For one thread at a
// time.

#ifndef FLOWTIER_OFFLOAD_BPF_TUNNEL_TABLE_H_
#define FLOWTIER_OFFLOAD_BPF_TUNNEL_TABLE_H_

#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/types/span.h"
#include "datapath/model/tunnel.h"
#include "offload/bpf/maps.h"

namespace flowtier {

class BpfTunnelTable {
 public:
  explicit BpfTunnelTable(const BpfMaps& maps) : map_(maps.TunnelsMapFd()) {}

  // The first takes the packets from any port that had them.
  absl::Status SetPort(const TunnelSpec& tunnel, PortId id) const;
  void ClearPort(const TunnelSpec& tunnel) const;

  void SetDevice(uint32_t kind, bool exists) const;

  // XDP takes packets out of their tunnels only at these ports, and if they are for these
  // addresses. Pairs that do not fit are left to the kernel.
  void SetEndpoints(absl::Span<const PortId> ports,
                    const absl::flat_hash_set<IpAddress>& addresses);

 private:
  void Mark(const ft_tunnel_match& match, bool on) const;

  const int map_;
  absl::flat_hash_set<std::pair<PortId, IpAddress>> endpoints_;
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_BPF_TUNNEL_TABLE_H_
