// Finding a packet's port, and deciding whether another can take it.

#ifndef FLOWTIER_BPF_PORTS_H_
#define FLOWTIER_BPF_PORTS_H_

#include "bpf/kernel_types.h"
#include "bpf/maps.h"

enum { FT_VLAN_BYTES = 4 };

static __always_inline union ft_device ft_device_at(__u32 slot) {
  return (union ft_device){.word = READ_ONCE(devices[slot % FT_DEVICE_SLOTS].word)};
}

// Zero if the device is not a port. For a tunnel device it is the kind, which is above every port.
static __always_inline __u32 ft_port_id(__u32 ifindex) {
  union ft_device device = ft_device_at(ifindex);
#pragma nounroll
  for (__u32 probe = 1; device.ifindex != ifindex; probe++) {
    if (probe == FT_DEVICE_PROBES) return 0;
    device = ft_device_at(ifindex + probe);
  }
  return device.port;
}

// Tracepoints fire for every namespace of the machine.
static __always_inline bool ft_is_here(const struct net_device* device) {
  return device->nd_net.net->ns.inum == config.netns;
}

// The counter under which to drop a frame that the port cannot take, or zero. The length is without
// the outer VLAN tag.
static __always_inline enum ft_counter ft_refuse_output(const struct ft_port* port, __u32 length) {
  if (!(port->flags & FT_PORT_UP)) return FT_DROP_PORT_DOWN;
  return length > port->max_frame ? FT_DROP_TOO_BIG : 0;
}

__noinline int ft_count_refusal(enum ft_counter reason, __u32 port_id, __u32 packets) {
  ft_count(reason, packets);
  ft_count_for_port(FT_REFUSED_PACKETS, port_id, packets);
  return 0;
}

// In the first six bytes of each.
static __always_inline bool ft_same_mac(__u64 a, __u64 b) {
  return bpf_be64_to_cpu(a ^ b) >> 16 == 0;
}

// Labels a packet whose fate is to enter the host's stack on this port, so that the port's tc
// program lets it by.
static __always_inline __u32 ft_host_mark(const struct ft_port* port) {
  return config.cookie ^ port->ifindex;
}

#endif  // FLOWTIER_BPF_PORTS_H_
