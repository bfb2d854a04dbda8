// Finding a packet's flow, or else its rule in a whole table, and so its first step.

#ifndef FLOWTIER_BPF_FLOWS_H_
#define FLOWTIER_BPF_FLOWS_H_

#include "bpf/table/counting.h"
#include "bpf/table/search.h"

// For a flow with action data. Each processor has a step of its own, after step 0, in which it puts
// the data and the shared step together. Returns that.
__noinline int ft_fill_in_step(__u32 address, __u32 value) {
  const __u32 index = 1 + bpf_get_smp_processor_id();
  struct ft_step* step = ft_element(&steps, index);
  const struct ft_step* shared = ft_element(&steps, value & FT_STEP_INDEX);
  const __u32* data = ft_arena_at(address);
  if (!step || !shared || !data) return 0;
  enum { WORDS = sizeof(*step) / sizeof(__u64) };
#pragma unroll
  for (int i = 0; i < WORDS; i++) {
    // The second cache line has only addresses and an index.
    if (i == WORDS / 2 && shared->target == FT_TARGET_PORT &&
        !(shared->edits & (FT_EDIT_ADDRESSES | FT_EDIT_TUPLE))) {
      ((__u64*)step)[WORDS - 1] = 0;  // A step with a queue has no action data.
      break;
    }
    ((__u64*)step)[i] = READ_ONCE(((const __u64*)shared)[i]);
  }
  struct ft_patch* patches = (void*)step + offsetof(struct ft_step, eth);
#pragma unroll
  for (int i = 0; i < FT_DATA_WORDS; i++) {
    if (value & 1 << (FT_DATA_SHIFT + i)) patches[i].set = *--data;
  }
  return index;
}

// Zero for no hit. It holds until the next call.
static __always_inline __u32 ft_first_step(struct ft_hit hit) {
  return hit.value & FT_HAS_DATA ? ft_fill_in_step(hit.counter, hit.value)
                                 : hit.value & FT_STEP_INDEX;
}

// No checksum covers the MAC addresses. So where they are all of a flow's data, the shared step can
// run as it is, and leave their bits zero for this to set.
enum { FT_MAC_DATA = 7 << FT_DATA_SHIFT };

static __always_inline bool ft_has_only_mac_data(struct ft_hit hit) {
  return (hit.value & FT_HAS_DATA & ~FT_MAC_DATA) == 0;
}

static __always_inline bool ft_set_mac_data(struct ft_hit hit, __u32* macs) {
  const __u32* data = ft_arena_at(hit.counter);
  if (!macs || !data) return false;
#pragma unroll
  for (int i = 0; i < 3; i++) {
    if (hit.value & 1 << (FT_DATA_SHIFT + i)) macs[i] |= *--data;
  }
  return true;
}

// When the port's guess is right, the branch lets the processor go on with the step while it is
// still waiting for the bucket. The barrier keeps the compiler from seeing that both ways give the
// same.
static __always_inline __u32 ft_likely_value(__u32 value, const struct ft_port* port) {
  const __u32 guess = READ_ONCE(port->likely_step);
  __u32 error = (value & ~FT_LEARNS) ^ guess;
  barrier_var(error);
  if (__builtin_expect(!error, 1)) value = guess;
  barrier_var(value);
  return value;
}

// Returns the first step of the packet's outcome, or zero. The context gets the two hits.
__noinline int ft_search_whole_table(struct ft_context* context, __u64 word) {
  if (!context) return 0;
  const union ft_whole whole = {word};
  const struct ft_whole_table* table = &whole_tables[ft_below(whole.table, FT_WHOLE_TABLES)];
  struct ft_key* key = &context->arrived;
  const __u64 first_word = key->words[0];
  const __u64 last_word = key->words[FT_KEY_WORDS - 1];
  const __u64 port = FT_JOIN(__u64, __u32, FT_JOIN(__u32, __u16, 0xffff, 0), 0);
  const __u64 number = FT_JOIN(__u64, __u32, FT_JOIN(__u32, __u16, whole.port_number, 0), 0);

  key->words[0] = (first_word & ~port) | number;
  const struct ft_hit rule = ft_search(key, READ_ONCE(table->rules), whole.generation);
  key->words[FT_KEY_WORDS - 1] =
      FT_JOIN(__u64, __u32, ft_class_word(rule.value, key->ip_ttl <= 1), 0);
  const struct ft_hit outcome = ft_search(key, READ_ONCE(table->outcomes), whole.generation);
  key->words[0] = first_word;
  key->words[FT_KEY_WORDS - 1] = last_word;

  context->generation = whole.generation;
  context->hits[0] = ft_pack(rule);
  context->hits[1] = ft_pack(outcome);
  return ft_pack(rule) != FT_UNDECIDED ? outcome.value : 0;
}

// Returns the first step for the context's packet, or zero. `flow` is zero unless it is a flow's.
// A caller that `sets_macs` may get a shared step, and must then call ft_set_mac_data.
static __always_inline __u32 ft_lookup(struct ft_context* context, const struct ft_port* port,
                                       struct ft_hit* flow, bool sets_macs) {
  const __u32 table = ft_as_last_time(&context->last_table, READ_ONCE(port->flows));
  *flow = ft_search(&context->arrived, table, 0);
  if (__builtin_expect(flow->value != 0, 1)) {
    const struct ft_hit hit = {flow->counter, ft_likely_value(flow->value, port)};
    return sets_macs && ft_has_only_mac_data(hit) ? hit.value & FT_STEP_INDEX : ft_first_step(hit);
  }
  const __u64 whole = READ_ONCE(port->whole.word);
  return whole ? ft_search_whole_table(context, whole) : 0;
}

// Counts the packet for what ft_lookup found. A whole table's outcome comes last, so the daemon
// need not read any rule's counts until an outcome's change.
static __always_inline void ft_credit_lookup(const struct ft_context* context, struct ft_hit flow,
                                             __u32 packets, __u32 bytes) {
  if (__builtin_expect(flow.value != 0, 1)) return ft_credit(flow, 0, packets, bytes);
  if (context->hits[0]) ft_credit(ft_unpack(context->hits[0]), context->generation, packets, bytes);
  ft_credit(ft_unpack(context->hits[1]), context->generation, packets, bytes);
}

#endif  // FLOWTIER_BPF_FLOWS_H_
