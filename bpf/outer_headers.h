// The outer headers of VXLAN and Geneve, for both hooks, where they do without the kernel's tunnel
// device. They are those that it would give a frame.

#ifndef FLOWTIER_BPF_OUTER_HEADERS_H_
#define FLOWTIER_BPF_OUTER_HEADERS_H_

#include "bpf/edit.h"
#include "bpf/tunnels.h"

enum {
  FT_UDP_AND_TUNNEL = 16,  // Without Geneve's options.
  FT_ECT_1 = 1,
  FT_ECT_0 = 2,
  FT_CONGESTED = 3,
};

// Only a daemon can withdraw a flow when the host gets a firewall or an IPsec policy. So while none
// runs, tunnels' packets go through the host's stack.
static __always_inline bool ft_may_skip_stack(void) { return ft_daemon_runs(); }

// The outer source port, which is the same for all of a connection, and the outer ECN bits.
static __always_inline __be16 ft_tunnel_entropy(const struct ft_frame* frame, __u8* ecn) {
  const __u64* start = ft_at(frame, 0, ETH_HLEN);
  if (!start) return 0;
  __u64 hash = start[0];
  __be16 type = ((const __be16*)start)[6];
  __u32 l3 = ETH_HLEN;
  for (int i = 0; i < FT_MAX_VLANS && ft_is_vlan(type); i++, l3 += FT_VLAN_BYTES) {
    const __be16* tag = ft_at(frame, l3, FT_VLAN_BYTES);
    type = tag ? tag[1] : 0;
  }
  __u8 proto = 0;
  __u32 l4 = 0;
  const struct iphdr* ip;
  const struct ipv6hdr* ipv6;
  if (type == bpf_htons(ETH_P_IP) && (ip = ft_at(frame, l3, sizeof(*ip)))) {
    *ecn = ip->tos & 3;
    hash = *(const __u64*)&ip->saddr;
    if (!(ip->frag_off & bpf_htons(0x3fff))) proto = ip->protocol;
    l4 = l3 + 4 * ip->ihl;
  } else if (type == bpf_htons(ETH_P_IPV6) && (ipv6 = ft_at(frame, l3, sizeof(*ipv6)))) {
    *ecn = ipv6->flow_lbl[0] >> 4 & 3;
    hash = ((const __u64*)&ipv6->saddr)[1] + 3 * ((const __u64*)&ipv6->daddr)[1];
    proto = ipv6->nexthdr;
    l4 = l3 + sizeof(*ipv6);
  }
  if (*ecn == FT_CONGESTED) *ecn = FT_ECT_0;
  const __u32* ports = proto == IPPROTO_TCP || proto == IPPROTO_UDP ? ft_at(frame, l4, 4) : 0;
  return bpf_htons(0xc000 | ft_finish(hash ^ hash >> 32, ports ? *ports : 0) >> 18);
}

// Fills in what differs from frame to frame, in a copy of an ft_encap's headers.
static __always_inline void ft_finish_outer_ipv4(struct iphdr* ip, __u16 udp_length,
                                                 __be16 source_port, __u8 ecn, __u16 serial) {
  const __be16 length = ip->tot_len = bpf_htons(sizeof(*ip) + udp_length);
  const __be16 id = ip->id = serial + source_port;
  ip->tos = ecn;
  ft_update_checksum(&ip->check, (__u64)length + id + bpf_htons(ecn));
  __be16* udp = (void*)(ip + 1);
  udp[0] = source_port;
  udp[2] = bpf_htons(udp_length);
}

#endif  // FLOWTIER_BPF_OUTER_HEADERS_H_
