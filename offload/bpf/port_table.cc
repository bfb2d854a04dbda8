#include "offload/bpf/port_table.h"

#include <bpf/bpf.h>

#include <atomic>
#include <cstring>

#include "datapath/base/status_macros.h"

namespace flowtier {
namespace {

uint32_t Flags(const PortState& state, bool fail_to_host) {
  return (state.up ? FT_PORT_UP : 0) | (fail_to_host ? FT_PORT_FAIL_HOST : 0) |
         (state.HookInForce() == Hook::kXdp ? FT_PORT_XDP : 0) |
         (state.mode == PortMode::kGeneric ? FT_PORT_XDP_GENERIC : 0) |
         (state.peer ? FT_PORT_PEER : 0) | (state.counts_drops ? FT_PORT_COUNTS_DROPS : 0) |
         (state.xdp_multi_buffer ? FT_PORT_XDP_MULTI_BUFFER : 0) |
         (state.splits_frames ? FT_PORT_SPLITS_FRAMES : 0) |
         (state.xdp_on_each_buffer ? FT_PORT_XDP_ON_EACH_BUFFER : 0) |
         (state.captured.empty() ? 0 : FT_PORT_CAPTURED);
}

void SetFlags(ft_port& port, uint32_t fresh) {
  constexpr uint32_t kKept = FT_PORT_HOOK_CHANGING | FT_PORT_ZERO_COPY | FT_PORT_FLOWER_TRANSPORT |
                             FT_PORT_UNFILTERED | FT_PORT_SAMPLED;
  const std::atomic_ref flags(port.flags);
  uint32_t old = flags;
  while (!flags.compare_exchange_weak(old, (old & kKept) | fresh)) {
  }
}

uint64_t WordOf(const MacAddress& mac) {
  uint64_t word = 0;
  std::memcpy(&word, mac.data(), mac.size());
  return word;
}

}  // namespace

absl::Status BpfPortTable::Set(PortId id, const PortState& state, bool fail_to_host) {
  const uint32_t index = Raw(id);
  const uint32_t ifindex = state.ifindex;
  ft_device* slot = FindSlot(ifindex, ifindex);
  if (slot == nullptr) {
    slot = FindSlot(ifindex, 0);
    if (slot == nullptr) return absl::ResourceExhaustedError("the table of devices is too full");
    if (bpf_map_update_elem(maps_.EgressMapFd(), &index, &ifindex, BPF_ANY) != 0) {
      return SystemError("add the device to the XDP redirect map");
    }
  }

  ft_port& port = maps_.ports[index];
  std::atomic_ref(port.peer_mac) = WordOf(state.peer.value_or(MacAddress{}));
  std::atomic_ref(port.mac) = WordOf(state.mac);
  std::atomic_ref(port.ifindex) = ifindex;
  std::atomic_ref(port.max_frame) = state.MaxFrame();
  SetFlags(port, Flags(state, fail_to_host));
  Fill(*slot, ifindex, index);
  return absl::OkStatus();
}

void BpfPortTable::Fill(ft_device& slot, uint32_t ifindex, uint32_t port) {
  ft_device device;
  device.ifindex = ifindex;
  device.port = port;
  std::atomic_ref(slot.word) = device.word;
}

void BpfPortTable::SetTunnel(PortId id, const PortState& state, bool skips_stack_in) const {
  ft_port& port = maps_.ports[Raw(id)];
  std::atomic_ref(port.ifindex) = state.ifindex;
  std::atomic_ref(port.max_frame) = UINT16_MAX;  // Each flow has its path's.
  const TunnelSpec tunnel = state.tunnel.value_or(TunnelSpec());
  std::atomic_ref(port.geneve_option) = tunnel.option ? htonl(tunnel.option->Header()) : 0;
  SetFlags(port, FT_PORT_TUNNEL | (tunnel.type != TunnelType::kGre ? FT_PORT_UDP_TUNNEL : 0) |
                     (state.no_xdp_egress.empty() ? FT_PORT_SKIPS_STACK : 0) |
                     (skips_stack_in ? FT_PORT_SKIPS_STACK_IN : 0) | Flags(state, false));
}

absl::Status BpfPortTable::AddTunnelDevice(int ifindex, uint32_t kind) const {
  ft_device* slot = FindSlot(ifindex, 0);
  if (slot == nullptr) return absl::ResourceExhaustedError("the table of devices is too full");
  Fill(*slot, ifindex, kind);
  return absl::OkStatus();
}

void BpfPortTable::RemoveTunnelDevice(int ifindex) const {
  if (ft_device* slot = FindSlot(ifindex, ifindex)) Fill(*slot, 0, 0);
}

void BpfPortTable::Remove(PortId id) {
  const uint32_t index = Raw(id);
  ft_port& port = maps_.ports[index];
  if (port.ifindex == 0) return;
  std::atomic_ref(port.flags) = 0;
  std::atomic_ref(FindSlot(port.ifindex, port.ifindex)->word) = 0;
  std::atomic_ref(port.ifindex) = 0;
  SetSockets(id, {}).IgnoreError();
  bpf_map_delete_elem(maps_.EgressMapFd(), &index);
}

void BpfPortTable::SetFlag(PortId id, ft_port_flag flag, bool on) const {
  const std::atomic_ref flags(maps_.ports[Raw(id)].flags);
  on ? flags |= flag : flags &= ~flag;
}

void BpfPortTable::SetSampling(PortId id, uint32_t one_in) const {
  ft_port& port = maps_.ports[Raw(id)];
  // A needless store would take the cache line from every core that forwards.
  const uint32_t chance = one_in != 0 ? UINT32_MAX / one_in : port.sample_chance;
  if (chance == port.sample_chance && ((port.flags & FT_PORT_SAMPLED) != 0) == (one_in != 0))
    return;
  std::atomic_ref(port.sample_chance) = chance;
  SetFlag(id, FT_PORT_SAMPLED, one_in != 0);
}

void BpfPortTable::SetFlowerLimit(PortId id, uint32_t longest) const {
  std::atomic_ref(maps_.ports[Raw(id)].flower_limit) = longest;
}

absl::Status BpfPortTable::SetSockets(PortId id, absl::Span<const int> sockets) {
  ft_port& port = maps_.ports[Raw(id)];
  if (std::atomic_ref(port.sockets).exchange(0) != 0) socket_ranges_.erase(port.first_socket);
  if (sockets.empty()) return absl::OkStatus();

  uint32_t first = FT_MAX_PUNT_QUEUES;
  for (const auto& [start, count] : socket_ranges_) {
    if (first + sockets.size() <= start) break;
    first = start + count;
  }
  if (first + sockets.size() > FT_MAX_SOCKETS) {
    return absl::ResourceExhaustedError("ports with the xdp hook have too many receive queues");
  }
  RETURN_IF_ERROR(FillSocketMap(first, sockets));
  socket_ranges_[first] = sockets.size();
  std::atomic_ref(port.first_socket) = first;
  std::atomic_ref(port.sockets) = sockets.size();
  return absl::OkStatus();
}

absl::Status BpfPortTable::SetPuntDevice(int ifindex, absl::Span<const int> sockets) {
  std::atomic_ref(maps_.ports[FT_PUNT_PORT].ifindex) = ifindex;
  return FillSocketMap(0, sockets);
}

void BpfPortTable::ClearPuntSockets() const {
  for (uint32_t queue = 0; queue < FT_MAX_PUNT_QUEUES; ++queue) {
    bpf_map_delete_elem(maps_.SocketMapFd(), &queue);
  }
}

ft_device* BpfPortTable::FindSlot(uint32_t near, uint32_t ifindex) const {
  for (uint32_t probe = 0; probe < FT_DEVICE_PROBES; ++probe) {
    ft_device& slot = maps_.devices[(near + probe) % FT_DEVICE_SLOTS];
    if (slot.ifindex == ifindex) return &slot;
  }
  return nullptr;
}

absl::Status BpfPortTable::FillSocketMap(uint32_t first, absl::Span<const int> sockets) const {
  for (const int fd : sockets) {
    if (bpf_map_update_elem(maps_.SocketMapFd(), &first, &fd, BPF_ANY) != 0) {
      return SystemError("add an AF_XDP socket to the socket map");
    }
    ++first;
  }
  return absl::OkStatus();
}

}  // namespace flowtier
