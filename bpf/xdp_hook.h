// The `xdp` tier: a port's XDP program. Whatever it passes meets the port's tc program next.

#ifndef FLOWTIER_BPF_XDP_HOOK_H_
#define FLOWTIER_BPF_XDP_HOOK_H_

#include "bpf/drivers.h"
#include "bpf/flows.h"
#include "bpf/handover.h"
#include "bpf/meters.h"
#include "bpf/parse_plain.h"
#include "bpf/ports.h"
#include "bpf/sampling.h"
#include "bpf/stages.h"
#include "bpf/xdp_connection.h"
#include "bpf/xdp_edit.h"
#include "bpf/xdp_tunnels.h"

// In place of a verdict.
enum {
  FT_FOR_THE_HOST = -1,  // Unless it is for a tunnel.
  FT_NOT_HERE = -2,      // The frame from within a tunnel is as it was.
};

// Where returns are guarded against speculation, a call costs as much as a lookup. So a short first
// buffer that holds a whole IP packet is taken to be the whole frame: no receive buffer is that
// small, and drivers that split off headers leave the payload in the next.
static __always_inline __u32 ft_xdp_length(struct xdp_md* xdp, __u32 first_buffer,
                                           bool holds_ip_packet) {
  return holds_ip_packet && first_buffer < 256 ? first_buffer : bpf_xdp_get_buff_len(xdp);
}

// Generic XDP also runs on what the workers send to the host, and cannot see an skb's mark, so such
// frames keep their trailer until the tc program.
static __always_inline bool ft_xdp_has_trailer(struct xdp_md* xdp) {
  const __u32 length = bpf_xdp_get_buff_len(xdp);
  struct ft_punt_trailer trailer;
  return !bpf_xdp_load_bytes(xdp, length - sizeof(trailer), &trailer, sizeof(trailer)) &&
         trailer.cookie == config.cookie;
}

// The tc program takes over if the queue is new, there is no daemon, or the frame is too large. So
// that no frame overtakes a large one, it takes all that it can from a port that may have those.
static __always_inline int ft_xdp_miss(struct xdp_md* xdp, const struct ft_port* port,
                                       __u32 length) {
  const __u32 queue = xdp->rx_queue_index;
  const bool jumbo = port->max_frame > FT_MAX_SOCKET_MTU + ETH_HLEN;
  if (length <= (jumbo ? FT_MIN_HANDOVER - 1 : FT_MAX_SOCKET_FRAME) && queue < port->sockets &&
      bpf_redirect_map(&sockets, port->first_socket + queue, XDP_PASS) == XDP_REDIRECT) {
    return XDP_REDIRECT;
  }
  return ft_hand_over(xdp, FT_HANDOVER_SWITCH);
}

static __always_inline bool ft_comes_before_output(const struct ft_step* step) {
  return step->target == FT_TARGET_METER || step->target == FT_TARGET_SAMPLE;
}

// Runs the meters and samples that a flow begins with. Returns the step after them, or -1 if one
// drops the frame.
__noinline int ft_xdp_first_steps(struct xdp_md* xdp, const struct ft_step* step, __u32 length) {
#pragma nounroll
  for (int i = 0; step && i < FT_XDP_METERS; i++) {
    if (step->target == FT_TARGET_SAMPLE) {
      ft_sample_xdp(xdp, 0, step);
    } else if (!ft_run_meter(step, 1, length)) {
      break;
    }
    const __u32 next = step->next;
    step = ft_element(&steps, next);
    if (step && !ft_comes_before_output(step)) return next;
  }
  return -1;
}

static __always_inline int ft_xdp_run(struct xdp_md* xdp, const struct ft_step* step,
                                      const struct ft_headers* headers, __u32 length,
                                      __u32 untagged_length) {
  if (step->target != FT_TARGET_PORT) {
    if (ft_comes_before_output(step))
      step = ft_element(&steps, ft_xdp_first_steps(xdp, step, length));
    if (!step || step->target == FT_TARGET_DROP) return XDP_DROP;
  }
  if (step->edits) {
    if (!ft_xdp_edit_any(xdp, step, headers)) return ft_xdp_drop(FT_DROP_EDIT_FAILED);
    untagged_length += step->growth;
  }
  if (step->target == FT_TARGET_PORT) return ft_xdp_send(xdp, step->port, untagged_length);
  if (step->target == FT_TARGET_HOST) return FT_FOR_THE_HOST;
  return ft_xdp_encapsulate(xdp, step->port, step->index);
}

// Not every device can send an XDP frame that is in several buffers. One that is too long for a
// tunnel is for the tc hook or the workers.
static __always_inline bool ft_xdp_can_run(const struct ft_step* first, __u32 untagged_length,
                                           bool one_buffer) {
  if (!(first->flags & FT_RUN_AT_XDP)) return false;
  if (first->flags & (FT_ENCAPSULATES | FT_CHECKS_LENGTH) && untagged_length > first->longest)
    return false;
  if (one_buffer) return !(first->flags & FT_ENCAPSULATES) || ft_may_skip_stack();
  if (first->target == FT_TARGET_PORT) {
    return ft_port_at(first->port)->flags & FT_PORT_XDP_MULTI_BUFFER;
  }
  return first->target == FT_TARGET_HOST || first->target == FT_TARGET_DROP;
}

// Takes the frame through the stages after its first. Returns the step to run, or why there is
// none.
static __always_inline int ft_xdp_stages(struct xdp_md* xdp, struct ft_context* context,
                                         const struct ft_step* first,
                                         const struct ft_headers* headers, int one_buffer) {
  const struct ft_frame frame = ft_xdp_frame(xdp);
  const int options = ft_read_transport(context, &frame, headers);
  if (options < 0) return FT_PASS_DOWN;
  FT_READ_SCALE(context, bpf_xdp_load_bytes, xdp, headers, options);
  context->split_flags = 0;
  int index = FT_TRY_AGAIN;
#pragma nounroll
  for (int i = 0; index == FT_TRY_AGAIN && i <= FT_MOST_ATTEMPTS; i++) {
    if ((index = ft_follow(context, first, FT_RUN_AT_XDP)) <= 0) continue;
    const struct ft_step* last = ft_element(&steps, index);
    const __u32 untagged_length = context->bytes - (headers->tags ? FT_VLAN_BYTES : 0);
    if (!last || !ft_xdp_can_run(last, untagged_length, one_buffer)) return FT_OTHER_HOOK;
    index = ft_commit_to(context, last, index);
  }
  if (index > 0 || index == FT_DROPPED) ft_credit_stages(context);
  return index;
}

// Does whatever the lookup has found, for a well-formed frame that the context describes.
__noinline int ft_xdp_follow(struct xdp_md* xdp, struct ft_context* context,
                             const struct ft_headers* headers, __u64 flow, __u32 first) {
  if (!context || !headers) return XDP_ABORTED;
  const __u32 port_id = bpf_ntohs(context->arrived.in_port);
  const struct ft_port* port = ft_port_at(port_id);
  const __u32 length = context->bytes;
  const __u32 untagged_length = length - (headers->tags ? FT_VLAN_BYTES : 0);
  const bool one_buffer = length == ft_xdp_first_buffer(xdp);
  const struct ft_step* step = first ? ft_element(&steps, first) : 0;
  bool can_run = false;
  if (step && step->target == FT_TARGET_STAGE) {
    const int index = ft_xdp_stages(xdp, context, step, headers, one_buffer);
    // Step 0 is no flow's, and drops.
    can_run = index > 0 || index == FT_DROPPED;
    if (index > 0 && !context->commits && ft_suits_cache(context, port, headers))
      ft_cache_stages(context, flow, index);
    if (index != FT_OTHER_HOOK) step = can_run ? ft_element(&steps, index > 0 ? index : 0) : 0;
  } else {
    can_run = step && ft_xdp_can_run(step, untagged_length, one_buffer);
  }
  if (!step || !can_run) {
    if (port->flags & FT_PORT_TUNNEL) return FT_NOT_HERE;
    return step || port->flower_limit ? ft_hand_over(xdp, FT_HANDOVER_SWITCH)
                                      : ft_xdp_miss(xdp, port, length);
  }
  if (port->flags & FT_PORT_TUNNEL) {
    if (ft_is_captured(port)) ft_capture_xdp(xdp, port_id, FT_IN);
    ft_xdp_sample_port(xdp, port_id, port);
  }

  const int verdict = ft_xdp_run(xdp, step, headers, length, untagged_length);
  ft_count(FT_COUNT_XDP, 1);
  ft_credit_lookup(context, ft_unpack(flow), 1, length);
  return verdict;
}

// For any frame. Returns its length, or zero if it is for the workers to parse.
__noinline int ft_xdp_parse(struct xdp_md* xdp, struct ft_key* key, struct ft_headers* headers,
                            __u32 port_id) {
  if (!key || !headers) return 0;
  *key = (struct ft_key){.in_port = bpf_htons(port_id)};
  *headers = (struct ft_headers){};
  const struct ft_frame frame = ft_xdp_frame(xdp);
  if (!ft_parse(&frame, key, headers)) return 0;
  const __u32 first_buffer = ft_xdp_first_buffer(xdp);
  const __u32 length =
      ft_xdp_length(xdp, first_buffer, headers->ip_end && headers->ip_end <= first_buffer);
  return headers->ip_end <= length && length >= FT_MIN_HANDOVER ? length : 0;
}

// For a frame that has come out of a tunnel. The key has its last word.
static __always_inline int ft_xdp_switch_inner(struct xdp_md* xdp, struct ft_context* context,
                                               struct ft_headers* headers, __u32 port_id) {
  const __u64 tunnel = context->arrived.words[FT_KEY_WORDS - 1];
  const __u32 length = ft_xdp_parse(xdp, &context->arrived, headers, port_id);
  if (!length) return FT_NOT_HERE;
  context->arrived.words[FT_KEY_WORDS - 1] = tunnel;
  ft_describe(context, READ_ONCE(withdrawals), 1, length);
  struct ft_hit flow;
  const __u32 first = ft_lookup(context, ft_port_at(port_id), &flow, false);
  return ft_xdp_follow(xdp, context, headers, ft_pack(flow), first);
}

static __always_inline int ft_xdp_edit_and_send(struct xdp_md* xdp, const struct ft_step* step,
                                                struct ft_hit flow, const struct ft_key* key,
                                                const struct ft_headers* headers, bool plain,
                                                __u32 length) {
  if (step->target == FT_TARGET_DROP) return XDP_DROP;
  if (!plain && headers->tags) length -= FT_VLAN_BYTES;
  if (step->edits) {
    const struct ft_headers at = ft_plain_headers(key);
    if (!(plain ? ft_xdp_edit(xdp, step, &at) : ft_xdp_edit_any(xdp, step, headers)))
      return ft_xdp_drop(FT_DROP_EDIT_FAILED);
    if (flow.value & FT_MAC_DATA && ft_has_only_mac_data(flow)) {
      const struct ft_frame frame = ft_xdp_frame(xdp);
      if (!ft_set_mac_data(flow, ft_at(&frame, 0, 2 * ETH_ALEN)))
        return ft_xdp_drop(FT_DROP_EDIT_FAILED);
    }
    length += step->growth;
  }
  return step->target == FT_TARGET_PORT ? ft_xdp_send(xdp, step->port, length)
                                        : ft_xdp_encapsulate(xdp, step->port, step->index);
}

// The commonest case takes no call: a frame in one buffer, that is dropped or sent to one port.
static __always_inline int ft_xdp_switch(struct xdp_md* xdp, struct ft_context* context,
                                         struct ft_headers* headers, __u32 port_id,
                                         const struct ft_port* port) {
  const struct ft_frame frame = ft_xdp_frame(xdp);
  const __u32 first_buffer = frame.end - frame.data;
  struct ft_key* key = &context->arrived;
  const __be16 in_port = bpf_htons(port_id);
  const bool plain = ft_parse_plain(&frame, in_port, key);
  __u32 length;
  if (__builtin_expect(plain, 1) || ft_parse_plain_ipv6(&frame, in_port, key, headers) ||
      ft_parse_plain_tagged(&frame, in_port, key, headers)) {
    length = ft_xdp_length(xdp, first_buffer, true);
  } else if (!(length = ft_xdp_parse(xdp, key, headers, port_id))) {
    return ft_xdp_miss(xdp, port, bpf_xdp_get_buff_len(xdp));
  }
  ft_describe(context, READ_ONCE(withdrawals), 1, length);
  const bool one_buffer = length == first_buffer;
  int shortcut = plain && one_buffer ? ft_xdp_try_cache(xdp, context, port) : FT_NO_SHORTCUT;
  if (shortcut >= 0) return shortcut;

  struct ft_hit flow;
  __u32 first = ft_lookup(context, port, &flow, true);
  const struct ft_step* step = ft_element(&steps, first);
  if (__builtin_expect(
          one_buffer && step && (step->flags & (FT_RUN_AT_XDP | FT_CHECKS_LENGTH)) == FT_RUN_AT_XDP,
          1)) {
    if (__builtin_expect(step->target <= FT_TARGET_PORT, 1) ||
        (step->target == FT_TARGET_TUNNEL && ft_xdp_can_run(step, length, true))) {
      // Counting comes last, because an atomic operation would hold up the loads behind it.
      const int verdict = ft_xdp_edit_and_send(xdp, step, flow, key, headers, plain, length);
      ft_count(FT_COUNT_XDP, 1);
      ft_credit_lookup(context, flow, 1, length);
      return verdict;
    }
    if (plain && step->target == FT_TARGET_STAGE &&
        ft_shortcut_after(step, FT_RUN_AT_XDP, FT_DECIDES | FT_LEADS_TO_COMMIT)) {
      const bool seems_new = shortcut == FT_SEEMS_NEW || context->inserting;
      if (seems_new && (shortcut = ft_xdp_open(xdp, context, ft_pack(flow), step)) >= 0)
        return shortcut;
      if ((shortcut = ft_xdp_continue(xdp, context, ft_pack(flow), step)) >= 0) return shortcut;
    }
  }
  if (plain) *headers = ft_plain_headers(key);
  if (flow.value & FT_MAC_DATA) first = ft_first_step(flow);
  return ft_xdp_follow(xdp, context, headers, ft_pack(flow), first);
}

// The host would give a tunnel's packet back to the switch, so it need not go there.
static __always_inline int ft_xdp_to_host(struct xdp_md* xdp, struct ft_context* context,
                                          struct ft_headers* headers, __u32 port_id) {
  const __u32 found = udp_tunnels_in_use && ft_may_skip_stack()
                          ? ft_xdp_read_tunnel(xdp, port_id, &context->arrived)
                          : 0;
  const int outer = found & 0xffff;
  if (found && !bpf_xdp_adjust_head(xdp, outer)) {
    const int verdict = ft_xdp_switch_inner(xdp, context, headers, found >> 16);
    if (verdict >= 0) return verdict;
    if (bpf_xdp_adjust_head(xdp, -outer)) return ft_xdp_drop(FT_DROP_EDIT_FAILED);
  }
  return ft_hand_over(xdp, FT_HANDOVER_HOST);
}

SEC("xdp.frags")
int ft_xdp(struct xdp_md* xdp) {
  const __u32 port_id = ft_port_id(xdp->ingress_ifindex);
  const struct ft_port* port = ft_port_at(port_id);
  if (!port_id) return XDP_PASS;
  if (port->flags & (FT_PORT_XDP_GENERIC | FT_PORT_HOOK_CHANGING | FT_PORT_CAPTURED |
                     FT_PORT_ZERO_COPY | FT_PORT_SPLITS_FRAMES | FT_PORT_SAMPLED)) {
    if (port->flags & FT_PORT_SPLITS_FRAMES && ft_is_part_of_frame(xdp, port_id)) return XDP_DROP;
    if (port->flags & FT_PORT_XDP_GENERIC && ft_xdp_has_trailer(xdp)) return XDP_PASS;
    if (ft_is_captured(port)) ft_capture_xdp(xdp, port_id, FT_IN);
    ft_xdp_sample_port(xdp, port_id, port);
    if (port->flags & FT_PORT_HOOK_CHANGING) return ft_hand_over(xdp, FT_HANDOVER_SWITCH);
    if (port->flags & FT_PORT_ZERO_COPY) ft_reserve_headroom(xdp);
  }

  struct ft_context* context = ft_own_context();
  if (!context) return XDP_ABORTED;
  struct ft_headers* headers = &ft_packet_of(context)->headers;
  const int verdict = ft_xdp_switch(xdp, context, headers, port_id, port);
  return verdict == FT_FOR_THE_HOST ? ft_xdp_to_host(xdp, context, headers, port_id) : verdict;
}

#endif  // FLOWTIER_BPF_XDP_HOOK_H_
