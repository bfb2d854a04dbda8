// The masked lookup: for each of the ingress port's masks, busiest first, one hash chain.

#ifndef FLOWTIER_BPF_LOOKUP_H_
#define FLOWTIER_BPF_LOOKUP_H_

#include "bpf/maps.h"

enum { FT_MASK_ID = (1 << FT_MASK_ID_BITS) - 1 };

// Masks some of the key's words, and hashes them. Most masks leave most words out, and a
// predictable branch costs less than mixing a zero.
static __always_inline __u64 ft_hash_words(const struct ft_key* key, const struct ft_mask* mask,
                                           int first, int end) {
  __u64 sum = 0;
#pragma unroll
  for (int i = first; i < end; i++) {
    if (mask->words[i]) sum += ft_mix(config.seeds[i], key->words[i] & mask->words[i]);
  }
  return sum;
}

// Whether `count` of the key's words, from `first` on, are those of a flow.
static __always_inline bool ft_words_match(const __u64* flows, const struct ft_key* key,
                                           const struct ft_mask* mask, int first, int count) {
#pragma unroll
  for (int i = 0; i < count; i++) {
    if (flows[i] != (key->words[first + i] & READ_ONCE(mask->words[first + i]))) return false;
  }
  return true;
}

static __always_inline bool ft_is_match(const struct ft_flow* flow, __u32 slot,
                                        const struct ft_key* key, const struct ft_mask* mask,
                                        __u32 mask_id, bool wide) {
  if (flow->mask_id != mask_id) return false;
  if (!ft_words_match(flow->key, key, mask, 0, FT_NARROW_WORDS)) return false;
  if (!wide) return true;
  const struct ft_flow_wide* rest = ft_element(&wide_keys, slot);
  return rest && ft_words_match(rest->key, key, mask, FT_NARROW_WORDS, FT_WIDE_WORDS);
}

// `wide` is a constant, so that the narrow lookup has none of the wide one's instructions.
static __always_inline struct ft_flow* ft_search(const struct ft_key* key,
                                                 const struct ft_mask* mask, __u32 mask_id,
                                                 bool wide, __u32* slot) {
  __u64 sum = ft_hash_words(key, mask, 0, FT_NARROW_WORDS);
  if (wide) sum += ft_hash_words(key, mask, FT_NARROW_WORDS, FT_KEY_WORDS);

  const __u32 bucket = ft_bucket(ft_finish(sum, mask_id), config.buckets);
  struct ft_flow* const own = ft_element(&flows, bucket);
  if (!own) return 0;
  ft_link link = READ_ONCE(own->first);
#pragma nounroll
  for (int depth = 0; link && depth < FT_MAX_CHAIN; depth++) {
    *slot = bucket + link - 1;
    struct ft_flow* flow = link == 1 ? own : ft_element(&flows, *slot);
    if (!flow) break;
    if (ft_is_match(flow, *slot, key, mask, mask_id, wide)) return flow;
    link = READ_ONCE(flow->next);
  }
  return 0;
}

// The flow with this mask that matches, whose index is put in `slot`; or null.
static __always_inline struct ft_flow* ft_probe(const struct ft_key* key,
                                                const struct ft_mask* mask, __u32 mask_id,
                                                __u32* slot) {
  if (!mask->wide) return ft_search(key, mask, mask_id, false, slot);
  return ft_search(key, mask, mask_id, true, slot);
}

// Returns a slot, or -1. It is a global function, as are the others that loop, so that the verifier
// checks it once rather than once for each path through the parser.
__noinline int ft_probe_each(const struct ft_key* key, __u32 port_id, __u64 order) {
  const struct ft_port* port = ft_port_at(port_id);
  if (!key) return -1;
#pragma nounroll
  for (int i = 0; order && i < FT_MAX_MASKS; i++, order >>= FT_MASK_ID_BITS) {
    __u32 slot;
    if (ft_probe(key, &port->masks[order & FT_MASK_ID], order & FT_MASK_ID, &slot)) return slot;
  }
  return -1;
}

// A packet's key is kept in the context, since the stack is too small for both it and the tracker.
// With `copy`, it is not there yet.
static __always_inline const struct ft_key* ft_in_memory(const struct ft_key* key, bool copy) {
  if (!copy) return key;
  struct ft_context* context = ft_own_context();
  if (!context) return 0;
  context->arrived = *key;
  return &context->arrived;
}

// Null if no flow matches.
//
// A flow that leads to a stage may have all of a port's connections, and is compared before any
// hashing. Next the busiest mask is tried, without a call. A key whose address never reaches one
// stays in registers, which suits a key that was made a word at a time: for that, ask for a `copy`.
static __always_inline struct ft_flow* ft_lookup(const struct ft_key* key, bool copy, __u32 port_id,
                                                 const struct ft_port* port) {
  __u32 slot = READ_ONCE(port->busiest_flow);
  struct ft_flow* flow = slot ? ft_element(&flows, --slot) : 0;
  if (flow) {
    const struct ft_mask* mask = &port->masks[flow->mask_id];
    if (ft_is_match(flow, slot, key, mask, flow->mask_id, mask->wide)) return flow;
  }
  const __u64 order = READ_ONCE(port->mask_order);
  const __u32 busiest = order & FT_MASK_ID;
  flow = order ? ft_probe(key, &port->masks[busiest], busiest, &slot) : 0;
  if (flow || order <= FT_MASK_ID) return flow;

  slot = ft_probe_each(ft_in_memory(key, copy), port_id, order >> FT_MASK_ID_BITS);
  return ft_element(&flows, slot);
}

// When the port's guess is right, the branch lets the processor go on with the step while it is
// still waiting for the flow. The barrier keeps the compiler from seeing that both ways give the
// same.
static __always_inline const struct ft_step* ft_first_step(const struct ft_flow* flow,
                                                           const struct ft_port* port) {
  if (!flow) return 0;
  const __u32 guess = READ_ONCE(port->likely_step);
  __u32 error = flow->first_step ^ guess;
  barrier_var(error);
  if (!error) return ft_element(&steps, guess);
  __u32 step = flow->first_step;
  barrier_var(step);
  return ft_element(&steps, step);
}

static __always_inline void ft_note_arrival(const struct ft_flow* flow) {
  const struct ft_flow* table = ft_element(&flows, 0);
  __u64* arrival = table ? ft_element(&arrivals, flow - table) : 0;
  const __u64 now = READ_ONCE(upcalls.latest) + 1;
  if (arrival && *arrival != now) *arrival = now;
}

static __always_inline void ft_credit(struct ft_flow* flow, __u64 packets, __u64 bytes) {
  if (__builtin_expect(flow->learns, 0)) ft_note_arrival(flow);
  if (flow->per_cpu) {
    flow = ft_element(&flows, flow->counted_in + bpf_get_smp_processor_id() * FT_PER_CPU_FLOWS);
    if (!flow) return;
    flow->bytes += bytes;
    flow->packets += packets;
    return;
  }
  __sync_fetch_and_add(&flow->bytes, bytes);
  __sync_fetch_and_add(&flow->packets, packets);
}

#endif  // FLOWTIER_BPF_LOOKUP_H_
