// Counts the packets that the kernel's tunnel devices refuse. Most are in none of their statistics.

#ifndef FLOWTIER_BPF_TUNNEL_ERRORS_H_
#define FLOWTIER_BPF_TUNNEL_ERRORS_H_

#include <linux/bpf.h>
#include <linux/in.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#include "bpf/kernel_types.h"

static __always_inline bool ft_has_tunnel_device(__u32 kind) {
  const struct ft_tunnel_match match = {.kind = kind, .scope = FT_DEVICE_EXISTS};
  return bpf_map_lookup_elem(&tunnels, &match);
}

// Such a packet has been delivered past its IP header, and that is still the outer one. This runs
// for every drop of the machine, so it is attached only while there are tunnels.
SEC("tp_btf/kfree_skb")
int BPF_PROG(ft_bad_tunnel, const struct sk_buff* skb) {
  const __u64 head = (__u64)skb->head;
  const __u16 l3 = skb->network_header, l4 = skb->transport_header;
  if (l4 <= l3 || (__u64)skb->data < head + l4 || !ft_is_here(skb->dev)) return 0;

  __u8 ip[10];
  __be16 ports[2];
  if (bpf_probe_read_kernel(ip, sizeof(ip), (void*)(head + l3))) return 0;
  if (bpf_probe_read_kernel(ports, sizeof(ports), (void*)(head + l4))) return 0;
  const __u8 version = ip[0] >> 4, proto = version == 4 ? ip[9] : ip[6];
  const __u16 port = bpf_ntohs(ports[1]);
  const bool ours =
      proto == IPPROTO_UDP
          ? ft_has_tunnel_device(FT_VXLAN + port) || ft_has_tunnel_device(FT_GENEVE + port)
          : proto == IPPROTO_GRE && ft_has_tunnel_device(FT_GRE + version);
  if (ours) ft_count(FT_DROP_BAD_TUNNEL, 1);
  return 0;
}

#endif  // FLOWTIER_BPF_TUNNEL_ERRORS_H_
