// The way from a port's tc program to its flower filters, and from those to the workers.
//
// flower and its actions get some packets wrong, and a filter cannot tell which. So the tc program
// decides, for each packet, how many classes of filters (ft_flower_class) it may meet. A gate after
// each class lets it on to the next, or punts it. The gates also verify the checksums that the next
// class would work out afresh, so that a corrupt packet stays corrupt.

#ifndef FLOWTIER_BPF_FLOWER_GATES_H_
#define FLOWTIER_BPF_FLOWER_GATES_H_

#include "bpf/checksums.h"
#include "bpf/punt.h"
#include "bpf/segments.h"

// What the tc program leaves in skb->cb for the gates.
enum { FT_CB_TICKET, FT_CB_CLASSES, FT_CB_PACKETS, FT_CB_CLASS };

static __always_inline bool ft_flower_reads_it(const struct __sk_buff* skb,
                                               const struct ft_key* key,
                                               const struct ft_headers* headers) {
  const __u16 type = bpf_ntohs(key->eth_type);
  if (ft_misleads_flower(type)) return false;
  if (type == ETH_P_ARP || type == ETH_P_RARP) return key->ip_proto == 1 || key->ip_proto == 2;
  if (headers->extended) return false;
  if (key->ip_frag && headers->l4) return false;  // flower reads no fragment's transport header.
  return !skb->gso_size || skb->gso_segs;         // Or it would count as no packet.
}

// csum works a checksum out afresh, over what it takes to be one whole packet.
static __always_inline bool ft_csum_mends_it(struct __sk_buff* skb, const struct ft_key* key,
                                             const struct ft_headers* headers) {
  if (skb->gso_size || key->ip_frag || ft_is_tunnel(key)) return false;
  if (key->ip_proto == IPPROTO_SCTP) return headers->ip_end == skb->len;
  if (key->ip_proto != IPPROTO_UDP || !headers->l4) return true;
  __be16 udp[2];  // Its length and checksum.
  if (bpf_skb_load_bytes(skb, headers->l4 + 4, udp, sizeof(udp))) return false;
  return bpf_ntohs(udp[0]) == headers->ip_end - headers->l4 && (udp[1] || !headers->ipv6);
}

// If flower may take the packet, prepares it for the gates.
__noinline int ft_offer_to_flower(struct __sk_buff* skb, const struct ft_key* key,
                                  const struct ft_headers* headers, __u32 packets) {
  if (!key || !headers || !ft_flower_reads_it(skb, key, headers)) return false;
  __u32 last = FT_FLOWER_LINK;
  if (headers->tags < FT_MAX_VLANS) {
    // The way to the last class costs a pass over the whole packet.
    const bool wanted = ft_port_at(bpf_ntohs(key->in_port))->flags & FT_PORT_FLOWER_TRANSPORT;
    last = wanted && ft_csum_mends_it(skb, key, headers) ? FT_FLOWER_TRANSPORT : FT_FLOWER_NETWORK;
  }
  skb->cb[FT_CB_TICKET] = config.cookie;
  skb->cb[FT_CB_CLASSES] = last + 1;
  skb->cb[FT_CB_PACKETS] = packets;
  skb->cb[FT_CB_CLASS] = FT_FLOWER_LINK;
  return true;
}

// A classifier, whose action goes to the chain that has the flower filters.
SEC("tc")
int ft_flower_entry(struct __sk_buff* skb) {
  if (skb->cb[FT_CB_TICKET] != config.cookie) return 0;
  skb->cb[FT_CB_TICKET] = 0;
  return -1;
}

SEC("tc")
int ft_flower_miss(struct __sk_buff* skb) {
  if (--skb->cb[FT_CB_CLASSES]) {
    const bool network = ++skb->cb[FT_CB_CLASS] == FT_FLOWER_NETWORK;
    if (network ? ft_ipv4_checksum_is_right(skb) : ft_transport_checksum_is_right(skb)) {
      return TC_ACT_UNSPEC;
    }
  }
  __u32 port_id = ft_port_id(skb->ifindex);
  if (port_id >= FT_MAX_PORTS) port_id = ft_tc_tunnel_port_id(skb, port_id);
  const struct ft_port* port = ft_port_at(port_id);
  return port_id ? ft_punt(skb, port_id, port, skb->cb[FT_CB_PACKETS]) : TC_ACT_SHOT;
}

#endif  // FLOWTIER_BPF_FLOWER_GATES_H_
