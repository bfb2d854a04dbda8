// How a port's XDP program hands a frame on to its tc program.
//
// XDP_PASS is the way both to tc and to the host's stack, so tc must be told which is meant. XDP
// metadata would do, but not every driver or kernel has it. So a frame that tc is to switch gets
// an extra VLAN tag with the reserved id 4095, which the kernel lifts out and tc discards. Frames
// for the host stay untouched, unless they happen to start with such a tag: those get a second
// kind, so that no sender can pass for the XDP program.

#ifndef FLOWTIER_BPF_HANDOVER_H_
#define FLOWTIER_BPF_HANDOVER_H_

#include <linux/if_ether.h>

#include "bpf/ports.h"

enum ft_handover {
  FT_HANDOVER_SWITCH = 0xefff,  // As TCIs.
  FT_HANDOVER_HOST = 0xcfff,
};

// The kernel drops a tagged frame of under 20 bytes.
enum { FT_MIN_HANDOVER = 20 - FT_VLAN_BYTES };

static __always_inline bool ft_is_handover(__be16 tpid, __u16 tci) {
  return tpid == bpf_htons(ETH_P_8021AD) && (tci == FT_HANDOVER_SWITCH || tci == FT_HANDOVER_HOST);
}

// Returns the XDP verdict.
__noinline int ft_hand_over(struct xdp_md* xdp, enum ft_handover purpose) {
  __u32* start = (void*)(long)xdp->data;
  if (purpose == FT_HANDOVER_HOST) {
    const __be16* tag = (void*)(start + 3);
    if ((void*)(tag + 2) > (void*)(long)xdp->data_end) return XDP_PASS;
    if (!ft_is_handover(tag[0], bpf_ntohs(tag[1]))) return XDP_PASS;
  }

  const bool grown = !bpf_xdp_adjust_head(xdp, -FT_VLAN_BYTES);
  start = (void*)(long)xdp->data;
  if (!grown || (void*)(start + 4) > (void*)(long)xdp->data_end) {
    ft_count(FT_DROP_EDIT_FAILED, 1);
    return XDP_DROP;
  }
  for (int i = 0; i < 3; i++) start[i] = start[i + 1];
  start[3] = bpf_htonl(ETH_P_8021AD << 16 | purpose);
  return XDP_PASS;
}

// At tc. Removes the tag, and returns whether the XDP program has left the frame to the host.
static __always_inline bool ft_take_over(struct __sk_buff* skb, __u32 port_flags) {
  if (!(port_flags & (FT_PORT_XDP | FT_PORT_HOOK_CHANGING))) return false;
  const __u16 tci = skb->vlan_tci;
  if (!skb->vlan_present || !ft_is_handover(skb->vlan_proto, tci)) {
    return !(port_flags & FT_PORT_HOOK_CHANGING);
  }
  bpf_skb_vlan_pop(skb);
  return tci == FT_HANDOVER_HOST;
}

#endif  // FLOWTIER_BPF_HANDOVER_H_
