// The outer headers of VXLAN and Geneve, for both hooks, where they do without the kernel's tunnel
// device. They are those that it would give a frame, or take from one.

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

// Both return the outer headers' length if the IP header is one that the kernel would take as it
// is, for a UDP datagram that fills the frame. The kernel carries ECN's marks inwards.
static __always_inline __u32 ft_read_outer_ipv4(const struct ft_frame* frame, __u32 length,
                                                struct ft_tunnel* tunnel) {
  const struct iphdr* ip = ft_at(frame, ETH_HLEN, sizeof(*ip));
  if (!ip || *(const __u8*)ip != 0x45 || ip->protocol != IPPROTO_UDP) return 0;
  if (ip->frag_off & bpf_htons(0x3fff) || ip->tos & FT_ECT_1) return 0;
  if (ETH_HLEN + bpf_ntohs(ip->tot_len) != length) return 0;
  ft_map_ipv4(tunnel->remote, ip->saddr);
  ft_map_ipv4(tunnel->local, ip->daddr);
  __u64 sum = 0;
  for (int i = 0; i < 5; i++) sum += ((const __u32*)ip)[i];
  return ft_fold(sum) == 0xffff ? FT_VXLAN_OVER_IPV4 : 0;
}

static __always_inline __u32 ft_read_outer_ipv6(const struct ft_frame* frame, __u32 length,
                                                struct ft_tunnel* tunnel) {
  const struct ipv6hdr* ip = ft_at(frame, ETH_HLEN, sizeof(*ip));
  if (!ip || ip->version != 6 || ip->nexthdr != IPPROTO_UDP) return 0;
  if (ip->flow_lbl[0] >> 4 & FT_ECT_1) return 0;
  if (ETH_HLEN + sizeof(*ip) + bpf_ntohs(ip->payload_len) != length) return 0;
  ft_copy_address(tunnel->remote, ip->saddr.in6_u.u6_addr32);
  ft_copy_address(tunnel->local, ip->daddr.in6_u.u6_addr32);
  return ft_is_ipv4(tunnel->remote) || ft_is_ipv4(tunnel->local) ? 0 : FT_VXLAN_OVER_IPV6;
}

// The kind of tunnel that a header begins, or zero. Geneve's control messages are refused behind
// the tunnel device, as is all else that is wrong here.
static __always_inline __u32 ft_read_tunnel_header(const __be32* header, __u32* option_words) {
  enum { VERSION = 0xc0000000, CONTROL = 0x00800000, TYPE = 0xffff };
  const __u32 first = bpf_ntohl(header[0]);
  if (first == FT_VXLAN_HAS_KEY) return header[1] & bpf_htonl(0xff) ? 0 : FT_VXLAN;
  if ((first & (VERSION | CONTROL | TYPE)) != ETH_P_TEB) return 0;
  *option_words = first >> 24;
  return FT_GENEVE;
}

struct ft_outer {
  __u32 port_id;  // The tunnel's. Zero unless the host would give the frame to one.
  __u32 bytes;    // Without Geneve's options.
  __u32 option_words;
  bool has_checksum;  // Which is yet to be verified.
};

// For a frame of this length that has come in by the underlay. Sets all of `tunnel` but the option.
static __always_inline struct ft_outer ft_read_outer(const struct ft_frame* frame, __u32 length,
                                                     __u32 underlay_id, struct ft_tunnel* tunnel) {
  struct ft_outer outer = {};
  const __u64* start = ft_at(frame, 0, ETH_HLEN);
  if (!start || !ft_same_mac(*start, ft_port_at(underlay_id)->mac)) return outer;
  const __be16 type = ((const __be16*)start)[6];
  if (type == bpf_htons(ETH_P_IP)) outer.bytes = ft_read_outer_ipv4(frame, length, tunnel);
  if (type == bpf_htons(ETH_P_IPV6)) outer.bytes = ft_read_outer_ipv6(frame, length, tunnel);
  const __u32 l4 = outer.bytes - FT_UDP_AND_TUNNEL;
  const __be16* udp = outer.bytes ? ft_at(frame, l4, FT_UDP_AND_TUNNEL) : 0;
  if (!udp || bpf_ntohs(udp[2]) != length - l4) return outer;
  const __be32* header = (const void*)(udp + 4);
  const __u32 kind = ft_read_tunnel_header(header, &outer.option_words);
  if (!kind) return outer;
  tunnel->key = bpf_ntohl(header[1]) >> 8;
  outer.has_checksum = udp[3];

  struct ft_tunnel_match own = {.key = underlay_id, .scope = FT_HOST_HAS_ADDRESS};
  ft_copy_address(own.address, tunnel->local);
  if (bpf_map_lookup_elem(&tunnels, &own))
    outer.port_id = ft_tunnel_port_id(kind + bpf_ntohs(udp[1]), tunnel);
  return outer;
}

#endif  // FLOWTIER_BPF_OUTER_HEADERS_H_
