// The wire's sinks, and its stopwatch for a subject that drops frames.

#include <stdbool.h>
#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "tools/bench/rig/bpf_map.h"
#include "tools/bench/wire_layout.h"

MAP(tx, BPF_MAP_TYPE_DEVMAP, __u32, 2, 0);  // The second is for the echo.
MAP(sinks, BPF_MAP_TYPE_PERCPU_ARRAY, struct ft_wire_sink, 1, 0);
MAP(trace, BPF_MAP_TYPE_ARRAY, struct ft_wire_packet, 1, BPF_F_MMAPABLE);

const volatile struct ft_wire_config config;
volatile __u32 closed;

// While the loop is open.
volatile __u64 edited_at;  // When frames last began or ceased to come back edited.
volatile __u32 last_was_edited;
__u32 delay_count;
__u32 delays[FT_WIRE_DELAYS];  // In nanoseconds.

// For sink_once: the part of the trace that no processor has claimed yet.
__u64 unclaimed;
volatile __u64 trace_end;

static __always_inline __u8* frame_of(struct xdp_md* xdp) {
  __u8* frame = (void*)(long)xdp->data;
  return frame + FT_WIRE_TIME_AT + sizeof(__u64) <= (__u8*)(long)xdp->data_end ? frame : 0;
}

static __always_inline void collect(const __u8* frame, bool edited) {
  const __u64 now = bpf_ktime_get_ns();
  __u64 sent;
  __builtin_memcpy(&sent, frame + FT_WIRE_TIME_AT, sizeof(sent));
  delays[delay_count++ % FT_WIRE_DELAYS] = now - sent;
  if (edited == last_was_edited) return;
  last_was_edited = edited;
  edited_at = now;
}

// Its cost is in every figure and flatters the slower subject, so a lap calls no helper but the
// redirect, and reads the trace in order.
SEC("xdp")
int sink(struct xdp_md* xdp) {
  const __u32 only = 0;
  struct ft_wire_sink* state = bpf_map_lookup_elem(&sinks, &only);
  __u8* frame = frame_of(xdp);
  if (!state || !frame) return XDP_DROP;
  bool edited = frame[5] == FT_MAC_REWRITTEN;
  const __u16 type = config.framing == FT_WIRE_TAGGED ? ETH_P_8021Q
                     : config.framing == FT_WIRE_IPV6 ? ETH_P_IPV6
                                                      : ETH_P_IP;
  if (type != ETH_P_8021Q && *(__be16*)(frame + 2 * ETH_ALEN) == bpf_htons(ETH_P_8021Q)) {
    edited = true;
    __builtin_memmove(frame + 4, frame, 2 * ETH_ALEN);
    if (bpf_xdp_adjust_head(xdp, 4) || !(frame = frame_of(xdp))) return XDP_DROP;
  }
  if (config.want_tunnel) {
    edited = edited && *(__be16*)(frame + 36) == config.want_tunnel;
    if (edited && (bpf_xdp_adjust_head(xdp, FT_WIRE_OUTER_BYTES) || !(frame = frame_of(xdp))))
      return XDP_DROP;
  }
  if (config.want_hop) edited = edited && frame[22] == FT_WIRE_TTL - 1;
  // Anything else is some device's own chatter.
  if (*(__be16*)(frame + 2 * ETH_ALEN) != bpf_htons(type) || frame[0] != 2) return XDP_DROP;
  if (!edited && (config.want_edits || frame[5] != FT_MAC_SINK)) state->wrong++;
  if (!closed) {
    state->collected++;
    collect(frame, edited);
    return XDP_DROP;
  }
  const __u64 lap = state->laps++;
  if (lap + 1 == state->goal) state->goal_at = bpf_ktime_get_ns();
  const __u32 index = (state->first + lap) & config.trace_mask;
  const struct ft_wire_packet* next = bpf_map_lookup_elem(&trace, &index);
  if (!next) return XDP_DROP;
  ft_wire_stamp(frame, next, config.first_hop, config.framing);
  return bpf_redirect_map(&tx, 0, config.echo ? BPF_F_BROADCAST : 0);
}

static __always_inline bool is_translated(const __u8* frame, struct ft_wire_sink* state) {
  if (frame[5] != FT_MAC_REWRITTEN) return false;
  if (config.want_source && *(__be32*)(frame + 26) != config.want_source) return false;
  if (!config.back_ends) return true;
  const __u32 back_end = bpf_ntohl(*(__be32*)(frame + 30)) - config.first_back_end;
  if (back_end >= config.back_ends) return false;
  state->back_ends |= 1ULL << back_end;
  return true;
}

// The sink for packets that must not repeat. Until the loop is closed, its frames wait by going
// round the echo, so that the subject has a full loop from its first packet on.
SEC("xdp")
int sink_once(struct xdp_md* xdp) {
  const __u32 only = 0;
  struct ft_wire_sink* state = bpf_map_lookup_elem(&sinks, &only);
  __u8* frame = frame_of(xdp);
  if (!state || !frame) return XDP_DROP;
  if (*(__be16*)(frame + 2 * ETH_ALEN) != bpf_htons(ETH_P_IP) || frame[0] != 2) return XDP_DROP;
  if (frame[5] == FT_MAC_WAITING) {
    if (!closed) return bpf_redirect_map(&tx, 1, 0);
    if (!state->began_at) state->began_at = bpf_ktime_get_ns();
  } else {
    state->laps++;
    if (config.want_edits && !is_translated(frame, state)) state->wrong++;
  }
  if (state->next == state->claimed) {
    state->next = __sync_fetch_and_add(&unclaimed, FT_WIRE_CLAIM);
    state->claimed = state->next + FT_WIRE_CLAIM;
  }
  if (state->next >= trace_end) {
    state->collected++;
    state->ended_at = bpf_ktime_get_ns();
    return XDP_DROP;
  }
  const __u32 index = state->next++;
  const struct ft_wire_packet* next = bpf_map_lookup_elem(&trace, &index);
  if (!next) return XDP_DROP;
  state->sent++;
  ft_wire_stamp(frame, next, config.first_hop, config.framing);
  return bpf_redirect_map(&tx, 0, 0);
}

static __always_inline struct ft_wire_sink* busy_sink(void) {
  const __u32 only = 0;
  struct ft_wire_sink* state = bpf_map_lookup_elem(&sinks, &only);
  return closed && state && state->laps ? state : 0;
}

SEC("tp_btf/softirq_entry")
int polls_begin(void* context) {
  struct ft_wire_sink* state = busy_sink();
  if (state) state->poll_began = bpf_ktime_get_ns();
  return 0;
}

// Polls follow each other without a break. One that has made no lap is the subject's.
SEC("tp_btf/napi_poll")
int poll_ends(const __u64* arguments) {
  struct ft_wire_sink* state = busy_sink();
  if (!state) return 0;
  const __u64 now = bpf_ktime_get_ns();
  if (state->laps == state->laps_at_poll) {
    state->polled += (int)arguments[1];
    state->poll_nanos += now - state->poll_began;
  }
  state->laps_at_poll = state->laps;
  state->poll_began = now;
  return 0;
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";
