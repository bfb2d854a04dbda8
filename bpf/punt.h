// The punt device: a veth pair that joins the tc hook to the workers' AF_XDP sockets.
//
// A miss at tc gets a prefix and leaves by the kernel's end, whose offloads are off, so it reaches
// the workers' end cut into frames with finished checksums. Frames come back with a trailer that
// says where they go.

#ifndef FLOWTIER_BPF_PUNT_H_
#define FLOWTIER_BPF_PUNT_H_

#include <linux/if_ether.h>
#include <linux/pkt_cls.h>

#include "bpf/capture.h"
#include "bpf/tunnels.h"

__noinline int ft_prepend_tunnel(struct __sk_buff* skb) {
  struct ft_context* context = ft_own_context();
  if (!context) return false;
  const struct ft_tunnel* tunnel = &ft_packet_of(context)->tunnel;
  return !bpf_skb_change_head(skb, sizeof(*tunnel), 0) &&
         !bpf_skb_store_bytes(skb, 0, tunnel, sizeof(*tunnel), 0);
}

static __always_inline int ft_punt(struct __sk_buff* skb, __u32 port_id, const struct ft_port* port,
                                   __u32 packets) {
  const struct ft_port* punt = ft_port_at(FT_PUNT_PORT);
  if (!ft_daemon_runs()) {
    const bool to_host = port->flags & FT_PORT_FAIL_HOST;
    ft_count(to_host ? FT_COUNT_MISS_TO_HOST : FT_DROP_NO_DAEMON, packets);
    return to_host ? TC_ACT_UNSPEC : TC_ACT_SHOT;
  }

  // The tag stays beside the frame, where XDP on the workers' end does not see it.
  struct ft_punt_prefix prefix = {.port = port_id, .eth_type = bpf_htons(FT_PUNT_ETH_TYPE)};
  const __u32 arrival = __sync_fetch_and_add(&upcalls.latest, 2) + 2;
  __builtin_memcpy(prefix.arrival, &arrival, sizeof(arrival));
  if (skb->vlan_present) {
    prefix.vlan_tpid = skb->vlan_proto;
    prefix.vlan_tci = bpf_htons(skb->vlan_tci);
  }
  prefix.tunnel = !!(port->flags & FT_PORT_TUNNEL);
  if ((prefix.tunnel && !ft_prepend_tunnel(skb)) || bpf_skb_change_head(skb, sizeof(prefix), 0) ||
      bpf_skb_store_bytes(skb, 0, &prefix, sizeof(prefix), 0)) {
    ft_count(FT_DROP_PUNT_FAILED, packets);
    return TC_ACT_SHOT;
  }
  return bpf_redirect(punt->ifindex, 0);
}

// Of three quarters of the queue, a port may have twice as much as is still free. The last quarter
// is for ports that have only a few frames waiting. Frames that are lost after admission seem to
// wait until a later one is taken, so now and then one is let in regardless.
static __always_inline bool ft_admit(struct ft_punt_prefix* prefix, __u32 receive_queue,
                                     bool large) {
  const __u32 index = ft_punt_stream(receive_queue, large);
  struct ft_punt_queue* queue = ft_element(&punt_queues, index);
  const struct ft_punt_queue* other =
      ft_element(&punt_queues, ft_punt_stream(receive_queue, !large));
  if (!queue || !other) return false;
  const int capacity = large ? FT_LARGE_FRAMES : FT_SOCKET_RING;
  __u64 port = prefix->port;
  barrier_var(port);
  port %= FT_MAX_PORTS;
  const __u16 all = queue->admitted[FT_PUNT_PORT] - READ_ONCE(queue->taken[FT_PUNT_PORT]);
  const __u16 own = queue->admitted[port] - READ_ONCE(queue->taken[port]);
  const bool has_room =
      own < 2 * (capacity / 4 * 3 - all) || (own < capacity / 64 && all < capacity);
  if (!has_room && bpf_get_prandom_u32() % 1024 != 0) return false;
  prefix->queue = index;
  prefix->serial = ++queue->admitted[FT_PUNT_PORT];
  prefix->port_serial = ++queue->admitted[port];
  prefix->after = other->admitted[FT_PUNT_PORT];
  return true;
}

// On the workers' end, where each queue is polled by one processor at a time. What it passes goes
// to their packet socket.
SEC("xdp.frags")
int ft_punt_receive(struct xdp_md* xdp) {
  const bool large = bpf_xdp_get_buff_len(xdp) > FT_MAX_SOCKET_FRAME;
  struct ft_punt_prefix* prefix = (void*)(long)xdp->data;
  if ((void*)(prefix + 1) + ETH_HLEN > (void*)(long)xdp->data_end) return XDP_DROP;
  if (prefix->eth_type != bpf_htons(FT_PUNT_ETH_TYPE)) return XDP_DROP;  // The host's own chatter.
  const __u32 queue = xdp->rx_queue_index;
  if (!ft_admit(prefix, queue, large)) {
    ft_count(FT_DROP_QUEUE_FULL, 1);
    return XDP_DROP;
  }
  if (large) return XDP_PASS;
  const int verdict = bpf_redirect_map(&sockets, queue, XDP_DROP);
  if (verdict != XDP_REDIRECT) ft_count(FT_DROP_NO_DAEMON, 1);
  return verdict;
}

static __always_inline bool ft_strip_trailer(struct __sk_buff* skb) {
  return !bpf_skb_change_tail(skb, skb->len - sizeof(struct ft_punt_trailer), 0);
}

static __always_inline bool ft_take_tunnel(struct __sk_buff* skb, __u32 port_id) {
  struct ft_tunnel tunnel;
  const __u32 length = skb->len - sizeof(tunnel);
  return !bpf_skb_load_bytes(skb, length, &tunnel, sizeof(tunnel)) &&
         !bpf_skb_change_tail(skb, length, 0) && ft_set_tunnel(skb, &tunnel, port_id);
}

// On the kernel's end.
SEC("tc")
int ft_punt_return(struct __sk_buff* skb) {
  struct ft_punt_trailer trailer;
  if (bpf_skb_load_bytes(skb, skb->len - sizeof(trailer), &trailer, sizeof(trailer))) {
    return TC_ACT_SHOT;
  }
  const struct ft_port* port = ft_port_at(trailer.port);
  if (trailer.cookie != config.cookie) return TC_ACT_SHOT;

  const bool to_host = trailer.target == FT_TARGET_HOST;
  const bool keep_trailer = to_host && port->flags & FT_PORT_XDP_GENERIC;
  if ((!keep_trailer && !ft_strip_trailer(skb)) ||
      (trailer.target == FT_TARGET_TUNNEL && !ft_take_tunnel(skb, trailer.port))) {
    ft_count(FT_DROP_SEND_FAILED, 1);
    return TC_ACT_SHOT;
  }
  if (trailer.target == FT_TARGET_TUNNEL && ft_is_captured(port)) {
    ft_capture_skb(skb, trailer.port, FT_OUT);
  }
  // The egress device would choose its queue by this, which differs between a worker's two sockets.
  skb->queue_mapping = 0;
  if (trailer.queue) skb->priority = ft_queue_priority(trailer.queue);
  if (!to_host) return bpf_redirect(port->ifindex, 0);
  skb->mark = ft_host_mark(port);
  return bpf_redirect(port->ifindex, BPF_F_INGRESS);
}

#endif  // FLOWTIER_BPF_PUNT_H_
