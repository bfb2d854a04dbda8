// Finding a packet's port, and deciding whether another can take it.

#ifndef FLOWTIER_BPF_PORTS_H_
#define FLOWTIER_BPF_PORTS_H_

#include "bpf/maps.h"

enum { FT_VLAN_BYTES = 4 };

// Zero if the device is not a port.
static __always_inline __u32 ft_port_id(__u32 ifindex) {
#pragma nounroll
  for (__u32 probe = 0; probe < FT_DEVICE_PROBES; probe++) {
    const union ft_device device = {
        .word = READ_ONCE(devices[(ifindex + probe) % FT_DEVICE_SLOTS].word)};
    if (device.ifindex == ifindex) return device.port;
  }
  return 0;
}

// The counter under which to drop a frame that the port cannot take, or zero. The length is without
// the outer VLAN tag.
static __always_inline enum ft_counter ft_refuse_output(const struct ft_port* port, __u32 length) {
  if (!(port->flags & FT_PORT_UP)) return FT_DROP_PORT_DOWN;
  return length > port->max_frame ? FT_DROP_TOO_BIG : 0;
}

// Labels a packet whose fate is to enter the host's stack on this port, so that the port's tc
// program lets it by.
static __always_inline __u32 ft_host_mark(const struct ft_port* port) {
  return config.cookie ^ port->ifindex;
}

#endif  // FLOWTIER_BPF_PORTS_H_
