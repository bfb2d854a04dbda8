#include "decap.h"

#include <net/geneve.h>
#include <net/inet_ecn.h>
#include <net/ip6_checksum.h>
#include <net/vxlan.h>

#include "edit.h"

static bool checksums_are_right(const struct frame* outer) {
  if (outer->ipv4 && ip_fast_csum(outer->ipv4, outer->ipv4->ihl)) return false;
  return outer->udp->check ? !frame_udp_checksum(outer) : outer->ipv4 != NULL;
}

// Both return the length of the tunnel's header, or zero for one that is left to the host.
static size_t read_vxlan(const struct vxlanhdr* vxlan, struct tunnel_key* key) {
  if (vxlan->vx_flags != VXLAN_HF_VNI || (vxlan->vx_vni & ~VXLAN_VNI_MASK)) return 0;
  key->type = TUNNEL_TYPE_VXLAN;
  key->id = vxlan_vni(vxlan->vx_vni);
  return sizeof(*vxlan);
}

static size_t read_geneve(const struct genevehdr* geneve, struct tunnel_key* key) {
  if (geneve->ver || geneve->oam || geneve->critical || geneve->proto_type != htons(ETH_P_TEB))
    return 0;
  key->type = TUNNEL_TYPE_GENEVE;
  key->id = htonl(geneve->vni[0] << 16 | geneve->vni[1] << 8 | geneve->vni[2]);
  return sizeof(*geneve) + 4 * geneve->opt_len;
}

bool decap_parse(const struct frame* outer, const struct frame_key* outer_key, struct frame* inner,
                 struct frame_key* key) {
  const struct udphdr* udp = outer->udp;
  if (!udp || outer_key->fragment || outer_key->tag_count) return false;
  const size_t room = ntohs(udp->len) - sizeof(*udp);
  if (room < TUNNEL_HEADER_BYTES) return false;

  struct tunnel_key* tunnel = &key->tunnel;
  void* header = outer->udp + 1;
  const size_t length = udp->dest == htons(GENEVE_UDP_PORT) ? read_geneve(header, tunnel)
                                                            : read_vxlan(header, tunnel);
  if (!length || room < length + ETH_HLEN || !checksums_are_right(outer)) return false;
  tunnel->ip_version = outer->ipv4 ? 4 : 6;
  tunnel->ipv4_src = outer_key->ipv4_src;
  tunnel->ipv4_dst = outer_key->ipv4_dst;
  tunnel->ipv6_src = outer_key->ipv6_src;
  tunnel->ipv6_dst = outer_key->ipv6_dst;
  tunnel->tos = outer_key->ip_tos;
  tunnel->ttl = outer_key->ip_ttl;
  tunnel->src_port = udp->source;
  tunnel->dst_port = udp->dest;

  inner->start = header + length;
  inner->end = header + room;
  if (!frame_parse(inner, key)) return false;
  // The host drops a marked packet that cannot carry the mark.
  const bool is_ip = inner->ipv4 || inner->ipv6;
  return !(is_ip && INET_ECN_is_ce(tunnel->tos) && INET_ECN_is_not_ect(key->ip_tos));
}

void decap_copy_ecn(struct frame* inner, const struct frame_key* key) {
  const u32 ecn = key->tunnel.tos & INET_ECN_MASK;
  const bool is_ect_0 = (key->ip_tos & INET_ECN_MASK) == INET_ECN_ECT_0;
  if (ecn != INET_ECN_CE && !(ecn == INET_ECN_ECT_1 && is_ect_0)) return;
  const int shift = inner->ipv4 ? 16 : 20;
  const struct rewrite mark = {
      .header = inner->ipv4 ? FLOW_ACT_MANGLE_HDR_TYPE_IP4 : FLOW_ACT_MANGLE_HDR_TYPE_IP6,
      .keep = ~htonl(INET_ECN_MASK << shift),
      .value = htonl(ecn << shift)};
  edit_rewrite(inner, &mark);
}
