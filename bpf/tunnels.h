// Finding a tunnelled packet's port, and what the tc hook tells and asks of the kernel's tunnel
// devices. Those add and remove the outer headers, and carry what they say beside the packet.

#ifndef FLOWTIER_BPF_TUNNELS_H_
#define FLOWTIER_BPF_TUNNELS_H_

#include "bpf/geneve_options.h"
#include "bpf/ports.h"
#include "bpf/steps.h"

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
static __always_inline __u64 ft_tunnel_word(const struct ft_tunnel* tunnel,
                                            const struct ft_port* port) {
  const __be32 source = ft_is_ipv4(tunnel->remote) ? tunnel->remote[3] : 0;
  return FT_JOIN(__u64, __be32, bpf_htonl(tunnel->key),
                 port->geneve_option ? tunnel->option : source);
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

// Geneve's O bit, as the kernel reports it. RFC 8926 forbids forwarding a control message.
enum { FT_GENEVE_CONTROL = 0x0200 };

// False if the outer headers are not ones to accept.
__noinline int ft_get_tunnel(struct __sk_buff* skb, struct ft_tunnel* tunnel) {
  struct bpf_tunnel_key key = {};
  if (!tunnel) return false;
  if (!bpf_skb_get_tunnel_key(skb, &key, sizeof(key), BPF_F_TUNINFO_FLAGS)) {
    ft_map_ipv4(tunnel->remote, bpf_htonl(key.remote_ipv4));
    ft_map_ipv4(tunnel->local, bpf_htonl(key.local_ipv4));
  } else if (!bpf_skb_get_tunnel_key(skb, &key, sizeof(key),
                                     BPF_F_TUNINFO_FLAGS | BPF_F_TUNINFO_IPV6)) {
    ft_copy_address(tunnel->remote, key.remote_ipv6);
    ft_copy_address(tunnel->local, key.local_ipv6);
  } else {
    return false;
  }
  tunnel->key = key.tunnel_id;
  return !(key.tunnel_flags & bpf_htons(FT_GENEVE_CONTROL));
}

__noinline int ft_set_tunnel(struct __sk_buff* skb, const struct ft_tunnel* tunnel, __u32 port_id) {
  if (!tunnel) return false;
  const struct ft_port* port = ft_port_at(port_id);
  struct bpf_tunnel_key key = {};
  key.tunnel_id = tunnel->key;
  key.tunnel_ttl = FT_TUNNEL_TTL;
  __u64 flags = BPF_F_ZERO_CSUM_TX;
  if (ft_is_ipv4(tunnel->remote)) {
    key.remote_ipv4 = bpf_ntohl(tunnel->remote[3]);
    key.local_ipv4 = bpf_ntohl(tunnel->local[3]);
  } else {
    ft_copy_address(key.remote_ipv6, tunnel->remote);
    ft_copy_address(key.local_ipv6, tunnel->local);
    flags = BPF_F_TUNINFO_IPV6 | (port->flags & FT_PORT_UDP_TUNNEL ? 0 : BPF_F_ZERO_CSUM_TX);
  }
  if (bpf_skb_set_tunnel_key(skb, &key, sizeof(key), flags)) return false;
  __be32 option[] = {port->geneve_option, tunnel->option};
  return !option[0] || !option[1] || !bpf_skb_set_tunnel_opt(skb, option, sizeof(option));
}

// As ft_read_options.
static __always_inline bool ft_get_option(struct __sk_buff* skb, const struct ft_port* port,
                                          struct ft_tunnel* tunnel) {
  struct ft_options* options = ft_element(&geneve_options, 0);
  const int bytes = options ? bpf_skb_get_tunnel_opt(skb, options, sizeof(*options)) : 0;
  return bytes <= 0 || ft_read_options(bytes / 4, port->geneve_option, &tunnel->option);
}

// For a packet on a tunnel device of this kind: sets its `tunnel`, and returns its port. Zero if it
// has none, which counts as its drop.
__noinline int ft_tc_tunnel_port_id(struct __sk_buff* skb, __u32 kind) {
  struct ft_context* context = ft_own_context();
  if (!context) return 0;
  struct ft_tunnel* tunnel = &ft_packet_of(context)->tunnel;
  tunnel->option = 0;
  const bool accepted = ft_get_tunnel(skb, tunnel);
  const __u32 id = accepted ? ft_tunnel_port_id(kind, tunnel) : 0;
  if (id && (kind >> 16 != FT_GENEVE >> 16 || ft_get_option(skb, ft_port_at(id), tunnel)))
    return id;
  ft_count(accepted && !id ? FT_DROP_UNKNOWN_TUNNEL : FT_DROP_BAD_TUNNEL, skb->gso_segs ?: 1);
  return 0;
}

static __always_inline bool ft_is_no_ipv6_tunnel(const struct ft_step* step, struct ft_walk* walk) {
  if (step->target != FT_TARGET_TUNNEL) return true;
  const struct ft_encap* encap = ft_element(&steps, step->index);
  return encap && !encap->ipv6;
}
FT_STEP_WALK(ft_find_ipv6_tunnel, struct ft_walk, ft_is_no_ipv6_tunnel)

// For an IPv4 packet that is too big for a tunnel of the flow that starts at this step: whether to
// leave it to the kernel, which fragments outer packets over IPv4. The workers see to the rest.
__noinline int ft_kernel_fragments(struct __sk_buff* skb, __u32 l3, __u32 index) {
  enum { FLAGS_AT = 6, DONT_FRAGMENT = 0x40 };
  __u8 flags = 0;
  if (bpf_skb_load_bytes(skb, l3 + FLAGS_AT, &flags, 1) || flags & DONT_FRAGMENT) return false;
  struct ft_walk walk = {index};
  ft_find_ipv6_tunnel(&walk);
  return !walk.index;
}

#endif  // FLOWTIER_BPF_TUNNELS_H_
