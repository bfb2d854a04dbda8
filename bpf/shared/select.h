// Which bucket of a `select` group a packet takes.
//
// Each bucket draws a lot from the packet's hash and its own seed, and the best wins (rendezvous
// hashing). So a bucket that comes or goes moves no flow between the others. Nothing here is
// secret, so flows stay where they are across restarts, and hosts agree.

#ifndef FLOWTIER_BPF_SHARED_SELECT_H_
#define FLOWTIER_BPF_SHARED_SELECT_H_

#include "bpf/shared/nat.h"
#include "bpf/shared/packet.h"

// NOLINTBEGIN(modernize-*,performance-enum-size): this is also C.

// A live bucket.
struct ft_candidate {
  __u64 seed;
  __u32 weight;
  __u32 bucket;
};

// Of a number of up to 128 bits.
FT_INLINE __u64 ft_mix_number(__u64 hash, __u64 high, __u64 low) {
  return ft_mix(ft_mix(hash, high), low);
}

struct ft_end {
  __u64 high;
  __u64 low;
  __u64 port;
};

FT_INLINE __u64 ft_mix_end(__u64 hash, const struct ft_end* end) {
  return ft_mix_number(ft_mix_number(hash, end->high, end->low), 0, end->port);
}

FT_INLINE __u64 ft_mac_number(const __u8* mac) {
  __u64 number = 0;
  for (int i = 0; i < 6; i++) number = number << 8 | mac[i];
  return number;
}

// Of the addresses, protocol and ports. The two ends go in sorted, so that both directions of a
// connection take one bucket. So do all the fragments of a datagram.
FT_INLINE void ft_hash_ends(struct ft_context* context, __u64 hash) {
  const struct ft_key* key = &context->key;
  struct ft_end a = {};
  struct ft_end b = {};
  if (key->eth_type == FT_SWAP16(FT_IPV4) || key->eth_type == FT_SWAP16(FT_IPV6)) {
    struct ft_tuple tuple;
    tuple.ipv6 = key->eth_type == FT_SWAP16(FT_IPV6);
    ft_copy_ends(key, tuple.ipv6, &tuple);
    const __u8 protocol = key->ip_frag ? 0 : key->ip_proto;
    hash = ft_mix_number(hash, 0, protocol);
    a.high = ft_address_half(&tuple, FT_SOURCE, true);
    a.low = ft_address_half(&tuple, FT_SOURCE, false);
    b.high = ft_address_half(&tuple, FT_DESTINATION, true);
    b.low = ft_address_half(&tuple, FT_DESTINATION, false);
    if (ft_has_ports(protocol)) {
      a.port = FT_SWAP16(key->tp_src);
      b.port = FT_SWAP16(key->tp_dst);
    }
  } else {
    a.low = ft_mac_number(key->eth_src);
    b.low = ft_mac_number(key->eth_dst);
  }
  const bool in_order = a.high != b.high ? a.high < b.high
                        : a.low != b.low ? a.low < b.low
                                         : a.port < b.port;
  context->choice.hash =
      in_order ? ft_mix_end(ft_mix_end(hash, &a), &b) : ft_mix_end(ft_mix_end(hash, &b), &a);
}

// Minus the natural logarithm of lot / 2^64, in units of 2^-32.
FT_INLINE __u64 ft_cost_of(__u64 lot) {
  const __u64 one = 1ULL << 32;
  const __u64 ln2 = 2977044472;
  __u64 halvings = 0;
  for (int bits = 16; bits > 0; bits /= 2) {
    const __u64 shift = lot >> (64 - bits) ? 0 : bits;
    lot <<= shift;
    halvings += shift;
  }
  // For u from 1/2 to 1, with z = (1 - u) / (1 + u), it is 2 (z + z^3/3 + z^5/5 + ...).
  const __u64 u = lot >> 32 | one / 2;
  const __u64 z = ((one - u) << 32) / (one + u);
  const __u64 square = z * z >> 32;
  __u64 sum = one / 9;
  for (int divisor = 7; divisor > 0; divisor -= 2) sum = one / divisor + (sum * square >> 32);
  return halvings * ln2 + (z * sum >> 31);
}

// A bucket wins by its share of the weights, as the least of some exponential variables does.
FT_PURE FT_FUNCTION int ft_outweighs(__u64 lot, __u64 weight, __u64 other_lot, __u64 other_weight) {
  return ft_cost_of(lot) * other_weight < ft_cost_of(other_lot) * weight;
}

// Enters a bucket in the context's `choice`, whose `weight` starts as zero.
FT_INLINE void ft_draw_lot(struct ft_context* context, const struct ft_candidate* candidate) {
  struct ft_choice* best = &context->choice;
  const __u64 lot = ft_mix(ft_mix(best->hash, candidate->seed), 0);
  bool wins = !best->weight || lot > best->lot;
  if (best->weight && best->weight != candidate->weight)
    wins = ft_outweighs(lot, candidate->weight, best->lot, best->weight);
  if (wins) {
    best->lot = lot;
    best->weight = candidate->weight;
    best->bucket = candidate->bucket;
  }
}

// NOLINTEND(modernize-*,performance-enum-size)

#endif  // FLOWTIER_BPF_SHARED_SELECT_H_
