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

// All that decides which flows a packet of the connection meets.
struct ft_exact_key {
  __u64 ethernet[3];  // The first words of its key.
  __u64 ip_and_withdrawals;
  __u64 daemon_and_status;  // Daemons share the table, and not their flows.
  __u64 mark_and_opened;    // These two also tell it from its entry's earlier connections.
};

struct ft_exact_match {
  struct ft_exact_key key;
  __u32 version;  // Odd while a program is writing the rest.
  __u32 step;
  __u32 counters[2];  // For ft_count_per_cpu.
};

static __always_inline struct ft_exact_match* ft_match_of(struct ft_connection* connection,
                                                          __u32 link) {
  struct ft_connection_row* row = (void*)connection;
  _Static_assert(sizeof(struct ft_exact_match) == sizeof(row->cached[0]), "");
  return (void*)row->cached[ft_below(link, 2)];
}

static __always_inline struct ft_exact_key ft_exact_key_of(const struct ft_context* context,
                                                           const struct ft_connection* connection,
                                                           __u64 status) {
  const struct ft_key* key = &context->arrived;
  const __u64 push = FT_JOIN(__u64, __u32, 0, FT_JOIN(__u32, __u16, bpf_htons(FT_PSH), 0));
  const struct ft_exact_key exact = {
      .ethernet = {key->words[0], key->words[1], key->words[2] | push},
      .ip_and_withdrawals = (__u64)context->withdrawals << 32 | *(const __u32*)&key->ip_proto,
      .daemon_and_status = ft_used_at(status, config.seed),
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

// For a packet that has met these two flows, with its connection as it was found. The context's
// `key` must still be the second's.
__noinline int ft_cache(const struct ft_context* context, __u32 link, __u64 status, __u64 first,
                        __u64 last) {
  struct ft_connection* connection = context ? ft_entry(context, link >> 1) : 0;
  if (!connection) return 0;
  const __u32 counters[] = {ft_cpu_counter_of(ft_unpack(first)),
                            ft_cpu_counter_of(ft_unpack(last))};
  const struct ft_exact_key key = ft_exact_key_of(context, connection, status);
  const __u32 mark = *(const __u32*)&key.mark_and_opened;
  if (!counters[0] || !counters[1] || mark != FT_SWAP32(context->key.ct_mark)) return 0;

  struct ft_exact_match* match = ft_match_of(connection, link);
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
  // This looks the table up now, which later would push what is awaited out of its registers.
  if (!ft_header(context)) return 0;
  const __u32 link = ft_likely_link(context, &tracked->before);
  const struct ft_found found = ft_follow_link(context, link, &tracked->before);
  if (!(it->connection = found.connection)) return 0;

  const volatile struct ft_exact_match* match = ft_match_of(found.connection, link);
  const __u32 version = match->version & ~1;
  const struct ft_exact_key key = ft_exact_key_of(context, found.connection, found.status);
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
