// Reads a packet at a tracepoint: its fields, and a mark that NAT and VXLAN leave alone.

#ifndef FLOWTIER_TOOLS_HOPS_PACKET_READER_H_
#define FLOWTIER_TOOLS_HOPS_PACKET_READER_H_

#include <stdbool.h>
#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "tools/hops/layout.h"

enum { VXLAN_PORT = 4789, LINUX_VXLAN_PORT = 8472, VXLAN_HAS_KEY = 0x08, MOST_EXTENSIONS = 4 };

// Kernel addresses, within the part of a buffer that is in one piece.
struct cursor {
  __u64 at;
  __u64 end;
  __be16 type;  // Of what is there.
};

static __always_inline bool peek(const struct cursor* cursor, void* to, __u32 bytes) {
  return cursor->at + bytes <= cursor->end && !bpf_probe_read_kernel(to, bytes, (void*)cursor->at);
}

static __always_inline bool read_ethernet(struct cursor* cursor, struct ft_key* key) {
  struct ethhdr ethernet;
  if (!peek(cursor, &ethernet, sizeof(ethernet))) return false;
  __builtin_memcpy(key->eth_dst, &ethernet, 2 * ETH_ALEN);
  cursor->at += sizeof(ethernet);
  cursor->type = ethernet.h_proto;
  return true;
}

static __always_inline bool read_ipv4(struct cursor* cursor, struct ft_key* key, __u64* mark) {
  struct iphdr ip;
  if (!peek(cursor, &ip, sizeof(ip)) || ip.version != 4) return false;
  key->ipv4_src = ip.saddr;
  key->ipv4_dst = ip.daddr;
  key->ip_proto = ip.protocol;
  key->ip_tos = ip.tos;
  key->ip_ttl = ip.ttl;
  const __u16 fragment = bpf_ntohs(ip.frag_off);
  key->ip_frag = fragment & 0x1fff ? FT_FRAG_ANY | FT_FRAG_LATER : fragment >> 13 & FT_FRAG_ANY;
  *mark = (fragment & 0x1fff) << 16 | ip.id;
  cursor->at += 4 * ip.ihl;
  return true;
}

static __always_inline bool read_ipv6(struct cursor* cursor, struct ft_key* key, __u64* mark) {
  struct ipv6hdr ip;
  if (!peek(cursor, &ip, sizeof(ip)) || ip.version != 6) return false;
  __builtin_memcpy(key->ipv6_src, &ip.saddr, sizeof(ip.saddr));
  __builtin_memcpy(key->ipv6_dst, &ip.daddr, sizeof(ip.daddr));
  key->ip_proto = ip.nexthdr;
  key->ip_tos = ip.priority << 4 | ip.flow_lbl[0] >> 4;
  key->ip_ttl = ip.hop_limit;
  key->ipv6_label = bpf_htonl((ip.flow_lbl[0] & 0xf) << 16 | ip.flow_lbl[1] << 8 | ip.flow_lbl[2]);
  *mark = 0;
  cursor->at += sizeof(ip);
  for (int i = 0; i < MOST_EXTENSIONS && !(key->ip_frag & FT_FRAG_LATER); i++) {
    const __u8 proto = key->ip_proto;
    const bool fragment = proto == IPPROTO_FRAGMENT;
    if (!fragment && proto != IPPROTO_HOPOPTS && proto != IPPROTO_ROUTING &&
        proto != IPPROTO_DSTOPTS) {
      break;
    }
    __u8 header[4];
    if (!peek(cursor, header, sizeof(header))) return false;
    const __u16 offset = (header[2] << 8 | header[3]) >> 3;
    if (fragment) key->ip_frag = offset ? FT_FRAG_ANY | FT_FRAG_LATER : FT_FRAG_ANY;
    if (fragment) *mark |= (__u64)offset << 20;
    key->ip_proto = header[0];
    cursor->at += 8 + (fragment ? 0 : 8 * header[1]);
  }
  return true;
}

// NAT may change ports, ICMP's identifier and checksums, so none of those is in the mark.
static __always_inline void read_transport(struct cursor* cursor, struct ft_key* key, __u64* mark) {
  __be16 header[7];
  if (key->ip_frag & FT_FRAG_LATER || !peek(cursor, header, 8)) return;
  __u64 more = 0;
  if (key->ip_proto == IPPROTO_ICMP || key->ip_proto == IPPROTO_ICMPV6) {
    key->tp_src = bpf_htons(bpf_ntohs(header[0]) >> 8);
    key->tp_dst = header[0] & bpf_htons(0xff);
    more = (__u32)header[0] << 16 | header[3];
  } else if (key->ip_proto == IPPROTO_UDP) {
    key->tp_src = header[0];
    key->tp_dst = header[1];
    more = header[2];
    cursor->at += 8;
  } else if (key->ip_proto == IPPROTO_TCP && peek(cursor, header, sizeof(header))) {
    key->tp_src = header[0];
    key->tp_dst = header[1];
    key->tcp_flags = header[6] & bpf_htons(0x0fff);
    __builtin_memcpy(&more, header + 2, sizeof(more));
  }
  *mark = ft_mix(ft_mix(key->ip_proto, *mark), more);
}

// False unless it is IP. After UDP, the cursor is left at the payload.
__noinline int read_packet(struct cursor* cursor, struct ft_key* key, __u64* mark) {
  if (!cursor || !key || !mark) return false;
  for (int i = 0; i < FT_MAX_VLANS; i++) {
    if (cursor->type != bpf_htons(ETH_P_8021Q) && cursor->type != bpf_htons(ETH_P_8021AD)) break;
    __be16 tag[2];
    if (!peek(cursor, tag, sizeof(tag))) return false;
    cursor->at += sizeof(tag);
    cursor->type = tag[1];
    if (!key->vlan_tci[0]) key->vlan_tci[0] = tag[0] | bpf_htons(FT_VLAN_PRESENT);
  }
  key->eth_type = cursor->type;
  const bool is_ip = cursor->type == bpf_htons(ETH_P_IP)
                         ? read_ipv4(cursor, key, mark)
                         : cursor->type == bpf_htons(ETH_P_IPV6) && read_ipv6(cursor, key, mark);
  if (is_ip) read_transport(cursor, key, mark);
  return is_ip;
}

// Fills in the event's keys, and gives the innermost packet's mark.
static __always_inline bool read_keys(struct cursor* cursor, struct ft_hop_event* event,
                                      __u64* mark) {
  if (!read_packet(cursor, &event->outer, mark)) return false;
  const __be16 port = event->outer.tp_dst;
  __u8 vxlan[8];
  if (event->outer.ip_proto == IPPROTO_UDP &&
      (port == bpf_htons(VXLAN_PORT) || port == bpf_htons(LINUX_VXLAN_PORT)) &&
      peek(cursor, vxlan, sizeof(vxlan)) && vxlan[0] & VXLAN_HAS_KEY) {
    cursor->at += sizeof(vxlan);
    event->in_vxlan =
        read_ethernet(cursor, &event->inner) && read_packet(cursor, &event->inner, mark);
  }
  if (!event->in_vxlan) event->inner = event->outer;
  return true;
}

#endif  // FLOWTIER_TOOLS_HOPS_PACKET_READER_H_
