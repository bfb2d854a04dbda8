// A short cut through the stages for the commonest stateful frame: a plain one (parse_plain.h) of
// an existing connection, whose pipeline looks that up once and then sends it to a port. It runs
// the same tracker and edits as any other frame, but on variables that stay out of memory, and with
// few calls.

#ifndef FLOWTIER_BPF_XDP_CONNECTION_H_
#define FLOWTIER_BPF_XDP_CONNECTION_H_

#include "bpf/parse_plain.h"
#include "bpf/stages.h"
#include "bpf/xdp_edit.h"

enum { FT_NO_SHORTCUT = -1 };

// False for a segment that may begin a connection, or can belong to none.
static __always_inline bool ft_read_plain_segment(struct ft_context* context, struct xdp_md* xdp,
                                                  __u8 protocol) {
  context->segment.flags = 0;
  if (protocol != IPPROTO_TCP) return true;
  const struct ft_frame frame = ft_xdp_frame(xdp);
  const struct iphdr* ip = ft_at(&frame, ETH_HLEN, sizeof(*ip) + 16);
  if (!ip) return false;
  ft_read_segment(&context->segment, (const __be32*)(ip + 1), bpf_ntohs(ip->tot_len) - sizeof(*ip));
  return ft_are_sane(context->segment.flags) && !(context->segment.flags & FT_SYN);
}

static __always_inline bool ft_only_sends(const struct ft_step* step) {
  return step && step->target == FT_TARGET_PORT && step->flags & FT_RUN_AT_XDP &&
         !(step->edits & FT_EDIT_VLAN);
}

static __always_inline int ft_xdp_send_plain(struct xdp_md* xdp, const struct ft_step* step,
                                             const struct ft_tuple* tuple, __u8 protocol,
                                             __u32 length) {
  const struct ft_frame frame = ft_xdp_frame(xdp);
  const struct ft_headers headers = {.l3 = ETH_HLEN, .l4 = FT_PLAIN_L4, .proto = protocol};
  struct ft_deltas deltas = {};
  const bool edited = (!(step->edits & FT_EDIT_TUPLE) ||
                       ft_edit_tuple(&frame, tuple, FT_ANY_PACKET, &headers, &deltas)) &&
                      ft_edit_headers(&frame, step, &headers, &deltas) &&
                      ft_xdp_update_checksum(&frame, &headers, &deltas);
  return edited ? ft_xdp_send(xdp, step->port, length) : ft_xdp_drop(FT_DROP_EDIT_FAILED);
}

// For a frame in one buffer, whose `first` step leads to a stage. The context must describe it.
// Returns the verdict, or else FT_NO_SHORTCUT with nothing changed.
static __always_inline int ft_xdp_continue(struct xdp_md* xdp, struct ft_context* context,
                                           const struct ft_key* arrived, struct ft_flow* first_flow,
                                           const struct ft_step* first) {
  const __u32 index = first->index;
  const struct ft_stage* stage = ft_element(&stages, index);
  if (!stage || !READ_ONCE(stage->has_shortcut) || !(first->flags & FT_RUN_AT_XDP) ||
      !ft_read_plain_segment(context, xdp, arrived->ip_proto)) {
    return FT_NO_SHORTCUT;
  }
  ft_read_clock(context);
  context->role = FT_ANY_PACKET;
  context->reports_heavy = false;

  const struct ft_ct* ct = &stage->operation.track.ct;
  struct ft_tracked tracked = {.before = {.zone = ct->zone, .protocol = arrived->ip_proto}};
  ft_copy_ends(arrived, false, &tracked.before);
  const struct ft_found found =
      ft_follow_link(context, ft_likely_link(context, &tracked.before), &tracked.before);
  if (found.status & FT_OFFLOADED || !ft_continue(context, found, &tracked) ||
      tracked.ct_state & FT_CT_INVALID) {
    return FT_NO_SHORTCUT;
  }
  struct ft_result result = {.tuple = tracked.before};
  ft_conclude(context, ct, &tracked, &result);

  struct ft_key key = *arrived;
  __builtin_memcpy(&key.tp_src, result.tuple.ports, sizeof(result.tuple.ports));
  key.words[3] = result.tuple.words[1];
  key.ct_mark = FT_SWAP32(result.marks.mark);
  key.stage = ft_stage_word(index, result.outcome);
  __u32 slot;
  struct ft_flow* flow = ft_lookup_stage(context, &key, true, stage, &slot);
  const struct ft_step* last = flow ? ft_element(&steps, flow->first_step) : 0;
  if (!ft_only_sends(last) || READ_ONCE(withdrawals) != context->withdrawals) return FT_NO_SHORTCUT;

  const __u32 length = context->bytes;
  ft_credit(first_flow, 1, length);
  ft_credit(flow, 1, length);
  ft_count(FT_COUNT_XDP, 1);

  // The frame leaves only once the program has returned, so the atomic operations can come last.
  const int verdict = ft_xdp_send_plain(xdp, last, &result.tuple, arrived->ip_proto, length);
  ft_move_along(context, &tracked, found.connection);
  return verdict;
}

#endif  // FLOWTIER_BPF_XDP_CONNECTION_H_
