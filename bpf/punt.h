// The punt device: a veth pair that joins the tc hook to the workers' AF_XDP sockets.
//
// A miss at tc gets a prefix and leaves by the kernel's end, whose offloads are off, so it reaches
// the workers' end cut into frames with finished checksums. Frames come back with a trailer that
// says where they go.

#ifndef FLOWTIER_BPF_PUNT_H_
#define FLOWTIER_BPF_PUNT_H_

#include <linux/if_ether.h>
#include <linux/pkt_cls.h>

#include "bpf/ports.h"

static __always_inline int ft_punt(struct __sk_buff* skb, __u32 port_id, const struct ft_port* port,
                                   __u32 packets) {
  const struct ft_port* punt = ft_port_at(FT_PUNT_PORT);
  const bool daemon_runs = ft_element(&sockets, 0);
  if (!daemon_runs) {
    const bool to_host = port->flags & FT_PORT_FAIL_HOST;
    ft_count(to_host ? FT_COUNT_MISS_TO_HOST : FT_DROP_NO_DAEMON, packets);
    return to_host ? TC_ACT_UNSPEC : TC_ACT_SHOT;
  }

  // The tag stays beside the frame, where XDP on the workers' end does not see it.
  struct ft_punt_prefix prefix = {.port = port_id, .eth_type = bpf_htons(FT_PUNT_ETH_TYPE)};
  if (skb->vlan_present) {
    prefix.vlan_tpid = skb->vlan_proto;
    prefix.vlan_tci = bpf_htons(skb->vlan_tci);
  }
  if (bpf_skb_change_head(skb, sizeof(prefix), 0) ||
      bpf_skb_store_bytes(skb, 0, &prefix, sizeof(prefix), 0)) {
    ft_count(FT_DROP_PUNT_FAILED, packets);
    return TC_ACT_SHOT;
  }
  return bpf_redirect(punt->ifindex, 0);
}

// On the workers' end. What it passes goes to their packet socket.
SEC("xdp.frags")
int ft_punt_receive(struct xdp_md* xdp) {
  const struct ft_punt_prefix* prefix = (void*)(long)xdp->data;
  if ((void*)(prefix + 1) + ETH_HLEN > (void*)(long)xdp->data_end) return XDP_DROP;
  if (prefix->eth_type != bpf_htons(FT_PUNT_ETH_TYPE)) return XDP_DROP;  // The host's own chatter.
  if (bpf_xdp_get_buff_len(xdp) > FT_MAX_SOCKET_FRAME) return XDP_PASS;
  const int verdict = bpf_redirect_map(&sockets, xdp->rx_queue_index, XDP_DROP);
  if (verdict != XDP_REDIRECT) ft_count(FT_DROP_NO_DAEMON, 1);
  return verdict;
}

static __always_inline bool ft_strip_trailer(struct __sk_buff* skb) {
  return !bpf_skb_change_tail(skb, skb->len - sizeof(struct ft_punt_trailer), 0);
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
  if (!keep_trailer && !ft_strip_trailer(skb)) {
    ft_count(FT_DROP_SEND_FAILED, 1);
    return TC_ACT_SHOT;
  }
  if (!to_host) return bpf_redirect(port->ifindex, 0);
  skb->mark = ft_host_mark(port);
  return bpf_redirect(port->ifindex, BPF_F_INGRESS);
}

#endif  // FLOWTIER_BPF_PUNT_H_
