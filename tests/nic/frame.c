#include "frame.h"

#include <net/dsfield.h>
#include <net/flow_dissector.h>
#include <net/ip.h>
#include <net/ip6_checksum.h>
#include <net/ipv6.h>
#include <linux/icmp.h>
#include <linux/if_vlan.h>
#include <linux/sctp.h>
#include <linux/tcp.h>
#include <linux/udp.h>

enum { ARP_BYTES = 28, TCP_FLAG_BITS = 0x0fff };

// A first fragment has a transport header to edit, but no fragment shows one to the rules.
static void set_ports(struct frame_key* key, __be16 src, __be16 dst) {
  if (key->fragment) return;
  key->src_port = src;
  key->dst_port = dst;
}

static bool parse_tcp(struct frame* frame, struct frame_key* key, struct tcphdr* tcp,
                      size_t length) {
  // Whether a fragment's flags count is for the host to say.
  if (key->fragment) return false;
  if (length < sizeof(*tcp) || tcp->doff * 4 < sizeof(*tcp) || tcp->doff * 4 > length) return false;
  frame->tcp = tcp;
  key->tcp_flags = htons((ntohl(tcp_flag_word(tcp)) >> 16) & TCP_FLAG_BITS);
  set_ports(key, tcp->source, tcp->dest);
  return true;
}

static bool parse_udp(struct frame* frame, struct frame_key* key, struct udphdr* udp,
                      size_t length) {
  if (length < sizeof(*udp) || ntohs(udp->len) < sizeof(*udp)) return false;
  if (!key->fragment && ntohs(udp->len) > length) return false;
  frame->udp = udp;
  set_ports(key, udp->source, udp->dest);
  return true;
}

static bool parse_sctp(struct frame_key* key, const struct sctphdr* sctp, size_t length) {
  if (length < sizeof(*sctp)) return false;
  set_ports(key, sctp->source, sctp->dest);
  return true;
}

// Serves ICMPv6 too, whose header begins the same way.
static bool parse_icmp(struct frame_key* key, const struct icmphdr* icmp, size_t length) {
  if (length < sizeof(*icmp)) return false;
  if (key->fragment) return true;
  key->icmp_type = icmp->type;
  key->icmp_code = icmp->code;
  return true;
}

static bool parse_transport(struct frame* frame, struct frame_key* key, void* header,
                            size_t length) {
  switch (key->ip_proto) {
    case IPPROTO_TCP:
      return parse_tcp(frame, key, header, length);
    case IPPROTO_UDP:
      return parse_udp(frame, key, header, length);
    case IPPROTO_SCTP:
      return parse_sctp(key, header, length);
    case IPPROTO_ICMP:
      return !frame->ipv4 || parse_icmp(key, header, length);
    case IPPROTO_ICMPV6:
      if (!frame->ipv6) return true;
      frame->icmpv6 = header;
      return parse_icmp(key, header, length);
    default:
      return true;
  }
}

static bool parse_ipv4(struct frame* frame, struct frame_key* key, struct iphdr* ip, size_t room) {
  if (room < sizeof(*ip) || ip->version != 4) return false;
  const size_t header_length = ip->ihl * 4;
  const size_t length = ntohs(ip->tot_len);
  if (header_length < sizeof(*ip) || length < header_length || length > room) return false;

  frame->ipv4 = ip;
  key->ipv4_src = ip->saddr;
  key->ipv4_dst = ip->daddr;
  key->ip_proto = ip->protocol;
  key->ip_tos = ip->tos;
  key->ip_ttl = ip->ttl;
  if (ip->frag_off & htons(IP_OFFSET)) {
    key->fragment = FLOW_DIS_IS_FRAGMENT;
    return true;
  }
  if (ip->frag_off & htons(IP_MF)) key->fragment = FLOW_DIS_IS_FRAGMENT | FLOW_DIS_FIRST_FRAG;
  return parse_transport(frame, key, (u8*)ip + header_length, length - header_length);
}

static bool parse_ipv6(struct frame* frame, struct frame_key* key, struct ipv6hdr* ip,
                       size_t room) {
  if (room < sizeof(*ip) || ip->version != 6) return false;
  const size_t payload = ntohs(ip->payload_len);
  if (payload > room - sizeof(*ip)) return false;
  if (ip->nexthdr != NEXTHDR_NONE && ipv6_ext_hdr(ip->nexthdr)) return false;

  frame->ipv6 = ip;
  key->ipv6_src = ip->saddr;
  key->ipv6_dst = ip->daddr;
  key->ip_proto = ip->nexthdr;
  key->ip_tos = ipv6_get_dsfield(ip);
  key->ip_ttl = ip->hop_limit;
  return parse_transport(frame, key, ip + 1, payload);
}

bool frame_parse(struct frame* frame, struct frame_key* key) {
  const struct ethhdr* ethernet = (void*)frame->start;
  void* next = frame->start + ETH_HLEN;
  size_t room = frame->end - frame->start - ETH_HLEN;

  memcpy(key->eth_dst, ethernet->h_dest, ETH_ALEN);
  memcpy(key->eth_src, ethernet->h_source, ETH_ALEN);
  key->eth_type = ethernet->h_proto;
  for (; eth_type_vlan(key->eth_type); next += VLAN_HLEN, room -= VLAN_HLEN) {
    const struct vlan_hdr* tag = next;
    if (key->tag_count == KEY_MAX_TAGS || room < VLAN_HLEN) return false;
    key->tags[key->tag_count++] = (struct tag_key){
        .tpid = key->eth_type, .tci = tag->h_vlan_TCI, .next_type = tag->h_vlan_encapsulated_proto};
    key->eth_type = tag->h_vlan_encapsulated_proto;
  }

  switch (ntohs(key->eth_type)) {
    case ETH_P_IP:
      return parse_ipv4(frame, key, next, room);
    case ETH_P_IPV6:
      return parse_ipv6(frame, key, next, room);
    case ETH_P_ARP:
    case ETH_P_RARP:
      return room >= ARP_BYTES;
    default:
      return true;
  }
}

__sum16 frame_udp_checksum(const struct frame* frame) {
  const size_t length = ntohs(frame->udp->len);
  const __wsum sum = csum_partial(frame->udp, length, 0);
  if (frame->ipv4) {
    return csum_tcpudp_magic(frame->ipv4->saddr, frame->ipv4->daddr, length, IPPROTO_UDP, sum);
  }
  return csum_ipv6_magic(&frame->ipv6->saddr, &frame->ipv6->daddr, length, IPPROTO_UDP, sum);
}
