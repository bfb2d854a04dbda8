// A step's edits at the XDP hook, where every checksum is finished.

#ifndef FLOWTIER_BPF_XDP_EDIT_H_
#define FLOWTIER_BPF_XDP_EDIT_H_

#include "bpf/edit.h"
#include "bpf/xdp_frame.h"

static __always_inline bool ft_xdp_edit_vlans(struct xdp_md* xdp, const struct ft_step* step) {
  struct ft_frame frame = ft_xdp_frame(xdp);
  __u32* start = ft_at(&frame, 0, 2 * ETH_ALEN);
  if (!start) return false;
  const __u32 macs[3] = {start[0], start[1], start[2]};
  if (bpf_xdp_adjust_head(xdp, FT_VLAN_BYTES * (step->vlan_pops - step->vlan_pushes))) return false;

  frame = ft_xdp_frame(xdp);
  if (!(start = ft_at(&frame, 0, sizeof(macs)))) return false;
  __builtin_memcpy(start, macs, sizeof(macs));
  for (int i = 0; i < FT_MAX_VLANS && i < step->vlan_pushes; i++) {
    const __u32 depth = step->vlan_pushes - 1 - i;
    __be16* tag = ft_at(&frame, sizeof(macs) + FT_VLAN_BYTES * depth, FT_VLAN_BYTES);
    if (!tag) return false;
    tag[0] = ft_pushed_tpid(step->vlans[i]);
    tag[1] = ft_pushed_tci(step->vlans[i]);
  }
  return true;
}

static __always_inline bool ft_xdp_update_checksum(const struct ft_frame* frame,
                                                   const struct ft_headers* headers,
                                                   const struct ft_deltas* deltas) {
  const __u64 delta = deltas->pseudo_header + deltas->ports;
  const __u32 offset = ft_checksum_offset(headers);
  if (!delta || !offset) return true;
  __u16* checksum = ft_at(frame, offset, sizeof(*checksum));
  if (!checksum) return false;
  // To UDP, zero means that there is no checksum.
  const bool udp = headers->proto == IPPROTO_UDP;
  if (!udp || *checksum) {
    ft_update_checksum(checksum, delta);
    if (udp && !*checksum) *checksum = 0xffff;
  }
  return true;
}

static __always_inline bool ft_xdp_edit(struct xdp_md* xdp, const struct ft_step* step,
                                        const struct ft_headers* headers) {
  const struct ft_frame frame = ft_xdp_frame(xdp);
  struct ft_deltas deltas = {};
  return ft_edit_staged_tuple(&frame, step, headers, &deltas) &&
         ft_edit_headers(&frame, step, headers, &deltas) &&
         ft_xdp_update_checksum(&frame, headers, &deltas) &&
         (!(step->edits & FT_EDIT_VLAN) || ft_xdp_edit_vlans(xdp, step));
}

// For headers whose offsets are not constants.
__noinline int ft_xdp_edit_any(struct xdp_md* xdp, const struct ft_step* step,
                               const struct ft_headers* headers) {
  return step && headers && ft_xdp_edit(xdp, step, headers);
}

#endif  // FLOWTIER_BPF_XDP_EDIT_H_
