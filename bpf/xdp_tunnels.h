// VXLAN and Geneve at the XDP hook, where no tunnel device can help. It leaves all that is out of
// the ordinary to one.

#ifndef FLOWTIER_BPF_XDP_TUNNELS_H_
#define FLOWTIER_BPF_XDP_TUNNELS_H_

#include "bpf/outer_headers.h"
#include "bpf/xdp_frame.h"

// The ones' complement sum of part of the frame. With no such bytes, zero.
__noinline int ft_xdp_sum(struct xdp_md* xdp, __u32 offset, __u32 bytes) {
  const struct ft_frame frame = ft_xdp_frame(xdp);
  __u32 sum = 0;
  void* at;
  // The helper takes a constant size, of at most 512.
#pragma nounroll
  for (int i = 0; i <= FT_MAX_MTU / 512 && bytes >= 512; i++) {
    if (!(at = ft_at(&frame, offset, 512))) return 0;
    sum = bpf_csum_diff(0, 0, at, 512, sum);
    offset = (offset + 512) | ft_opaque_zero;
    bytes = (bytes - 512) | ft_opaque_zero;
  }
#pragma unroll
  for (__u32 size = 256; size >= 4; size /= 2) {
    if (!(bytes & size)) continue;
    if (!(at = ft_at(&frame, offset, size))) return 0;
    sum = bpf_csum_diff(0, 0, at, size, sum);
    offset = (offset + size) | ft_opaque_zero;
  }
  __u64 total = sum;
  if (bytes & 2 && (at = ft_at(&frame, offset, 2))) total += *(__u16*)at;
  if (bytes & 1 && (at = ft_at(&frame, offset + (bytes & 2), 1)))
    total += bpf_htons(*(__u8*)at << 8);
  return ft_fold(total);
}

// Of the pseudo-header and a datagram. The addresses lie just before it.
static __always_inline __u16 ft_udp_sum(struct xdp_md* xdp, bool ipv6, __u16 udp_length) {
  const __u32 addresses = ipv6 ? 32 : 8;
  const __u32 sum = ft_xdp_sum(xdp, ETH_HLEN + (ipv6 ? 8 : 12), addresses + udp_length);
  return ft_fold((__u64)sum + bpf_htons(IPPROTO_UDP) + bpf_htons(udp_length));
}

// Returns the frame's start, or null.
static __always_inline __u16* ft_prepend(struct xdp_md* xdp, const __u64* headers, __u32 bytes) {
  if (bpf_xdp_adjust_head(xdp, -bytes)) return 0;
  const struct ft_frame frame = ft_xdp_frame(xdp);
  __u16* start = ft_at(&frame, 0, bytes);
  if (!start) return 0;
#pragma unroll
  for (__u32 i = 0; i < bytes / 8; i++) ((__u64*)start)[i] = headers[i];
#pragma unroll
  for (__u32 i = bytes / 8 * 4; i < bytes / 2; i++) start[i] = ((const __u16*)headers)[i];
  return start;
}

static __always_inline __u16* ft_prepend_outer(struct xdp_md* xdp, const struct ft_encap* encap,
                                               __u32 bytes) {
  return encap->tunnel.option ? ft_prepend(xdp, encap->headers, bytes + FT_GENEVE_OPTION_BYTES)
                              : ft_prepend(xdp, encap->headers, bytes);
}

// For a frame in one buffer. Returns the verdict.
__noinline int ft_xdp_encapsulate(struct xdp_md* xdp, __u32 port_id, __u32 index) {
  if (ft_is_captured(ft_port_at(port_id))) ft_capture_xdp(xdp, port_id, FT_OUT);
  const struct ft_encap* encap = ft_element(&steps, index);
  const struct ft_counters* counted = ft_element(&counters, 0);
  if (!encap || !counted) return XDP_DROP;
  struct ft_frame frame = ft_xdp_frame(xdp);
  const __u16 udp_length = frame.end - frame.data + FT_UDP_AND_TUNNEL +
                           (encap->tunnel.option ? FT_GENEVE_OPTION_BYTES : 0);
  __u8 ecn = 0;
  const __be16 source_port = ft_tunnel_entropy(&frame, &ecn);

  __u16* start;
  if (encap->ipv6) {
    if (!(start = ft_prepend_outer(xdp, encap, FT_VXLAN_OVER_IPV6))) goto failed;
    struct ipv6hdr* ip = (void*)start + ETH_HLEN;
    ip->flow_lbl[0] = ecn << 4;
    __u16* udp = (void*)(ip + 1);
    udp[0] = source_port;
    udp[2] = ip->payload_len = bpf_htons(udp_length);
    const __u16 checksum = ~ft_udp_sum(xdp, true, udp_length);
    udp[3] = checksum ?: 0xffff;
  } else {
    if (!(start = ft_prepend_outer(xdp, encap, FT_VXLAN_OVER_IPV4))) goto failed;
    ft_finish_outer_ipv4((void*)start + ETH_HLEN, udp_length, source_port, ecn,
                         counted->values[FT_COUNT_XDP]);
  }
  return ft_xdp_send(xdp, encap->underlay, 0);

failed:
  return ft_xdp_drop(FT_DROP_EDIT_FAILED);
}

// As ft_read_options, for those at this offset.
__noinline int ft_xdp_get_option(struct xdp_md* xdp, __u32 offset, __u32 words, __u32 port_id,
                                 __be32* data) {
  return FT_LOAD_OPTIONS(bpf_xdp_load_bytes, xdp, offset, words) &&
         ft_read_options(words, ft_port_at(port_id)->geneve_option, data);
}

// If the host would give the frame to a tunnel port, returns that in the high half and the outer
// headers' length in the low, and sets the key's last word. Otherwise zero.
__noinline int ft_xdp_read_tunnel(struct xdp_md* xdp, __u32 port_id, struct ft_key* key) {
  const struct ft_frame frame = ft_xdp_frame(xdp);
  const __u32 length = frame.end - frame.data;
  struct ft_tunnel tunnel = {};
  const struct ft_outer outer = ft_read_outer(&frame, length, port_id, &tunnel);
  if (!key || !outer.port_id) return 0;
  const __u16 udp_length = length - outer.bytes + FT_UDP_AND_TUNNEL;
  if (outer.has_checksum &&
      ft_udp_sum(xdp, outer.bytes == FT_VXLAN_OVER_IPV6, udp_length) != 0xffff)
    return 0;
  if (outer.option_words &&
      !ft_xdp_get_option(xdp, outer.bytes, outer.option_words, outer.port_id, &tunnel.option))
    return 0;
  key->words[FT_KEY_WORDS - 1] = ft_tunnel_word(&tunnel, ft_port_at(outer.port_id));
  return outer.port_id << 16 | (outer.bytes + 4 * outer.option_words);
}

#endif  // FLOWTIER_BPF_XDP_TUNNELS_H_
