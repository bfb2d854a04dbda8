// Short cuts through the stages for the commonest stateful packets: TCP or UDP over IPv4, in a
// pipeline that looks the connection up once, and then either decides or commits it. They run the
// same tracker as stages.h, but on variables that stay out of memory, and with few calls.

#ifndef FLOWTIER_BPF_STAGE_SHORTCUT_H_
#define FLOWTIER_BPF_STAGE_SHORTCUT_H_

#include "bpf/stages.h"

// The stage that the step leads to, if that has one of these ft_shortcuts. Otherwise null.
static __always_inline const struct ft_stage* ft_shortcut_after(const struct ft_step* step,
                                                                __u8 hook, __u8 shortcuts) {
  const struct ft_stage* stage = ft_element(&stages, step->index);
  return stage && READ_ONCE(stage->shortcuts) & shortcuts && step->flags & hook ? stage : 0;
}

// False for a TCP segment that may begin a connection, or can belong to none.
static __always_inline bool ft_may_continue(const struct ft_segment* segment) {
  return ft_are_sane(segment->flags) && !(segment->flags & FT_SYN);
}

static __always_inline struct ft_tuple ft_plain_tuple(const struct ft_key* key, __u16 zone) {
  struct ft_tuple tuple = {.zone = zone, .protocol = key->ip_proto};
  ft_copy_ends(key, false, &tuple);
  return tuple;
}

// It stores the key a word at a time, so that the search's loads need not wait for narrower stores.
static __always_inline struct ft_hit ft_search_stage(struct ft_context* context,
                                                     const struct ft_stage* stage,
                                                     const struct ft_result* result) {
  const struct ft_key* arrived = &context->arrived;
  struct ft_key* key = &context->key;
  const __u32 ip_fields = *(const __u32*)&arrived->ip_proto;
  key->words[0] = FT_JOIN(__u64, __u32, result->outcome, arrived->details_hash);
  key->words[1] = arrived->words[1];
  key->words[2] = arrived->words[2];
  key->words[3] = result->tuple.words[1];
  key->words[4] = FT_JOIN(__u64, __u32, ip_fields, *(const __u32*)result->tuple.ports);
  for (int i = FT_NARROW_WORDS; i < FT_KEY_WORDS - 1; i++) key->words[i] = 0;
  key->words[FT_KEY_WORDS - 1] = FT_JOIN(__u64, __u32, FT_SWAP32(result->marks.mark), 0);
  return ft_search(key, READ_ONCE(stage->flows), 0);
}

// ---- A packet of an existing connection --------------------------------------------------------

// What it has found. It has changed nothing yet.
struct ft_only_stage {
  struct ft_tracked tracked;
  struct ft_result result;
  struct ft_connection* connection;
  struct ft_hit flow;
  __u32 step;  // Its first.
};

// The context must describe the packet, and have its segment and the time. Returns the first step
// of the stage's flow, or null if the packet must take the long way.
static __always_inline const struct ft_step* ft_run_only_stage(struct ft_context* context,
                                                               const struct ft_stage* stage,
                                                               struct ft_only_stage* it) {
  context->role = FT_ANY_PACKET;
  context->reports_heavy = false;
  const struct ft_ct* ct = &stage->operation.track.ct;
  struct ft_tracked* tracked = &it->tracked;
  *tracked = (struct ft_tracked){.before = ft_plain_tuple(&context->arrived, ct->zone)};
  const struct ft_found found =
      ft_follow_link(context, ft_likely_link(context, &tracked->before), &tracked->before);
  if (found.status & FT_OFFLOADED || !ft_continue(context, found, tracked) ||
      tracked->ct_state & FT_CT_INVALID) {
    return 0;
  }
  it->connection = found.connection;
  it->result = (struct ft_result){.tuple = tracked->before};
  ft_conclude(context, ct, tracked, &it->result);
  it->flow = ft_search_stage(context, stage, &it->result);
  if (!it->flow.value || READ_ONCE(withdrawals) != context->withdrawals) return 0;
  return ft_element(&steps, it->step = ft_first_step(it->flow));
}

// ---- The first packet of a new one -------------------------------------------------------------

// Each stage gives the first step of its flow, or zero, and leaves the flow in the context's
// `hits`. The connection is then the context's first, for ft_open.

// For a stage that does not commit. The context must describe the packet, and have its segment and
// the time.
__noinline int ft_run_first_lookup(struct ft_context* context, const struct ft_stage* stage) {
  if (!context || !stage) return 0;
  ft_start_attempt(context);
  context->role = FT_ANY_PACKET;
  context->attempt = 0;
  context->tracked_count = 1;
  struct ft_tracked tracked = {
      .before = ft_plain_tuple(&context->arrived, stage->operation.track.ct.zone)};
  const struct ft_place place = ft_expect_new_connection(context, &tracked.before);
  if (!place.slots || !ft_is_trackable(context, &tracked.before)) return 0;
  ft_begin(context, &tracked);
  if (ft_count_tagged(context, &place) || tracked.ct_state != FT_CT_NEW) return 0;
  context->tracked[0] = tracked;

  const struct ft_result result = {.tuple = tracked.before, .outcome = FT_CT_TRACKED | FT_CT_NEW};
  const struct ft_hit flow = ft_search_stage(context, stage, &result);
  context->hits[0] = ft_pack(flow);
  return flow.value & FT_STEP_INDEX;
}

// Returns why it is refused, or zero.
__noinline int ft_commit_first(struct ft_context* context, const struct ft_ct* ct) {
  return context && ct ? ft_prepare_commit(context, ct, context->tracked) : FT_CT_TABLE_FULL;
}

// For a stage that is FT_PLAIN_COMMIT in the same zone.
static __always_inline int ft_run_first_commit(struct ft_context* context,
                                               const struct ft_stage* stage) {
  const struct ft_operation* operation = &stage->operation;
  const struct ft_ct* ct = &operation->track.ct;
  struct ft_tracked* tracked = context->tracked;
  if (ft_commit_first(context, ct)) return 0;

  struct ft_result result = {.tuple = ft_plain_tuple(&context->arrived, ct->zone)};
  const struct ft_tracked plain = {
      .before = result.tuple, .after.words = {tracked->after.words[0], tracked->after.words[1]}};
  const __u32 nat = ct->nat.side != FT_NO_NAT ? ft_nat_state(&plain) : 0;
  if (nat && operation->shows_nat) result.tuple = plain.after;
  result.outcome = FT_CT_TRACKED | FT_CT_NEW | nat;
  result.marks.mark = operation->marks_from == operation->depth ? tracked->marks.mark : 0;
  const struct ft_hit flow = ft_search_stage(context, stage, &result);
  context->hits[1] = ft_pack(flow);
  return READ_ONCE(withdrawals) == context->withdrawals ? ft_first_step(flow) : 0;
}

#endif  // FLOWTIER_BPF_STAGE_SHORTCUT_H_
