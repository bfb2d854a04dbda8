// From a packet's key to its tuple, and back.

#ifndef FLOWTIER_BPF_SHARED_PACKET_H_
#define FLOWTIER_BPF_SHARED_PACKET_H_

#include "bpf/shared/context.h"

// NOLINTBEGIN(modernize-*,performance-enum-size): this is also C.

enum { FT_IPV4 = 0x0800, FT_IPV6 = 0x86dd };

// The role of an ICMP message. For a request or a reply, `request` is set to the request's type.
FT_INLINE enum ft_role ft_icmp_role(__u8 type, bool ipv6, __u8* request) {
  enum { FT_ECHO_REPLY = 0, FT_ECHO = 8, FT_TIMESTAMP = 13, FT_INFORMATION = 15, FT_ECHO6 = 128 };
  if (ipv6) {
    *request = FT_ECHO6;
    if (type >= 1 && type <= 4) return FT_ICMP_ERROR;
    return type == FT_ECHO6       ? FT_ICMP_REQUEST
           : type == FT_ECHO6 + 1 ? FT_ICMP_REPLY
                                  : FT_UNTRACKABLE;
  }
  if ((type >= 3 && type <= 5) || type == 11 || type == 12) return FT_ICMP_ERROR;
  *request = type;
  if (type == FT_ECHO || type == FT_TIMESTAMP || type == FT_INFORMATION) return FT_ICMP_REQUEST;
  *request = type == FT_ECHO_REPLY ? (int)FT_ECHO : type - 1;
  const bool reply =
      type == FT_ECHO_REPLY || type == FT_TIMESTAMP + 1 || type == FT_INFORMATION + 1;
  return reply ? FT_ICMP_REPLY : FT_UNTRACKABLE;
}

// The key's addresses and ports, or a mask's.
FT_INLINE void ft_copy_ends(const struct ft_key* key, bool ipv6, struct ft_tuple* tuple) {
  __builtin_memcpy(tuple->ports, &key->tp_src, sizeof(tuple->ports));
  if (!ipv6) {
    tuple->words[1] = key->words[3];
    for (int i = FT_HEAD_WORDS; i < FT_TUPLE_WORDS; i++) tuple->words[i] = 0;
    return;
  }
  for (int i = 0; i < 4; i++) {
    tuple->addresses[i][FT_SOURCE] = key->ipv6_words[FT_SOURCE][i];
    tuple->addresses[i][FT_DESTINATION] = key->ipv6_words[FT_DESTINATION][i];
  }
}

// Fills the tuple of an IP packet, in zone 0. `identifier` matters only for ICMP.
FT_INLINE enum ft_role ft_tuple_of(const struct ft_key* key, __be16 identifier,
                                   struct ft_tuple* tuple) {
  const bool ipv6 = key->eth_type == FT_SWAP16(FT_IPV6);
  tuple->zone = 0;
  tuple->protocol = key->ip_proto;
  tuple->ipv6 = ipv6;
  ft_copy_ends(key, ipv6, tuple);
  if (!ft_is_icmp(tuple)) return FT_ANY_PACKET;
  __u8 request = 0;
  const enum ft_role role = ft_icmp_role(FT_SWAP16(key->tp_src), ipv6, &request);
  const __be16 type = FT_SWAP16((__u16)request);
  tuple->ports[FT_SOURCE] = role == FT_ICMP_REPLY ? type : identifier;
  tuple->ports[FT_DESTINATION] = role == FT_ICMP_REPLY ? identifier : type;
  return key->tp_dst && role != FT_ICMP_ERROR ? FT_UNTRACKABLE : role;
}

// Gives a key the tuple's addresses, and its ports if they are real ones. It stores whole words, as
// ft_set_port does.
FT_INLINE void ft_show_tuple(const struct ft_tuple* tuple, struct ft_key* key) {
  struct ft_key shown;
  shown.words[4] = key->words[4];
  __builtin_memcpy(&shown.tp_src, tuple->ports, sizeof(tuple->ports));
  if (ft_has_ports(tuple->protocol)) key->words[4] = shown.words[4];
  if (!tuple->ipv6) {
    key->words[3] = tuple->words[1];
    return;
  }
  for (int i = 0; i < 4; i++) {
    key->ipv6_words[FT_SOURCE][i] = tuple->addresses[i][FT_SOURCE];
    key->ipv6_words[FT_DESTINATION][i] = tuple->addresses[i][FT_DESTINATION];
  }
}

// NOLINTEND(modernize-*,performance-enum-size)

#endif  // FLOWTIER_BPF_SHARED_PACKET_H_
