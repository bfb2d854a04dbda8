// Copies the start of some packets into the ring of samples, for a port or for a `sample` step.

#ifndef FLOWTIER_BPF_SAMPLING_H_
#define FLOWTIER_BPF_SAMPLING_H_

#include "bpf/capture.h"

// A linear congruential generator, since the kernel's takes a call for every packet.
static __always_inline bool ft_is_drawn(__u32 chance, __u32 packets) {
  struct ft_context* context = ft_own_context();
  if (!context) return false;
  __u64* random = &ft_packet_of(context)->random;
  *random = *random * 6364136223846793005ULL + 1442695040888963407ULL;
  return *random >> 32 < ((__u64)chance + 1) * packets;
}

// `at_xdp` is as in capture.h. With no step, it is the port's sample, and has been drawn already.
static __always_inline void ft_take_sample(void* packet, bool at_xdp, __u32 port_id,
                                           const struct ft_step* step) {
  struct ft_context* context = ft_own_context();
  const struct ft_observer* observer = step ? ft_element(&steps, step->index) : 0;
  if (!context || !ft_daemon_runs()) return;
  const struct __sk_buff* skb = packet;
  const struct ft_wire* wire = &ft_packet_of(context)->wire;
  if (observer && !ft_is_drawn(observer->chance, at_xdp ? 1 : wire->packets)) return;

  struct ft_sampled* sample = bpf_ringbuf_reserve(&sample_ring, sizeof(*sample), 0);
  if (!sample) {
    __sync_fetch_and_add(&lost_samples, 1);
    return;
  }
  if (observer) {
    sample->observer = *observer;
    sample->in_port = bpf_ntohs(context->arrived.in_port);
  } else {
    sample->observer.chance = ft_port_at(port_id)->sample_chance;
    sample->observer.bridge = 0;
    sample->in_port = port_id;
  }
  const __u32 length = at_xdp ? bpf_xdp_get_buff_len(packet) : skb->len;
  sample->packets = at_xdp ? 1 : wire->packets;
  sample->bytes = sample->packets == 1 ? length : wire->bytes;
  sample->vlan_tpid = !at_xdp && skb->vlan_present ? skb->vlan_proto : 0;
  sample->vlan_tci = at_xdp ? 0 : bpf_htons(skb->vlan_tci);
  sample->kept = length < FT_SAMPLE_BYTES ? length : FT_SAMPLE_BYTES;
  if (!ft_load_start(packet, at_xdp, sample->frame, sample->kept, FT_SAMPLE_BYTES))
    sample->kept = 0;
  bpf_ringbuf_submit(sample, BPF_RB_NO_WAKEUP);
}

__noinline int ft_sample_xdp(struct xdp_md* xdp, __u32 port_id, const struct ft_step* step) {
  ft_take_sample(xdp, true, port_id, step);
  return 0;
}

// The buffer must have been measured.
__noinline int ft_sample_skb(struct __sk_buff* skb, __u32 port_id, const struct ft_step* step) {
  ft_take_sample(skb, false, port_id, step);
  return 0;
}

static __always_inline void ft_xdp_sample_port(struct xdp_md* xdp, __u32 port_id,
                                               const struct ft_port* port) {
  if (port->flags & FT_PORT_SAMPLED && ft_is_drawn(port->sample_chance, 1))
    ft_sample_xdp(xdp, port_id, 0);
}

#endif  // FLOWTIER_BPF_SAMPLING_H_
