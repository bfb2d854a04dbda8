// Header edits, in place, for both hooks. They give the same bytes as datapath/packet/edit.cc.
//
// The transport checksum is left to the caller, because at the tc hook the kernel may not have
// filled it in yet.

#ifndef FLOWTIER_BPF_EDIT_H_
#define FLOWTIER_BPF_EDIT_H_

#include "bpf/maps.h"
#include "bpf/parse.h"

// What edits have added to some ones' complement sums (RFC 1624); zero if nothing changed.
struct ft_deltas {
  __u64 pseudo_header;
  __u64 ports;
  __u64 ipv6_header;  // No checksum covers it, but a sum of the whole packet does.
};

static __always_inline __u64 ft_patch(__u32* at, struct ft_patch patch) {
  const __u32 before = *at;
  const __u32 after = (before & patch.keep) | patch.set;
  if (after == before) return 0;
  *at = after;
  return (__u64)~before + after;
}

// The TTL lies `shift` bits from the low end of a big-endian word.
static __always_inline __u64 ft_patch_ttl(__u32* at, int shift, const struct ft_step* step) {
  const __u8 before = bpf_ntohl(*at) >> shift;
  const int change = !!(step->edits & FT_EDIT_TTL_UP) - !!(step->edits & FT_EDIT_TTL_DOWN);
  const __u8 after = ((before & step->ttl_keep) | step->ttl_set) + change;
  return ft_patch(at,
                  (struct ft_patch){~bpf_htonl(0xffU << shift), bpf_htonl((__u32)after << shift)});
}

// The type and TCI of one of a step's `vlans`.
static __always_inline __be16 ft_pushed_tpid(__be16 tag) {
  return tag & bpf_htons(FT_PUSH_8021AD) ? bpf_htons(ETH_P_8021AD) : bpf_htons(ETH_P_8021Q);
}

static __always_inline __be16 ft_pushed_tci(__be16 tag) { return tag & ~bpf_htons(FT_PUSH_8021AD); }

// For a sum below 2^48. The factor is (2^64 - 1) / 65535, so the product's top 16 bits are the sum
// modulo 65535, in the form in which only zero gives zero.
static __always_inline __u16 ft_fold(__u64 sum) { return sum * 0x0001000100010001 >> 48; }

static __always_inline void ft_update_checksum(__u16* checksum, __u64 delta) {
  if (delta) *checksum = ~ft_fold((__u16) ~*checksum + delta);
}

// As every router does, so it is worth the few instructions of its own.
static __always_inline bool ft_only_lowers_ttl(const struct ft_step* step) {
  return (step->edits & (FT_EDIT_IP | FT_EDIT_TTL_DOWN)) == FT_EDIT_TTL_DOWN;
}

static __always_inline bool ft_edit_ipv4(const struct ft_frame* frame, const struct ft_step* step,
                                         const struct ft_headers* headers,
                                         struct ft_deltas* deltas) {
  __u32* ip = ft_at(frame, headers->l3, sizeof(struct iphdr));
  if (!ip) return false;
  __u64 delta = 0;
  if (step->edits & FT_EDIT_ADDRESSES) {
    delta = ft_patch(ip + 3, step->addresses[0]) + ft_patch(ip + 4, step->addresses[1]);
    deltas->pseudo_header += delta;
  }
  if (step->edits & FT_EDIT_IP) {
    delta += ft_patch(ip, step->ip_first_word);
    delta += ft_patch_ttl(ip + 2, 24, step);
  }
  ft_update_checksum((__u16*)ip + 5, delta);
  if (ft_only_lowers_ttl(step)) {
    struct iphdr* header = (void*)ip;
    header->ttl--;
    const __u32 sum = (__u16)~header->check + (__u16)~bpf_htons(0x0100);
    header->check = ~(sum + (sum >> 16));
  }
  return true;
}

static __always_inline __u64 ft_patch_ipv6_address(__u32* at, const struct ft_patch* patches) {
  __u64 delta = 0;
  for (int i = 0; i < 4; i++) delta += ft_patch(at + i, patches[i]);
  return delta;
}

static __always_inline bool ft_edit_ipv6(const struct ft_frame* frame, const struct ft_step* step,
                                         const struct ft_headers* headers,
                                         struct ft_deltas* deltas) {
  __u32* ip = ft_at(frame, headers->l3, sizeof(struct ipv6hdr));
  if (!ip) return false;
  if (step->edits & FT_EDIT_ADDRESSES) {
    const __u64 source = ft_patch_ipv6_address(ip + 2, step->addresses);
    const __u64 destination = ft_patch_ipv6_address(ip + 6, step->addresses + 4);
    deltas->ipv6_header += source + destination;
    deltas->pseudo_header += headers->source_routed ? source : source + destination;
  }
  if (step->edits & FT_EDIT_IP) deltas->ipv6_header += ft_patch(ip, step->ip_first_word);
  if (step->edits & (FT_EDIT_IP | FT_EDIT_TTL_DOWN)) {
    deltas->ipv6_header += ft_patch_ttl(ip + 1, 0, step);
  }
  return true;
}

static __always_inline __u64 ft_overwrite(__u32* at, __u32 value) {
  return ft_patch(at, (struct ft_patch){0, value});
}

// NAT: gives the packet that tuple.
static __always_inline bool ft_edit_tuple(const struct ft_frame* frame,
                                          const struct ft_tuple* tuple, enum ft_role role,
                                          const struct ft_headers* headers,
                                          struct ft_deltas* deltas) {
  if (headers->ipv6) {
    __u32* ip = ft_at(frame, headers->l3, sizeof(struct ipv6hdr));
    if (!ip) return false;
    __u64 source = 0;
    __u64 destination = 0;
    for (int i = 0; i < 4; i++) {
      source += ft_overwrite(ip + 2 + i, tuple->addresses[i][FT_SOURCE]);
      destination += ft_overwrite(ip + 6 + i, tuple->addresses[i][FT_DESTINATION]);
    }
    deltas->ipv6_header = source + destination;
    deltas->pseudo_header = headers->source_routed ? source : source + destination;
  } else {
    __u32* ip = ft_at(frame, headers->l3, sizeof(struct iphdr));
    if (!ip) return false;
    deltas->pseudo_header = ft_overwrite(ip + 3, tuple->addresses[0][FT_SOURCE]) +
                            ft_overwrite(ip + 4, tuple->addresses[0][FT_DESTINATION]);
    ft_update_checksum((__u16*)ip + 5, deltas->pseudo_header);
  }
  if (!headers->l4) return true;
  __u32* l4 = ft_at(frame, headers->l4, 8);
  if (!l4) return false;
  if (role == FT_ANY_PACKET) {
    deltas->ports = ft_overwrite(l4, *(const __u32*)tuple->ports);
    return true;
  }
  const __be16 identifier = tuple->ports[ft_below(role == FT_ICMP_REPLY, 2)];
  const __u64 delta = ft_overwrite(l4 + 1, FT_JOIN(__u32, __u16, identifier, ((__u16*)l4)[3]));
  headers->ipv6 ? (void)(deltas->ports = delta) : ft_update_checksum((__u16*)l4 + 1, delta);
  return true;
}

// With the tuple that one of the packet's stages has left in the context.
static __always_inline bool ft_edit_staged_tuple(const struct ft_frame* frame,
                                                 const struct ft_step* step,
                                                 const struct ft_headers* headers,
                                                 struct ft_deltas* deltas) {
  if (!(step->edits & FT_EDIT_TUPLE)) return true;
  struct ft_context* context = ft_own_context();
  return context && ft_edit_tuple(frame, &ft_result_at(context, step->tuple_from)->tuple,
                                  context->role, headers, deltas);
}

// A step's edits that come after that of the tuple, but for those of VLAN tags.
static __always_inline bool ft_edit_headers(const struct ft_frame* frame,
                                            const struct ft_step* step,
                                            const struct ft_headers* headers,
                                            struct ft_deltas* deltas) {
  if (step->edits & FT_EDIT_ETH) {
    __u32* macs = ft_at(frame, 0, 2 * ETH_ALEN);
    if (!macs) return false;
    for (int i = 0; i < 3; i++) macs[i] = (macs[i] & step->eth[i].keep) | step->eth[i].set;
  }
  if (step->edits & FT_EDIT_PORTS && headers->l4) {
    __u32* ports = ft_at(frame, headers->l4, sizeof(*ports));
    if (!ports) return false;
    deltas->ports += ft_patch(ports, step->ports);
  }
  if (!(step->edits & (FT_EDIT_ADDRESSES | FT_EDIT_IP | FT_EDIT_TTL_DOWN))) return true;
  return headers->ipv6 ? ft_edit_ipv6(frame, step, headers, deltas)
                       : ft_edit_ipv4(frame, step, headers, deltas);
}

// Where the checksum that covers the addresses and ports is, or zero.
static __always_inline __u32 ft_checksum_offset(const struct ft_headers* headers) {
  if (!headers->l4) return 0;
  if (headers->proto == IPPROTO_TCP) return headers->l4 + 16;
  if (headers->proto == IPPROTO_UDP) return headers->l4 + 6;
  return headers->proto == IPPROTO_ICMPV6 ? headers->l4 + 2 : 0;
}

#endif  // FLOWTIER_BPF_EDIT_H_
