#include <linux/if_ether.h>
#include <linux/pkt_cls.h>

#include <algorithm>

#include "offload/flower/encode.h"
#include "offload/flower/fit.h"

namespace flowtier {
namespace {

static_assert(CountFields([](const FieldInfo& field) {
                return field.flower.kind == FlowerKey::Kind::kByHand;
              }) == 11,
              "put a field that is marked kFlowerByHand in PutMatch");

void PutField(const FieldInfo& field, const FlowKey& key, uint16_t attribute, TcMessage& message) {
  const FlowKey bits = key & field.Mask();
  const size_t bytes = (field.bits + 7) / 8;
  message.PutBytes(attribute,
                   reinterpret_cast<const uint8_t*>(&bits) + field.offset + field.size - bytes,
                   bytes);
}

// Each layer's type attribute names the next layer.
void PutVlans(const FlowKey& key, const FlowKey& mask, bool hardware, TcMessage& message) {
  constexpr uint16_t kTypes[] = {TCA_FLOWER_KEY_ETH_TYPE, TCA_FLOWER_KEY_VLAN_ETH_TYPE,
                                 TCA_FLOWER_KEY_CVLAN_ETH_TYPE};
  constexpr uint16_t kIds[] = {TCA_FLOWER_KEY_VLAN_ID, TCA_FLOWER_KEY_CVLAN_ID};
  constexpr uint16_t kPriorities[] = {TCA_FLOWER_KEY_VLAN_PRIO, TCA_FLOWER_KEY_CVLAN_PRIO};
  const int tags = CountVlans(key);
  for (int i = 0; i < tags; ++i) {
    const uint16_t tci = ntohs(key.vlan_tci[i]);
    message.Put(kTypes[i], htons(key.vlan_8021ad[i] != 0 ? ETH_P_8021AD : ETH_P_8021Q));
    if ((ntohs(mask.vlan_tci[i]) & 0x0fff) != 0) message.Put<uint16_t>(kIds[i], tci & 0x0fff);
    if ((ntohs(mask.vlan_tci[i]) & 0xe000) != 0) message.Put<uint8_t>(kPriorities[i], tci >> 13);
  }
  message.Put(kTypes[tags], key.eth_type);
  // In software, flower looks past tags that a filter does not mention. Drivers refuse this key,
  // and take the types above to mean that there are no more.
  if (!hardware) message.Put<uint8_t>(TCA_FLOWER_KEY_NUM_OF_VLANS, tags);
}

void PutIp(const FlowKey& value, const FlowKey& mask, TcMessage& message) {
  if (mask.ip_proto != 0) message.Put(TCA_FLOWER_KEY_IP_PROTO, value.ip_proto);
  if (mask.ip_tos != 0) {
    message.Put(TCA_FLOWER_KEY_IP_TOS, value.ip_tos);
    message.Put(TCA_FLOWER_KEY_IP_TOS_MASK, mask.ip_tos);
  }
  if (mask.ip_frag == 0) return;
  constexpr uint32_t kAny = TCA_FLOWER_KEY_FLAGS_IS_FRAGMENT;
  constexpr uint32_t kFirst = kAny | TCA_FLOWER_KEY_FLAGS_FRAG_IS_FIRST;
  const uint32_t flags = value.ip_frag == 0 ? 0 : value.ip_frag == FT_FRAG_ANY ? kFirst : kAny;
  message.Put(TCA_FLOWER_KEY_FLAGS, htonl(flags));
  message.Put(TCA_FLOWER_KEY_FLAGS_MASK, htonl(flags == 0 ? kAny : kFirst));
}

// The ports of a tunnel device share its filters, so this also says which port it is.
void PutTunnel(const TunnelSpec& tunnel, const FlowKey& key, TcMessage& message) {
  message.Put(TCA_FLOWER_KEY_ENC_KEY_ID, tunnel.key ? htonl(*tunnel.key) : key.tun_id);
  message.PutAddress(TCA_FLOWER_KEY_ENC_IPV4_SRC, TCA_FLOWER_KEY_ENC_IPV6_SRC,
                     SenderOf(tunnel, key));
  if (const IpAddress local = tunnel.FixedLocal(); !local.IsUnspecified()) {
    message.PutAddress(TCA_FLOWER_KEY_ENC_IPV4_DST, TCA_FLOWER_KEY_ENC_IPV6_DST, local);
  }
  if (tunnel.UdpPort() != 0) message.Put(TCA_FLOWER_KEY_ENC_UDP_DST_PORT, htons(tunnel.UdpPort()));
}

// A NIC matches the inner ECN bits before a mark on the outer header has changed them, so it must
// match the outer bits too (mlx5e_tc_verify_tunnel_ecn). Marked packets then go to software.
void PutOuterEcn(const FlowKey& key, TcMessage& message) {
  message.Put(TCA_FLOWER_KEY_ENC_IP_TOS, OuterEcn(key.ip_tos));
  message.Put(TCA_FLOWER_KEY_ENC_IP_TOS_MASK, kEcnBits);
}

}  // namespace

// A mask that flows share may have bits that mean nothing for this flow's protocols, and whose
// values are therefore always zero. Those are left out, as are the bits that flower has no key
// for, which the flow does not depend on.
void PutMatch(const Flow& flow, const PortStates& ports, bool hardware, TcMessage& message) {
  const PortState& ingress = ports.at(flow.InPort());
  if (ingress.tunnel) PutTunnel(*ingress.tunnel, flow.key, message);
  FlowKey mask = *flow.mask;
  if (hardware && ingress.tunnel && Meets(flow.key, Prerequisite::kIp) &&
      (mask.ip_tos & kEcnBits) != 0) {
    mask.ip_tos |= kEcnBits;
    PutOuterEcn(flow.key, message);
  }
  if (mask.ip_frag != 0) mask.ip_frag = 0xff;
  if (hardware && !TakesFragmentFlags(ingress.nic)) mask.ip_frag = 0;
  if (mask.ip_proto != 0 && Meets(flow.key, Prerequisite::kIp)) mask.ip_proto = 0xff;
  const Match match = {flow.key & mask, mask};
  PutVlans(flow.key, mask, hardware, message);
  if (match.Implies(Prerequisite::kIp)) PutIp(match.value, mask, message);
  const auto put = [&](const FieldInfo& field) {
    if (field.flower.kind != FlowerKey::Kind::kAttribute) return;
    if (!match.Implies(field.prerequisite) || field.Get(mask) == 0) return;
    PutField(field, match.value, field.flower.value, message);
    PutField(field, mask, field.flower.mask, message);
  };
  // A new daemon keeps a filter only if it would have sent the same bytes, so the order is fixed.
  put(Describe(Field::kEthDst));
  for (const FieldInfo& field : HeaderFields()) {
    if (field.id != Field::kEthDst) put(field);
  }
}

}  // namespace flowtier
