// VXLAN and Geneve over IPv4 at the tc hook, without the kernel's tunnel device or IP stack. Over
// IPv6 the UDP checksum depends on an inner one that may be unfinished, which only the kernel can
// tell.

#ifndef FLOWTIER_BPF_TC_TUNNELS_H_
#define FLOWTIER_BPF_TC_TUNNELS_H_

#include <linux/pkt_cls.h>
#include <bpf/bpf_core_read.h>

#include "bpf/outer_headers.h"

enum { FT_BY_DEVICE = TC_ACT_UNSPEC };

static __always_inline struct ft_frame ft_tc_frame(struct __sk_buff* skb) {
  return (struct ft_frame){(void*)(long)skb->data, (void*)(long)skb->data_end};
}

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
  const struct ft_frame frame = ft_tc_frame(skb);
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

// Newer than the headers. Without the second flag, the kernel would go on taking the buffer for a
// tunnel's, which misleads the next device's offloads.
enum bpf_adj_room_flags { FT_DECAP_L3_IPV6 = 1 << 8, BPF_F_ADJ_ROOM_DECAP_L4_UDP___ft = 1 << 10 };

static __always_inline bool ft_tc_can_decapsulate(void) {
  return bpf_core_enum_value_exists(enum bpf_adj_room_flags, BPF_F_ADJ_ROOM_DECAP_L4_UDP___ft);
}

// Whether the IP packet at this offset fills the buffer. Otherwise a GSO buffer is several outer
// datagrams, each with headers of its own.
static __always_inline bool ft_is_one_packet(struct __sk_buff* skb, __u32 offset, bool ipv6) {
  __be16 start[3];
  if (bpf_skb_load_bytes(skb, offset, start, sizeof(start))) return false;
  const __u32 length = ipv6 ? sizeof(struct ipv6hdr) + bpf_ntohs(start[2]) : bpf_ntohs(start[1]);
  return offset + length == skb->len;
}

// For a packet that the underlay's rules give to the host. If that would give it to a tunnel port,
// this takes the outer headers off, sets its `tunnel`, and returns that port. Otherwise it changes
// nothing, and returns zero.
//
// What goes by the device arrives later. So that no connection is reordered, this leaves to it all
// packets with a UDP checksum or ECN, and not just the unverified and the congested ones.
__noinline int ft_tc_decapsulate(struct __sk_buff* skb, __u32 underlay_id) {
  struct ft_context* context = ft_own_context();
  if (!context || !udp_tunnels_in_use || !ft_may_skip_stack() || skb->vlan_present) return 0;
  struct ft_tunnel* tunnel = &ft_packet_of(context)->tunnel;
  const struct ft_frame frame = ft_tc_frame(skb);
  const struct iphdr* ip = ft_at(&frame, ETH_HLEN, sizeof(*ip));
  if (!ip || ip->tos & FT_CONGESTED) return 0;
  const struct ft_outer outer = ft_read_outer(&frame, skb->len, underlay_id, tunnel);
  const struct ft_port* port = ft_port_at(outer.port_id);
  if (!outer.port_id || outer.bytes != FT_VXLAN_OVER_IPV4 || outer.has_checksum) return 0;
  if (!(port->flags & FT_PORT_SKIPS_STACK_IN) || port->flower_limit) return 0;
  tunnel->option = 0;
  if (outer.option_words &&
      !(FT_LOAD_OPTIONS(bpf_skb_load_bytes, skb, FT_VXLAN_OVER_IPV4, outer.option_words) &&
        ft_read_options(outer.option_words, port->geneve_option, &tunnel->option))) {
    return 0;
  }

  // The room closes behind the first Ethernet header, so the inner one is written over that.
  const __u32 bytes = FT_VXLAN_OVER_IPV4 + 4 * outer.option_words;
  struct ethhdr inner;
  if (bpf_skb_load_bytes(skb, bytes, &inner, sizeof(inner))) return 0;
  const bool ipv6 = inner.h_proto == bpf_htons(ETH_P_IPV6);
  if (!ipv6 && inner.h_proto != bpf_htons(ETH_P_IP)) return 0;
  if (skb->gso_size && !ft_is_one_packet(skb, bytes + ETH_HLEN, ipv6)) return 0;
  const __u64 flags = BPF_F_ADJ_ROOM_FIXED_GSO | BPF_F_ADJ_ROOM_NO_CSUM_RESET |
                      BPF_F_ADJ_ROOM_DECAP_L4_UDP___ft | (ipv6 ? FT_DECAP_L3_IPV6 : 0);
  if (bpf_skb_adjust_room(skb, -bytes, BPF_ADJ_ROOM_MAC, flags)) return 0;
  bpf_csum_level(skb, BPF_CSUM_LEVEL_DEC);
  bpf_skb_store_bytes(skb, 0, &inner, sizeof(inner), 0);  // The helper has made it writable.
  return outer.port_id;
}

#endif  // FLOWTIER_BPF_TC_TUNNELS_H_
