// Finding a tunnelled packet's port, and what the tc hook tells and asks of the kernel's tunnel
// devices. Those add and remove the outer headers, and carry what they say beside the packet.

#ifndef FLOWTIER_BPF_TUNNELS_H_
#define FLOWTIER_BPF_TUNNELS_H_

#include "bpf/ports.h"

static __always_inline bool ft_is_ipv4(const __be32* address) {
  return !(address[0] | address[1]) && address[2] == bpf_htonl(0xffff);
}

static __always_inline void ft_map_ipv4(__be32* address, __be32 ipv4) {
  address[0] = address[1] = 0;
  address[2] = bpf_htonl(0xffff);
  address[3] = ipv4;
}

static __always_inline void ft_copy_address(__be32* to, const __be32* from) {
  for (int i = 0; i < 4; i++) to[i] = from[i];
}

// The key's last word.
static __always_inline __u64 ft_tunnel_word(const struct ft_tunnel* tunnel) {
  const union {
    __be32 halves[2];
    __u64 word;
  } both = {{bpf_htonl(tunnel->key), ft_is_ipv4(tunnel->remote) ? tunnel->remote[3] : 0}};
  return both.word;
}

// Zero if there is none.
__noinline int ft_tunnel_port_id(__u32 kind, const struct ft_tunnel* tunnel) {
  if (!tunnel) return 0;
#pragma nounroll
  for (int scope = 0; scope < FT_TUNNEL_SCOPES; scope++) {
    struct ft_tunnel_match match = {.kind = kind, .scope = scope};
    if (!(scope & FT_ANY_KEY)) match.key = tunnel->key;
    if (!(scope & FT_ANY_REMOTE)) ft_copy_address(match.address, tunnel->remote);
    const struct ft_tunnel_port* found = bpf_map_lookup_elem(&tunnels, &match);
    if (!found) continue;
    __be32 wanted = 0, differs = 0;
    for (int i = 0; i < 4; i++) {
      wanted |= found->local[i];
      differs |= found->local[i] ^ tunnel->local[i];
    }
    return wanted && differs ? 0 : found->port;
  }
  return 0;
}

__noinline int ft_get_tunnel(struct __sk_buff* skb, struct ft_tunnel* tunnel) {
  struct bpf_tunnel_key key = {};
  if (!tunnel) return false;
  if (!bpf_skb_get_tunnel_key(skb, &key, sizeof(key), 0)) {
    ft_map_ipv4(tunnel->remote, bpf_htonl(key.remote_ipv4));
    ft_map_ipv4(tunnel->local, bpf_htonl(key.local_ipv4));
  } else if (!bpf_skb_get_tunnel_key(skb, &key, sizeof(key), BPF_F_TUNINFO_IPV6)) {
    ft_copy_address(tunnel->remote, key.remote_ipv6);
    ft_copy_address(tunnel->local, key.local_ipv6);
  } else {
    return false;
  }
  tunnel->key = key.tunnel_id;
  return true;
}

__noinline int ft_set_tunnel(struct __sk_buff* skb, const struct ft_tunnel* tunnel) {
  if (!tunnel) return false;
  struct bpf_tunnel_key key = {};
  key.tunnel_id = tunnel->key;
  key.tunnel_ttl = FT_TUNNEL_TTL;
  __u64 flags = tunnel->checksum ? 0 : BPF_F_ZERO_CSUM_TX;
  if (ft_is_ipv4(tunnel->remote)) {
    key.remote_ipv4 = bpf_ntohl(tunnel->remote[3]);
    key.local_ipv4 = bpf_ntohl(tunnel->local[3]);
  } else {
    ft_copy_address(key.remote_ipv6, tunnel->remote);
    ft_copy_address(key.local_ipv6, tunnel->local);
    flags |= BPF_F_TUNINFO_IPV6;
  }
  return !bpf_skb_set_tunnel_key(skb, &key, sizeof(key), flags);
}

// For a packet on a tunnel device of this kind: its port, or zero, and the key's last word.
__noinline int ft_tc_tunnel_port_id(struct __sk_buff* skb, __u32 kind, __u64* word) {
  struct ft_tunnel tunnel = {};
  if (!word || !ft_get_tunnel(skb, &tunnel)) return 0;
  *word = ft_tunnel_word(&tunnel);
  return ft_tunnel_port_id(kind, &tunnel);
}

#endif  // FLOWTIER_BPF_TUNNELS_H_
