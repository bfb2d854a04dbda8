// The masked lookup: for each of the ingress port's masks, busiest first, one hash chain.

#ifndef FLOWTIER_BPF_LOOKUP_H_
#define FLOWTIER_BPF_LOOKUP_H_

#include "bpf/maps.h"

enum { FT_MASK_ID = (1 << FT_MASK_ID_BITS) - 1 };

// Masks some of the key's words, and hashes them. Most masks leave most words out, and a
// predictable branch costs less than mixing a zero.
static __always_inline __u64 ft_hash_words(const struct ft_key* key, const struct ft_mask* mask,
                                           int first, int end, __u64* masked) {
  __u64 sum = 0;
#pragma unroll
  for (int i = first; i < end; i++) {
    masked[i] = key->words[i] & mask->words[i];
    if (mask->words[i]) sum += ft_mix(config.seeds[i], masked[i]);
  }
  return sum;
}

static __always_inline bool ft_words_equal(const __u64* a, const __u64* b, int count) {
#pragma unroll
  for (int i = 0; i < count; i++) {
    if (a[i] != b[i]) return false;
  }
  return true;
}

static __always_inline bool ft_is_match(const struct ft_flow* flow, ft_link link,
                                        const __u64* masked, __u32 mask_id, bool wide) {
  if (ft_link_mask(link) != mask_id) return false;
  if (!ft_words_equal(flow->key, masked, FT_NARROW_WORDS)) return false;
  if (!wide) return true;
  const struct ft_flow_wide* rest = ft_element(&wide_keys, ft_link_flow(link));
  return rest && ft_words_equal(rest->key, masked + FT_NARROW_WORDS, FT_WIDE_WORDS);
}

// `wide` is a constant, so that the narrow lookup has none of the wide one's instructions.
static __always_inline ft_link ft_search(const struct ft_key* key, const struct ft_mask* mask,
                                         __u32 mask_id, bool wide, struct ft_flow** found) {
  __u64 masked[FT_KEY_WORDS];
  __u64 sum = ft_hash_words(key, mask, 0, FT_NARROW_WORDS, masked);
  if (wide) sum += ft_hash_words(key, mask, FT_NARROW_WORDS, FT_KEY_WORDS, masked);

  const ft_link* bucket = ft_element(&buckets, ft_finish(sum, mask_id) & config.bucket_mask);
  if (!bucket) return 0;
  ft_link link = READ_ONCE(*bucket);
#pragma nounroll
  for (int depth = 0; link && depth < FT_MAX_CHAIN; depth++) {
    struct ft_flow* flow = *found = ft_element(&flows, ft_link_flow(link));
    if (!flow) break;
    if (ft_is_match(flow, link, masked, mask_id, wide)) return link;
    link = READ_ONCE(flow->next);
  }
  return 0;
}

// The link to the flow with this mask that matches, which is also put in `found`; or zero.
static __always_inline ft_link ft_probe(const struct ft_key* key, const struct ft_port* port,
                                        __u32 mask_id, struct ft_flow** found) {
  const struct ft_mask* mask = &port->masks[mask_id];
  if (!mask->wide) return ft_search(key, mask, mask_id, false, found);
  return ft_search(key, mask, mask_id, true, found);
}

// It is a global function, as are the others that loop, so that the verifier checks it once rather
// than once for each path through the parser.
__noinline ft_link ft_probe_each(const struct ft_key* key, __u32 port_id, __u64 order) {
  const struct ft_port* port = ft_port_at(port_id);
  if (!key) return 0;
#pragma nounroll
  for (int i = 0; order && i < FT_MAX_MASKS; i++, order >>= FT_MASK_ID_BITS) {
    struct ft_flow* flow;
    const ft_link link = ft_probe(key, port, order & FT_MASK_ID, &flow);
    if (link) return link;
  }
  return 0;
}

struct ft_hit {
  struct ft_flow* flow;  // Null if no flow matches.
  __u32 first_step;
};

// The busiest mask is tried without a call. A key whose address never reaches one stays in
// registers, which suits a key that was made a word at a time: for that, ask for a `copy`.
static __always_inline struct ft_hit ft_lookup(const struct ft_key* key, bool copy, __u32 port_id,
                                               const struct ft_port* port) {
  const __u64 order = READ_ONCE(port->mask_order);
  struct ft_flow* flow = 0;
  ft_link link = order ? ft_probe(key, port, order & FT_MASK_ID, &flow) : 0;
  if (link) return (struct ft_hit){flow, ft_link_step(link)};
  if (order <= FT_MASK_ID) return (struct ft_hit){};

  struct ft_key in_memory;
  if (copy) in_memory = *key;
  link = ft_probe_each(copy ? &in_memory : key, port_id, order >> FT_MASK_ID_BITS);
  return (struct ft_hit){link ? ft_element(&flows, ft_link_flow(link)) : 0, ft_link_step(link)};
}

static __always_inline const struct ft_step* ft_first_step(struct ft_hit hit) {
  return hit.flow ? ft_element(&steps, hit.first_step) : 0;
}

static __always_inline void ft_credit(struct ft_flow* flow, __u64 packets, __u64 bytes) {
  __sync_fetch_and_add(&flow->bytes, bytes);
  __sync_fetch_and_add(&flow->packets, packets);
}

#endif  // FLOWTIER_BPF_LOOKUP_H_
