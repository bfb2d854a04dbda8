// What a buffer at the tc hook amounts to on the wire, where it may be many packets (GSO).

#ifndef FLOWTIER_BPF_SEGMENTS_H_
#define FLOWTIER_BPF_SEGMENTS_H_

#include "bpf/parse.h"
#include "bpf/ports.h"
#include "bpf/steps.h"

enum { FT_VXLAN_PORT = 4789, FT_LINUX_VXLAN_PORT = 8472, FT_GENEVE_PORT = 6081 };

// A container or guest may run a tunnel of its own, and leave the inner packets' segmentation and
// checksums for later. A program cannot see that it has, except by the port.
static __always_inline bool ft_is_tunnel(const struct ft_key* key) {
  return key->ip_proto == IPPROTO_UDP && (key->tp_dst == bpf_htons(FT_VXLAN_PORT) ||
                                          key->tp_dst == bpf_htons(FT_LINUX_VXLAN_PORT) ||
                                          key->tp_dst == bpf_htons(FT_GENEVE_PORT));
}

// Where the inner TCP payload starts, given the tunnel header's offset and its kind: FT_VXLAN,
// FT_GENEVE or FT_GRE. Zero if it is not plain TCP in Ethernet.
__noinline int ft_inner_payload(struct __sk_buff* skb, __u32 offset, int kind) {
  enum { GRE_CHECKSUM = 0x80, GRE_KEY = 0x20 };
  __u8 bytes[14];
  if (bpf_skb_load_bytes(skb, offset, bytes, 4)) return 0;
  if (kind == FT_GRE) {
    if (bytes[0] & ~(GRE_CHECKSUM | GRE_KEY) || (bytes[2] << 8 | bytes[3]) != ETH_P_TEB) return 0;
    offset += 4 + (bytes[0] & GRE_CHECKSUM ? 4 : 0) + (bytes[0] & GRE_KEY ? 4 : 0);
  } else {
    offset += 8 + (kind == FT_GENEVE ? 4 * (bytes[0] & 0x3f) : 0);
  }
  offset += ETH_HLEN;
  if (bpf_skb_load_bytes(skb, offset - 2, bytes, 12))
    return 0;  // The type, and the IP header's start.
  const __u16 type = bytes[0] << 8 | bytes[1];
  if (type == ETH_P_IP && bytes[2 + 9] == IPPROTO_TCP) {
    offset += 4 * (bytes[2] & 0xf);
  } else if (type == ETH_P_IPV6 && bytes[2 + 6] == IPPROTO_TCP) {
    offset += sizeof(struct ipv6hdr);
  } else {
    return 0;
  }
  return bpf_skb_load_bytes(skb, offset, bytes, 14) ? 0 : offset + 4 * (bytes[12] >> 4);
}

// False if it takes cutting the buffer apart to know.
static __always_inline bool ft_measure(struct __sk_buff* skb, const struct ft_key* key,
                                       const struct ft_headers* headers, struct ft_wire* wire) {
  const __u32 tag_beside = skb->vlan_present ? FT_VLAN_BYTES : 0;
  const __u32 outer_tag = headers->tags ? FT_VLAN_BYTES : 0;
  const __u32 length = skb->len + tag_beside;
  const __u32 segment = skb->gso_size;
  *wire = (struct ft_wire){1, length, length - outer_tag, bpf_ntohs(key->in_port)};
  if (!segment) return true;

  __u32 header = headers->payload;
  if (ft_is_tunnel(key)) {
    const bool geneve = key->tp_dst == bpf_htons(FT_GENEVE_PORT);
    header = ft_inner_payload(skb, header, geneve ? FT_GENEVE : FT_VXLAN);
  } else if (key->ip_proto == IPPROTO_GRE) {
    header = ft_inner_payload(skb, header, FT_GRE);
  }
  if (!header) return false;
  header += tag_beside;
  if (length <= header + segment) return true;
  wire->packets = (length - header + segment - 1) / segment;
  wire->bytes += (wire->packets - 1) * header;
  wire->longest = header + segment - outer_tag;
  // A tap's guest does not say how many segments there are. Any other count reveals more headers.
  return !skb->gso_segs || skb->gso_segs == wire->packets;
}

static __always_inline bool ft_takes_segment(const struct ft_step* step, struct ft_walk* walk) {
  return step->target != FT_TARGET_PORT ||
         ft_refuse_output(ft_port_at(step->port), walk->number + step->growth) != FT_DROP_TOO_BIG;
}
FT_STEP_WALK(ft_find_small_output, struct ft_walk, ft_takes_segment)

// Whether every output can take the buffer's full segments. If not, it may still take the last.
__noinline int ft_segments_fit(__u32 index, __u32 longest) {
  struct ft_walk walk = {index, longest};
  ft_find_small_output(&walk);
  return !walk.index;
}

#endif  // FLOWTIER_BPF_SEGMENTS_H_
