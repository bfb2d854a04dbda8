// The short cuts through the stages (stage_shortcut.h, exact_cache.h) at XDP, for a plain frame in
// one buffer that goes to one port. The context must describe it.

#ifndef FLOWTIER_BPF_XDP_CONNECTION_H_
#define FLOWTIER_BPF_XDP_CONNECTION_H_

#include "bpf/exact_cache.h"
#include "bpf/parse_plain.h"
#include "bpf/xdp_edit.h"

// In place of a verdict. Nothing has changed.
enum { FT_NO_SHORTCUT = -1, FT_SEEMS_NEW = -2 };

// As ft_read_segment, or -1.
static __always_inline int ft_read_plain_segment(struct ft_context* context, struct xdp_md* xdp,
                                                 __u8 protocol) {
  context->segment.flags = 0;
  if (protocol != IPPROTO_TCP) return 0;
  const struct ft_frame frame = ft_xdp_frame(xdp);
  const struct iphdr* ip = ft_at(&frame, ETH_HLEN, sizeof(*ip) + 16);
  if (!ip) return -1;
  return ft_read_segment(&context->segment, (const __be32*)(ip + 1),
                         bpf_ntohs(ip->tot_len) - sizeof(*ip));
}

// False unless the frame can be of an existing connection.
static __always_inline bool ft_read_later_segment(struct ft_context* context, struct xdp_md* xdp,
                                                  __u8 protocol) {
  return ft_read_plain_segment(context, xdp, protocol) >= 0 &&
         (protocol != IPPROTO_TCP || ft_may_continue(&context->segment));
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

// If the exact-match cache has the frame under the tuple that has these words.
__noinline int ft_xdp_repeat(struct xdp_md* xdp, struct ft_packet* packet, __u64 ports,
                             __u64 addresses) {
  if (!packet) return FT_NO_SHORTCUT;
  struct ft_context* context = &packet->context;
  struct ft_cached it = {.tracked.before.words = {ports, addresses}};
  it.tracked.before.ipv6 = false;
  const __u8 protocol = it.tracked.before.protocol;
  if (!ft_read_later_segment(context, xdp, protocol)) return FT_SEEMS_NEW;
  const struct ft_step* last = ft_find_cached(packet, &it);
  if (!last) {
    barrier_var(it.connection);  // Or each way here stores the verdict before it branches.
    return it.connection ? FT_NO_SHORTCUT : FT_SEEMS_NEW;
  }

  const __u32 length = context->bytes;
  ft_count(FT_COUNT_XDP, 1);
  const int verdict = ft_xdp_send_plain(xdp, last, &it.tracked.after, protocol, length);
  ft_confirm_cached(context, &it);
  return verdict;
}

// Before any flow is known. A datagram that follows an opening is likely to be one too, and a miss
// here would make it wait for the index once more. A SYN shows what it is without that.
static __always_inline int ft_xdp_try_cache(struct xdp_md* xdp, struct ft_context* context,
                                            const struct ft_port* port) {
  const __u32 zone = READ_ONCE(port->likely_zone);
  if (!zone || (context->inserting && context->arrived.ip_proto != IPPROTO_TCP))
    return FT_NO_SHORTCUT;
  struct ft_packet* packet = ft_packet_of(context);
  const struct ft_tuple tuple =
      ft_plain_tuple(&context->arrived, ft_as_last_time(&packet->last_zone, zone));
  return ft_xdp_repeat(xdp, packet, tuple.words[0], tuple.words[1]);
}

// Whether ft_xdp_try_cache would look for a frame like this one, which has gone through its stages.
static __always_inline bool ft_suits_cache(const struct ft_context* context,
                                           const struct ft_port* port,
                                           const struct ft_headers* headers) {
  return READ_ONCE(port->likely_zone) == (FT_HAS_ZONE | context->tracked[0].before.zone) &&
         headers->l4 == FT_PLAIN_L4;
}

// For a frame of an existing connection, whose `first` step leads to a stage.
__noinline int ft_xdp_continue(struct xdp_md* xdp, struct ft_context* context, __u64 first_flow,
                               const struct ft_step* first) {
  if (!context || !first) return FT_NO_SHORTCUT;
  const struct ft_key* arrived = &context->arrived;
  const struct ft_stage* stage = ft_shortcut_after(first, FT_RUN_AT_XDP, FT_DECIDES);
  if (!stage || !ft_read_later_segment(context, xdp, arrived->ip_proto)) return FT_NO_SHORTCUT;
  ft_read_clock(context);
  struct ft_only_stage it;
  const struct ft_step* last = ft_run_only_stage(context, stage, &it);
  if (!ft_only_sends(last)) return FT_NO_SHORTCUT;
  if (ft_may_cache(&it, first, last))
    ft_cache(context, it.tracked.link, it.tracked.status, first_flow, ft_pack(it.flow));

  const __u32 length = context->bytes;
  ft_credit(ft_unpack(first_flow), 0, 1, length);
  ft_credit(it.flow, 0, 1, length);
  ft_count(FT_COUNT_XDP, 1);

  // The frame leaves only once the program has returned, so the atomic operations can come last.
  const int verdict = ft_xdp_send_plain(xdp, last, &it.result.tuple, arrived->ip_proto, length);
  ft_move_along(context, &it.tracked, it.connection);
  return verdict;
}

// The same for the first frame of a connection.
__noinline int ft_xdp_open(struct xdp_md* xdp, struct ft_context* context, __u64 first_flow,
                           const struct ft_step* first) {
  if (!context || !first) return FT_NO_SHORTCUT;
  const struct ft_stage* lookup =
      ft_shortcut_after(first, FT_RUN_AT_XDP, FT_DECIDES | FT_LEADS_TO_COMMIT);
  const int options = ft_read_plain_segment(context, xdp, context->arrived.ip_proto);
  if (!lookup || lookup->operation.track.ct.commit || options < 0) return FT_NO_SHORTCUT;
  ft_read_clock(context);
  const struct ft_headers headers = {.l4 = FT_PLAIN_L4};
  FT_READ_SCALE(context, bpf_xdp_load_bytes, xdp, &headers, options);

  const struct ft_step* next = ft_element(&steps, ft_run_first_lookup(context, lookup));
  if (!next || next->target != FT_TARGET_STAGE) return FT_NO_SHORTCUT;
  const struct ft_stage* commit = ft_shortcut_after(next, FT_RUN_AT_XDP, FT_PLAIN_COMMIT);
  struct ft_tracked* tracked = context->tracked;
  if (!commit || commit->operation.track.ct.zone != tracked->before.zone) return FT_NO_SHORTCUT;
  const struct ft_step* last = ft_element(&steps, ft_run_first_commit(context, commit));
  if (!ft_only_sends(last) || !ft_open(context, tracked, true)) return FT_NO_SHORTCUT;

  const __u32 length = context->bytes;
  ft_credit(ft_unpack(first_flow), 0, 1, length);
  for (int i = 0; i < 2; i++) ft_credit(ft_unpack(context->hits[i]), 0, 1, length);
  ft_count(FT_COUNT_XDP, 1);
  const struct ft_tuple* tuple = last->tuple_from == 2 ? &tracked->after : &tracked->before;
  return ft_xdp_send_plain(xdp, last, tuple, context->arrived.ip_proto, length);
}

#endif  // FLOWTIER_BPF_XDP_CONNECTION_H_
