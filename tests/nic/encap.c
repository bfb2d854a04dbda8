#include "encap.h"

#include <net/geneve.h>
#include <net/ipv6.h>
#include <net/route.h>
#include <net/vxlan.h>
#include <linux/etherdevice.h>
#include <linux/version.h>

#include "link.h"
#include "port.h"
#include "refuse.h"
#include "tunnel_device.h"

enum {
  UDP_AND_TUNNEL_BYTES = sizeof(struct udphdr) + TUNNEL_HEADER_BYTES,
  MAX_OUTER_BYTES = ETH_HLEN + sizeof(struct ipv6hdr) + UDP_AND_TUNNEL_BYTES,
  FIRST_DYNAMIC_PORT = 0xc000,
};

static bool wants_checksum(const struct ip_tunnel_key* key) {
#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 10, 0)
  return test_bit(IP_TUNNEL_CSUM_BIT, key->tun_flags);
#else
  return key->tun_flags & TUNNEL_CSUM;
#endif
}

// Both fill in the source address, if the rule has left it to the route.
static struct dst_entry* find_ipv4_route(struct net* net, struct tunnel_key* outer) {
  struct flowi4 flow = {.daddr = outer->ipv4_dst, .saddr = outer->ipv4_src};
  struct rtable* route = ip_route_output_key(net, &flow);
  if (IS_ERR(route)) return ERR_CAST(route);
  outer->ipv4_src = flow.saddr;
  return &route->dst;
}

static struct dst_entry* find_ipv6_route(struct net* net, struct tunnel_key* outer) {
  struct flowi6 flow = {.daddr = outer->ipv6_dst, .saddr = outer->ipv6_src};
  struct dst_entry* route = ip6_dst_lookup_flow(net, NULL, &flow, NULL);
  outer->ipv6_src = flow.saddr;
  return route;
}

static int find_next_hop(struct encap* encap, struct dst_entry* route,
                         struct netlink_ext_ack* extack) {
  const struct tunnel_key* outer = &encap->outer;
  if (route->dev != port_uplink()->host) return REFUSE(extack, "The route is not by the uplink");
  const void* remote = outer->ip_version == 4 ? (const void*)&outer->ipv4_dst : &outer->ipv6_dst;
  struct neighbour* neighbour = dst_neigh_lookup(route, remote);
  if (!neighbour) return -ENOMEM;
  encap->neighbours = neighbour->tbl;
  memcpy(&encap->next_hop, neighbour->primary_key, neighbour->tbl->key_len);
  if (!(READ_ONCE(neighbour->nud_state) & NUD_VALID)) neigh_event_send(neighbour, NULL);
  neigh_release(neighbour);
  return 0;
}

int encap_from_flower(struct encap* encap, const struct ip_tunnel_info* info,
                      struct net_device* device, struct netlink_ext_ack* extack) {
  const struct ip_tunnel_key* key = &info->key;
  if (info->options_len) return REFUSE(extack, "Tunnel options cannot be sent");
  const int error = tunnel_device_check(device, key->tp_dst, extack);
  if (error) return error;

  struct tunnel_key* outer = &encap->outer;
  *outer = (struct tunnel_key){.type = tunnel_device_type(device),
                               .id = tunnel_id_to_key32(key->tun_id),
                               .dst_port = key->tp_dst,
                               .tos = key->tos,
                               .ttl = key->ttl ?: IPDEFTTL};
  encap->checksum = wants_checksum(key);
  struct dst_entry* route;
  if (ip_tunnel_info_af(info) == AF_INET) {
    outer->ip_version = 4;
    outer->ipv4_src = key->u.ipv4.src;
    outer->ipv4_dst = key->u.ipv4.dst;
    route = find_ipv4_route(dev_net(device), outer);
  } else {
    outer->ip_version = 6;
    outer->ipv6_src = key->u.ipv6.src;
    outer->ipv6_dst = key->u.ipv6.dst;
    route = find_ipv6_route(dev_net(device), outer);
  }
  if (IS_ERR(route)) return REFUSE_AS(PTR_ERR(route), extack, "The remote has no route");
  const int result = find_next_hop(encap, route, extack);
  dst_release(route);
  return result;
}

// mlx5 follows the kernel's neighbour events, and tells the kernel which neighbours are in use.
// Doing both for each frame looks the same.
bool encap_update_neighbour(struct encap* encap) {
  struct net_device* uplink = port_uplink()->host;
  struct neighbour* neighbour = neigh_lookup(encap->neighbours, &encap->next_hop, uplink);
  if (!neighbour) return false;
  const bool valid = READ_ONCE(neighbour->nud_state) & NUD_VALID;
  if (valid) {
    neigh_ha_snapshot(encap->next_hop_mac, neighbour, uplink);
    neigh_event_send(neighbour, NULL);
  }
  neigh_release(neighbour);
  return valid;
}

// Both write the header, and return where it ends.
static void* put_ipv4(struct frame* frame, struct iphdr* ip, const struct tunnel_key* outer,
                      size_t payload) {
  *ip = (struct iphdr){.version = 4,
                       .ihl = sizeof(*ip) / 4,
                       .tos = outer->tos,
                       .tot_len = htons(sizeof(*ip) + payload),
                       .ttl = outer->ttl,
                       .protocol = IPPROTO_UDP};
  ip->saddr = outer->ipv4_src;
  ip->daddr = outer->ipv4_dst;
  ip_send_check(ip);
  frame->ipv4 = ip;
  return ip + 1;
}

static void* put_ipv6(struct frame* frame, struct ipv6hdr* ip, const struct tunnel_key* outer,
                      size_t payload) {
  ip6_flow_hdr(ip, outer->tos, 0);
  ip->payload_len = htons(payload);
  ip->nexthdr = IPPROTO_UDP;
  ip->hop_limit = outer->ttl;
  ip->saddr = outer->ipv6_src;
  ip->daddr = outer->ipv6_dst;
  frame->ipv6 = ip;
  return ip + 1;
}

// The two headers differ only in their first word.
static void* put_tunnel_header(__be32* words, const struct tunnel_key* outer) {
  words[0] = outer->type == TUNNEL_TYPE_VXLAN ? VXLAN_HF_VNI : htonl(ETH_P_TEB);
  words[1] = vxlan_vni_field(outer->id);
  return words + 2;
}

void encap_send(const struct encap* encap, const struct frame* frame, u32 hash) {
  static u8 buffer[MAX_OUTER_BYTES + LINK_MAX_FRAME];
  const struct port* uplink = port_uplink();
  const struct tunnel_key* outer = &encap->outer;
  const size_t length = frame->end - frame->start;
  if (length > LINK_MAX_FRAME) {
    DEV_STATS_INC(uplink->host, tx_dropped);
    return;
  }

  struct frame sent = {.start = buffer};
  struct ethhdr* ethernet = (void*)buffer;
  memcpy(ethernet->h_dest, encap->next_hop_mac, ETH_ALEN);
  memcpy(ethernet->h_source, uplink->host->dev_addr, ETH_ALEN);
  ethernet->h_proto = htons(outer->ip_version == 4 ? ETH_P_IP : ETH_P_IPV6);
  const size_t datagram = UDP_AND_TUNNEL_BYTES + length;
  void* ip = ethernet + 1;
  sent.udp = outer->ip_version == 4 ? put_ipv4(&sent, ip, outer, datagram)
                                    : put_ipv6(&sent, ip, outer, datagram);
  *sent.udp = (struct udphdr){.source = htons(FIRST_DYNAMIC_PORT | (u16)hash),
                              .dest = outer->dst_port,
                              .len = htons(datagram)};
  u8* payload = put_tunnel_header((void*)(sent.udp + 1), outer);
  memcpy(payload, frame->start, length);
  sent.end = payload + length;
  if (encap->checksum) sent.udp->check = frame_udp_checksum(&sent) ?: CSUM_MANGLED_0;
  link_send(uplink->host, uplink->far, sent.start, sent.end - sent.start);
}
