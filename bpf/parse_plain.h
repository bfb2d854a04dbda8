// A short cut through the parser for the commonest frame: untagged, unfragmented TCP or UDP over
// IPv4 without options. Every offset is a constant, and the key is stored a whole word at a time,
// so that the lookup's loads need not wait for narrower stores to reach the cache.

#ifndef FLOWTIER_BPF_PARSE_PLAIN_H_
#define FLOWTIER_BPF_PARSE_PLAIN_H_

#include "bpf/maps.h"
#include "bpf/parse.h"

enum {
  FT_PLAIN_L4 = ETH_HLEN + sizeof(struct iphdr),
  FT_PLAIN_BYTES = FT_PLAIN_L4 + 14,  // Up to and with TCP's flags.
  FT_PLAIN_VERSION_AND_LENGTH = 0x45,
};

// If the frame is plain and its IP packet is all there, gives the key that ft_parse would.
static __always_inline bool ft_parse_plain(const struct ft_frame* frame, __be16 in_port,
                                           struct ft_key* key) {
  const __u8* data = frame->data;
  if (data + FT_PLAIN_BYTES > frame->end) return false;
  const struct iphdr* ip = (const void*)(data + ETH_HLEN);
  const __u8* l4 = data + FT_PLAIN_L4;
  if (*(const __be16*)(data + 2 * ETH_ALEN) != bpf_htons(ETH_P_IP)) return false;
  if (data[ETH_HLEN] != FT_PLAIN_VERSION_AND_LENGTH) return false;
  if (ip->frag_off & bpf_htons(0x3fff)) return false;

  const __u8 proto = ip->protocol;
  __u32 payload = FT_PLAIN_L4 + 8;
  __be16 tcp_flags = 0;
  if (proto != IPPROTO_UDP) {
    if (proto != IPPROTO_TCP || l4[12] < 0x50) return false;
    payload = FT_PLAIN_L4 + 4 * (l4[12] >> 4);
    tcp_flags = *(const __be16*)(l4 + 12) & bpf_htons(0x0fff);
  }
  const __u32 ip_end = ETH_HLEN + bpf_ntohs(ip->tot_len);
  if (ip_end < payload || ip_end > (__u32)(frame->end - data)) return false;

  const __u32 type_and_port = FT_JOIN(__u32, __u16, in_port, bpf_htons(ETH_P_IP));
  const __u32 ip_fields =
      FT_JOIN(__u32, __u16, FT_JOIN(__u16, __u8, proto, ip->tos), FT_JOIN(__u16, __u8, ip->ttl, 0));
  key->words[0] = FT_JOIN(__u64, __u32, type_and_port, 0);
  key->words[1] = *(const __u64*)data;
  key->words[2] =
      FT_JOIN(__u64, __u32, *(const __u32*)(data + 8), FT_JOIN(__u32, __u16, tcp_flags, 0));
  key->words[3] = *(const __u64*)&ip->saddr;
  key->words[4] = FT_JOIN(__u64, __u32, ip_fields, *(const __u32*)l4);
  barrier_var(key->words[2]);  // Or the compiler keeps their parts, and runs out of stack.
  barrier_var(key->words[4]);
  for (int i = FT_NARROW_WORDS; i < FT_KEY_WORDS; i++) key->words[i] = 0;
  return true;
}

// As much as edits need.
static __always_inline struct ft_headers ft_plain_headers(const struct ft_key* key) {
  return (struct ft_headers){.l3 = ETH_HLEN, .l4 = FT_PLAIN_L4, .proto = key->ip_proto};
}

#endif  // FLOWTIER_BPF_PARSE_PLAIN_H_
