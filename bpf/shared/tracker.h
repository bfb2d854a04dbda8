// The connection tracker. ft_track runs a `ct` action, and changes no connection. ft_confirm then
// makes the changes of all the packet's `ct` actions.

#ifndef FLOWTIER_BPF_SHARED_TRACKER_H_
#define FLOWTIER_BPF_SHARED_TRACKER_H_

#include "bpf/shared/eviction.h"
#include "bpf/shared/nat.h"
#include "bpf/shared/table.h"
#include "bpf/shared/tcp.h"

// NOLINTBEGIN(modernize-*,performance-enum-size): this is also C.

enum {
  FT_HEAVY_TICKS = 9,     // A heavy connection is over a second old,
  FT_HEAVY_PACKETS = 32,  // and is reported each time that so many more packets have gone one way.
  FT_MOST_ATTEMPTS = 5,   // For one packet. The last refuses its commits, and so loses no race.
};

// ---- Looking up --------------------------------------------------------------------------------

FT_INLINE bool ft_is_trackable(const struct ft_context* context, const struct ft_tuple* tuple) {
  if (context->role == FT_UNTRACKABLE || !tuple->protocol) return false;
  if (!ft_has_ports(tuple->protocol)) return true;
  if (!tuple->ports[FT_SOURCE] || !tuple->ports[FT_DESTINATION]) return false;
  return tuple->protocol != FT_TCP || context->role == FT_ICMP_ERROR ||
         ft_are_sane(context->segment.flags);
}

// Takes the packet for the first of a connection, if it can be.
FT_INLINE void ft_begin(const struct ft_context* context, struct ft_tracked* tracked) {
  const __u8 protocol = tracked->before.protocol;
  enum ft_state state = protocol == FT_UDP_PROTOCOL ? FT_UDP : FT_OTHER_PROTOCOL;
  if (protocol == FT_TCP) state = ft_first_tcp_state(context->segment.flags);
  if (context->role != FT_ANY_PACKET) state = context->role == FT_ICMP_REQUEST ? FT_ICMP : FT_FREE;
  const struct ft_marks none = {};
  tracked->after = tracked->before;
  tracked->marks = none;
  tracked->next = state;
  tracked->effect = FT_NO_EFFECT;
  tracked->ct_state = state == FT_FREE ? FT_CT_INVALID : FT_CT_NEW;
  tracked->flags = FT_FRESH;
}

// For a packet whose connection has been `found`, or not. False if it does not belong to that.
FT_INLINE bool ft_continue(const struct ft_context* context, struct ft_found found,
                           struct ft_tracked* tracked) {
  struct ft_connection* connection = found.connection;
  const __u64 status = tracked->status = found.status;
  const bool reply = (tracked->link = found.link) & 1;
  if (!connection || ft_has_expired(context, connection, status)) return false;
  if (context->role == FT_ANY_PACKET && ft_reopens(status, reply, context->segment.flags)) {
    return false;
  }
  ft_read_tuple(connection, !reply, tracked->before.ipv6, &tracked->after);
  ft_reverse(&tracked->after, &tracked->after);
  ft_read_marks(connection, status, &tracked->marks);
  tracked->flags = 0;

  int judgement = FT_MOVE_ON;
  __u8 ct_state = reply || status & FT_REPLIED ? FT_CT_ESTABLISHED : FT_CT_NEW;
  if (context->role == FT_ICMP_ERROR) {
    judgement = FT_NO_EFFECT;
    ct_state = FT_CT_RELATED;
  } else if (context->role != FT_ANY_PACKET) {
    // An identifier that equals the type gives a request the tuple of a reply.
    if (reply != (context->role == FT_ICMP_REPLY)) judgement = FT_IS_INVALID;
  } else if (ft_state_of(status) < FT_UDP && !context->unchecked) {
    judgement = ft_judge_segment(context, connection, status, reply);
  }
  const __u8 next = judgement >> FT_NEXT_SHIFT & FT_STATE;
  tracked->next = next ? next : (__u8)ft_state_of(status);
  tracked->effect = judgement & FT_EFFECT;
  tracked->ct_state =
      judgement & FT_IS_INVALID ? FT_CT_INVALID : ct_state | (reply ? FT_CT_REPLY : 0);
  return ft_is_still(FT_LOAD(connection->status), status);
}

// The same in brief, for an ordinary packet of an open connection over IPv4 that has had a reply.
// It is also false if the packet would change the connection's state.
FT_INLINE bool ft_carries_on(const struct ft_context* context, struct ft_found found,
                             struct ft_tracked* tracked) {
  const bool reply = (tracked->link = found.link) & 1;
  const enum ft_state state = ft_state_of(tracked->status = found.status);
  if (ft_has_expired(context, found.connection, found.status)) return false;
  if (state != FT_UDP && ft_judge_segment(context, found.connection, found.status, reply) !=
                             (FT_ESTABLISHED << FT_NEXT_SHIFT | FT_ADVANCE)) {
    return false;
  }
  tracked->next = state;
  tracked->effect = FT_ADVANCE;
  ft_read_tuple(found.connection, !reply, false, &tracked->after);
  ft_reverse(&tracked->after, &tracked->after);
  return ft_is_still(FT_LOAD(found.connection->status), found.status);
}

// As ft_continue, with the connection that has its `before`.
FT_FUNCTION int ft_look_up(const struct ft_context* context, struct ft_tracked* tracked) {
  return context && tracked && ft_continue(context, ft_find(context, &tracked->before), tracked);
}

FT_INLINE bool ft_is_of(const struct ft_tracked* tracked, const struct ft_tuple* tuple,
                        bool translated) {
  return ft_same_tuple(tuple, &tracked->before) ||
         (translated && ft_same_tuple(tuple, &tracked->after));
}

// Few packets have more than those of the two ports' zones.
enum { FT_FEW_TRACKED = 2 };

FT_FUNCTION __u32 ft_recall_later(struct ft_context* context, const struct ft_tuple* tuple,
                                  int translated) {
  __u32 i = FT_FEW_TRACKED;
  for (; context && tuple && i < FT_MAX_TRACKED && i < context->tracked_count; i++) {
    if (ft_is_of(ft_tracked_at(context, i), tuple, translated)) break;
  }
  return i;
}

// Which of the packet's connections has this tuple in this zone. Their count if none has.
FT_INLINE __u32 ft_recall(struct ft_context* context, const struct ft_tuple* tuple,
                          bool translated) {
  FT_ROLLED for (__u32 i = 0; i < FT_FEW_TRACKED; i++) {
    if (i == context->tracked_count) return i;
    const struct ft_tracked* tracked = &context->tracked[i];
    if (tracked->before.zone == tuple->zone && ft_is_of(tracked, tuple, translated)) return i;
  }
  return ft_recall_later(context, tuple, translated);
}

// Whether another processor has opened the connection since it was looked up. That may have taken
// the last room or port, which is no reason to refuse: the insert will fail, and the next attempt
// find the connection.
FT_INLINE bool ft_is_overtaken(const struct ft_context* context, const struct ft_tracked* tracked) {
  const __u32 link = ft_search_index(context, &tracked->before);
  return link && link != tracked->link;
}

// Returns why it is refused, or zero.
FT_INLINE int ft_prepare_commit(struct ft_context* context, const struct ft_ct* ct,
                                struct ft_tracked* tracked) {
  if (ct->force && tracked->ct_state & FT_CT_REPLY && context->role != FT_ICMP_ERROR) {
    ft_begin(context, tracked);
    if (tracked->ct_state & FT_CT_INVALID) return 0;
  }
  if (tracked->flags == FT_FRESH) {
    if (context->attempt + 1 >= FT_MOST_ATTEMPTS) return FT_CT_TABLE_FULL;
    // The connection that it replaces makes room in the table, but a closed one none in the zone.
    const bool has_room = tracked->link && !ft_is_closed(tracked->status);
    int refusal = has_room ? 0 : ft_make_room(context, ct->zone);
    if (refusal == FT_CT_TABLE_FULL && tracked->link) refusal = 0;
    if (refusal && !ft_is_overtaken(context, tracked)) return refusal;
    if (!ft_bind(context, &ct->nat, tracked) && !ft_is_overtaken(context, tracked)) {
      tracked->after = tracked->before;
      return FT_CT_NAT_EXHAUSTED;
    }
    tracked->flags |= FT_COMMITTED;
    context->commits++;
  }
  if (!ct->sets_marks) return 0;
  struct ft_marks* marks = &tracked->marks;
  const struct ft_marks before = *marks;
  marks->mark = (before.mark & ~ct->marks_mask.mark) | ct->marks.mark;
  for (int i = 0; i < 2; i++) {
    marks->label[i] = (before.label[i] & ~ct->marks_mask.label[i]) | ct->marks.label[i];
  }
  if ((marks->mark ^ before.mark) | (marks->label[0] ^ before.label[0]) |
      (marks->label[1] ^ before.label[1])) {
    tracked->flags |= FT_MARKED;
  }
  return 0;
}

// Which sides of the packet its connection translates, as an ft_ct_state.
FT_INLINE __u32 ft_nat_state(const struct ft_tracked* tracked) {
  struct ft_tuple changes;
  changes.words[0] = tracked->before.words[0] ^ tracked->after.words[0];
  changes.words[1] = 0;
  for (int i = 1; i < FT_TUPLE_WORDS; i++) {
    changes.words[1] |= tracked->before.words[i] ^ tracked->after.words[i];
  }
  const bool source = changes.ports[FT_SOURCE] | changes.addresses[0][FT_SOURCE];
  const bool destination = changes.ports[FT_DESTINATION] | changes.addresses[0][FT_DESTINATION];
  return (source ? FT_CT_SOURCE_NAT : 0) | (destination ? FT_CT_DESTINATION_NAT : 0);
}

// Whether the packet leaves its connection other than flows that were made for it have found it.
FT_INLINE bool ft_is_news(const struct ft_tracked* tracked) {
  if (tracked->ct_state & FT_CT_INVALID) return false;
  if (tracked->flags & FT_FRESH) return tracked->flags & FT_COMMITTED;
  const bool first_reply = tracked->ct_state & FT_CT_ESTABLISHED && !(tracked->status & FT_REPLIED);
  return first_reply || tracked->flags & FT_MARKED || tracked->next != ft_state_of(tracked->status);
}

FT_INLINE void ft_conclude(struct ft_context* context, const struct ft_ct* ct,
                           const struct ft_tracked* tracked, struct ft_result* result) {
  if (tracked->ct_state & FT_CT_INVALID) return;
  if (tracked->status & FT_OFFLOADED && ft_is_news(tracked)) context->changes_offloaded = true;
  const __u32 nat = ct->nat.side != FT_NO_NAT ? ft_nat_state(tracked) : 0;
  if (nat) result->tuple = tracked->after;
  result->marks = tracked->marks;
  result->outcome = FT_CT_TRACKED | tracked->ct_state | nat;
}

// `result` comes with the packet's tuple, in any zone. False if the packet has too many
// connections.
FT_INLINE bool ft_track(struct ft_context* context, const struct ft_ct* ct,
                        struct ft_result* result) {
  const struct ft_marks none = {};
  ft_set_zone(&result->tuple, ct->zone);
  result->marks = none;
  result->outcome = FT_CT_TRACKED | FT_CT_INVALID;
  if (!ft_is_trackable(context, &result->tuple)) return true;

  const __u32 count = context->tracked_count;
  const __u32 index = ft_recall(context, &result->tuple, ct->translated);
  if (index >= FT_MAX_TRACKED) return false;
  struct ft_tracked* tracked = ft_tracked_at(context, index);
  result->tracked = index;
  if (index == count) {
    context->tracked_count = count + 1;
    tracked->before = result->tuple;
    tracked->status = tracked->link = 0;
    if (context->presumes_new || !ft_look_up(context, tracked)) ft_begin(context, tracked);
  }
  const bool commits = ct->commit && (ct->force || ct->sets_marks || tracked->flags == FT_FRESH) &&
                       !(tracked->ct_state & FT_CT_INVALID);
  const int refusal = commits ? ft_prepare_commit(context, ct, tracked) : 0;
  ft_conclude(context, ct, tracked, result);
  result->outcome |= refusal;
  return true;
}

// ---- Confirming --------------------------------------------------------------------------------

FT_INLINE __u64 ft_label_flag(const struct ft_marks* marks) {
  return marks->label[0] | marks->label[1] ? FT_LABELLED : 0;
}

// Inserts a connection that is being committed. False if it has lost a race. The entry of the
// packet's `last` counts it from the start. With any other, a race that is lost later would have it
// counted twice.
FT_FUNCTION int ft_open(struct ft_context* context, struct ft_tracked* tracked, int last) {
  if (!context || !tracked) return false;
  if (!(tracked->flags & FT_COMMITTED)) return true;
  const struct ft_connection* replaced = tracked->link ? ft_entry(context, tracked->link >> 1) : 0;
  const __u64 status = replaced ? FT_LOAD(replaced->status) : 0;
  if (ft_is_still(status, tracked->status)) ft_remove(context, tracked->link >> 1, status);

  struct ft_connection* fresh = &context->fresh;
  __builtin_memset(fresh, 0, __builtin_offsetof(struct ft_connection, tails));
  fresh->status = ft_used_at(tracked->next | ft_label_flag(&tracked->marks), context->now);
  if (tracked->next == FT_ESTABLISHED) fresh->status |= FT_PICKED_UP;
  fresh->mark = tracked->marks.mark;
  fresh->opened = context->now >> FT_TICK_SHIFT;
  if (last) fresh->counts[0].recent = ft_packed_counts(context->packets, context->bytes);
  for (int i = 0; i < 2; i++) fresh->label[i] = tracked->marks.label[i];
  if (tracked->next < FT_UDP) ft_record_segment(context, fresh, FT_RESTART, false);
  context->fresh_tuples[0] = tracked->before;
  ft_reverse(&tracked->after, &context->fresh_tuples[1]);
  tracked->opened = ft_insert(context);
  return tracked->opened != 0;
}

// What a packet does to a connection's status, in a form that fits a register.
union ft_transition {
  __u64 word;
  struct {
    __u8 from;  // Two ft_states.
    __u8 to;
    __u16 effect;  // An ft_tcp_effect.
    __u32 flags;   // Those that it sets in any case.
  };
};

// The status that the packet gives a connection. An assured one is given a tick's grace, so that
// few of its packets need to change it.
FT_INLINE __u64 ft_next_status(const struct ft_context* context, union ft_transition change,
                               const struct ft_connection* connection, __u64 status) {
  const enum ft_state state = ft_state_of(status);
  const bool had_reply = status & FT_REPLIED;
  status |= change.flags;
  if (change.effect < FT_ADVANCE || change.effect > FT_OVERRUN) return status;

  if (ft_idle(status, context->now) > 0) {
    status = ft_used_at(status, context->now + (status & FT_ASSURED ? 1 << FT_TICK_SHIFT : 0));
  }
  if (state == change.from) status = (status & ~(__u64)FT_STATE) | change.to;
  if (status & FT_ASSURED && !(status & FT_RELEARNING) && !context->partial) return status;

  if (state >= FT_UDP) {
    const __u32 age = (__u32)(context->now >> FT_TICK_SHIFT) - FT_LOAD(connection->opened);
    if (had_reply && state != FT_ICMP && (__s32)age > FT_STREAM_TICKS) status |= FT_ASSURED;
    return status;
  }
  if (status & FT_REPLIED && change.to >= FT_ESTABLISHED && change.to <= FT_FIN_WAIT) {
    status |= FT_ASSURED;
  }
  const __u8 both = FT_LOAD(connection->peers[0].flags) & FT_LOAD(connection->peers[1].flags);
  if (change.effect == FT_ADVANCE && both & FT_HAS_ACKED && status & FT_RELEARNING) {
    status = (status & ~(__u64)FT_RELEARNING) | FT_RELEARNED;
  }
  return context->partial ? status | FT_RELEARNING : status;
}

// For the connection that had the status `found`, unless it has gone meanwhile. Returns its status
// if it has been refused at once, and so is not worth keeping. Otherwise zero.
FT_FUNCTION __u64 ft_change_status(const struct ft_context* context,
                                   struct ft_connection* connection, __u64 found,
                                   __u64 transition) {
  enum { FT_MOST_TRIES = 3 };
  if (!context || !connection) return 0;
  const union ft_transition change = {transition};
  const __u16 zone_id = ft_zone_of(connection);
  FT_ROLLED for (int i = 0; i < FT_MOST_TRIES; i++) {
    const __u64 before = FT_LOAD(connection->status);
    if (!ft_is_still(before, found)) break;
    const __u64 after = ft_next_status(context, change, connection, before);
    if (after == before) break;
    if (!FT_REPLACE(connection->status, before, after)) continue;
    const __u64 load = ft_load_of(after) - ft_load_of(before);
    struct ft_zone* zone = load ? ft_zone_at(context, zone_id) : 0;
    if (!zone) break;
    __sync_fetch_and_add(&zone->load, load);
    return ft_state_of(after) == FT_RESET && !(before & FT_REPLIED) ? after : 0;
  }
  return 0;
}

FT_INLINE void ft_count_packets(struct ft_context* context, struct ft_connection* connection,
                                bool reply) {
  const bool reports_heavy = context->reports_heavy;
  const __u32 before =
      ft_add_counts(&connection->counts[ft_below(reply, 2)], context->packets, context->bytes);
  if (!reports_heavy) return;
  if (before % FT_HEAVY_PACKETS + context->packets < FT_HEAVY_PACKETS) return;
  const __u32 tick = context->now >> FT_TICK_SHIFT;
  const __u16 second = tick / 8;
  __u16* reported = &connection->peers[ft_below(reply, 2)].reported;
  if ((__s32)(tick - FT_LOAD(connection->opened)) < FT_HEAVY_TICKS) return;
  if (FT_LOAD(*reported) == second) return;
  FT_STORE(*reported, second);
  context->heavy = true;
}

// Whether the packet is sure to leave the status as it was found, as most do.
FT_INLINE bool ft_keeps_status(const struct ft_context* context, const struct ft_tracked* tracked) {
  const __u64 steady = FT_ASSURED | tracked->next;
  return (tracked->status & (FT_ASSURED | FT_RELEARNING | FT_STATE)) == steady &&
         ft_idle(tracked->status, context->now) <= 0 && !(tracked->flags & FT_MARKED) &&
         !context->partial;
}

// Moves an existing connection along, unless it has gone meanwhile.
FT_INLINE void ft_move_along(struct ft_context* context, const struct ft_tracked* tracked,
                             struct ft_connection* connection) {
  const __u64 status = FT_LOAD(connection->status);
  if (!ft_is_still(status, tracked->status)) return;
  const bool reply = tracked->link & 1;
  if (ft_state_of(status) < FT_UDP && tracked->effect != FT_NO_EFFECT) {
    if (tracked->effect == FT_ADVANCE) {
      const struct ft_exchange it = ft_exchange_of(context, connection, status, reply);
      ft_advance(&it);
      if (FT_LOAD(it.stray->flags)) FT_STORE(it.stray->flags, 0);
    } else {
      ft_record_segment(context, connection, tracked->effect, reply);
    }
  }
  if (tracked->ct_state & FT_CT_INVALID) return;
  if (tracked->flags & FT_MARKED) {
    FT_STORE(connection->mark, tracked->marks.mark);
    for (int i = 0; i < 2; i++) FT_STORE(connection->label[i], tracked->marks.label[i]);
  }
  const bool keeps_status = ft_keeps_status(context, tracked);
  if (!(tracked->ct_state & FT_CT_RELATED)) ft_count_packets(context, connection, reply);
  if (keeps_status) return;

  union ft_transition change = {};
  change.from = ft_state_of(tracked->status);
  change.to = tracked->next;
  change.effect = tracked->effect;
  change.flags = (tracked->flags & FT_MARKED ? ft_label_flag(&tracked->marks) : 0) |
                 (tracked->ct_state & FT_CT_ESTABLISHED ? FT_REPLIED : 0);
  const __u64 refused = ft_change_status(context, connection, status, change.word);
  if (refused) ft_remove(context, tracked->link >> 1, refused);
}

FT_FUNCTION int ft_update(struct ft_context* context, __u32 index) {
  if (!context) return 0;
  const struct ft_tracked* tracked = ft_tracked_at(context, index);
  const bool fresh = tracked->flags & FT_FRESH;
  if (fresh && !(tracked->flags & FT_COMMITTED)) return 0;
  struct ft_connection* connection =
      ft_entry(context, fresh ? tracked->opened : tracked->link >> 1);
  if (!connection) return 0;
  fresh ? ft_count_packets(context, connection, false)
        : ft_move_along(context, tracked, connection);
  return 0;
}

// False if another processor has just inserted one of the packet's tuples, or taken the last room.
// The packet must then go through its stages again, and will find what the other has made.
FT_INLINE bool ft_confirm(struct ft_context* context) {
  const __u32 count = context->tracked_count;
  FT_ROLLED for (__u32 i = 0; context->commits && i < FT_MAX_TRACKED && i < count; i++) {
    if (!ft_open(context, ft_tracked_at(context, i), i + 1 == count)) return false;
  }
  const __u32 uncounted =
      count - (count && ft_tracked_at(context, count - 1)->flags & FT_COMMITTED);
  FT_ROLLED for (__u32 i = 0; i < FT_MAX_TRACKED && i < uncounted; i++) ft_update(context, i);
  return true;
}

// NOLINTEND(modernize-*,performance-enum-size)

#endif  // FLOWTIER_BPF_SHARED_TRACKER_H_
