// BpfTunnelTable: how the programs tell which port a tunnelled packet is for. For one thread at a
// time.

#ifndef FLOWTIER_OFFLOAD_BPF_TUNNEL_TABLE_H_
#define FLOWTIER_OFFLOAD_BPF_TUNNEL_TABLE_H_

#include <vector>

#include "absl/container/flat_hash_set.h"
#include "datapath/tunnel.h"
#include "offload/bpf/programs.h"

namespace flowtier {

class BpfTunnelTable {
 public:
  explicit BpfTunnelTable(const BpfPrograms& programs) : map_(programs.TunnelsMapFd()) {}

  // The first takes the packets from any port that had them.
  absl::Status SetPort(const TunnelSpec& tunnel, PortId id) const;
  void ClearPort(const TunnelSpec& tunnel) const;

  void SetDevice(uint32_t kind, bool exists) const;

  // XDP takes only the packets for these out of their tunnels. Any that do not fit are left out.
  void SetHostAddresses(absl::flat_hash_set<IpAddress> addresses);

 private:
  void Mark(const ft_tunnel_match& match, bool on) const;

  const int map_;
  absl::flat_hash_set<IpAddress> addresses_;
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_BPF_TUNNEL_TABLE_H_
