// BpfPortTable: what the kernel programs know about ports. For one thread at a time.

#ifndef FLOWTIER_OFFLOAD_BPF_PORT_TABLE_H_
#define FLOWTIER_OFFLOAD_BPF_PORT_TABLE_H_

#include <cstdint>
#include <map>

#include "absl/types/span.h"
#include "offload/bpf/maps.h"
#include "offload/port_state.h"

namespace flowtier {

class BpfPortTable {
 public:
  explicit BpfPortTable(BpfMaps& maps) : maps_(maps) {}

  // Adds a port, or updates one whose device is still the same.
  absl::Status Set(PortId id, const PortState& state, bool fail_to_host);
  void Remove(PortId id);

  // A tunnel port is none of its device's, which is entered apart.
  void SetTunnel(PortId id, const PortState& state, bool skips_stack_in = false) const;
  absl::Status AddTunnelDevice(int ifindex, uint32_t kind) const;
  void RemoveTunnelDevice(int ifindex) const;

  // Thread-safe. For the flags that no PortState has, which Set and SetTunnel leave alone.
  // Zero samples none.
  void SetSampling(PortId id, uint32_t one_in) const;

  void SetFlag(PortId id, ft_port_flag flag, bool on) const;
  // See ft_port.
  void SetFlowerLimit(PortId id, uint32_t longest) const;

  // The AF_XDP sockets of the port's receive queues, in order. With none, misses go on to tc.
  absl::Status SetSockets(PortId id, absl::Span<const int> sockets);

  // `ifindex` is the kernel's end.
  absl::Status SetPuntDevice(int ifindex, absl::Span<const int> sockets);
  // Makes the programs act as they do with no daemon.
  void ClearPuntSockets() const;

 private:
  // The slot that holds this interface index, or with zero a free one, where `near` would be.
  ft_device* FindSlot(uint32_t near, uint32_t ifindex) const;
  static void Fill(ft_device& slot, uint32_t ifindex, uint32_t port);
  absl::Status FillSocketMap(uint32_t first, absl::Span<const int> sockets) const;

  BpfMaps& maps_;
  std::map<uint32_t, uint32_t> socket_ranges_;  // Those in use: the first index, and how many.
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_BPF_PORT_TABLE_H_
