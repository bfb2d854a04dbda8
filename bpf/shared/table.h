// Finding, inserting and removing the connection table's entries.
//
// It has no locks: a BPF program cannot wait for a worker, which may be preempted or killed at any
// point. An entry changes hands by a compare-and-swap of its status. Whoever inserts one first
// links it into the index for both directions, then looks there for a rival with the same tuple,
// and only then makes it a connection. Of two that race, at least one therefore sees the other.

#ifndef FLOWTIER_BPF_SHARED_TABLE_H_
#define FLOWTIER_BPF_SHARED_TABLE_H_

#include "bpf/shared/context.h"
#include "bpf/shared/timeouts.h"

// NOLINTBEGIN(modernize-*,performance-enum-size): this is also C.

FT_INLINE struct ft_table_header* ft_header(const struct ft_context* context) {
  union ft_row* row = ft_row_at(context, 0);
  return row ? &row->header : 0;
}

FT_INLINE struct ft_connection* ft_entry(const struct ft_context* context, __u32 entry) {
  union ft_row* row = ft_row_at(context, ft_entry_row(ft_shape(context), entry));
  return row ? &row->connection : 0;
}

typedef __u64 __attribute__((may_alias)) ft_slot_pair;

// Where a tuple's link is in the index. The search of the bucket starts at a slot that the hash
// names, so that the first slot is usually the right one.
struct ft_place {
  __u32* slots;
  __u32 hash;  // Its low bits name that slot, and those above a link are the tuple's tag.
};

FT_INLINE __u64 ft_hash_tuple(const struct ft_context* context, const struct ft_tuple* tuple) {
  const struct ft_table_shape* shape = ft_shape(context);
  __u64 sum = ft_mix(shape->seeds[0], tuple->words[0]) + ft_mix(shape->seeds[1], tuple->words[1]);
  if (tuple->ipv6) {
    for (int i = FT_HEAD_WORDS; i < FT_TUPLE_WORDS; i++) {
      sum += ft_mix(shape->seeds[i], tuple->words[i]);
    }
  }
  __u64 hash = ft_mix(sum, 0);
  FT_KEEP_ORDER(hash);  // So that the tuple need not be kept while the table is looked up.
  return hash;
}

FT_INLINE struct ft_place ft_place_at(const struct ft_context* context, __u64 hash) {
  const __u32 bucket = ft_bucket(hash >> 32, ft_shape(context)->index_rows * FT_ROW_BUCKETS);
  const struct ft_place place = {
      ft_bucket_at(context, FT_FIRST_INDEX_ROW * FT_ROW_BUCKETS + bucket), (__u32)hash};
  return place;
}

FT_INLINE struct ft_place ft_place_of(const struct ft_context* context,
                                      const struct ft_tuple* tuple) {
  return ft_place_at(context, ft_hash_tuple(context, tuple));
}

FT_INLINE __u32* ft_slot(const struct ft_place* place, __u32 i) {
  return &place->slots[(place->hash + i) % FT_BUCKET_SLOTS];
}

FT_INLINE __u32 ft_tagged(const struct ft_context* context, const struct ft_place* place,
                          __u32 link) {
  return (place->hash & ~ft_shape(context)->link_mask) | link;
}

// The link in a slot, if its tag fits. Otherwise zero.
FT_INLINE __u32 ft_link_in(const struct ft_context* context, const struct ft_place* place,
                           __u32 i) {
  const __u32 slot = FT_LOAD(*ft_slot(place, i));
  return (slot ^ place->hash) <= ft_shape(context)->link_mask ? slot & ft_shape(context)->link_mask
                                                              : 0;
}

// How many of the bucket's slots have the tuple's tag. For a new connection the answer is nearly
// always none, which this finds without a branch, and two slots at a time.
FT_INLINE __u32 ft_count_tagged(const struct ft_context* context, const struct ft_place* place) {
  enum { FT_ROOM = 5 };  // Above each tag, for the carries that show it to be another.
  const __u64 both = 1ULL << 32 | 1;
  const __u64 tags = place->hash * both;
  const __u64 tag_bits = (~ft_shape(context)->link_mask >> FT_ROOM) * both;
  __u64 carries = both << (32 - FT_ROOM);
  FT_HIDE(carries);
  __u64 others = 0;
  for (int i = 0; i < FT_BUCKET_SLOTS / 2; i++) {
    const __u64 pair = FT_LOAD(((const ft_slot_pair*)place->slots)[i]);
    others += (((pair ^ tags) >> FT_ROOM & tag_bits) + tag_bits) & carries;
    FT_KEEP_ORDER(others);
  }
  return FT_BUCKET_SLOTS - ((__u32)(others + (others >> 32)) >> (32 - FT_ROOM));
}

FT_INLINE bool ft_has_tuple(const struct ft_connection* connection, __u32 link,
                            const struct ft_tuple* tuple) {
  const __u64* head = connection->heads[ft_below(link & 1, 2)];
  const __u64* tail = connection->tails[ft_below(link & 1, 2)];
  __u64 difference = 0;
  for (int i = 0; i < FT_HEAD_WORDS; i++) difference |= FT_LOAD(head[i]) ^ tuple->words[i];
  if (tuple->ipv6) {
    for (int i = 0; i < FT_TAIL_WORDS; i++) {
      difference |= FT_LOAD(tail[i]) ^ tuple->words[FT_HEAD_WORDS + i];
    }
  }
  return !difference;
}

// The status of the linked entry if it has the tuple, or else zero. What else is read from the
// entry is good if its status ft_is_still that afterwards.
FT_INLINE __u64 ft_status_if(const struct ft_connection* connection, __u32 link,
                             const struct ft_tuple* tuple) {
  const __u64 status = connection ? FT_LOAD(connection->status) : 0;
  return status && ft_has_tuple(connection, link, tuple) ? status : 0;
}

// A connection that has some tuple. It may have expired.
struct ft_found {
  struct ft_connection* connection;  // Null if there is none, and then the rest is zero.
  __u64 status;
  __u32 link;
};

FT_INLINE struct ft_found ft_follow_link(const struct ft_context* context, __u32 link,
                                         const struct ft_tuple* tuple) {
  const struct ft_found none = {};
  struct ft_found found = {link ? ft_entry(context, link >> 1) : 0, 0, link};
  found.status = ft_status_if(found.connection, link, tuple);
  return ft_is_connection(found.status) ? found : none;
}

// The first link whose tag fits, which nearly always is the tuple's. Zero if none does.
FT_INLINE __u32 ft_likely_link(const struct ft_context* context, const struct ft_tuple* tuple) {
  const struct ft_place place = ft_place_of(context, tuple);
  if (!place.slots) return 0;
  __u32 link = ft_link_in(context, &place, 0);
  if (link || !ft_count_tagged(context, &place)) return link;
  FT_ROLLED for (__u32 i = 1; !link && i < FT_BUCKET_SLOTS; i++) {
    link = ft_link_in(context, &place, i);
  }
  return link;
}

FT_FUNCTION int ft_leads_to(const struct ft_context* context, __u32 link,
                            const struct ft_tuple* tuple) {
  return context && tuple && ft_follow_link(context, link, tuple).link;
}

// The link to the connection that has the tuple, or zero.
FT_FUNCTION __u32 ft_search_index(const struct ft_context* context, const struct ft_tuple* tuple) {
  if (!context || !tuple) return 0;
  const struct ft_place place = ft_place_of(context, tuple);
  FT_ROLLED for (__u32 i = 0; place.slots && i < FT_BUCKET_SLOTS; i++) {
    const __u32 link = ft_link_in(context, &place, i);
    if (link && ft_leads_to(context, link, tuple)) return link;
  }
  return 0;
}

// False only if no connection has the tuple.
FT_FUNCTION int ft_may_be_taken(const struct ft_context* context, const struct ft_tuple* tuple) {
  if (!context || !tuple) return false;
  const struct ft_place place = ft_place_of(context, tuple);
  return place.slots && ft_count_tagged(context, &place);
}

FT_INLINE struct ft_found ft_find(const struct ft_context* context, const struct ft_tuple* tuple) {
  const __u32 link = ft_likely_link(context, tuple);
  const struct ft_found found = ft_follow_link(context, link, tuple);
  if (found.link == link) return found;
  return ft_follow_link(context, ft_search_index(context, tuple), tuple);
}

FT_FUNCTION int ft_unlink(const struct ft_context* context, __u32 link) {
  const struct ft_connection* connection = context ? ft_entry(context, link >> 1) : 0;
  if (!connection) return false;
  struct ft_tuple tuple;
  ft_read_tuple(connection, link & 1, ft_first_word_of(connection).ipv6, &tuple);
  const struct ft_place place = ft_place_of(context, &tuple);
  const __u32 tagged = ft_tagged(context, &place, link);
  FT_ROLLED for (__u32 i = 0; place.slots && i < FT_BUCKET_SLOTS; i++) {
    __u32* slot = ft_slot(&place, i);
    if (FT_LOAD(*slot) == tagged) return FT_REPLACE(*slot, tagged, 0);
  }
  return false;
}

// For an entry that is the caller's.
FT_INLINE void ft_free(const struct ft_context* context, struct ft_connection* connection,
                       __u32 entry, __u64 status) {
  ft_unlink(context, entry << 1);
  ft_unlink(context, entry << 1 | 1);
  FT_STORE(connection->status, status & FT_GENERATION);
}

// Returns the size before.
FT_INLINE __u32 ft_resize(struct ft_table_header* header, int change) {
  return (__u32)__sync_fetch_and_add(&header->size, (1ULL << 32) + change);
}

// For a connection that has gone, or has got no entry after all.
FT_FUNCTION int ft_discount(const struct ft_context* context, __u32 zone_id, __u64 load) {
  struct ft_zone* zone = context ? ft_zone_at(context, zone_id) : 0;
  if (zone && load) __sync_fetch_and_sub(&zone->load, load);
  struct ft_table_header* header = context ? ft_header(context) : 0;
  if (header) ft_resize(header, -1);
  return 0;
}

// Takes the entry from whoever has it. False if its status is no longer `status`.
FT_INLINE bool ft_seize(const struct ft_context* context, struct ft_connection* connection,
                        __u64 status) {
  return FT_REPLACE(connection->status, status,
                    ft_used_at((status & FT_GENERATION) | FT_REMOVING, context->now));
}

// False if its status is no longer `status`.
FT_FUNCTION int ft_remove(const struct ft_context* context, __u32 entry, __u64 status) {
  struct ft_connection* connection = context ? ft_entry(context, entry) : 0;
  if (!connection) return false;
  if (!ft_seize(context, connection, status)) return false;
  ft_discount(context, ft_zone_of(connection), ft_load_of(status));
  ft_free(context, connection, entry, status);
  return true;
}

// Entries are taken in turn, which suits the caches and makes the next one the oldest. After one
// that will not do the hand jumps, since its neighbours are likely to be of its kind.
FT_INLINE void ft_move_hand(struct ft_context* context, bool jump) {
  const __u32 entries = ft_shape(context)->entries;
  const __u32 next = context->hand + 1 < entries ? context->hand + 1 : 0;
  context->hand =
      jump ? ft_bucket(ft_finish(context->now + context->jumps++, next), entries) : next;
}

// Whether the entry at the hand is now the caller's. Its status is then `inserting`.
FT_INLINE bool ft_take_entry(struct ft_context* context) {
  struct ft_connection* connection = ft_entry(context, context->hand + 1);
  if (!connection) return false;
  const __u64 status = FT_LOAD(connection->status);
  const __u64 taken =
      ft_used_at(((status + FT_NEXT_GENERATION) & FT_GENERATION) | FT_INSERTING, context->now);
  if (ft_state_of(status) != FT_FREE || !FT_REPLACE(connection->status, status, taken))
    return false;
  context->inserting = taken;
  return true;
}

FT_FUNCTION int ft_take_other_entry(struct ft_context* context, __u32 turn) {
  if (!context) return true;
  ft_move_hand(context, turn != 0);
  return ft_take_entry(context);
}
FT_LOOP_BODY(ft_take_other_entry)

FT_INLINE const struct ft_tuple* ft_fresh_tuple(const struct ft_context* context, __u32 link) {
  return &context->fresh_tuples[ft_below(link & 1, 2)];
}

// Whether the linked entry leaves the tuple to the caller's, or has been made to.
FT_FUNCTION int ft_gives_way(struct ft_context* context, __u32 link, __u32 own_link) {
  const __u32 entry = link >> 1;
  struct ft_connection* rival = context ? ft_entry(context, entry) : 0;
  const __u32 own = own_link >> 1;
  if (!rival || entry == own) return true;
  const __u64 status = ft_status_if(rival, link, ft_fresh_tuple(context, own_link));
  if (ft_state_of(status) == FT_INSERTING) {
    // At first a fixed order decides. Later the rival always loses, in case it is stuck.
    return (own < entry || context->attempt > 0) && ft_seize(context, rival, status);
  }
  if (!ft_is_connection(status)) return true;
  return (ft_is_closed(status) || ft_has_expired(context, rival, status)) &&
         ft_remove(context, entry, status);
}

// Links one direction of the caller's entry into the index. False if it cannot have the tuple.
FT_INLINE bool ft_claim(struct ft_context* context, __u32 link) {
  const struct ft_place place = ft_place_at(context, context->fresh_hashes[ft_below(link & 1, 2)]);
  if (!place.slots) return false;
  FT_ROLLED for (__u32 i = 0;; i++) {
    if (i == FT_BUCKET_SLOTS) return false;
    __u32* slot = ft_slot(&place, i);
    if (!FT_LOAD(*slot) && FT_REPLACE(*slot, 0, ft_tagged(context, &place, link))) break;
  }
  if (ft_count_tagged(context, &place) == 1) return true;
  FT_ROLLED for (__u32 i = 0; i < FT_BUCKET_SLOTS; i++) {
    const __u32 other = ft_link_in(context, &place, i);
    if (other && other != link && !ft_gives_way(context, other, link)) return false;
  }
  return true;
}

// Copies all of `fresh` that matters but the status.
FT_INLINE void ft_fill(struct ft_connection* connection, const struct ft_connection* fresh,
                       const struct ft_tuple* tuples) {
  for (int reply = 0; reply < 2; reply++) {
    for (int i = 0; i < FT_HEAD_WORDS; i++) {
      FT_STORE(connection->heads[reply][i], tuples[reply].words[i]);
    }
    for (int i = 0; tuples->ipv6 && i < FT_TAIL_WORDS; i++) {
      FT_STORE(connection->tails[reply][i], tuples[reply].words[FT_HEAD_WORDS + i]);
    }
    FT_STORE(connection->counts[reply].packets, fresh->counts[reply].packets);
    FT_STORE(connection->counts[reply].recent, fresh->counts[reply].recent);
    struct ft_peer* peer = &connection->peers[reply];
    FT_STORE(peer->end, fresh->peers[reply].end);
    FT_STORE(peer->ack, fresh->peers[reply].ack);
    FT_STORE(peer->limit, fresh->peers[reply].limit);
    FT_STORE(peer->max_window, fresh->peers[reply].max_window);
    FT_STORE(peer->scale, fresh->peers[reply].scale);
    FT_STORE(peer->flags, fresh->peers[reply].flags);
  }
  FT_STORE(connection->mark, fresh->mark);
  FT_STORE(connection->opened, fresh->opened);
  FT_STORE(connection->stray.flags, 0);
  for (int i = 0; fresh->status & FT_LABELLED && i < 2; i++) {
    FT_STORE(connection->label[i], fresh->label[i]);
  }
}

FT_INLINE __u32 ft_publish(struct ft_context* context) {
  enum { FT_MOST_LOOKS = 256 };  // At least one entry in five is free.
  context->inserting = 0;
  if (!ft_take_entry(context)) FT_LOOP(FT_MOST_LOOKS, ft_take_other_entry, context);
  const __u32 entry = context->hand + 1;
  struct ft_connection* connection = ft_entry(context, entry);
  if (!context->inserting || !connection) return 0;
  ft_move_hand(context, false);

  ft_fill(connection, &context->fresh, context->fresh_tuples);
  context->fresh.status =
      (context->fresh.status & ~(__u64)FT_GENERATION) | (context->inserting & FT_GENERATION);
  if (ft_claim(context, entry << 1) && ft_claim(context, entry << 1 | 1) &&
      FT_REPLACE(connection->status, context->inserting, context->fresh.status)) {
    return entry;
  }
  ft_free(context, connection, entry, context->inserting);
  return 0;
}

// Gives `fresh` an entry, with `fresh_tuples`, and returns that. Zero if there is no room after
// all, or another connection has one of the tuples. A closed one gives way.
FT_INLINE __u32 ft_insert(struct ft_context* context) {
  struct ft_zone* zone = ft_zone_at(context, context->fresh_tuples[0].zone);
  struct ft_table_header* header = ft_header(context);
  if (!header || !zone) return 0;
  // Now, since nothing that loads can overlap with the atomic operations that follow.
  for (int i = 0; i < 2; i++)
    context->fresh_hashes[i] = ft_hash_tuple(context, &context->fresh_tuples[i]);
  const __s64 limit = FT_LOAD(zone->limit);
  const __u64 load = __sync_fetch_and_add(&zone->load, ft_load_of(context->fresh.status));
  const bool fits = ft_resize(header, 1) < ft_shape(context)->capacity || context->has_evicted;
  const __u32 entry = fits && (!limit || ft_open_in(load) < limit) ? ft_publish(context) : 0;
  if (!entry)
    ft_discount(context, context->fresh_tuples[0].zone, ft_load_of(context->fresh.status));
  return entry;
}

// NOLINTEND(modernize-*,performance-enum-size)

#endif  // FLOWTIER_BPF_SHARED_TABLE_H_
