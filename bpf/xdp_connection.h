// The short cut through the stages (stage_shortcut.h) at XDP, for a plain frame that goes to one
// port.

#ifndef FLOWTIER_BPF_XDP_CONNECTION_H_
#define FLOWTIER_BPF_XDP_CONNECTION_H_

#include "bpf/parse_plain.h"
#include "bpf/stage_shortcut.h"
#include "bpf/xdp_edit.h"

enum { FT_NO_SHORTCUT = -1 };

// False if the frame must take the long way.
static __always_inline bool ft_read_plain_segment(struct ft_context* context, struct xdp_md* xdp,
                                                  __u8 protocol) {
  context->segment.flags = 0;
  if (protocol != IPPROTO_TCP) return true;
  const struct ft_frame frame = ft_xdp_frame(xdp);
  const struct iphdr* ip = ft_at(&frame, ETH_HLEN, sizeof(*ip) + 16);
  if (!ip) return false;
  ft_read_segment(&context->segment, (const __be32*)(ip + 1), bpf_ntohs(ip->tot_len) - sizeof(*ip));
  return ft_may_continue(&context->segment);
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
__noinline int ft_xdp_continue(struct xdp_md* xdp, struct ft_context* context, __u64 first_flow,
                               const struct ft_step* first) {
  if (!context || !first) return FT_NO_SHORTCUT;
  const struct ft_key* arrived = &context->arrived;
  const struct ft_stage* stage = ft_shortcut_after(first, FT_RUN_AT_XDP);
  if (!stage || !ft_read_plain_segment(context, xdp, arrived->ip_proto)) return FT_NO_SHORTCUT;
  ft_read_clock(context);
  struct ft_only_stage it;
  const struct ft_step* last = ft_run_only_stage(context, stage, &it);
  if (!ft_only_sends(last)) return FT_NO_SHORTCUT;

  const __u32 length = context->bytes;
  ft_credit(ft_unpack(first_flow), 0, 1, length);
  ft_credit(it.flow, 0, 1, length);
  ft_count(FT_COUNT_XDP, 1);

  // The frame leaves only once the program has returned, so the atomic operations can come last.
  const int verdict = ft_xdp_send_plain(xdp, last, &it.result.tuple, arrived->ip_proto, length);
  ft_move_along(context, &it.tracked, it.connection);
  return verdict;
}

#endif  // FLOWTIER_BPF_XDP_CONNECTION_H_
