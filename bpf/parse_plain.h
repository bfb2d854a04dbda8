// A short cut through the parser for the commonest frames: unfragmented TCP or UDP, with no IP
// options or extension headers, and no tag but for one before IPv4. Every offset is a constant, and
// the key is stored a whole word at a time, so that the lookup's loads need not wait for narrower
// stores to reach the cache.

#ifndef FLOWTIER_BPF_PARSE_PLAIN_H_
#define FLOWTIER_BPF_PARSE_PLAIN_H_

#include "bpf/maps.h"
#include "bpf/parse.h"

enum {
  FT_PLAIN_L4 = ETH_HLEN + sizeof(struct iphdr),
  FT_UP_TO_TCP_WINDOW = 14,
  FT_PLAIN_VERSION_AND_LENGTH = 0x45,
};

// Returns the length of a TCP or UDP header, or zero. TCP's flags must be addressable.
static __always_inline __u32 ft_parse_plain_transport(const __u8* l4, __u8 proto,
                                                      __be16* tcp_flags) {
  *tcp_flags = 0;
  if (proto == IPPROTO_UDP) return 8;
  if (proto != IPPROTO_TCP || l4[12] < 0x50) return 0;
  *tcp_flags = *(const __be16*)(l4 + 12) & bpf_htons(0x0fff);
  return 4 * (l4[12] >> 4);
}

// The key's first three words.
static __always_inline void ft_key_ethernet(const __u8* data, __be16 in_port, __u16 type,
                                            __be16 vlan_tci, __be16 tcp_flags, struct ft_key* key) {
  key->words[0] = FT_JOIN(__u64, __u32, FT_JOIN(__u32, __u16, in_port, bpf_htons(type)),
                          FT_JOIN(__u32, __u16, vlan_tci, 0));
  key->words[1] = *(const __u64*)data;
  key->words[2] =
      FT_JOIN(__u64, __u32, *(const __u32*)(data + 8), FT_JOIN(__u32, __u16, tcp_flags, 0));
}

// Its fifth.
static __always_inline __u64 ft_transport_word(__u8 proto, __u8 tos, __u8 ttl, const __u8* l4) {
  const __u32 ip_fields =
      FT_JOIN(__u32, __u16, FT_JOIN(__u16, __u8, proto, tos), FT_JOIN(__u16, __u8, ttl, 0));
  return FT_JOIN(__u64, __u32, ip_fields, *(const __u32*)l4);
}

// If plain IPv4 begins at `l3` and is all there, gives the key that ft_parse would. Returns where
// the packet ends, or else zero.
static __always_inline __u32 ft_parse_plain_ipv4(const struct ft_frame* frame, __u32 l3,
                                                 __be16 in_port, __be16 vlan_tci,
                                                 struct ft_key* key) {
  const __u8* data = frame->data;
  const struct iphdr* ip = (const void*)(data + l3);
  const __u8* l4 = (const void*)(ip + 1);
  if (l4 + FT_UP_TO_TCP_WINDOW > frame->end) return 0;
  if (((const __be16*)ip)[-1] != bpf_htons(ETH_P_IP)) return 0;
  if (data[l3] != FT_PLAIN_VERSION_AND_LENGTH || ip->frag_off & bpf_htons(0x3fff)) return 0;

  const __u8 proto = ip->protocol;
  __be16 tcp_flags;
  const __u32 transport = ft_parse_plain_transport(l4, proto, &tcp_flags);
  const __u32 ip_end = l3 + bpf_ntohs(ip->tot_len);
  if (!transport || ip_end < l3 + sizeof(*ip) + transport || ip_end > (__u32)(frame->end - data))
    return 0;

  key->words[3] = *(const __u64*)&ip->saddr;
  key->words[4] = ft_transport_word(proto, ip->tos, ip->ttl, l4);
  ft_key_ethernet(data, in_port, ETH_P_IP, vlan_tci, tcp_flags, key);
  for (int i = FT_NARROW_WORDS; i < FT_KEY_WORDS; i++) key->words[i] = 0;
  return ip_end;
}

// A frame that is called plain is untagged IPv4. Its headers follow from its key.
static __always_inline bool ft_parse_plain(const struct ft_frame* frame, __be16 in_port,
                                           struct ft_key* key) {
  return ft_parse_plain_ipv4(frame, ETH_HLEN, in_port, 0, key);
}

// With an 802.1Q tag. It also gets as much of its headers as edits and stages need.
static __always_inline bool ft_parse_plain_tagged(const struct ft_frame* frame, __be16 in_port,
                                                  struct ft_key* key, struct ft_headers* headers) {
  enum { L3 = ETH_HLEN + 4 };
  const __be16* tag = ft_at(frame, 2 * ETH_ALEN, 4);
  if (!tag || tag[0] != bpf_htons(ETH_P_8021Q)) return false;
  const __u32 ip_end =
      ft_parse_plain_ipv4(frame, L3, in_port, tag[1] | bpf_htons(FT_VLAN_PRESENT), key);
  if (!ip_end) return false;
  *headers = (struct ft_headers){L3, L3 + sizeof(struct iphdr), .ip_end = ip_end,
                                 .proto = key->ip_proto, .tags = 1};
  return true;
}

// The same for untagged IPv6.
static __always_inline bool ft_parse_plain_ipv6(const struct ft_frame* frame, __be16 in_port,
                                                struct ft_key* key, struct ft_headers* headers) {
  enum { L4 = ETH_HLEN + sizeof(struct ipv6hdr) };
  const __u8* data = ft_at(frame, 0, L4 + 8);
  if (!data || *(const __be16*)(data + 2 * ETH_ALEN) != bpf_htons(ETH_P_IPV6)) return false;
  const struct ipv6hdr* ip = (const void*)(data + ETH_HLEN);
  const __u8 proto = ip->nexthdr;
  const __u8* l4 = data + L4;
  __be16 tcp_flags = 0;
  __u32 transport = 8;
  if (proto != IPPROTO_UDP) {
    const __u8* tcp = ft_at(frame, L4, FT_TCP_HEADER_BYTES);
    transport = tcp ? ft_parse_plain_transport(tcp, proto, &tcp_flags) : 0;
  }
  const __u32 ip_end = L4 + bpf_ntohs(ip->payload_len);
  if (!transport || ip_end < L4 + transport || ip_end > (__u32)(frame->end - data)) return false;

  for (int i = 0; i < 4; i++) key->words[FT_NARROW_WORDS + i] = ((const __u64*)&ip->saddr)[i];
  key->words[3] = FT_JOIN(__u64, __u32, *(const __be32*)ip & bpf_htonl(FT_IPV6_LABEL_MASK), 0);
  key->words[4] = ft_transport_word(proto, bpf_ntohs(*(const __be16*)ip) >> 4, ip->hop_limit, l4);
  ft_key_ethernet(data, in_port, ETH_P_IPV6, 0, tcp_flags, key);
  key->words[FT_KEY_WORDS - 1] = 0;
  *headers =
      (struct ft_headers){ETH_HLEN, L4, L4 + transport, ip_end, .ipv6 = true, .proto = proto};
  return true;
}

// As much as edits need.
static __always_inline struct ft_headers ft_plain_headers(const struct ft_key* key) {
  return (struct ft_headers){.l3 = ETH_HLEN, .l4 = FT_PLAIN_L4, .proto = key->ip_proto};
}

#endif  // FLOWTIER_BPF_PARSE_PLAIN_H_
