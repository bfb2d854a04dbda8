// What the XDP program does for particular drivers. Only ports that have the flag get here.

#ifndef FLOWTIER_BPF_DRIVERS_H_
#define FLOWTIER_BPF_DRIVERS_H_

#include "bpf/ports.h"

enum { FT_RESERVED_HEADROOM = 32 };

// Set before loading. The verifier skips what this rules out, unless that is a global function.
const volatile __u32 has_xdp_metadata;

// For FT_PORT_ZERO_COPY. A redirect copies the frame out of the socket's buffer, and leaves it no
// headroom but its metadata. virtio-net needs some for its own header.
static __always_inline void ft_reserve_headroom(struct xdp_md* xdp) {
  if (!has_xdp_metadata || bpf_xdp_adjust_meta(xdp, -FT_RESERVED_HEADROOM)) return;
  __u32* metadata = (void*)(long)xdp->data_meta;
  if ((void*)metadata + FT_RESERVED_HEADROOM > (void*)(long)xdp->data) return;
  __builtin_memset(metadata, 0, FT_RESERVED_HEADROOM);  // A veth's peer could read it.
}

// igb's. A timestamp may take the first 16 bytes of a buffer.
enum { FT_SPLITTING_QUEUES = 8, FT_FULL_BUFFER = 3072 - 16 };

// By port and receive queue: whether the next buffer continues a frame.
__u8 frame_continues[FT_MAX_PORTS * FT_SPLITTING_QUEUES];

// For FT_PORT_SPLITS_FRAMES. Whether this is one of several buffers of a frame, which is then over
// the MTU. All must be dropped, or it would leave cut short, and its payload as another frame.
__noinline int ft_is_part_of_frame(struct xdp_md* xdp, __u32 port_id) {
  __u64 index = port_id * FT_SPLITTING_QUEUES + xdp->rx_queue_index % FT_SPLITTING_QUEUES;
  barrier_var(index);
  __u8* continues = &frame_continues[index % sizeof(frame_continues)];
  const __u32 length = bpf_xdp_get_buff_len(xdp);
  const bool later = *continues;
  const struct ft_port* port = ft_port_at(port_id);
  const bool full = length >= FT_FULL_BUFFER && length > port->max_frame + 2 * FT_VLAN_BYTES;
  *continues = full && port->flags & FT_PORT_XDP_ON_EACH_BUFFER;
  if (full && !later) ft_count(FT_DROP_TOO_BIG, 1);
  return full || later;
}

#endif  // FLOWTIER_BPF_DRIVERS_H_
