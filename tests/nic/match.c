#include "match.h"

#include <net/inet_ecn.h>
#include <linux/if_vlan.h>

#include "knobs.h"
#include "refuse.h"
#include "tunnel_device.h"

#define KEY_BIT(name) BIT_ULL(FLOW_DISSECTOR_KEY_##name)

static const u64 kSupportedKeys = KEY_BIT(CONTROL) | KEY_BIT(BASIC) | KEY_BIT(ETH_ADDRS) |
                                  KEY_BIT(VLAN) | KEY_BIT(CVLAN) | KEY_BIT(IPV4_ADDRS) |
                                  KEY_BIT(IPV6_ADDRS) | KEY_BIT(IP) | KEY_BIT(PORTS) |
                                  KEY_BIT(TCP) | KEY_BIT(ICMP);
static const u64 kTunnelKeys = KEY_BIT(ENC_CONTROL) | KEY_BIT(ENC_KEYID) | KEY_BIT(ENC_IPV4_ADDRS) |
                               KEY_BIT(ENC_IPV6_ADDRS) | KEY_BIT(ENC_PORTS) | KEY_BIT(ENC_IP);

// Flower keeps values and masks in two blocks of one layout. Returns a key's place in either, or
// null if the rule does not use that key.
static const void* find(const struct flow_rule* rule, void* block, enum flow_dissector_key_id id) {
  if (!flow_rule_match_key(rule, id)) return NULL;
  return skb_flow_dissector_target(rule->match.dissector, id, block);
}

static void read_tag(struct tag_key* tag, const struct flow_dissector_key_vlan* vlan) {
  if (!vlan) return;
  tag->tpid = vlan->vlan_tpid;
  tag->tci = htons(vlan->vlan_priority << VLAN_PRIO_SHIFT | vlan->vlan_id);
  tag->next_type = vlan->vlan_eth_type;
}

static void read_link(struct frame_key* key, const struct flow_rule* rule, void* block) {
  const struct flow_dissector_key_eth_addrs* eth = find(rule, block, FLOW_DISSECTOR_KEY_ETH_ADDRS);
  if (eth) {
    memcpy(key->eth_dst, eth->dst, ETH_ALEN);
    memcpy(key->eth_src, eth->src, ETH_ALEN);
  }
  read_tag(&key->tags[0], find(rule, block, FLOW_DISSECTOR_KEY_VLAN));
  read_tag(&key->tags[1], find(rule, block, FLOW_DISSECTOR_KEY_CVLAN));
}

static void read_network(struct frame_key* key, const struct flow_rule* rule, void* block) {
  const struct flow_dissector_key_basic* basic = find(rule, block, FLOW_DISSECTOR_KEY_BASIC);
  const struct flow_dissector_key_control* control = find(rule, block, FLOW_DISSECTOR_KEY_CONTROL);
  const struct flow_dissector_key_ip* ip = find(rule, block, FLOW_DISSECTOR_KEY_IP);
  if (basic) {
    key->eth_type = basic->n_proto;
    key->ip_proto = basic->ip_proto;
  }
  if (control) key->fragment = control->flags;
  if (ip) {
    key->ip_tos = ip->tos;
    key->ip_ttl = ip->ttl;
  }
}

// The two families share their bytes in flower, so that both keys can seem to be in use.
static void read_addresses(struct frame_key* key, const struct flow_rule* rule, void* block) {
  const struct flow_dissector_key_control* control =
      find(rule, rule->match.key, FLOW_DISSECTOR_KEY_CONTROL);
  const struct flow_dissector_key_ipv4_addrs* v4 = find(rule, block, FLOW_DISSECTOR_KEY_IPV4_ADDRS);
  const struct flow_dissector_key_ipv6_addrs* v6 = find(rule, block, FLOW_DISSECTOR_KEY_IPV6_ADDRS);
  if (!control) return;
  if (v4 && control->addr_type == FLOW_DISSECTOR_KEY_IPV4_ADDRS) {
    key->ipv4_src = v4->src;
    key->ipv4_dst = v4->dst;
  }
  if (v6 && control->addr_type == FLOW_DISSECTOR_KEY_IPV6_ADDRS) {
    key->ipv6_src = v6->src;
    key->ipv6_dst = v6->dst;
  }
}

static void read_transport(struct frame_key* key, const struct flow_rule* rule, void* block) {
  const struct flow_dissector_key_ports* ports = find(rule, block, FLOW_DISSECTOR_KEY_PORTS);
  const struct flow_dissector_key_tcp* tcp = find(rule, block, FLOW_DISSECTOR_KEY_TCP);
  const struct flow_dissector_key_icmp* icmp = find(rule, block, FLOW_DISSECTOR_KEY_ICMP);
  if (ports) {
    key->src_port = ports->src;
    key->dst_port = ports->dst;
  }
  if (tcp) key->tcp_flags = tcp->flags;
  if (icmp) {
    key->icmp_type = icmp->type;
    key->icmp_code = icmp->code;
  }
}

static void read_tunnel(struct tunnel_key* key, const struct flow_rule* rule, void* block) {
  const struct flow_dissector_key_keyid* id = find(rule, block, FLOW_DISSECTOR_KEY_ENC_KEYID);
  const struct flow_dissector_key_ports* ports = find(rule, block, FLOW_DISSECTOR_KEY_ENC_PORTS);
  const struct flow_dissector_key_ip* ip = find(rule, block, FLOW_DISSECTOR_KEY_ENC_IP);
  if (id) key->id = id->keyid;
  if (ports) {
    key->src_port = ports->src;
    key->dst_port = ports->dst;
  }
  if (ip) {
    key->tos = ip->tos;
    key->ttl = ip->ttl;
  }
}

static void read_tunnel_addresses(struct tunnel_key* key, const struct flow_rule* rule,
                                  void* block) {
  const struct flow_dissector_key_control* control =
      find(rule, rule->match.key, FLOW_DISSECTOR_KEY_ENC_CONTROL);
  const struct flow_dissector_key_ipv4_addrs* v4 =
      find(rule, block, FLOW_DISSECTOR_KEY_ENC_IPV4_ADDRS);
  const struct flow_dissector_key_ipv6_addrs* v6 =
      find(rule, block, FLOW_DISSECTOR_KEY_ENC_IPV6_ADDRS);
  const bool is_mask = block == rule->match.mask;
  if (!control) return;
  if (v4 && control->addr_type == FLOW_DISSECTOR_KEY_IPV4_ADDRS) {
    key->ip_version = is_mask ? U8_MAX : 4;
    key->ipv4_src = v4->src;
    key->ipv4_dst = v4->dst;
  }
  if (v6 && control->addr_type == FLOW_DISSECTOR_KEY_IPV6_ADDRS) {
    key->ip_version = is_mask ? U8_MAX : 6;
    key->ipv6_src = v6->src;
    key->ipv6_dst = v6->dst;
  }
}

static void read_block(struct frame_key* key, const struct flow_rule* rule, void* block) {
  read_link(key, rule, block);
  read_network(key, rule, block);
  read_addresses(key, rule, block);
  read_transport(key, rule, block);
  read_tunnel(&key->tunnel, rule, block);
  read_tunnel_addresses(&key->tunnel, rule, block);
}

static int check_keys(const struct flow_rule* rule, bool tunnel, bool basic,
                      struct netlink_ext_ack* extack) {
  const u64 used = rule->match.dissector->used_keys;
  const struct flow_dissector_key_control* control =
      find(rule, rule->match.mask, FLOW_DISSECTOR_KEY_CONTROL);

  if (used & KEY_BIT(ARP)) return REFUSE(extack, "ARP fields cannot be matched");
  if (used & KEY_BIT(NUM_OF_VLANS)) return REFUSE(extack, "The number of tags cannot be matched");
  if ((used & kTunnelKeys) && !tunnel) return REFUSE(extack, "Outer headers need a tunnel device");
  if (used & ~(kSupportedKeys | kTunnelKeys))
    return REFUSE(extack, "The match has an unsupported key");
  if (basic && (used & KEY_BIT(TCP))) return REFUSE(extack, "TCP flags cannot be matched");
  if (control && (control->flags & ~(FLOW_DIS_IS_FRAGMENT | FLOW_DIS_FIRST_FRAG))) {
    return REFUSE(extack, "The match has an unsupported control flag");
  }
  if (control && control->flags && READ_ONCE(knobs.ice)) {
    return REFUSE(extack, "Fragment flags cannot be matched");
  }
  return 0;
}

// Flower means the inner ECN bits as the outer ones leave them, and the NIC matches before that.
static int check_ecn(const struct match* match, struct netlink_ext_ack* extack) {
  const u8 inner_mask = match->mask.ip_tos & INET_ECN_MASK;
  const u8 outer_mask = match->mask.tunnel.tos & INET_ECN_MASK;
  if (!inner_mask) return 0;
  if (inner_mask != INET_ECN_MASK || outer_mask != INET_ECN_MASK) {
    return REFUSE(extack, "Inner ECN can be matched only whole, and with the outer ECN");
  }
  const u8 outer = match->value.tunnel.tos & INET_ECN_MASK;
  if (outer == INET_ECN_ECT_1 || outer == INET_ECN_CE) {
    return REFUSE(extack, "Inner ECN cannot be matched under outer ECN that may change it");
  }
  return 0;
}

static int match_tunnel(struct match* match, const struct net_device* tunnel,
                        struct netlink_ext_ack* extack) {
  match->value.tunnel.type = tunnel_device_type(tunnel);
  match->mask.tunnel.type = U8_MAX;
  if (match->mask.tunnel.dst_port != htons(U16_MAX)) {
    return REFUSE(extack, "The outer UDP destination port must be matched");
  }
  return tunnel_device_check(tunnel, match->value.tunnel.dst_port, extack)
             ?: check_ecn(match, extack);
}

// As on ice, the error is the same as for a full table.
static int check_width(const struct match* match, struct netlink_ext_ack* extack) {
  const unsigned int limit = READ_ONCE(knobs.match_words);
  const u16* mask = (const u16*)&match->mask;
  unsigned int words = 0;
  for (size_t i = 0; i < sizeof(match->mask) / sizeof(*mask); i++) words += mask[i] != 0;
  return limit && words > limit ? REFUSE_AS(-ENOSPC, extack, "The match is too wide") : 0;
}

int match_from_flower(struct match* match, const struct flow_rule* rule,
                      const struct net_device* tunnel, bool basic, struct netlink_ext_ack* extack) {
  const int error = check_keys(rule, tunnel, basic, extack);
  if (error) return error;
  read_block(&match->value, rule, rule->match.key);
  read_block(&match->mask, rule, rule->match.mask);

  // As on mlx5, a tag that the rule does not mention must be absent.
  match->value.tag_count = flow_rule_match_key(rule, FLOW_DISSECTOR_KEY_VLAN) +
                           flow_rule_match_key(rule, FLOW_DISSECTOR_KEY_CVLAN);
  match->mask.tag_count = U8_MAX;

  // Wrong on purpose: ice takes a zero address for "any", so that 0.0.0.0/5 matches everything.
  if (basic && !match->value.ipv4_src) match->mask.ipv4_src = 0;
  if (basic && !match->value.ipv4_dst) match->mask.ipv4_dst = 0;
  return (tunnel ? match_tunnel(match, tunnel, extack) : 0) ?: check_width(match, extack);
}

bool match_covers(const struct match* match, const struct frame_key* key) {
  const u8* value = (const u8*)&match->value;
  const u8* mask = (const u8*)&match->mask;
  const u8* bytes = (const u8*)key;
  for (size_t i = 0; i < sizeof(*key); i++) {
    if ((bytes[i] ^ value[i]) & mask[i]) return false;
  }
  return true;
}
