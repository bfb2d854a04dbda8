// VXLAN and Geneve over IPv4 at the tc hook, without the kernel's tunnel device or IP stack. Over
// IPv6 the UDP checksum depends on an inner one that may be unfinished, which only the kernel can
// tell.

#ifndef FLOWTIER_BPF_TC_TUNNELS_H_
#define FLOWTIER_BPF_TC_TUNNELS_H_

#include <linux/pkt_cls.h>

#include "bpf/outer_headers.h"

enum { FT_BY_DEVICE = TC_ACT_UNSPEC };

// For a flow's last step. `longest` is that of the buffer's packets. Returns the verdict, or else
// FT_BY_DEVICE with nothing changed. The helper refuses a buffer that is not IP, or is a tunnel's
// already.
__noinline int ft_tc_encapsulate(struct __sk_buff* skb, const struct ft_encap* encap, __u32 proto,
                                 __u32 longest) {
  enum { MOST = FT_VXLAN_OVER_IPV4 + FT_GENEVE_OPTION_BYTES };
  const struct ft_counters* counted = ft_element(&counters, 0);
  if (!encap || !counted || !encap->has_headers || encap->ipv6 || !ft_may_skip_stack())
    return FT_BY_DEVICE;
  if (skb->vlan_present || longest > encap->longest || skb->len > 0xffff - MOST)
    return FT_BY_DEVICE;
  if (skb->gso_size && proto != IPPROTO_TCP) return FT_BY_DEVICE;
  const struct ft_port* underlay = ft_port_at(encap->underlay);
  if (!(underlay->flags & FT_PORT_UP)) return FT_BY_DEVICE;

  // The room opens behind the frame's Ethernet header, so that is written again after the others.
  const struct ft_frame frame = {(void*)(long)skb->data, (void*)(long)skb->data_end};
  const __u16* ethernet = ft_at(&frame, 0, ETH_HLEN);
  if (!ethernet) return FT_BY_DEVICE;
  union {
    struct iphdr ip;
    __u32 words[MOST / 4];
    __u16 halves[MOST / 2];
  } added;
  for (int i = 0; i < (MOST - ETH_HLEN) / 4; i++)
    added.words[i] = ((const __u32*)((const __u8*)encap->headers + ETH_HLEN))[i];
  const __u32 options = encap->tunnel.option ? FT_GENEVE_OPTION_BYTES : 0;
  const __u32 bytes = FT_VXLAN_OVER_IPV4 + options;
  for (int i = 0; i < ETH_HLEN / 2; i++) added.halves[(MOST - ETH_HLEN) / 2 + i] = ethernet[i];
  for (int i = 0; !options && i < ETH_HLEN / 2; i++)
    added.halves[(FT_VXLAN_OVER_IPV4 - ETH_HLEN) / 2 + i] = ethernet[i];
  __u8 ecn = 0;
  const __be16 source_port = ft_tunnel_entropy(&frame, &ecn);
  ft_finish_outer_ipv4(&added.ip, skb->len + FT_UDP_AND_TUNNEL + options, source_port, ecn,
                       counted->values[FT_COUNT_TC]);

  const __u64 flags = BPF_F_ADJ_ROOM_FIXED_GSO | BPF_F_ADJ_ROOM_ENCAP_L3_IPV4 |
                      BPF_F_ADJ_ROOM_ENCAP_L4_UDP | BPF_F_ADJ_ROOM_ENCAP_L2_ETH |
                      BPF_F_ADJ_ROOM_ENCAP_L2(ETH_HLEN);
  if (bpf_skb_adjust_room(skb, bytes, BPF_ADJ_ROOM_MAC, flags)) return FT_BY_DEVICE;
  // A sum of the whole packet leaves out the Ethernet header.
  if (bpf_skb_store_bytes(skb, 0, encap->headers, ETH_HLEN, 0) ||
      bpf_skb_store_bytes(skb, ETH_HLEN, &added, bytes, BPF_F_RECOMPUTE_CSUM)) {
    ft_count(FT_DROP_EDIT_FAILED, skb->gso_segs ?: 1);
    return TC_ACT_SHOT;
  }
  return bpf_redirect(underlay->ifindex, 0);
}

#endif  // FLOWTIER_BPF_TC_TUNNELS_H_
