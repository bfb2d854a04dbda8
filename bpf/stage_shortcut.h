// A short cut through the stages for the commonest stateful packet: TCP or UDP over IPv4, of an
// existing connection, in a pipeline that looks that up once and then decides. It runs the same
// tracker as stages.h, but on variables that stay out of memory, and with few calls.

#ifndef FLOWTIER_BPF_STAGE_SHORTCUT_H_
#define FLOWTIER_BPF_STAGE_SHORTCUT_H_

#include "bpf/stages.h"

// What the packet has found. It has changed nothing yet.
struct ft_only_stage {
  struct ft_tracked tracked;
  struct ft_result result;
  struct ft_connection* connection;
  struct ft_hit flow;
  __u32 step;  // Its first.
};

// Null unless the short cut can run the stage that the step leads to.
static __always_inline const struct ft_stage* ft_shortcut_after(const struct ft_step* first,
                                                                __u8 hook) {
  const struct ft_stage* stage = ft_element(&stages, first->index);
  return stage && READ_ONCE(stage->has_shortcut) && first->flags & hook ? stage : 0;
}

// False for a TCP segment that may begin a connection, or can belong to none.
static __always_inline bool ft_may_continue(const struct ft_segment* segment) {
  return ft_are_sane(segment->flags) && !(segment->flags & FT_SYN);
}

// The context must describe the packet, and have its segment and the time. Returns the first step
// of the stage's flow, or null if the packet must take the long way.
static __always_inline const struct ft_step* ft_run_only_stage(struct ft_context* context,
                                                               const struct ft_stage* stage,
                                                               struct ft_only_stage* it) {
  context->role = FT_ANY_PACKET;
  context->reports_heavy = false;
  const struct ft_key* arrived = &context->arrived;
  const struct ft_ct* ct = &stage->operation.track.ct;
  struct ft_tracked* tracked = &it->tracked;
  *tracked = (struct ft_tracked){.before = {.zone = ct->zone, .protocol = arrived->ip_proto}};
  ft_copy_ends(arrived, false, &tracked->before);
  const struct ft_found found =
      ft_follow_link(context, ft_likely_link(context, &tracked->before), &tracked->before);
  if (found.status & FT_OFFLOADED || !ft_continue(context, found, tracked) ||
      tracked->ct_state & FT_CT_INVALID) {
    return 0;
  }
  it->connection = found.connection;
  it->result = (struct ft_result){.tuple = tracked->before};
  ft_conclude(context, ct, tracked, &it->result);

  // A word at a time, so that the search's loads need not wait for narrower stores.
  struct ft_key* key = &context->key;
  const __u32 ip_fields = *(const __u32*)&arrived->ip_proto;
  key->words[0] = FT_JOIN(__u64, __u32, it->result.outcome, arrived->details_hash);
  key->words[1] = arrived->words[1];
  key->words[2] = arrived->words[2];
  key->words[3] = it->result.tuple.words[1];
  key->words[4] = FT_JOIN(__u64, __u32, ip_fields, *(const __u32*)it->result.tuple.ports);
  for (int i = FT_NARROW_WORDS; i < FT_KEY_WORDS - 1; i++) key->words[i] = 0;
  key->words[FT_KEY_WORDS - 1] = FT_JOIN(__u64, __u32, FT_SWAP32(it->result.marks.mark), 0);
  it->flow = ft_search(key, READ_ONCE(stage->flows), 0);
  if (!it->flow.value || READ_ONCE(withdrawals) != context->withdrawals) return 0;
  return ft_element(&steps, it->step = ft_first_step(it->flow));
}

#endif  // FLOWTIER_BPF_STAGE_SHORTCUT_H_
