// The exact-match cache: for each direction of a connection, the two flows that its last packet met
// on the short cut (stage_shortcut.h).
//
// A later packet whose other fields are the same meets the same flows, for as long as none has been
// withdrawn and the connection keeps its state and mark. So it needs no search for either. The
// tracker still checks and counts it.

#ifndef FLOWTIER_BPF_EXACT_CACHE_H_
#define FLOWTIER_BPF_EXACT_CACHE_H_

#include "bpf/stage_shortcut.h"

enum { FT_PSH = 0x08 };  // It comes and goes, so flows that match on it are not cached.

static __always_inline struct ft_exact_match* ft_exact_cache(void) {
  void* map = ft_first_element(&exact_cache);
  return map ? ft_first_element(map) : 0;
}

static __always_inline struct ft_exact_match* ft_match_of(struct ft_exact_match* cache,
                                                          __u64 link) {
  FT_HIDE(link);
  return cache + (link & table_elements.exact_cache_mask);
}

static __always_inline __u64 ft_link_and_status(__u32 link, __u64 status) {
  return (__u64)link << 32 | ft_used_at(status, 0);
}

static __always_inline struct ft_exact_key ft_exact_key_of(const struct ft_context* context,
                                                           const struct ft_connection* connection,
                                                           __u64 link_and_status) {
  const struct ft_key* key = &context->arrived;
  const __u64 push = FT_JOIN(__u64, __u32, 0, FT_JOIN(__u32, __u16, bpf_htons(FT_PSH), 0));
  const struct ft_exact_key exact = {
      .ethernet = {key->words[0], key->words[1], key->words[2] | push},
      .ip_and_withdrawals = (__u64)context->withdrawals << 32 | *(const __u32*)&key->ip_proto,
      .link_and_status = link_and_status,
      .mark_and_opened = *(const __u64*)&connection->mark};
  return exact;
}

// Whether the next packet like this one would fare the same.
static __always_inline bool ft_may_cache(const struct ft_only_stage* it,
                                         const struct ft_step* first, const struct ft_step* last) {
  const enum ft_state state = ft_state_of(it->tracked.status);
  return it->tracked.status & FT_REPLIED && (state == FT_ESTABLISHED || state == FT_UDP) &&
         !(it->flow.value & FT_HAS_DATA) &&
         !((first->segment_flags | last->segment_flags) & FT_PSH) &&
         (!(last->edits & FT_EDIT_TUPLE) || it->result.outcome & FT_CT_NAT);
}

// For a packet that has met these two flows. The context's `key` must still be the second's.
__noinline int ft_cache(const struct ft_context* context, const struct ft_connection* connection,
                        __u64 link_and_status, __u64 first, __u64 last) {
  struct ft_exact_match* cache = ft_exact_cache();
  if (!context || !connection || !cache) return 0;
  const __u32 counters[] = {ft_cpu_counter_of(ft_unpack(first)),
                            ft_cpu_counter_of(ft_unpack(last))};
  const struct ft_exact_key key = ft_exact_key_of(context, connection, link_and_status);
  const __u32 mark = *(const __u32*)&key.mark_and_opened;
  if (!counters[0] || !counters[1] || mark != FT_SWAP32(context->key.ct_mark)) return 0;

  struct ft_exact_match* match = ft_match_of(cache, link_and_status >> 32);
  const __u32 version = FT_LOAD(match->version) & ~1;
  if (!FT_REPLACE(match->version, version, version + 1)) return 0;
  match->key = key;
  match->step = ft_unpack(last).value & FT_STEP_INDEX;
  for (int i = 0; i < 2; i++) match->counters[i] = counters[i];
  __sync_lock_test_and_set(&match->version, version + 2);
  return 0;
}

// What a packet has found there. It has changed nothing yet.
struct ft_cached {
  struct ft_tracked tracked;
  struct ft_connection* connection;  // Null if it has none.
  __u32 counters[2];
};

// The context must describe the packet, and have its segment, and `it` the tuple. Returns the first
// step of its last flow, or null.
static __always_inline const struct ft_step* ft_find_cached(struct ft_packet* packet,
                                                            struct ft_cached* it) {
  struct ft_context* context = &packet->context;
  struct ft_tracked* tracked = &it->tracked;
  // The lookups of maps come first, since they would push what is awaited out of its registers.
  struct ft_exact_match* cache = ft_exact_cache();
  if (!cache || !ft_header(context)) return 0;
  const __u32 link = ft_likely_link(context, &tracked->before);
  const volatile struct ft_exact_match* match = ft_match_of(cache, link);
  const struct ft_found found = ft_follow_link(context, link, &tracked->before);
  if (!(it->connection = found.connection)) return 0;

  const __u32 version = match->version & ~1;
  const struct ft_exact_key key =
      ft_exact_key_of(context, found.connection, ft_link_and_status(link, found.status));
#pragma unroll
  for (int i = 0; i < sizeof(key) / sizeof(__u64); i++) {
    if (((const volatile __u64*)&match->key)[i] != ((const __u64*)&key)[i]) return 0;
  }
  const __u32 step = match->step;
  for (int i = 0; i < 2; i++) it->counters[i] = match->counters[i];
  if (match->version != version) return 0;
  ft_read_clock(context);
  if (!ft_carries_on(context, found, tracked)) return 0;
  return ft_element(&steps, ft_as_last_time(&packet->last_step, step));
}

#endif  // FLOWTIER_BPF_EXACT_CACHE_H_
