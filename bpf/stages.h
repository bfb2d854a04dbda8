// Takes a packet from the flow of its first stage to that of its last, for both hooks.
// shared/context.h says why a packet that misses on the way can simply go to the next tier.

#ifndef FLOWTIER_BPF_STAGES_H_
#define FLOWTIER_BPF_STAGES_H_

#include "bpf/flows.h"
#include "bpf/maps.h"
#include "bpf/meters.h"
#include "bpf/parse.h"
#include "bpf/stage_layout.h"

// In place of the index of a step.
enum {
  FT_PASS_DOWN = 0,    // Some stage has no flow for the packet.
  FT_OTHER_HOOK = -1,  // Some flow is not for this hook.
  FT_DROPPED = -2,     // And counted.
  FT_TRY_AGAIN = -3,
};

// `withdrawn` is the count of withdrawals from before the packet's first lookup.
static __always_inline void ft_describe(struct ft_context* context, __u32 withdrawn, __u32 packets,
                                        __u32 bytes) {
  context->withdrawals = withdrawn;
  context->packets = packets;
  context->bytes = bytes;
}

// Reading the clock takes a call. Reading the kernel's tick takes none.
static __always_inline void ft_read_clock(struct ft_context* context) {
  const __u64 jiffies = bpf_jiffies64();
  if (context->jiffies == jiffies) return;
  context->jiffies = jiffies;
  context->now = bpf_ktime_get_coarse_ns() / 1000000;
}

// Returns how many bytes of a SYN's options to load for ft_find_scale, or -1 if it cannot go on.
static __always_inline int ft_read_transport(struct ft_context* context,
                                             const struct ft_frame* frame,
                                             const struct ft_headers* headers) {
  ft_read_clock(context);
  __be16 identifier = 0;
  __u32 options = 0;
  context->segment.flags = 0;
  if (headers->l4 && headers->proto == IPPROTO_TCP) {
    const __be32* header = ft_at(frame, headers->l4, 16);
    if (!header) return -1;
    // The shortcut through the parser does not say where the packet ends.
    const __be16* ipv4 = headers->ip_end ? 0 : ft_at(frame, ETH_HLEN, 4);
    const __u32 end = ipv4 ? ETH_HLEN + bpf_ntohs(ipv4[1]) : headers->ip_end;
    options = ft_read_segment(&context->segment, header, end - headers->l4);
  } else if (headers->l4) {
    const __be16* header = ft_at(frame, headers->l4, 8);
    if (!header) return -1;
    identifier = header[2];
  }
  ft_start(context, identifier);
  return options;
}

// `load` is the hook's helper for copying from a packet. In this form Linux 6.1's verifier sees
// that the size is in range.
#define FT_READ_SCALE(context, load, packet, headers, bytes)                            \
  ({                                                                                    \
    const __u64 size = ft_below((bytes) - 1, 64) + 1;                                   \
    if ((bytes) > 0 &&                                                                  \
        !load(packet, (headers)->l4 + FT_TCP_HEADER_BYTES, (context)->options, size)) { \
      (context)->segment.scale = ft_find_scale(context, size);                          \
    }                                                                                   \
  })

static __always_inline int ft_draw_lots(struct ft_context* context, __u32 turn) {
  const struct ft_candidates* some = ft_element(&steps, context->choice.next);
  if (!some) return true;
  for (int i = 0; i < FT_STEP_CANDIDATES && i < some->count; i++) {
    ft_draw_lot(context, &some->candidates[i]);
  }
  return !(context->choice.next = some->next);
}
FT_LOOP_BODY(ft_draw_lots)

__noinline int ft_credit_stages(const struct ft_context* context) {
  struct ft_cpu_counters* own = ft_own_counters();
#pragma nounroll
  for (__u32 i = 0; context && own && i < FT_MAX_STAGES && i < context->hit_count; i++) {
    const struct ft_hit flow = ft_unpack(context->hits[i]);
    const __u32 which = ft_cpu_counter_of(flow);
    which ? ft_count_per_cpu(own, which, context->packets, context->bytes)
          : ft_credit(flow, 0, context->packets, context->bytes);
  }
  return 0;
}

static __always_inline enum ft_counter ft_refusal_counter(__u32 outcome) {
  if (outcome & FT_CT_ZONE_LIMIT) return FT_DROP_ZONE_LIMIT;
  return outcome & FT_CT_NAT_EXHAUSTED ? FT_DROP_NAT_EXHAUSTED : FT_DROP_CONN_TABLE_FULL;
}

static __always_inline void ft_expect_entry(const struct ft_connection* entry) {
  if (!entry) return;
  ft_prefetch(&entry->mark);
  ft_prefetch(&entry->stray.number);
}

// A new connection waits for the index twice, once for each direction, and for its entry. While
// connections are opening one after another, the next is likely to get the same addresses from NAT
// as the last. So all three waits can begin at once. The tuple is IPv4, and this returns
// its place.
static __always_inline struct ft_place ft_expect_new_connection(struct ft_context* context,
                                                                const struct ft_tuple* original) {
  context->inserting = 0;
  const struct ft_tuple* last = context->fresh_tuples;
  struct ft_tuple reply = {.zone = original->zone, .protocol = original->protocol};
  for (int side = 0; side < 2; side++) {
    const __be32 translated = last[1].addresses[0][!side];
    reply.addresses[0][!side] =
        translated != last->addresses[0][side] ? translated : original->addresses[0][side];
    reply.ports[!side] = original->ports[side];
  }
  const struct ft_connection* entry = ft_entry(context, context->hand + 1);
  const struct ft_place places[] = {ft_place_of(context, original), ft_place_of(context, &reply)};
  for (int i = 0; i < 2; i++) ft_prefetch(places[i].slots);
  ft_expect_entry(entry);
  return places[0];
}

static __always_inline void ft_run_select(struct ft_context* context,
                                          const struct ft_stage* stage) {
  ft_hash_for_select(context, &stage->operation);
  context->choice.next = stage->candidates;
  if (!ft_draw_lots(context, 0)) FT_LOOP(1 << FT_OUTCOME_BITS, ft_draw_lots, context);
  ft_finish_select(context, &stage->operation);
}

// Runs a stage's operation. Returns the first step of its flow, which joins the context's `hits`.
// Nearly all of it is inlined, since a guarded return costs as much as a lookup.
__noinline int ft_run_stage(struct ft_context* context, const struct ft_stage* stage) {
  if (!context || !stage) return FT_PASS_DOWN;
  if (stage->operation.kind == FT_SELECT) {
    ft_run_select(context, stage);
  } else if (stage->operation.kind == FT_TRACK && !ft_run_track(context, &stage->operation)) {
    return FT_PASS_DOWN;
  }

  // Or the compiler keeps addresses for what follows on the stack, all through the operation.
  FT_KEEP_ORDER(context);
  FT_KEEP_ORDER(stage);
  const struct ft_operation* operation = &stage->operation;
  ft_stage_key(context, operation);
  const __u32 outcome = context->key.outcome;
  context->key.words[0] = FT_JOIN(__u64, __u32, outcome, context->key.details_hash);

  const struct ft_hit flow = ft_search(&context->key, READ_ONCE(stage->flows), 0);
  if (flow.value) {
    context->hits[ft_below(context->hit_count++, FT_MAX_STAGES)] = ft_pack(flow);
    return ft_first_step(flow);
  }
  // A refusal has a flow like any other outcome, but needs none to be counted for what it is.
  if (operation->kind != FT_TRACK || !(outcome & FT_CT_REFUSED) || context->presumes_new ||
      ft_daemon_runs()) {
    return FT_PASS_DOWN;
  }
  ft_count(ft_refusal_counter(outcome), context->packets);
  return FT_DROPPED;
}

static __always_inline int ft_run_stages(struct ft_context* context, const struct ft_step* step,
                                         int hook) {
  ft_start_attempt(context);
  context->hit_count = 0;
#pragma nounroll
  for (int i = 1; i < FT_MAX_STAGES; i++) {
    if (!(step->flags & hook) && (hook == FT_RUN_AT_XDP || ft_daemon_runs())) return FT_OTHER_HOOK;
    if (step->segment_flags & context->split_flags) return FT_PASS_DOWN;
    const struct ft_stage* stage = ft_element(&stages, step->index);
    if (!stage) break;
    const int index = ft_run_stage(context, stage);
    if (index <= 0) return index;
    if (!(step = ft_element(&steps, index))) break;
    if (step->target != FT_TARGET_STAGE) return index;
  }
  return FT_PASS_DOWN;
}

// Whether no connection has any tuple that the packet was presumed to have to itself.
// It begins all its waits for memory at once, with those for the entries.
__noinline int ft_is_new_indeed(struct ft_context* context) {
  if (!context) return false;
#pragma nounroll
  for (__u32 i = 0; i < FT_MAX_TRACKED && i < context->tracked_count; i++) {
    struct ft_tuple reply;
    ft_reverse(&context->tracked[i].after, &reply);
    context->hashes[2 * i] = ft_hash_tuple(context, &context->tracked[i].before);
    context->hashes[2 * i + 1] = ft_hash_tuple(context, &reply);
  }
#pragma nounroll
  for (__u32 i = 0; i < FT_MAX_TRACKED && i < context->tracked_count; i++) {
    for (int j = 0; j < 2; j++) ft_prefetch(ft_place_at(context, context->hashes[2 * i + j]).slots);
    ft_expect_entry(ft_entry(context, context->hand + 1 + i));
  }
#pragma nounroll
  for (__u32 i = 0; i < 2 * FT_MAX_TRACKED && i < 2 * context->tracked_count; i++) {
    const struct ft_place place = ft_place_at(context, context->hashes[i]);
    if (!place.slots || ft_count_tagged(context, &place)) return false;
  }
  return true;
}

// A packet that only seems to be new must evict nothing.
static __always_inline bool ft_has_spare_room(const struct ft_context* context) {
  const struct ft_table_header* header = ft_header(context);
  return header && (__u32)FT_LOAD(header->size) + 4 * FT_MAX_TRACKED < table_shape.capacity;
}

static __always_inline bool ft_may_open(const struct ft_context* context) {
  return context->arrived.ip_proto != IPPROTO_TCP ||
         (context->segment.flags & (FT_SYN | FT_ACK)) == FT_SYN;
}

// Returns the first step of the last stage's flow. `hook` is FT_RUN_AT_XDP or FT_RUN_AT_TC.
//
// A new connection waits for the index twice in each zone, and each wait takes as long as two
// stages. So while connections open one after another, this presumes that the packet opens one too,
// and then waits for all its buckets at once. If that was wrong, the caller must try again.
__noinline int ft_follow(struct ft_context* context, const struct ft_step* step, int hook) {
  enum { FT_MANY_OPENINGS = 8 };
  if (!context || !step) return FT_PASS_DOWN;
  context->inserting = 0;
  context->presumes_new = context->openings >= FT_MANY_OPENINGS && !context->attempt &&
                          ft_may_open(context) && ft_has_spare_room(context);
  const int index = ft_run_stages(context, step, hook);
  if (!context->presumes_new) return index;
  context->presumes_new = false;
  if (index > 0 && ft_is_new_indeed(context)) return index;
  // After a success, it is likely that two tuples have only shared a tag.
  context->openings = context->openings > FT_MANY_OPENINGS ? FT_MANY_OPENINGS - 1 : 0;
  return FT_TRY_AGAIN;
}

// Whether the daemon must have the packet after all.
static __always_inline bool ft_is_for_daemon(struct ft_context* context,
                                             const struct ft_step* last) {
  // Flows that were withdrawn meanwhile might be of the old rules, and later ones of the new.
  if (READ_ONCE(withdrawals) != context->withdrawals) return true;
  if (last->flags & FT_CHANGES_CHECKSUM && context->arrived.ip_proto == IPPROTO_SCTP) {
    // Its checksum is a CRC that covers the ports, and not the addresses.
#pragma nounroll
    for (__u32 i = 0; i < FT_MAX_TRACKED && i < context->tracked_count; i++) {
      if (context->tracked[i].before.words[0] != context->tracked[i].after.words[0]) return true;
    }
  }
  return context->changes_offloaded && ft_daemon_runs();
}

// Runs the meters that a flow begins with, unless an earlier attempt has. Returns the step after
// them.
__noinline int ft_first_meters(const struct ft_context* context, __u32 index) {
#pragma nounroll
  for (int i = 0; context && i <= FT_FLOW_METERS; i++) {
    const struct ft_step* step = ft_element(&steps, index);
    if (!step) break;
    if (step->target != FT_TARGET_METER) return index;
    if (!context->attempt && !ft_run_meter(step, context->packets, context->bytes)) break;
    index = step->next;
  }
  return FT_DROPPED;
}

// For a packet whose last flow this hook can run. A packet that a meter drops changes no
// connection. Returns the step to go on with.
__noinline int ft_commit_to(struct ft_context* context, const struct ft_step* last, int index) {
  if (!context || !last) return FT_PASS_DOWN;
  if (ft_is_for_daemon(context, last)) return FT_PASS_DOWN;
  if (last->target == FT_TARGET_METER) index = ft_first_meters(context, index);
  if (index != FT_DROPPED && !ft_confirm(context)) {
    context->attempt++;
    return FT_TRY_AGAIN;
  }
  if (ft_may_open(context)) context->openings = context->commits ? context->openings + 1 : 0;
  if (context->heavy) {
    bpf_ringbuf_output(&heavy_packets, &context->arrived, sizeof(context->arrived),
                       BPF_RB_NO_WAKEUP);
  }
  return index;
}

#endif  // FLOWTIER_BPF_STAGES_H_
