// Reading, dropping and sending a frame at the XDP hook.

#ifndef FLOWTIER_BPF_XDP_FRAME_H_
#define FLOWTIER_BPF_XDP_FRAME_H_

#include "bpf/capture.h"
#include "bpf/parse.h"
#include "bpf/ports.h"

static __always_inline struct ft_frame ft_xdp_frame(struct xdp_md* xdp) {
  return (struct ft_frame){(void*)(long)xdp->data, (void*)(long)xdp->data_end};
}

// Without the barrier clang may keep half of each pointer, and the verifier refuses to spill that.
static __always_inline __u32 ft_xdp_first_buffer(struct xdp_md* xdp) {
  const struct ft_frame frame = ft_xdp_frame(xdp);
  __u64 length = frame.end - frame.data;
  barrier_var(length);
  return length;
}

static __always_inline int ft_xdp_drop(enum ft_counter reason) {
  ft_count(reason, 1);
  return XDP_DROP;
}

// A hairpin goes this way too, rather than by XDP_TX, so that its failures are counted alike.
static __always_inline int ft_xdp_send(struct xdp_md* xdp, __u32 port_id, __u32 untagged_length) {
  const struct ft_port* port = ft_port_at(port_id);
  const enum ft_counter refused = ft_refuse_output(port, untagged_length);
  if (refused) {
    ft_count_refusal(refused, port_id, 1);
    return XDP_DROP;
  }
  if (ft_is_captured(port)) ft_capture_xdp(xdp, port_id, FT_OUT);
  const int verdict = bpf_redirect_map(&egress, port_id, XDP_DROP);
  return verdict == XDP_REDIRECT ? verdict : ft_xdp_drop(FT_DROP_PORT_DOWN);
}

#endif  // FLOWTIER_BPF_XDP_FRAME_H_
