#include "tools/cni/entities.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/substitute.h"
#include "datapath/base/mapped_file.h"
#include "datapath/base/status_macros.h"
#include "datapath/text/rule_text.h"
#include "datapath/text/values.h"
#include "offload/netlink/links.h"
#include "proto/codec.h"

namespace flowtier::cni {
namespace {

constexpr size_t kLongestLabel = 1024;

// The return path's. The manual reserves these, and bit 31 of reg15.
constexpr int kReturnTable = 250;
constexpr int kReturnZone = 65520;

uint64_t HashOf(const std::string& owner) { return ft_mix(0, StableHash(owner)); }

// As the kernel makes it from the MAC address.
std::string LinkLocal(const MacAddress& mac) {
  return absl::StrFormat("fe80::%02x%02x:%02xff:fe%02x:%02x%02x", mac[0] ^ 2, mac[1], mac[2],
                         mac[3], mac[4], mac[5]);
}

// A container may send only untagged frames, from its own addresses, and answer only for those.
// Nor may it act as an IPv6 router.
std::vector<std::string> Guards(const Request& request, const Addressing& addressing) {
  const MacAddress mac = ContainerMac(request);
  const auto own = [&](const char* field) {
    return request.check_mac ? absl::StrCat(field, "=", text::FormatMac(mac), ",") : "";
  };
  std::vector<std::string> rules = {"priority=10 actions=drop"};
  const auto allow = [&](int priority, const auto&... match) {
    rules.push_back(absl::StrCat("priority=", priority, ",vlan_tci=0,", own("dl_src"), match...,
                                 " actions=goto_table:1"));
  };
  std::vector<std::string> ipv6;
  for (const Prefix& prefix : addressing.addresses) {
    const std::string address = prefix.address.Text();
    if (!prefix.address.IsIpv4()) {
      ipv6.push_back(address);
      continue;
    }
    allow(20, "ip,nw_src=", address);
    allow(20, "arp,", own("arp_sha"), "arp_spa=", address);
  }
  if (ipv6.empty()) return rules;
  ipv6.push_back(LinkLocal(mac));
  for (const std::string& source : ipv6) {
    allow(20, "ipv6,ipv6_src=", source);
    for (const std::string& target : ipv6)
      allow(40, "icmp6,icmp_type=136,ipv6_src=", source, ",nd_target=", target);
    allow(20, "icmp6,icmp_type=135,ipv6_src=::,nd_target=", source);
  }
  // What is cut short reads as type 0 or protocol 0, but a host may still take it.
  rules.emplace_back("priority=30,ipv6,nw_proto=0 actions=drop");
  for (const int type : {0, 134, 136, 137})
    rules.push_back(absl::StrCat("priority=30,icmp6,icmp_type=", type, " actions=drop"));
  return rules;
}

// With `in_port`, it also matches on the port of that name.
absl::StatusOr<v1::Rule> RuleOf(const std::string& bridge, const std::string& text,
                                const std::string& in_port = "") {
  ASSIGN_OR_RETURN(const RuleSpec spec, ParseRule(text));
  v1::Rule rule = EncodeRule(spec);
  rule.set_bridge(bridge);
  if (in_port.empty()) return rule;
  v1::FieldBits& field = *rule.mutable_match()->add_fields();
  field.mutable_field()->set_field(v1::FIELD_IN_PORT);
  field.mutable_value()->set_port_name(in_port);
  return rule;
}

}  // namespace

Names::Names(const std::string& network, const Attachment& attachment)
    : owner(absl::StrCat("cni:", network, ":", attachment.container, ":", attachment.ifname)),
      port(absl::StrFormat("ftc%012x", HashOf(owner) >> 16)) {}

MacAddress ContainerMac(const Request& request) {
  return request.mac.value_or(LocalMac(HashOf(Names(request.network, request.attachment).owner)));
}

absl::StatusOr<std::vector<v1::WriteRequest>> SharedWrites(const Request& request) {
  std::vector<v1::WriteRequest> writes;
  const auto insert = [&] {
    writes.emplace_back().set_owner("cni:" + request.bridge);
    return writes.back().add_updates()->mutable_insert();
  };
  insert()->mutable_bridge()->set_name(request.bridge);
  for (const char* text :
       {"priority=0 actions=goto_table:1", "table=1,priority=0 actions=normal"}) {
    ASSIGN_OR_RETURN(*insert()->mutable_rule(), RuleOf(request.bridge, text));
  }
  if (!request.is_gateway) return writes;
  v1::Port& gateway = *insert()->mutable_port();
  gateway.set_name(request.bridge);
  gateway.set_bridge(request.bridge);
  gateway.mutable_internal();
  (*gateway.mutable_labels())[kGatewayLabel] = request.bridge;
  return writes;
}

absl::StatusOr<v1::WriteRequest> ReturnPath(const Request& request, const Addressing& addressing,
                                            const MacAddress& gateway) {
  struct Text {
    std::string rule;
    std::string in_port;
  };
  std::vector<Text> texts;
  // Whatever happens, the packet goes back to table 1 as if it had not been tracked.
  const auto track = [&](const std::string& match, const std::string& actions,
                         const std::string& in_port = "") {
    texts.push_back({absl::Substitute("table=$0,$1 actions=$2ct_clear,resubmit(,1)", kReturnTable,
                                      match, actions),
                     in_port});
  };
  const auto mark = [](int value, int bit) {
    return absl::Substitute("ct(commit,zone=$0,exec(set_field:$1/$2->ct_mark)),", kReturnZone,
                            value, bit);
  };
  // A connection's mark has a bit for each direction, which is set if the latest packet came from
  // the gateway. A UDP client may use one port both for a Service and for its back end.
  struct Direction {
    const char* state;
    int bit;
    int opposite;
  };
  constexpr Direction kDirections[] = {{"-rpl", 1, 2}, {"+rpl", 2, 1}};
  const std::string to_gateway = "mod_dl_dst:" + text::FormatMac(gateway) + ",";
  track("priority=0", "");
  for (const Prefix& own : addressing.addresses) {
    const std::string ip = own.address.IsIpv4() ? "ip" : "ipv6";
    texts.push_back(
        {absl::Substitute("table=1,priority=65535,reg15=0/0x80000000,$0,$0_src=$1,$0_dst=$1 "
                          "actions=load:1->reg15[31],ct(zone=$2,table=$3)",
                          ip, own.Subnet(), kReturnZone, kReturnTable)});
    for (const auto& [state, bit, opposite] : kDirections) {
      const std::string valid = absl::Substitute(",ct_state=$0-rel-inv,$1", state, ip);
      track(absl::StrCat("priority=30,ct_mark=0/", bit, valid), mark(bit, bit), request.bridge);
      track(absl::StrCat("priority=15,ct_mark=", bit, valid), mark(0, bit));
      track(absl::StrCat("priority=15,ct_mark=3", valid), mark(0, bit) + to_gateway);
    }
    track("priority=5,ct_state=+new-rel," + ip, mark(0, 3));
  }
  track("priority=20", "", request.bridge);
  for (const auto& [state, bit, opposite] : kDirections)
    track(absl::Substitute("priority=10,ct_state=$0,ct_mark=$1/$1", state, opposite), to_gateway);

  v1::WriteRequest write;
  write.set_owner("cni:" + request.bridge);
  for (const Text& each : texts) {
    v1::Rule& rule = *write.add_updates()->mutable_upsert()->mutable_rule();
    ASSIGN_OR_RETURN(rule, RuleOf(request.bridge, each.rule, each.in_port));
  }
  return write;
}

absl::StatusOr<v1::WriteRequest> Attach(const Request& request, const Json& ipam_result,
                                        const std::string& pod) {
  ASSIGN_OR_RETURN(const Addressing addressing, Addressing::Parse(ipam_result));
  if (addressing.addresses.empty())
    return Error(Code::kOther, request.ipam + " has given no address");
  const Names names(request.network, request.attachment);
  v1::WriteRequest write = Detach(names);
  v1::Port& port = *write.add_updates()->mutable_upsert()->mutable_port();
  port.set_name(names.port);
  port.set_bridge(request.bridge);
  // What the container sends, its port receives.
  if (request.bandwidth.egress_kbps != 0) {
    port.mutable_policing()->set_kbps(request.bandwidth.egress_kbps);
    port.mutable_policing()->set_burst_kilobits(request.bandwidth.egress_burst_kilobits);
  }
  if (request.bandwidth.ingress_kbps != 0)
    port.mutable_shaping()->set_max_kbps(request.bandwidth.ingress_kbps);
  auto& labels = *port.mutable_labels();
  labels[kNetworkLabel] = request.network;
  labels[kContainerLabel] = request.attachment.container;
  labels[kIfnameLabel] = request.attachment.ifname;
  if (!pod.empty()) labels[kPodLabel] = pod;
  const std::string result = ipam_result.dump(-1, ' ', /*ensure_ascii=*/true);
  for (size_t at = 0; at < result.size(); at += kLongestLabel)
    labels[absl::StrCat(kResultLabel, at / kLongestLabel)] = result.substr(at, kLongestLabel);

  for (const std::string& text : Guards(request, addressing)) {
    v1::Rule& rule = *write.add_updates()->mutable_upsert()->mutable_rule();
    ASSIGN_OR_RETURN(rule, RuleOf(request.bridge, text, names.port));
  }
  return write;
}

v1::WriteRequest Detach(const Names& names) {
  v1::WriteRequest write;
  write.set_owner(names.owner);
  write.mutable_reconcile()->add_kinds(v1::ENTITY_KIND_PORT);
  write.mutable_reconcile()->add_kinds(v1::ENTITY_KIND_RULE);
  return write;
}

}  // namespace flowtier::cni
