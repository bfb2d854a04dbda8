// The exact-match cache: for each direction of a connection, the flows that its last packet met.
//
// A later packet whose other fields are the same meets the same flows, for as long as none has been
// withdrawn and the connection keeps its state and mark. So it needs no search for any. The tracker
// still checks and counts it.
//
// A packet may have a connection in each of several zones. Their matches are then a chain, which
// begins at the one that it meets first.

#ifndef FLOWTIER_BPF_EXACT_CACHE_H_
#define FLOWTIER_BPF_EXACT_CACHE_H_

#include "bpf/stage_shortcut.h"

enum { FT_PSH = 0x08 };  // It comes and goes, so flows that match on it are not cached.

enum { FT_LONGEST_CHAIN = 4, FT_MATCH_FLOWS = 4 };

// All that decides which flows a packet of the connection meets.
struct ft_exact_key {
  __u64 packet[4];          // Its other fields, and the count of withdrawals. Or see ft_later_key.
  __u64 daemon_and_status;  // Daemons share the table, and not their flows.
  __u64 mark_and_opened;    // These two also tell it from its entry's earlier connections.
};

static const __u32 FT_CHAINED = 1U << 31;

struct ft_exact_value {
  __u32 next;      // The step to end with. With FT_CHAINED, the link of the next connection.
  __u64 counters;  // Of some of the flows, in 16 bits each.
};

struct ft_exact_match {
  struct ft_exact_key key;
  __u32 version;  // Odd while a program is writing the rest.
  __u32 next;
  __u64 counters;
};

static __always_inline struct ft_exact_match* ft_match_of(struct ft_connection* connection,
                                                          __u32 link) {
  struct ft_connection_row* row = (void*)connection;
  _Static_assert(sizeof(struct ft_exact_match) == sizeof(row->cached[0]), "");
  return (void*)row->cached[ft_below(link, 2)];
}

static __always_inline struct ft_exact_key ft_first_key(const struct ft_context* context,
                                                        const struct ft_connection* connection,
                                                        __u64 status) {
  const struct ft_key* key = &context->arrived;
  const __u64 push = FT_JOIN(__u64, __u32, 0, FT_JOIN(__u32, __u16, bpf_htons(FT_PSH), 0));
  const struct ft_exact_key exact = {
      .packet = {key->words[0], key->words[1], key->words[2] | push,
                 (__u64)context->withdrawals << 32 | *(const __u32*)&key->ip_proto},
      .daemon_and_status = ft_used_at(status, config.seed),
      .mark_and_opened = *(const __u64*)&connection->mark};
  return exact;
}

// Names a chain, by its first match as that was once written.
static __always_inline __u64 ft_chain_of(__u32 link, __u32 version) {
  return (__u64)version << 32 | link;
}

// For the rest of a chain. No packet's first word is zero.
static __always_inline struct ft_exact_key ft_later_key(__u64 chain,
                                                        const struct ft_connection* connection,
                                                        __u64 status) {
  const struct ft_exact_key exact = {.packet = {0, chain},
                                     .daemon_and_status = ft_used_at(status, config.seed),
                                     .mark_and_opened = *(const __u64*)&connection->mark};
  return exact;
}

// ---- Filling it --------------------------------------------------------------------------------

// The flow's part of an ft_exact_value's counters. Zero if it does not count for each processor.
static __always_inline __u64 ft_short_counter_of(__u64 flow) {
  const __u32 which = ft_cpu_counter_of(ft_unpack(flow));
  return (__u16)(which >> 16 | which);
}

// Returns its new version. Zero if the connection no longer has that mark, or another processor is
// writing.
static __always_inline __u32 ft_write_match(struct ft_exact_match* match,
                                            const struct ft_exact_key* key, __u32 mark,
                                            struct ft_exact_value value) {
  const __u32 version = FT_LOAD(match->version) & ~1;
  if (mark != *(const __u32*)&key->mark_and_opened) return 0;
  if (!FT_REPLACE(match->version, version, version + 1)) return 0;
  match->key = *key;
  match->next = value.next;
  match->counters = value.counters;
  __sync_lock_test_and_set(&match->version, version + 2);
  return version + 2;
}

static __always_inline bool ft_is_steady(__u64 status) {
  const enum ft_state state = ft_state_of(status);
  return status & FT_REPLIED && (state == FT_ESTABLISHED || state == FT_UDP);
}

// After the short cut through one stage: whether the next packet like this would fare the same.
static __always_inline bool ft_may_cache(const struct ft_only_stage* it,
                                         const struct ft_step* first, const struct ft_step* last) {
  return ft_is_steady(it->tracked.status) && !(it->flow.value & FT_HAS_DATA) &&
         !((first->segment_flags | last->segment_flags) & FT_PSH) &&
         (!(last->edits & FT_EDIT_TUPLE) || it->result.outcome & FT_CT_NAT);
}

// For a packet that has met these two flows, with its connection as it was found. The context's
// `key` must still be the second's.
__noinline int ft_cache(const struct ft_context* context, __u32 link, __u64 status, __u64 first,
                        __u64 last) {
  struct ft_connection* connection = context ? ft_entry(context, link >> 1) : 0;
  const __u64 counters[] = {ft_short_counter_of(first), ft_short_counter_of(last)};
  if (!connection || !counters[0] || !counters[1]) return 0;
  const struct ft_exact_key key = ft_first_key(context, connection, status);
  const struct ft_exact_value value = {ft_unpack(last).value & FT_STEP_INDEX,
                                       counters[0] << 16 | counters[1]};
  ft_write_match(ft_match_of(connection, link), &key, FT_SWAP32(context->key.ct_mark), value);
  return 0;
}

static __always_inline bool ft_same_ends(const struct ft_tuple* a, const struct ft_tuple* b) {
  return *(const __u32*)a->ports == *(const __u32*)b->ports && a->words[1] == b->words[1];
}

// As ft_may_cache, after the long way. A key has no room for a label.
static __always_inline bool ft_may_cache_stages(struct ft_context* context,
                                                const struct ft_step* last) {
  const __u32 count = context->tracked_count;
  if (count - 1 >= FT_LONGEST_CHAIN || context->hit_count >= count * FT_MATCH_FLOWS) return false;
  if (context->reports_heavy || !ft_only_sends(last)) return false;
  for (__u32 i = 0; i < FT_LONGEST_CHAIN && i < count; i++) {
    const struct ft_tracked* tracked = &context->tracked[i];
    if (tracked->flags || !(tracked->ct_state & FT_CT_ESTABLISHED) ||
        !ft_is_steady(tracked->status) || tracked->status & (FT_OFFLOADED | FT_LABELLED)) {
      return false;
    }
  }
  return ft_same_ends(&context->tracked[0].before, &context->results[0].tuple) &&
         (!(last->edits & FT_EDIT_TUPLE) ||
          ft_same_ends(&ft_tracked_at(context, count - 1)->after,
                       &ft_result_at(context, last->tuple_from)->tuple));
}

// A select group's hash may cover more than a key has.
static __always_inline bool ft_may_cache_flow(struct ft_hit flow) {
  const struct ft_step* step = ft_element(&steps, flow.value & FT_STEP_INDEX);
  if (!step || flow.value & FT_HAS_DATA || step->segment_flags & FT_PSH) return false;
  const struct ft_stage* next =
      step->target == FT_TARGET_STAGE ? ft_element(&stages, step->index) : 0;
  return !next || next->operation.kind != FT_SELECT;
}

// Writes the match of one of the packet's connections, and returns its version or zero.
__noinline int ft_cache_one(struct ft_context* context, __u32 index, __u64 chain, __u64 first,
                            __u32 step) {
  if (!context) return 0;
  const struct ft_tracked* tracked = ft_tracked_at(context, index);
  struct ft_connection* connection = ft_entry(context, tracked->link >> 1);
  if (!connection) return 0;
  const bool goes_on = index + 1 < context->tracked_count;
  struct ft_exact_value value = {goes_on ? ft_tracked_at(context, index + 1)->link | FT_CHAINED
                                         : step};
#pragma nounroll
  for (__u32 i = 0; i < FT_MATCH_FLOWS; i++) {
    const __u32 flow = index * FT_MATCH_FLOWS + i;
    if (flow > context->hit_count) break;
    const __u64 hit = flow ? context->hits[ft_below(flow - 1, FT_MAX_STAGES)] : first;
    const __u64 counter = ft_short_counter_of(hit);
    if (!counter || !ft_may_cache_flow(ft_unpack(hit))) return 0;
    value.counters = value.counters << 16 | counter;
  }
  const struct ft_exact_key key = index ? ft_later_key(chain, connection, tracked->status)
                                        : ft_first_key(context, connection, tracked->status);
  return ft_write_match(ft_match_of(connection, tracked->link), &key, tracked->marks.mark, value);
}

// For a TCP or UDP packet over IPv4 that has gone the long way from its `first` flow to this step.
// A chain that is left unfinished is a miss.
__noinline int ft_cache_stages(struct ft_context* context, __u64 first, __u32 step) {
  const struct ft_step* last = ft_element(&steps, step);
  if (!context || !last || !ft_may_cache_stages(context, last)) return 0;
  __u32 version = ft_cache_one(context, 0, 0, first, step);
  const __u64 chain = ft_chain_of(context->tracked[0].link, version);
#pragma nounroll
  for (__u32 i = 1; version && i < FT_LONGEST_CHAIN && i < context->tracked_count; i++) {
    version = ft_cache_one(context, i, chain, first, step);
  }
  return 0;
}

// ---- Using it ----------------------------------------------------------------------------------

// Whether the match has the key. If so, it sets the value and the version.
static __always_inline bool ft_read_match(const volatile struct ft_exact_match* match,
                                          const struct ft_exact_key* key,
                                          struct ft_exact_value* value, __u32* version) {
  *version = match->version & ~1;
#pragma unroll
  for (int i = 0; i < sizeof(*key) / sizeof(__u64); i++) {
    if (((const volatile __u64*)&match->key)[i] != ((const __u64*)key)[i]) return false;
  }
  value->next = match->next;
  value->counters = match->counters;
  return match->version == *version;
}

static __always_inline void ft_credit_cached(__u64 counters, __u32 bytes) {
  struct ft_cpu_counters* own = ft_own_counters();
#pragma unroll
  for (int i = 0; own && counters && i < FT_MATCH_FLOWS; i++, counters >>= 16) {
    ft_count_per_cpu(own, (__u32)counters << 16 | (__u16)counters, 1, bytes);
  }
}

// Checks the packet against the rest of a chain, from the `next` link on. Returns the step to end
// with, or zero. The context gets those connections, and their counters as its `hits`.
__noinline int ft_follow_chain(struct ft_context* context, __u64 chain, __u32 next) {
  if (!context) return 0;
  __u32 count = 0;
#pragma nounroll
  for (; next & FT_CHAINED; count++) {
    if (count == FT_LONGEST_CHAIN - 1) return 0;
    struct ft_found found = {ft_entry(context, (next & ~FT_CHAINED) >> 1), 0, next & ~FT_CHAINED};
    if (!found.connection) return 0;
    found.status = FT_LOAD(found.connection->status);
    const struct ft_exact_key key = ft_later_key(chain, found.connection, found.status);
    struct ft_exact_value value;
    __u32 version;
    struct ft_tracked* tracked = ft_tracked_at(context, count);
    if (!ft_read_match(ft_match_of(found.connection, found.link), &key, &value, &version) ||
        !ft_carries_on(context, found, tracked)) {
      return 0;
    }
    tracked->flags = tracked->ct_state = 0;
    context->hits[ft_below(count, FT_MAX_STAGES)] = value.counters;
    next = value.next;
  }
  context->tracked_count = count;
  return next;
}

// What a packet has found there. It has changed nothing yet.
struct ft_cached {
  struct ft_tracked tracked;
  struct ft_connection* connection;  // Its first. Null if it has none.
  struct ft_exact_value value;
};

// The context must describe the packet, and have its segment, and `it` the tuple. Returns the first
// step of its last flow, or null.
static __always_inline const struct ft_step* ft_find_cached(struct ft_packet* packet,
                                                            struct ft_cached* it) {
  struct ft_context* context = &packet->context;
  struct ft_tracked* tracked = &it->tracked;
  // This looks the table up now, which later would push what is awaited out of its registers.
  if (!ft_header(context)) return 0;
  const __u32 link = ft_likely_link(context, &tracked->before);
  const struct ft_found found = ft_follow_link(context, link, &tracked->before);
  if (!(it->connection = found.connection)) return 0;

  const struct ft_exact_key key = ft_first_key(context, found.connection, found.status);
  __u32 version;
  if (!ft_read_match(ft_match_of(found.connection, link), &key, &it->value, &version)) return 0;
  ft_read_clock(context);
  if (!ft_carries_on(context, found, tracked)) return 0;
  __u32 step = it->value.next;
  if (step & FT_CHAINED) {
    if (!(step = ft_follow_chain(context, ft_chain_of(link, version), step))) return 0;
    const struct ft_tracked* last = ft_tracked_at(context, context->tracked_count - 1);
    for (int i = 0; i < FT_HEAD_WORDS; i++) tracked->after.words[i] = last->after.words[i];
  }
  return ft_element(&steps, ft_as_last_time(&packet->last_step, step));
}

// Counts it for its flows, and moves its connections along.
static __always_inline void ft_confirm_cached(struct ft_context* context,
                                              const struct ft_cached* it) {
  ft_credit_cached(it->value.counters, context->bytes);
  context->reports_heavy = context->partial = false;
  ft_move_along(context, &it->tracked, it->connection);
  if (!(it->value.next & FT_CHAINED)) return;
#pragma nounroll
  for (__u32 i = 0; i < FT_LONGEST_CHAIN - 1 && i < context->tracked_count; i++) {
    ft_credit_cached(context->hits[i], context->bytes);
    ft_update(context, i);
  }
}

#endif  // FLOWTIER_BPF_EXACT_CACHE_H_
