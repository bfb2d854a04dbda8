#include "edit.h"

#include <net/checksum.h>
#include <linux/icmpv6.h>
#include <linux/if_vlan.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/tcp.h>
#include <linux/udp.h>

enum { MAC_BYTES = 2 * ETH_ALEN, MAX_HEADER_WORDS = sizeof(struct ipv6hdr) / sizeof(u32) };

// The bits that may be set, for each word of each header.
static const u32 kWritable[][MAX_HEADER_WORDS] = {
    // Addresses.
    [FLOW_ACT_MANGLE_HDR_TYPE_ETH] = {~0, ~0, ~0},
    // TOS, identification, TTL, addresses.
    [FLOW_ACT_MANGLE_HDR_TYPE_IP4] = {0x00ff0000, 0xffff0000, 0xff000000, ~0, ~0},
    // Traffic class and flow label, hop limit, addresses.
    [FLOW_ACT_MANGLE_HDR_TYPE_IP6] = {0x0fffffff, 0x000000ff, ~0, ~0, ~0, ~0, ~0, ~0, ~0, ~0},
    // All but the header length and the checksum.
    [FLOW_ACT_MANGLE_HDR_TYPE_TCP] = {~0, ~0, ~0, 0x0fffffff, 0x0000ffff},
    // Ports.
    [FLOW_ACT_MANGLE_HDR_TYPE_UDP] = {~0},
};

bool edit_can_rewrite(const struct rewrite* rewrite) {
  const u32 word = rewrite->offset / sizeof(u32);
  const u32 touched = ntohl(~rewrite->keep | rewrite->value);
  if (rewrite->header >= ARRAY_SIZE(kWritable)) return false;
  if (rewrite->offset % sizeof(u32) || word >= MAX_HEADER_WORDS) return false;
  const u32 writable = kWritable[rewrite->header][word];
  return writable && !(touched & ~writable);
}

static void* find_header(const struct frame* frame, enum flow_action_mangle_base header) {
  switch (header) {
    case FLOW_ACT_MANGLE_HDR_TYPE_ETH:
      return frame->start;
    case FLOW_ACT_MANGLE_HDR_TYPE_IP4:
      return frame->ipv4;
    case FLOW_ACT_MANGLE_HDR_TYPE_IP6:
      return frame->ipv6;
    case FLOW_ACT_MANGLE_HDR_TYPE_TCP:
      return frame->tcp;
    case FLOW_ACT_MANGLE_HDR_TYPE_UDP:
      return frame->udp;
    default:
      return NULL;
  }
}

// Addresses count through the pseudo-header.
static bool is_in_transport_checksum(const struct rewrite* rewrite) {
  switch (rewrite->header) {
    case FLOW_ACT_MANGLE_HDR_TYPE_ETH:
      return false;
    case FLOW_ACT_MANGLE_HDR_TYPE_IP4:
      return rewrite->offset >= offsetof(struct iphdr, saddr);
    case FLOW_ACT_MANGLE_HDR_TYPE_IP6:
      return rewrite->offset >= offsetof(struct ipv6hdr, saddr);
    default:
      return true;
  }
}

static void adjust_transport_checksum(struct frame* frame, __be32 before, __be32 after) {
  if (frame->tcp) csum_replace4(&frame->tcp->check, before, after);
  if (frame->icmpv6) csum_replace4(&frame->icmpv6->icmp6_cksum, before, after);
  // In UDP, zero means that there is no checksum.
  if (frame->udp && frame->udp->check) {
    csum_replace4(&frame->udp->check, before, after);
    if (!frame->udp->check) frame->udp->check = CSUM_MANGLED_0;
  }
}

void edit_rewrite(struct frame* frame, const struct rewrite* rewrite) {
  void* header = find_header(frame, rewrite->header);
  if (!header) return;
  __be32* word = header + rewrite->offset;
  const __be32 before = *word;
  const __be32 after = (before & rewrite->keep) ^ rewrite->value;
  if (after == before) return;

  // The word goes first, because a checksum may be its other half.
  *word = after;
  if (header == frame->ipv4) csum_replace4(&frame->ipv4->check, before, after);
  if (is_in_transport_checksum(rewrite)) adjust_transport_checksum(frame, before, after);
}

void edit_push_tag(struct frame* frame, struct tag tag) {
  frame->start = memmove(frame->start - VLAN_HLEN, frame->start, MAC_BYTES);
  memcpy(frame->start + MAC_BYTES, &tag, VLAN_HLEN);
}

void edit_pop_tag(struct frame* frame) {
  const struct ethhdr* ethernet = (void*)frame->start;
  if (!eth_type_vlan(ethernet->h_proto)) return;
  frame->start = memmove(frame->start + VLAN_HLEN, frame->start, MAC_BYTES);
}
