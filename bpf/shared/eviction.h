// Making room for a new connection, which takes no daemon.

#ifndef FLOWTIER_BPF_SHARED_EVICTION_H_
#define FLOWTIER_BPF_SHARED_EVICTION_H_

#include "bpf/shared/table.h"

// NOLINTBEGIN(modernize-*,performance-enum-size): this is also C.

enum {
  FT_ANSWER_MS = 100,       // How long a flood in its own zone leaves a connection to be answered.
  FT_SWEEP_MS = 1000,       // The daemon sweeps more often than this.
  FT_MOST_SWEPT = 1 << 19,  // Entries, for one packet.
  FT_ABANDONED_MS = 60 * 1000,  // Whoever has been inserting or removing for so long was killed.
};

// For an entry that is no connection.
FT_INLINE void ft_free_if_abandoned(const struct ft_context* context,
                                    struct ft_connection* connection, __u32 entry, __u64 status) {
  if (ft_state_of(status) != FT_FREE && ft_idle(status, context->now) > FT_ABANDONED_MS &&
      ft_seize(context, connection, status)) {
    ft_free(context, connection, entry, status);
  }
}

FT_FUNCTION int ft_sweep_one(struct ft_context* context, __u32 turn) {
  if (!context) return true;
  ft_move_hand(context, false);
  const __u32 entry = context->hand + 1;
  struct ft_connection* connection = ft_entry(context, entry);
  if (!connection) return true;
  const __u64 status = FT_LOAD(connection->status);
  if (!ft_is_connection(status)) {
    ft_free_if_abandoned(context, connection, entry, status);
  } else if (ft_has_expired(context, connection, status)) {
    ft_remove(context, entry, status);
  }
  return turn + 1 >= ft_shape(context)->entries;
}
FT_LOOP_BODY(ft_sweep_one)

// Expired connections count against the limits until they are removed. So while no daemon does
// that, one refused packet a second does.
FT_INLINE void ft_sweep_if_overdue(struct ft_context* context) {
  struct ft_table_header* header = ft_header(context);
  if (!header) return;
  const __u64 swept_at = FT_LOAD(header->swept_at);
  if ((__s64)(context->now - swept_at) > FT_SWEEP_MS &&
      FT_REPLACE(header->swept_at, swept_at, context->now)) {
    FT_LOOP(FT_MOST_SWEPT, ft_sweep_one, context);
  }
}

// As in Linux, an assured connection is never evicted. Another zone loses only what it floods the
// table with: brief, unanswered connections while it has many more of those than this zone, and any
// that are not assured while it has nearly the whole table.
FT_FUNCTION int ft_may_evict(const struct ft_context* context,
                             const struct ft_connection* connection, __u64 status) {
  if (!context || !connection || !ft_is_connection(status) || status & FT_OFFLOADED) return false;
  if (ft_is_closed(status) || ft_has_expired(context, connection, status)) return true;
  if (status & FT_ASSURED) return false;
  if (ft_zone_of(connection) == context->evicting_for) {
    return ft_is_answered(status) || ft_idle(status, context->now) >= FT_ANSWER_MS;
  }
  const struct ft_zone* ours = ft_zone_at(context, context->evicting_for);
  const struct ft_zone* theirs = ft_zone_at(context, ft_zone_of(connection));
  if (!ours || !theirs) return false;
  const __u32 capacity = ft_shape(context)->capacity;
  const __u64 load = FT_LOAD(theirs->load);
  const __s32 ticks_alive =
      (status >> FT_USED_SHIFT >> FT_TICK_SHIFT) - FT_LOAD(connection->opened);
  if (ft_is_answered(status) || ticks_alive > FT_STREAM_TICKS)
    return ft_open_in(load) > (__s32)(capacity - capacity / 8);
  return ft_unanswered_in(load) - ft_unanswered_in(FT_LOAD(ours->load)) >
         (__s32)(capacity / 64 + 1);
}

// Counts the connections that the packet is already to get.
FT_INLINE bool ft_is_full(const struct ft_context* context) {
  const struct ft_table_header* header = ft_header(context);
  return !header || (__u32)FT_LOAD(header->size) + context->commits >= ft_shape(context)->capacity;
}

// Leaves the hand at the entry that it has freed.
FT_FUNCTION int ft_evict(struct ft_context* context, __u32 turn) {
  if (!context) return true;
  if (turn != 0) ft_move_hand(context, true);
  const struct ft_connection* connection = ft_entry(context, context->hand + 1);
  if (!connection) return true;
  const __u64 status = FT_LOAD(connection->status);
  if (!ft_may_evict(context, connection, status) ||
      !ft_remove(context, context->hand + 1, status)) {
    return false;
  }
  context->has_evicted = true;
  return !ft_is_full(context);
}
FT_LOOP_BODY(ft_evict)

FT_INLINE bool ft_is_at_limit(const struct ft_zone* zone) {
  const __s64 limit = FT_LOAD(zone->limit);
  return limit && ft_open_in(FT_LOAD(zone->load)) >= limit;
}

// Returns why the zone can have no new connection, as an ft_ct_state, or zero. A flood on another
// processor may take the room that this has made. The table then holds one too many until the next
// eviction.
FT_INLINE int ft_make_room(struct ft_context* context, __u16 zone_id) {
  enum { FT_MOST_LOOKS = 64 };
  const struct ft_zone* zone = ft_zone_at(context, zone_id);
  if (!zone) return FT_CT_TABLE_FULL;
  if (!ft_is_at_limit(zone) && !ft_is_full(context)) return 0;
  if (!context->dry_run) {
    if (!ft_is_at_limit(zone)) {
      const bool had_evicted = context->has_evicted;
      context->has_evicted = false;
      context->evicting_for = zone_id;
      FT_LOOP(FT_MOST_LOOKS, ft_evict, context);
      if (context->has_evicted) return 0;
      context->has_evicted = had_evicted;
    }
    ft_sweep_if_overdue(context);
  }
  if (ft_is_at_limit(zone)) return FT_CT_ZONE_LIMIT;
  return ft_is_full(context) ? FT_CT_TABLE_FULL : 0;
}

// NOLINTEND(modernize-*,performance-enum-size)

#endif  // FLOWTIER_BPF_SHARED_EVICTION_H_
