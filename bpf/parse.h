// The parser. For a frame that it accepts, it gives the same key as datapath/packet/packet.cc. It
// refuses malformed and exotic frames, which thereby all go to userspace and have one meaning.

#ifndef FLOWTIER_BPF_PARSE_H_
#define FLOWTIER_BPF_PARSE_H_

#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/ipv6.h>

#include "bpf/maps.h"

enum {
  FT_MAX_EXTENSIONS = 4,  // IPv6 extension headers.
  FT_MAX_OFFSET = 0x3fff,
};

// The part of a frame that a program can address.
struct ft_frame {
  __u8* data;
  __u8* end;
  __u32 copied;  // For a copy in a map, the most that it may have. A constant.
};

// Null unless all the bytes are there. The barriers keep the compiler from rearranging the checks
// into a form that the verifier cannot follow.
static __always_inline void* ft_at(const struct ft_frame* frame, __u64 offset, __u32 bytes) {
  if (!__builtin_constant_p(offset)) {
    FT_HIDE(offset);
    if (offset > (frame->copied ?: FT_MAX_OFFSET)) return 0;
  }
  __u8* at = frame->data + offset;
  FT_HIDE(at);
  __builtin_assume(at);
  return at + bytes <= frame->end ? at : 0;
}

static __always_inline bool ft_is_vlan(__be16 type) {
  return type == bpf_htons(ETH_P_8021Q) || type == bpf_htons(ETH_P_8021AD);
}

static __always_inline void ft_key_vlan(struct ft_key* key, int slot, __be16 tpid, __be16 tci) {
  key->vlan_tci[slot] = tci | bpf_htons(FT_VLAN_PRESENT);
  key->vlan_8021ad[slot] = tpid == bpf_htons(ETH_P_8021AD);
}

static __always_inline bool ft_parse_transport(const struct ft_frame* frame, __u32 offset,
                                               __u32 length, struct ft_key* key,
                                               struct ft_headers* headers) {
  const __u8 proto = headers->proto = key->ip_proto;
  const bool icmp = proto == (headers->ipv6 ? IPPROTO_ICMPV6 : IPPROTO_ICMP);
  const __u8* l4;
  if (key->ip_frag & FT_FRAG_LATER) return true;

  if (proto == IPPROTO_TCP) {
    if (!(l4 = ft_at(frame, offset, 20))) return false;
    const __u32 header_length = 4 * (l4[12] >> 4);
    if (header_length < 20 || header_length > length) return false;
    key->tcp_flags = *(const __be16*)(l4 + 12) & bpf_htons(0x0fff);
    headers->payload = offset + header_length;
  } else if (proto == IPPROTO_UDP || proto == IPPROTO_SCTP || icmp) {
    if (length < (proto == IPPROTO_SCTP ? 12 : 8) || !(l4 = ft_at(frame, offset, 8))) return false;
    if (proto == IPPROTO_UDP) headers->payload = offset + 8;
  } else {
    if (proto == IPPROTO_GRE) headers->payload = offset;
    return true;
  }

  headers->l4 = offset;
  key->tp_src = icmp ? bpf_htons(l4[0]) : *(const __be16*)l4;
  key->tp_dst = icmp ? bpf_htons(l4[1]) : *(const __be16*)(l4 + 2);
  return true;
}

static __always_inline bool ft_parse_ipv4(const struct ft_frame* frame, __u32 offset,
                                          struct ft_key* key, struct ft_headers* headers) {
  const struct iphdr* ip = ft_at(frame, offset, sizeof(*ip));
  if (!ip) return false;
  const __u32 header_length = 4 * ip->ihl;
  const __u32 total_length = bpf_ntohs(ip->tot_len);
  if (header_length < sizeof(*ip) || total_length < header_length) return false;

  headers->l3 = offset;
  headers->ip_end = offset + total_length;
  key->ipv4_src = ip->saddr;
  key->ipv4_dst = ip->daddr;
  key->ip_proto = ip->protocol;
  key->ip_tos = ip->tos;
  key->ip_ttl = ip->ttl;
  if (ip->frag_off & bpf_htons(0x3fff)) {
    const __u32 start = 8 * (bpf_ntohs(ip->frag_off) & 0x1fff);
    if (start && start < ft_least_ipv4_offset(ip->protocol)) return false;
    key->ip_frag = start ? FT_FRAG_ANY | FT_FRAG_LATER : FT_FRAG_ANY;
  }
  return ft_parse_transport(frame, offset + header_length, total_length - header_length, key,
                            headers);
}

static __always_inline bool ft_is_extension(__u8 proto) {
  return proto == IPPROTO_HOPOPTS || proto == IPPROTO_ROUTING || proto == IPPROTO_DSTOPTS ||
         proto == IPPROTO_AH || proto == IPPROTO_FRAGMENT;
}

static __always_inline bool ft_parse_ipv6(const struct ft_frame* frame, __u32 offset,
                                          struct ft_key* key, struct ft_headers* headers) {
  const struct ipv6hdr* ip = ft_at(frame, offset, sizeof(*ip));
  if (!ip) return false;
  const __u32 end = offset + sizeof(*ip) + bpf_ntohs(ip->payload_len);

  headers->l3 = offset;
  headers->ip_end = end;
  headers->ipv6 = true;
  __builtin_memcpy(key->ipv6_src, &ip->saddr, sizeof(key->ipv6_src));
  __builtin_memcpy(key->ipv6_dst, &ip->daddr, sizeof(key->ipv6_dst));
  key->ip_tos = bpf_ntohs(*(const __be16*)ip) >> 4;
  key->ipv6_label = *(const __be32*)ip & bpf_htonl(FT_IPV6_LABEL_MASK);
  key->ip_ttl = ip->hop_limit;

  __u8 proto = ip->nexthdr;
  headers->extended = ft_is_extension(proto);
  offset += sizeof(*ip);
  __u32 fragment_data = 0;  // Where it starts.
  // As a loop, clang may lay it out so that it is entered midway, which Linux 6.1 refuses.
#pragma unroll
  for (int i = 0; i < FT_MAX_EXTENSIONS; i++) {
    if (!ft_is_extension(proto)) break;
    const __u8* extension = ft_at(frame, offset, 8);
    if (!extension) return false;
    __u32 length = 8 * (extension[1] + 1);
    if (proto == IPPROTO_FRAGMENT) {
      const __be16 fragment = *(const __be16*)(extension + 2);
      const __u32 start = bpf_ntohs(fragment) & 0xfff8;
      if (start) {
        key->ip_frag = FT_FRAG_ANY | FT_FRAG_LATER;
        key->ip_proto = IPPROTO_FRAGMENT;
        return offset + 8 <= end && start >= FT_LEAST_IPV6_OFFSET;
      }
      if (fragment) key->ip_frag = FT_FRAG_ANY;
      length = 8;
      fragment_data = (offset + length) | ft_opaque_zero;
    } else if (proto == IPPROTO_AH) {
      length = 4 * (extension[1] + 2);
    } else if (proto == IPPROTO_ROUTING && extension[3]) {
      headers->source_routed = true;
    }
    offset = (offset + length) | ft_opaque_zero;
    if (offset > end) return false;
    proto = extension[0];
  }
  if (key->ip_frag && offset - fragment_data > FT_MAX_FRAGMENT_EXTENSIONS) return false;
  key->ip_proto = proto;
  return !ft_is_extension(proto) && ft_parse_transport(frame, offset, end - offset, key, headers);
}

static __always_inline bool ft_parse_arp(const struct ft_frame* frame, __u32 offset,
                                         struct ft_key* key) {
  const __be16* arp = ft_at(frame, offset, 28);
  if (!arp || arp[0] != bpf_htons(1) || arp[1] != bpf_htons(ETH_P_IP)) return false;
  if (arp[2] != bpf_htons(ETH_ALEN << 8 | 4) || bpf_ntohs(arp[3]) > 0xff) return false;
  key->ip_proto = bpf_ntohs(arp[3]);
  __builtin_memcpy(key->ipv6_src, arp + 4, ETH_ALEN);
  __builtin_memcpy(&key->ipv4_src, arp + 7, 4);
  __builtin_memcpy(key->ipv6_dst, arp + 9, ETH_ALEN);
  __builtin_memcpy(&key->ipv4_dst, arp + 12, 4);
  return true;
}

// `key` and `headers` start as zero, but for the port and a tag that tc holds beside the frame.
static __always_inline bool ft_parse(const struct ft_frame* frame, struct ft_key* key,
                                     struct ft_headers* headers) {
  const __u32* ethernet = ft_at(frame, 0, ETH_HLEN);
  if (!ethernet) return false;
  __u32* macs = (__u32*)key->eth_dst;
  for (int i = 0; i < 3; i++) macs[i] = ethernet[i];

  __be16 type = *(const __be16*)(ethernet + 3);
  __u32 offset = ETH_HLEN;
  for (int slot = 0; slot < FT_MAX_VLANS; slot++) {
    if (slot < headers->tags) continue;
    if (!ft_is_vlan(type)) break;
    const __be16* tag = ft_at(frame, offset, 6);
    if (!tag) return false;
    ft_key_vlan(key, slot, type, tag[0]);
    headers->tags = slot + 1;
    type = tag[1];
    offset += 4;
  }

  key->eth_type = type;
  if (type == bpf_htons(ETH_P_IP)) return ft_parse_ipv4(frame, offset, key, headers);
  if (type == bpf_htons(ETH_P_IPV6)) return ft_parse_ipv6(frame, offset, key, headers);
  if (type == bpf_htons(ETH_P_ARP) || type == bpf_htons(ETH_P_RARP)) {
    return ft_parse_arp(frame, offset, key);
  }
  if (bpf_ntohs(type) >= ETH_P_802_3_MIN) return true;
  key->eth_type = bpf_htons(FT_ETH_TYPE_NONE);
  const __u8* llc = ft_at(frame, offset, 1);
  return llc && *llc != 0xaa;  // SNAP may hide an Ethernet type.
}

#endif  // FLOWTIER_BPF_PARSE_H_
