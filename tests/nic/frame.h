// A frame inside the NIC, and the parser that finds its headers.

#ifndef FLOWTIER_TESTS_NIC_FRAME_H_
#define FLOWTIER_TESTS_NIC_FRAME_H_

#include <linux/if_ether.h>
#include <linux/in6.h>
#include <linux/types.h>

enum { KEY_MAX_TAGS = 2, TUNNEL_HEADER_BYTES = 8 };

enum tunnel_type { TUNNEL_TYPE_NONE, TUNNEL_TYPE_VXLAN, TUNNEL_TYPE_GENEVE };

struct tag_key {
  __be16 tpid;
  __be16 tci;
  __be16 next_type;
};

// A tunnel's outer headers.
struct tunnel_key {
  u8 type;
  u8 ip_version;
  u8 tos;
  u8 ttl;
  __be16 src_port;
  __be16 dst_port;
  __be32 id;
  __be32 ipv4_src;
  __be32 ipv4_dst;
  struct in6_addr ipv6_src;
  struct in6_addr ipv6_dst;
};

// What rules match on. Fields that a frame lacks are zero.
struct frame_key {
  u8 eth_dst[ETH_ALEN];
  u8 eth_src[ETH_ALEN];
  struct tag_key tags[KEY_MAX_TAGS];
  __be16 eth_type;  // After the tags.
  u8 tag_count;
  u8 fragment;  // FLOW_DIS_IS_FRAGMENT and FLOW_DIS_FIRST_FRAG.
  __be32 ipv4_src;
  __be32 ipv4_dst;
  struct in6_addr ipv6_src;
  struct in6_addr ipv6_dst;
  u8 ip_proto;
  u8 ip_tos;
  u8 ip_ttl;
  u8 icmp_type;
  u8 icmp_code;
  __be16 src_port;
  __be16 dst_port;
  __be16 tcp_flags;
  struct tunnel_key tunnel;  // That the frame came in.
};

// Tags come and go by moving `start`, so the other pointers stay valid through every edit.
struct frame {
  u8* start;
  u8* end;
  // Null where the frame has no such header.
  struct iphdr* ipv4;
  struct ipv6hdr* ipv6;
  struct tcphdr* tcp;
  struct udphdr* udp;
  struct icmp6hdr* icmpv6;
};

// Finds the headers between `start` and `end`; everything else in both arguments starts as zero.
// Returns false for a frame that the NIC leaves to the host.
bool frame_parse(struct frame* frame, struct frame_key* key);

// Of a whole UDP datagram, with its checksum field as it is. Zero if that is right.
__sum16 frame_udp_checksum(const struct frame* frame);

#endif  // FLOWTIER_TESTS_NIC_FRAME_H_
