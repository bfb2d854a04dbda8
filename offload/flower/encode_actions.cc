#include <netinet/ip6.h>
#include <linux/if_ether.h>
#include <linux/netlink.h>
#include <linux/pkt_cls.h>
#include <linux/tc_act/tc_csum.h>
#include <linux/tc_act/tc_gact.h>
#include <linux/tc_act/tc_mirred.h>
#include <linux/tc_act/tc_pedit.h>
#include <linux/tc_act/tc_tunnel_key.h>
#include <linux/tc_act/tc_vlan.h>

#include <algorithm>
#include <array>

#include "offload/flower/encode.h"
#include "offload/flower/fit.h"

namespace flowtier {
namespace {

using P = Prerequisite;

// Of a header, that an edit may reach. A transport header may be counted from IPv6's start.
constexpr size_t kMostWords = [] {
  size_t bits = 0;
  for (const FieldInfo& field : AllFields()) {
    for (const WirePlace place : field.wire)
      bits = std::max<size_t>(bits, place.first_bit + field.bits);
  }
  return (8 * sizeof(ip6_hdr) + bits + 31) / 32;
}();

// An edit as pedit's keys, each of which changes one aligned word of a header.
class PeditKeys {
 public:
  PeditKeys(const Edit& edit, const FlowKey& key) {
    Add(edit, key, Header::kEthernet, TCA_PEDIT_KEY_EX_HDR_TYPE_ETH);
    if (Meets(key, P::kArp)) {
      Add(edit, key, Header::kArp, TCA_PEDIT_KEY_EX_HDR_TYPE_NETWORK);
    } else if (Meets(key, P::kIpv4)) {
      Add(edit, key, Header::kIpv4, TCA_PEDIT_KEY_EX_HDR_TYPE_IP4);
    } else if (Meets(key, P::kIpv6)) {
      Add(edit, key, Header::kIpv6, TCA_PEDIT_KEY_EX_HDR_TYPE_IP6);
    }

    // pedit knows only TCP and UDP. In IPv4 either finds any transport header; in IPv6 the others
    // follow the fixed header, since packets with extension headers do not get here.
    const bool tcp = Meets(key, P::kTcp);
    const bool by_offset = Meets(key, P::kIpv6) && !tcp && !Meets(key, P::kUdp);
    const pedit_header_type header = by_offset ? TCA_PEDIT_KEY_EX_HDR_TYPE_IP6
                                     : tcp     ? TCA_PEDIT_KEY_EX_HDR_TYPE_TCP
                                               : TCA_PEDIT_KEY_EX_HDR_TYPE_UDP;
    Add(edit, key, Header::kTransport, header, by_offset ? 8 * sizeof(ip6_hdr) : 0);
  }

  void Put(TcMessage& message) const {
    tc_pedit_sel selector{};
    selector.action = TC_ACT_PIPE;
    selector.nkeys = keys_.size();
    std::string bytes(reinterpret_cast<const char*>(&selector), sizeof(selector));
    bytes.append(reinterpret_cast<const char*>(keys_.data()), keys_.size() * sizeof(tc_pedit_key));
    message.PutBytes(TCA_PEDIT_PARMS_EX, bytes.data(), bytes.size());
    message.Nest(TCA_PEDIT_KEYS_EX, [&] {
      for (const uint16_t header : headers_) {
        message.Nest(TCA_PEDIT_KEY_EX, [&] {
          message.Put(TCA_PEDIT_KEY_EX_HTYPE, header);
          message.Put<uint16_t>(TCA_PEDIT_KEY_EX_CMD, TCA_PEDIT_KEY_EX_CMD_SET);
        });
      }
    });
  }

 private:
  using Header = WirePlace::Header;

  // The edit's changes to `header`, which begins `start` bits into what pedit calls `base`.
  void Add(const Edit& edit, const FlowKey& key, Header header, pedit_header_type base,
           int start = 0) {
    std::array<uint32_t, kMostWords> values{};
    std::array<uint32_t, kMostWords> masks{};
    for (const FieldInfo& field : HeaderFields()) {
      const auto* place = std::ranges::find(field.wire, header, &WirePlace::header);
      if (place == field.wire.end() || !Meets(key, field.prerequisite)) continue;
      const FieldValue value = field.Get(edit.value);
      const FieldValue mask = field.Get(edit.mask);
      for (int bit = 0; mask != 0 && bit < field.bits; ++bit) {
        const int at = start + place->first_bit + field.bits - 1 - bit;
        values[at / 32] |= static_cast<uint32_t>(value >> bit & 1) << (31 - at % 32);
        masks[at / 32] |= static_cast<uint32_t>(mask >> bit & 1) << (31 - at % 32);
      }
    }
    for (uint32_t word = 0; word < masks.size(); ++word) {
      if (masks[word] == 0) continue;
      keys_.push_back({.mask = ~htonl(masks[word]), .val = htonl(values[word]), .off = 4 * word});
      headers_.push_back(base);
    }
  }

  std::vector<tc_pedit_key> keys_;
  std::vector<uint16_t> headers_;
};

// The checksums that csum must work out again after the edit.
uint32_t ChecksumsToMend(const Edit& edit, const FlowKey& key, bool hardware) {
  const FlowKey& bits = edit.mask;
  const bool addresses = HasIpAddressBits(bits, key);
  const bool transport = (bits.tp_src | bits.tp_dst) != 0;
  uint32_t flags = 0;
  if (Meets(key, P::kIpv4) && (addresses || (bits.ip_tos | bits.ip_ttl) != 0))
    flags |= TCA_CSUM_UPDATE_FLAG_IPV4HDR;
  if (Meets(key, P::kTcp) && (addresses || transport)) flags |= TCA_CSUM_UPDATE_FLAG_TCP;
  if (Meets(key, P::kUdp) && (addresses || transport)) flags |= TCA_CSUM_UPDATE_FLAG_UDP;
  if (Meets(key, P::kSctp) && transport) flags |= TCA_CSUM_UPDATE_FLAG_SCTP;
  // A NIC mends checksums whether asked or not, and mlx5 refuses to be asked for this one.
  const bool icmp =
      Meets(key, P::kIcmpv6) ? addresses || transport : Meets(key, P::kIcmp) && transport;
  if (icmp && !hardware) flags |= TCA_CSUM_UPDATE_FLAG_ICMP;
  return flags;
}

class ActionList {
 public:
  explicit ActionList(TcMessage& message) : message_(message) {}

  void Generic(int verdict, uint32_t index = 0) {
    Add("gact", [&] { message_.Put(TCA_GACT_PARMS, tc_gact{.index = index, .action = verdict}); });
  }

  void Apply(const Edit& edit, const FlowKey& key, bool hardware) {
    if (edit.mask.Any()) Add("pedit", [&] { PeditKeys(edit, key).Put(message_); });
    if (const uint32_t flags = ChecksumsToMend(edit, key, hardware); flags != 0) {
      Add("csum", [&] {
        message_.Put(TCA_CSUM_PARMS, tc_csum{.action = TC_ACT_PIPE, .update_flags = flags});
      });
    }
    for (int i = 0; i < edit.vlan_pops; ++i) {
      Add("vlan", [&] {
        message_.Put(TCA_VLAN_PARMS, tc_vlan{.action = TC_ACT_PIPE, .v_action = TCA_VLAN_ACT_POP});
      });
    }
    for (const Edit::Tag& tag : edit.vlan_pushes) {
      Add("vlan", [&] {
        message_.Put(TCA_VLAN_PARMS, tc_vlan{.action = TC_ACT_PIPE, .v_action = TCA_VLAN_ACT_PUSH});
        message_.Put(TCA_VLAN_PUSH_VLAN_PROTOCOL, tag.tpid);
        message_.Put<uint16_t>(TCA_VLAN_PUSH_VLAN_ID, ntohs(tag.tci) & 0x0fff);
        message_.Put<uint8_t>(TCA_VLAN_PUSH_VLAN_PRIORITY, ntohs(tag.tci) >> 13);
      });
    }
  }

  // A NIC must be told to take off the outer headers, which a tunnel device has done already.
  void Decapsulate() {
    Add("tunnel_key", [&] { PutTunnelAction(TCA_TUNNEL_KEY_ACT_RELEASE); });
  }

  // A tunnel device takes `ecn` from each packet, and only a NIC must be told.
  void Encapsulate(const Encap& encap, uint8_t ecn) {
    Add("tunnel_key", [&] {
      PutTunnelAction(TCA_TUNNEL_KEY_ACT_SET);
      message_.Put(TCA_TUNNEL_KEY_ENC_KEY_ID, htonl(encap.key));
      message_.PutAddress(TCA_TUNNEL_KEY_ENC_IPV4_SRC, TCA_TUNNEL_KEY_ENC_IPV6_SRC, encap.local);
      message_.PutAddress(TCA_TUNNEL_KEY_ENC_IPV4_DST, TCA_TUNNEL_KEY_ENC_IPV6_DST, encap.remote);
      message_.Put(TCA_TUNNEL_KEY_ENC_DST_PORT, htons(encap.udp_port));
      message_.Put<uint8_t>(TCA_TUNNEL_KEY_ENC_TTL, FT_TUNNEL_TTL);
      if (ecn != 0) message_.Put(TCA_TUNNEL_KEY_ENC_TOS, ecn);
      message_.Put<uint8_t>(TCA_TUNNEL_KEY_NO_CSUM, !encap.HasChecksum());
    });
  }

  void Send(uint32_t ifindex, bool last) {
    const tc_mirred mirred = {.action = last ? TC_ACT_STOLEN : TC_ACT_PIPE,
                              .eaction = last ? TCA_EGRESS_REDIR : TCA_EGRESS_MIRROR,
                              .ifindex = ifindex};
    Add("mirred", [&] { message_.Put(TCA_MIRRED_PARMS, mirred); });
  }

 private:
  void PutTunnelAction(int what) {
    message_.Put(TCA_TUNNEL_KEY_PARMS, tc_tunnel_key{.action = TC_ACT_PIPE, .t_action = what});
  }

  void Add(const char* kind, absl::FunctionRef<void()> put_options) {
    PutAction(++count_, kind, message_, put_options);
  }

  TcMessage& message_;
  int count_ = 0;
};

}  // namespace

void PutAction(int position, const char* kind, TcMessage& message,
               absl::FunctionRef<void()> put_options) {
  // Counters for each CPU make an action several times dearer to create.
  constexpr nla_bitfield32 kFlags = {TCA_ACT_FLAGS_NO_PERCPU_STATS, TCA_ACT_FLAGS_NO_PERCPU_STATS};
  message.Nest(position, [&] {
    message.PutText(TCA_ACT_KIND, kind);
    message.Put(TCA_ACT_FLAGS, kFlags);
    message.Nest(TCA_ACT_OPTIONS, put_options);
  });
}

void PutActions(const Flow& flow, const PortStates& ports, uint32_t counter, TcMessage& message) {
  message.Nest(TCA_FLOWER_ACT, [&] {
    ActionList list(message);
    const Steps& steps = flow.verdict.steps;
    const bool hardware = counter == 0;
    if (!hardware) list.Generic(TC_ACT_PIPE, counter);
    if (hardware && ports.at(flow.InPort()).tunnel) list.Decapsulate();
    if (steps.empty()) list.Generic(TC_ACT_SHOT);
    FlowKey edited = flow.key;
    for (const Step& step : steps) {
      if (step.edit) {
        list.Apply(*step.edit, flow.key, hardware);
        edited.Assign(step.edit->value, step.edit->mask);
      }
      if (step.encap) list.Encapsulate(*step.encap, hardware ? OuterEcn(edited.ip_tos) : 0);
      list.Send(ports.at(step.port).ifindex, &step == &steps.back());
    }
  });
}

}  // namespace flowtier
