// The `tc-bpf` tier: every port's tc ingress program.
//
// Here a buffer may be many packets that the kernel has yet to cut apart (GSO), its transport
// checksum may be unfinished, and its outer VLAN tag lies beside it. All three stay that way.

#ifndef FLOWTIER_BPF_TC_HOOK_H_
#define FLOWTIER_BPF_TC_HOOK_H_

#include <linux/if_packet.h>
#include <linux/pkt_cls.h>

#include "bpf/capture.h"
#include "bpf/edit.h"
#include "bpf/flower_gates.h"
#include "bpf/flows.h"
#include "bpf/handover.h"
#include "bpf/meters.h"
#include "bpf/ports.h"
#include "bpf/punt.h"
#include "bpf/sampling.h"
#include "bpf/segments.h"
#include "bpf/stage_shortcut.h"
#include "bpf/stages.h"
#include "bpf/tc_tunnels.h"

enum { FT_HEADER_BYTES = 256 };  // What is pulled in if the headers are not all addressable.

__noinline int ft_tc_parse(struct __sk_buff* skb, struct ft_key* key, struct ft_headers* headers) {
  if (!key || !headers) return false;
  *key = (struct ft_key){.in_port = key->in_port, .tun_id = key->tun_id, .tun_src = key->tun_src};
  *headers = (struct ft_headers){};
  if (skb->vlan_present) {
    ft_key_vlan(key, 0, skb->vlan_proto, bpf_htons(skb->vlan_tci));
    headers->tags = 1;
  }
  const struct ft_frame frame = ft_tc_frame(skb);
  return ft_parse(&frame, key, headers) && headers->ip_end <= skb->len;
}

static __always_inline bool ft_tc_pull_and_parse(struct __sk_buff* skb, struct ft_key* key,
                                                 struct ft_headers* headers) {
  if (ft_tc_parse(skb, key, headers)) return true;
  const __u32 wanted = skb->len < FT_HEADER_BYTES ? skb->len : FT_HEADER_BYTES;
  return !bpf_skb_pull_data(skb, wanted) && ft_tc_parse(skb, key, headers);
}

static __always_inline bool ft_tc_update_checksum(struct __sk_buff* skb,
                                                  const struct ft_headers* headers,
                                                  const struct ft_deltas* deltas) {
  if (deltas->ipv6_header) bpf_csum_update(skb, ft_fold(deltas->ipv6_header));
  const __u32 offset = ft_checksum_offset(headers);
  if (!offset) return true;
  const __u64 udp = headers->proto == IPPROTO_UDP ? BPF_F_MARK_MANGLED_0 : 0;
  // An unfinished checksum covers only the pseudo-header, so the two changes go in separately.
  if (deltas->pseudo_header &&
      bpf_l4_csum_replace(skb, offset, 0, ft_fold(deltas->pseudo_header), udp | BPF_F_PSEUDO_HDR)) {
    return false;
  }
  return !deltas->ports || !bpf_l4_csum_replace(skb, offset, 0, ft_fold(deltas->ports), udp);
}

static __always_inline bool ft_tc_edit(struct __sk_buff* skb, const struct ft_step* step,
                                       struct ft_headers* headers) {
  const struct ft_frame frame = ft_tc_frame(skb);
  struct ft_deltas deltas = {};
  if (!ft_edit_staged_tuple(&frame, step, headers, &deltas)) return false;
  if (!ft_edit_headers(&frame, step, headers, &deltas)) return false;
  if (!ft_tc_update_checksum(skb, headers, &deltas)) return false;
  if (!(step->edits & FT_EDIT_VLAN)) return true;

  const __u32 length = skb->len;
  for (int i = 0; i < FT_MAX_VLANS && i < step->vlan_pops; i++) {
    if (bpf_skb_vlan_pop(skb)) return false;
  }
  for (int i = 0; i < FT_MAX_VLANS && i < step->vlan_pushes; i++) {
    const __be16 tag = step->vlans[i];
    if (bpf_skb_vlan_push(skb, ft_pushed_tpid(tag), bpf_ntohs(ft_pushed_tci(tag)))) return false;
  }
  const __u32 moved = skb->len - length;
  if (headers->l3) headers->l3 += moved;
  if (headers->l4) headers->l4 += moved;
  return true;
}

// Going straight to a veth's peer skips the check of whom a frame is for, so it is only for frames
// that are plainly the peer's. It also skips a capture's socket.
static __always_inline bool ft_tc_is_for_peer(struct __sk_buff* skb, const struct ft_port* port) {
  const struct ft_frame frame = ft_tc_frame(skb);
  const __u64* start = ft_at(&frame, 0, sizeof(*start));
  if ((port->flags & (FT_PORT_PEER | FT_PORT_CAPTURED)) != FT_PORT_PEER) return false;
  return start && !skb->vlan_present && ft_same_mac(*start, READ_ONCE(port->peer_mac));
}

// Returns the verdict on the buffer, which matters if the step is the last.
static __always_inline int ft_tc_output(struct __sk_buff* skb, const struct ft_step* step,
                                        const struct ft_headers* headers,
                                        const struct ft_wire* wire) {
  const struct ft_port* port = ft_port_at(step->port);

  if (step->target == FT_TARGET_HOST) {
    if (step->flags & FT_FALL_THROUGH) return TC_ACT_UNSPEC;
    // It enters the device afresh, so that the kernel sees whom it is now for.
    const __u32 mark = skb->mark;
    skb->mark = ft_host_mark(port);
    if (!step->next) return bpf_redirect(port->ifindex, BPF_F_INGRESS);
    if (bpf_clone_redirect(skb, port->ifindex, BPF_F_INGRESS)) {
      ft_count(FT_DROP_SEND_FAILED, wire->packets);
    }
    skb->mark = mark;
    return TC_ACT_SHOT;
  }

  if (step->flags & FT_NOT_BACK && step->port == wire->in_port) return TC_ACT_SHOT;
  enum ft_counter refused = ft_refuse_output(port, wire->longest + step->growth);
  const struct ft_encap* encap =
      step->target == FT_TARGET_TUNNEL ? ft_element(&steps, step->index) : 0;
  const __u32 queue = encap ? encap->queue : step->index;
  const __u32 priority = skb->priority;
  if (queue) skb->priority = ft_queue_priority(queue);
  if (encap) {
    if (!refused && ft_is_captured(port)) ft_capture_skb(skb, step->port, FT_OUT);
    if (!refused && !step->next && port->flags & FT_PORT_SKIPS_STACK) {
      const int verdict =
          ft_tc_encapsulate(skb, encap, headers->proto, wire->longest + step->growth);
      if (verdict != FT_BY_DEVICE) return verdict;
    }
    if (!ft_set_tunnel(skb, &encap->tunnel, step->port)) refused = FT_DROP_EDIT_FAILED;
  }
  if (refused) {
    ft_count_refusal(refused, step->port, wire->packets);
  } else if (step->next) {
    const long result = bpf_clone_redirect(skb, port->ifindex, 0);  // Positive from the device.
    if (result < 0 || (result && !(port->flags & FT_PORT_COUNTS_DROPS))) {
      ft_count(FT_DROP_SEND_FAILED, wire->packets);
    }
  } else if (!queue && ft_tc_is_for_peer(skb, port) && !bpf_skb_change_type(skb, PACKET_HOST)) {
    return bpf_redirect_peer(port->ifindex, 0);
  } else {
    return bpf_redirect(port->ifindex, 0);
  }
  skb->priority = priority;
  return TC_ACT_SHOT;
}

// Returns FT_NEXT_STEP, or else the verdict on the buffer.
enum { FT_NEXT_STEP = -2 };
static __always_inline int ft_tc_step(struct __sk_buff* skb, const struct ft_step* step,
                                      struct ft_headers* headers, const struct ft_wire* wire) {
  if (!step || !headers || !wire || step->target == FT_TARGET_DROP) return TC_ACT_SHOT;
  if (step->edits && !ft_tc_edit(skb, step, headers)) {
    ft_count(FT_DROP_EDIT_FAILED, wire->packets);
    return TC_ACT_SHOT;
  }
  if (step->target == FT_TARGET_METER) {
    return ft_run_meter(step, wire->packets, wire->bytes) ? FT_NEXT_STEP : TC_ACT_SHOT;
  }
  int verdict = TC_ACT_SHOT;
  if (step->target == FT_TARGET_SAMPLE) {
    ft_sample_skb(skb, 0, step);
  } else {
    verdict = ft_tc_output(skb, step, headers, wire);
  }
  return step->next ? FT_NEXT_STEP : verdict;
}

__noinline int ft_tc_first_step(struct __sk_buff* skb, const struct ft_step* step,
                                struct ft_headers* headers, const struct ft_wire* wire) {
  return ft_tc_step(skb, step, headers, wire);
}

struct ft_tc_walk {
  struct __sk_buff* skb;
  struct ft_headers* headers;
  const struct ft_wire* wire;
  __u32 index;
  int verdict;
};

static __always_inline bool ft_tc_visit(const struct ft_step* step, struct ft_tc_walk* walk) {
  return (walk->verdict = ft_tc_step(walk->skb, step, walk->headers, walk->wire)) == FT_NEXT_STEP;
}
FT_STEP_WALK(ft_tc_walk_steps, struct ft_tc_walk, ft_tc_visit)

__noinline int ft_tc_later_steps(struct __sk_buff* skb, __u32 index, struct ft_headers* headers,
                                 const struct ft_wire* wire) {
  struct ft_tc_walk walk = {skb, headers, wire, index, TC_ACT_SHOT};
  ft_tc_walk_steps(&walk);
  return walk.verdict;
}

static __always_inline int ft_tc_run(struct __sk_buff* skb, const struct ft_step* step,
                                     struct ft_headers* headers, const struct ft_wire* wire) {
  const int verdict = ft_tc_first_step(skb, step, headers, wire);
  return verdict == FT_NEXT_STEP ? ft_tc_later_steps(skb, step->next, headers, wire) : verdict;
}

// Whether the XDP program, a worker or this program has already sent the packet to the host.
static __always_inline bool ft_tc_is_for_host(struct __sk_buff* skb, const struct ft_port* port) {
  if (skb->mark == ft_host_mark(port)) {
    skb->mark = 0;
    if (port->flags & FT_PORT_XDP_GENERIC) ft_strip_trailer(skb);
    return true;
  }
  return ft_take_over(skb, READ_ONCE(port->flags));
}

// Whether running the flow on the buffer is the same as running it on each finished packet.
static __always_inline bool ft_tc_can_run(struct __sk_buff* skb, __u32 index,
                                          const struct ft_step* first, const struct ft_key* key,
                                          const struct ft_headers* headers,
                                          const struct ft_wire* wire) {
  // With no daemon, XDP leaves its tunnels' flows to this hook, even if `tc-bpf` is not allowed.
  if (!(first->flags & FT_RUN_AT_TC) && (!(first->flags & FT_RUN_AT_XDP) || ft_daemon_runs())) {
    return false;
  }
  if (first->flags & (FT_ENCAPSULATES | FT_CHECKS_LENGTH) && wire->longest > first->longest &&
      (first->flags & FT_CHECKS_LENGTH || key->eth_type != bpf_htons(ETH_P_IP) ||
       !ft_kernel_fragments(skb, headers->l3, index))) {
    return false;
  }
  // The kernel's helper would take the inner packet's unfinished checksum for the outer one.
  if (wire->packets == 1) return !(first->flags & FT_CHANGES_CHECKSUM && ft_is_tunnel(key));
  if (first->flags & FT_PER_SEGMENT && bpf_ntohs(key->tcp_flags) & first->segment_flags)
    return false;
  return ft_segments_fit(index, wire->longest);
}

__noinline int ft_tc_can_run_last(struct __sk_buff* skb, const struct ft_context* context,
                                  __u32 index, const struct ft_headers* headers,
                                  const struct ft_wire* wire) {
  const struct ft_step* last = ft_element(&steps, index);
  return context && last && headers && wire &&
         ft_tc_can_run(skb, index, last, &context->arrived, headers, wire);
}

// Returns the step to run, or zero if the buffer must take the long way.
__noinline int ft_tc_continue(struct __sk_buff* skb, struct ft_context* context,
                              const struct ft_step* first, const struct ft_headers* headers,
                              const struct ft_wire* wire) {
  if (!context || !first || !headers || !wire) return 0;
  const struct ft_key* key = &context->arrived;
  const struct ft_stage* stage = ft_shortcut_after(first, FT_RUN_AT_TC, FT_DECIDES);
  if (!stage || headers->ipv6 || key->ip_frag || first->segment_flags & context->split_flags)
    return 0;
  if (headers->proto == IPPROTO_TCP ? !ft_may_continue(&context->segment)
                                    : headers->proto != IPPROTO_UDP)
    return 0;
  struct ft_only_stage it;
  const struct ft_step* last = ft_run_only_stage(context, stage, &it);
  if (!last || last->target == FT_TARGET_STAGE || last->target == FT_TARGET_METER) return 0;
  for (int i = 0; i < FT_HEAD_WORDS; i++)
    context->results[1].tuple.words[i] = it.result.tuple.words[i];
  if (!ft_tc_can_run(skb, it.step, last, key, headers, wire)) return 0;
  ft_credit(it.flow, 0, wire->packets, wire->bytes);
  ft_move_along(context, &it.tracked, it.connection);
  return it.step;
}

// Takes the buffer through the stages after its first. Returns the step to run, or why there is
// none.
static __always_inline int ft_tc_stages(struct __sk_buff* skb, struct ft_context* context,
                                        const struct ft_step* first,
                                        const struct ft_headers* headers,
                                        const struct ft_wire* wire) {
  const struct ft_frame frame = ft_tc_frame(skb);
  const int options = ft_read_transport(context, &frame, headers);
  if (options < 0) return FT_PASS_DOWN;
  FT_READ_SCALE(context, bpf_skb_load_bytes, skb, headers, options);
  context->split_flags = wire->packets > 1 ? bpf_ntohs(context->arrived.tcp_flags) : 0;
  int index = ft_tc_continue(skb, context, first, headers, wire);
  if (index) return index;
  index = FT_TRY_AGAIN;
#pragma nounroll
  for (int i = 0; index == FT_TRY_AGAIN && i <= FT_MOST_ATTEMPTS; i++) {
    if ((index = ft_follow(context, first, FT_RUN_AT_TC)) <= 0) continue;
    const struct ft_step* last = ft_element(&steps, index);
    if (!last || !ft_tc_can_run_last(skb, context, index, headers, wire)) return FT_PASS_DOWN;
    index = ft_commit_to(context, last, index);
  }
  if (index > 0 || index == FT_DROPPED) ft_credit_stages(context);
  return index;
}

// In place of TC_ACT_UNSPEC, for a packet that has yet to be switched.
enum { FT_TO_FLOWER = -3 };

// TC_ACT_UNSPEC leads to the filters, and past those to the host's stack.
__noinline int ft_tc_switch(struct __sk_buff* skb, struct ft_packet* packet, __u32 port_id) {
  if (!packet) return TC_ACT_SHOT;
  struct ft_context* context = &packet->context;
  const struct ft_port* port = ft_port_at(port_id);
  struct ft_key* key = &context->arrived;
  key->words[FT_KEY_WORDS - 1] = 0;
  if (port->flags & FT_PORT_TUNNEL) {
    key->words[FT_KEY_WORDS - 1] = ft_tunnel_word(&packet->tunnel, port);
    if (ft_is_captured(port)) ft_capture_skb(skb, port_id, FT_IN);
  } else if (ft_tc_is_for_host(skb, port)) {
    return TC_ACT_UNSPEC;
  }

  key->in_port = bpf_htons(port_id);
  struct ft_headers* headers = &packet->headers;
  struct ft_wire* wire = &packet->wire;
  wire->packets = 1;
  const bool parsed =
      ft_tc_pull_and_parse(skb, key, headers) && ft_measure(skb, key, headers, wire);
  if ((port->flags & (FT_PORT_SAMPLED | FT_PORT_XDP)) == FT_PORT_SAMPLED && parsed &&
      ft_is_drawn(port->sample_chance, wire->packets)) {
    ft_sample_skb(skb, port_id, 0);
  }
  const __u32 withdrawn = READ_ONCE(withdrawals);
  struct ft_hit flow = {};
  const __u32 first = parsed ? ft_lookup(context, port, &flow, false) : 0;
  const struct ft_step* step = first ? ft_element(&steps, first) : 0;
  if (step && step->target == FT_TARGET_STAGE) {
    ft_describe(context, withdrawn, wire->packets, wire->bytes);
    const int index = ft_tc_stages(skb, context, step, headers, wire);
    // Step 0 is no flow's, and drops.
    step = index > 0 || index == FT_DROPPED ? ft_element(&steps, index > 0 ? index : 0) : 0;
  } else if (step && !ft_tc_can_run(skb, first, step, key, headers, wire)) {
    step = 0;
  }
  if (!step) {
    // A frame that this program has decapsulated is not on its port's device.
    const bool to_flower = parsed && skb->ifindex == port->ifindex &&
                           wire->longest <= port->flower_limit &&
                           ft_offer_to_flower(skb, key, headers, wire->packets);
    return to_flower ? FT_TO_FLOWER : ft_punt(skb, port_id, port, wire->packets);
  }

  ft_credit_lookup(context, flow, wire->packets, wire->bytes);
  ft_count(FT_COUNT_TC, wire->packets);
  return ft_tc_run(skb, step, headers, wire);
}

SEC("tc")
int ft_tc(struct __sk_buff* skb) {
  struct ft_context* context = ft_own_context();
  if (!context) return TC_ACT_SHOT;
  __u32 port_id = ft_port_id(skb->ifindex);
  if (!port_id) return TC_ACT_UNSPEC;
  if (port_id >= FT_MAX_PORTS && !(port_id = ft_tc_tunnel_port_id(skb, port_id)))
    return TC_ACT_SHOT;
  // The second turn is for what comes out of a tunnel.
#pragma nounroll
  for (int turn = 0; port_id && turn < 2; turn++) {
    const int verdict = ft_tc_switch(skb, ft_packet_of(context), port_id);
    if (verdict == FT_TO_FLOWER) break;
    if (verdict != TC_ACT_UNSPEC) return verdict;
    if (!ft_tc_can_decapsulate() || !(ft_port_at(port_id)->flags & FT_PORT_UNFILTERED)) break;
    port_id = ft_tc_decapsulate(skb, port_id);
  }
  return TC_ACT_UNSPEC;
}

#endif  // FLOWTIER_BPF_TC_HOOK_H_
