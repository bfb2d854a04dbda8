// Recirculation: what happens between the flow of one stage and the lookup of the next.
//
// A stage begins with an operation whose outcome translation cannot know for a wildcard flow, such
// as `ct`. Its flows match on that outcome, and on the packet as it arrived, but with the addresses
// and ports that NAT has given it so far. All other edits wait for the last stage.

#ifndef FLOWTIER_BPF_SHARED_STAGE_H_
#define FLOWTIER_BPF_SHARED_STAGE_H_

#include "bpf/shared/packet.h"
#include "bpf/shared/select.h"
#include "bpf/shared/tracker.h"

// NOLINTBEGIN(modernize-*,performance-enum-size): this is also C.

enum ft_operation_kind {
  FT_TRACK,
  FT_SELECT,
  FT_LOOK_AGAIN,    // Nothing, but for a key with another stage's tuple.
  FT_READ_DETAILS,  // Its key has what does not fit an ordinary one: see ft_details_key.
};

struct ft_track_operation {
  struct ft_ct ct;
  struct ft_tuple keep;  // What actions have made of the tuple: (old & keep) | set.
  struct ft_tuple set;
};

struct ft_select_operation {
  struct ft_key keep;  // Likewise, of the key.
  struct ft_key set;
  __u64 basis;
  __u64 whole_key;  // It hashes every bit that those leave, rather than the two ends.
};

// Stages refer to earlier ones by their depth. Zero is the packet as it arrived.
struct ft_operation {
  __u8 kind;
  __u8 depth;
  __u8 tuple_from;  // The tuple that it works on.
  __u8 key_from;    // The tuple that its key has,
  __u8 shows_nat;   // unless it has translated that, and this is set.
  __u8 marks_from;  // The connection whose marks its key has. Zero for none.
  __u8 hash_from;   // Likewise, the select group.
  __u8 reports_heavy;
  union {
    struct ft_track_operation track;
    struct ft_select_operation select;
  };
};

// Readies the context for a packet's first stage. Its `arrived` and its `segment` must be set.
FT_INLINE void ft_start(struct ft_context* context, __be16 icmp_identifier) {
  const enum ft_role role =
      ft_tuple_of(&context->arrived, icmp_identifier, &context->results[0].tuple);
  context->role = context->arrived.ip_frag ? FT_FRAGMENT : role;
  context->attempt = 0;
}

// Forgets what an earlier attempt has found.
FT_INLINE void ft_start_attempt(struct ft_context* context) {
  context->tracked_count = context->commits = 0;
  context->has_evicted = context->changes_offloaded = false;
  context->reports_heavy = context->heavy = false;
}

// As ft_track. It is also false for what only the daemon can track.
FT_INLINE bool ft_run_track(struct ft_context* context, const struct ft_operation* operation) {
  if (context->role >= FT_ICMP_ERROR) return false;
  const struct ft_track_operation* track = &operation->track;
  const struct ft_tuple* tuple = &ft_result_at(context, operation->tuple_from)->tuple;
  struct ft_result* result = ft_result_at(context, operation->depth);
  for (int i = 0; i < FT_TUPLE_WORDS; i++) {
    result->tuple.words[i] = (tuple->words[i] & track->keep.words[i]) | track->set.words[i];
  }
  context->reports_heavy |= operation->reports_heavy;
  return ft_track(context, &track->ct, result);
}

// Starts the context's `choice`, for the buckets to draw their lots.
FT_INLINE void ft_hash_for_select(struct ft_context* context,
                                  const struct ft_operation* operation) {
  const struct ft_select_operation* select = &operation->select;
  struct ft_key* key = &context->key;
  *key = context->arrived;
  if (operation->tuple_from)
    ft_show_tuple(&ft_result_at(context, operation->tuple_from)->tuple, key);
  for (int i = 0; i < FT_KEY_WORDS; i++) {
    key->words[i] = (key->words[i] & select->keep.words[i]) | select->set.words[i];
  }
  context->choice.weight = 0;
  if (!select->whole_key) return ft_hash_ends(context, select->basis);
  __u64 hash = select->basis;
  for (int i = 0; i < FT_KEY_WORDS; i++) hash = ft_mix(hash, key->words[i]);
  context->choice.hash = ft_mix(hash, 0);
}

FT_INLINE void ft_finish_select(struct ft_context* context, const struct ft_operation* operation) {
  struct ft_result* result = ft_result_at(context, operation->depth);
  result->hash = context->choice.hash >> 32;
  result->outcome = context->choice.bucket;
}

// The fields that few rules read. The addresses, protocol and ports are those of the connection's
// first packet, the label is in place of the MAC addresses, and dp_hash of the VLAN tags.
FT_FUNCTION int ft_details_key(struct ft_context* context, __u32 marks_from, __u32 hash_from) {
  if (!context) return 0;
  struct ft_key* key = &context->key;
  const struct ft_key none = {};
  *key = none;
  key->words[0] = context->arrived.words[0];
  key->details_hash = hash_from ? FT_SWAP32(ft_result_at(context, hash_from)->hash) : 0;
  if (!marks_from) return 0;
  const struct ft_result* result = ft_result_at(context, marks_from);
  const struct ft_tracked* tracked = ft_tracked_at(context, result->tracked);
  struct ft_tuple original = tracked->before;
  if (result->outcome & FT_CT_REPLY) ft_reverse(&tracked->after, &original);
  ft_show_tuple(&original, key);
  if (ft_is_icmp(&original)) key->tp_src = original.ports[FT_DESTINATION];
  key->ip_proto = original.protocol;
  for (int i = 0; i < 2; i++) key->details_label[i] = result->marks.label[i];
  key->ct_mark = FT_SWAP32(result->marks.mark);
  return 0;
}

// Sets the context's `key`, once the operation has run.
FT_INLINE void ft_stage_key(struct ft_context* context, const struct ft_operation* operation) {
  if (operation->kind == FT_READ_DETAILS) {
    ft_details_key(context, operation->marks_from, operation->hash_from);
    return;
  }
  const __u32 outcome =
      operation->kind == FT_LOOK_AGAIN ? 0 : ft_result_at(context, operation->depth)->outcome;
  const __u32 from =
      operation->shows_nat && outcome & FT_CT_NAT ? operation->depth : operation->key_from;
  struct ft_key* key = &context->key;
  *key = context->arrived;
  if (from) ft_show_tuple(&ft_result_at(context, from)->tuple, key);
  const __u32 marks_from = operation->marks_from;
  struct ft_key last;
  last.ct_mark = marks_from ? FT_SWAP32(ft_result_at(context, marks_from)->marks.mark) : 0;
  last.outcome = outcome;
  key->words[FT_KEY_WORDS - 1] = last.words[FT_KEY_WORDS - 1];
}

// NOLINTEND(modernize-*,performance-enum-size)

#endif  // FLOWTIER_BPF_SHARED_STAGE_H_
