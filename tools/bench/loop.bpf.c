// The closed loop's sink, and the bare redirect that switches are compared with.

#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/ip.h>
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "tools/bench/loop_layout.h"

struct {
  __uint(type, BPF_MAP_TYPE_DEVMAP);
  __uint(max_entries, FT_LOOP_EXITS);
  __type(key, __u32);
  __type(value, __u32);
} exits SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct ft_loop_sink);
} sinks SEC(".maps");

const volatile __u32 sources = 1;
volatile __u32 closed;

// The sink's cost is in every figure and flatters the slower subject, so this avoids a helper call
// and a division.
static __always_inline __u32 random_below(__u32 limit, __u64 seed) {
  const __u64 golden_ratio = 0x9e3779b97f4a7c15;
  __u64 bits = seed * golden_ratio;
  bits = (bits ^ bits >> 32) * golden_ratio;
  return (bits >> 32) * limit >> 32;
}

// Keeps the checksum right, by RFC 1624.
static __always_inline void set_source(struct iphdr* ip, __be32 source) {
  const __u32 removed = ~ip->saddr;
  __u32 sum = (__u16)~ip->check + (removed >> 16) + (__u16)removed + (source >> 16) + (__u16)source;
  sum = (sum >> 16) + (__u16)sum;
  ip->check = ~(sum + (sum >> 16));
  ip->saddr = source;
}

SEC("xdp")
int sink(struct xdp_md* context) {
  const __u32 only = 0;
  struct ft_loop_sink* state = bpf_map_lookup_elem(&sinks, &only);
  struct iphdr* ip = (void*)(long)context->data + ETH_HLEN;
  if (!state || (void*)(ip + 1) > (void*)(long)context->data_end) return XDP_ABORTED;
  if (!closed) {
    state->collected++;
    return XDP_DROP;
  }
  set_source(ip, bpf_htonl(FT_LOOP_FIRST_SOURCE + random_below(sources, state->laps++)));
  return bpf_redirect_map(&exits, FT_LOOP_TO_SWITCH, 0);
}

SEC("xdp")
int bare_redirect(struct xdp_md* context) { return bpf_redirect_map(&exits, FT_LOOP_TO_SINK, 0); }
