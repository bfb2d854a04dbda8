// The masked lookup: for each of the ingress port's masks, busiest first, one hash chain.

#ifndef FLOWTIER_BPF_LOOKUP_H_
#define FLOWTIER_BPF_LOOKUP_H_

#include "bpf/maps.h"

enum { FT_MASK_ID = (1 << FT_MASK_ID_BITS) - 1 };

static __always_inline bool ft_wide_key_equal(__u32 index, const struct ft_key* key,
                                              const struct ft_mask* mask) {
  const struct ft_flow_wide* wide = ft_element(&wide_keys, index);
  if (!wide) return false;
  __u64 difference = 0;
  for (int i = FT_NARROW_WORDS; i < FT_KEY_WORDS; i++) {
    difference |= wide->key[i - FT_NARROW_WORDS] ^ (key->words[i] & mask->words[i]);
  }
  return !difference;
}

// Most masks leave most words out, and a predictable branch costs less than mixing a zero.
static __always_inline __u64 ft_hash_words(const struct ft_key* key, const struct ft_mask* mask,
                                           int first, int end) {
  __u64 sum = 0;
#pragma unroll
  for (int i = first; i < end; i++) {
    if (mask->words[i]) sum += ft_mix(config.seeds[i], key->words[i] & mask->words[i]);
  }
  return sum;
}

// The index of the flow with this mask that matches, which is also put in `found`; or zero.
static __always_inline __u32 ft_probe(const struct ft_key* key, const struct ft_port* port,
                                      __u32 mask_id, struct ft_flow** found) {
  const struct ft_mask* mask = &port->masks[mask_id];
  __u64 sum = ft_hash_words(key, mask, 0, FT_NARROW_WORDS);
  if (mask->wide) sum += ft_hash_words(key, mask, FT_NARROW_WORDS, FT_KEY_WORDS);

  const __u32 bucket = ft_finish(sum, mask_id) & config.bucket_mask;
  const struct ft_bucket_pair* pair = ft_element(&buckets, bucket / 2);
  if (!pair) return 0;
  __u32 index = READ_ONCE(pair->first[bucket % 2]);
#pragma nounroll
  for (int depth = 0; index && depth < FT_MAX_CHAIN; depth++) {
    struct ft_flow* flow = *found = ft_element(&flows, index);
    if (!flow) break;
    __u64 difference = (flow->mask_and_step & FT_MASK_ID) ^ mask_id;
    for (int i = 0; i < FT_NARROW_WORDS; i++) {
      difference |= flow->key[i] ^ (key->words[i] & mask->words[i]);
    }
    if (!difference && (!mask->wide || ft_wide_key_equal(index, key, mask))) return index;
    index = READ_ONCE(flow->next);
  }
  return 0;
}

// It is a global function, as are the others that loop, so that the verifier checks it once rather
// than once for each path through the parser.
__noinline int ft_probe_each(const struct ft_key* key, __u32 port_id, __u64 order) {
  const struct ft_port* port = ft_port_at(port_id);
  if (!key) return 0;
#pragma nounroll
  for (int i = 0; order && i < FT_MAX_MASKS; i++, order >>= FT_MASK_ID_BITS) {
    struct ft_flow* flow;
    const __u32 index = ft_probe(key, port, order & FT_MASK_ID, &flow);
    if (index) return index;
  }
  return 0;
}

// Null if no flow matches. The busiest mask is tried without a call.
static __always_inline struct ft_flow* ft_lookup(const struct ft_key* key, __u32 port_id,
                                                 const struct ft_port* port) {
  const __u64 order = READ_ONCE(port->mask_order);
  struct ft_flow* flow = 0;
  if (order && ft_probe(key, port, order & FT_MASK_ID, &flow)) return flow;
  const __u32 index =
      order > FT_MASK_ID ? ft_probe_each(key, port_id, order >> FT_MASK_ID_BITS) : 0;
  return index ? ft_element(&flows, index) : 0;
}

static __always_inline const struct ft_step* ft_first_step(const struct ft_flow* flow) {
  return ft_element(&steps, flow->mask_and_step >> FT_MASK_ID_BITS);
}

static __always_inline void ft_credit(struct ft_flow* flow, __u64 packets, __u64 bytes) {
  __sync_fetch_and_add(&flow->bytes, bytes);
  __sync_fetch_and_add(&flow->packets, packets);
}

#endif  // FLOWTIER_BPF_LOOKUP_H_
