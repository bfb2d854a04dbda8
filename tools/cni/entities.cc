#include "tools/cni/entities.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "datapath/base/mapped_file.h"
#include "datapath/base/status_macros.h"
#include "datapath/text/rule_text.h"
#include "offload/netlink/links.h"
#include "proto/codec.h"

namespace flowtier::cni {
namespace {

constexpr size_t kLongestLabel = 1024;

// As the kernel makes it from the MAC address.
std::string LinkLocal(const MacAddress& mac) {
  return absl::StrFormat("fe80::%02x%02x:%02xff:fe%02x:%02x%02x", mac[0] ^ 2, mac[1], mac[2],
                         mac[3], mac[4], mac[5]);
}

// A container may send only untagged frames, from its own addresses, and answer only for those.
// Nor may it act as an IPv6 router.
std::vector<std::string> Guards(const MacAddress& mac, const Addressing& addressing) {
  const std::string own = MacText(mac);
  std::vector<std::string> rules = {"priority=10 actions=drop"};
  const auto allow = [&](int priority, const auto&... match) {
    rules.push_back(absl::StrCat("priority=", priority, ",vlan_tci=0,dl_src=", own, ",", match...,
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
    allow(20, "arp,arp_sha=", own, ",arp_spa=", address);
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

absl::StatusOr<v1::Rule> RuleOf(const std::string& bridge, const std::string& text) {
  ASSIGN_OR_RETURN(const RuleSpec spec, ParseRule(text));
  v1::Rule rule = EncodeRule(spec);
  rule.set_bridge(bridge);
  return rule;
}

}  // namespace

Names::Names(const std::string& network, const Attachment& attachment)
    : owner(absl::StrCat("cni:", network, ":", attachment.container, ":", attachment.ifname)) {
  const uint64_t hash = ft_mix(0, StableHash(owner));
  port = absl::StrFormat("ftc%012x", hash >> 16);
  mac = LocalMac(hash);
}

std::string MacText(const MacAddress& mac) {
  return absl::StrJoin(
      mac, ":", [](std::string* out, uint8_t byte) { absl::StrAppendFormat(out, "%02x", byte); });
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
  auto& labels = *port.mutable_labels();
  labels[kNetworkLabel] = request.network;
  labels[kContainerLabel] = request.attachment.container;
  labels[kIfnameLabel] = request.attachment.ifname;
  if (!pod.empty()) labels[kPodLabel] = pod;
  const std::string result = ipam_result.dump(-1, ' ', /*ensure_ascii=*/true);
  for (size_t at = 0; at < result.size(); at += kLongestLabel)
    labels[absl::StrCat(kResultLabel, at / kLongestLabel)] = result.substr(at, kLongestLabel);

  for (const std::string& text : Guards(request.mac.value_or(names.mac), addressing)) {
    v1::Rule& rule = *write.add_updates()->mutable_upsert()->mutable_rule();
    ASSIGN_OR_RETURN(rule, RuleOf(request.bridge, text));
    v1::FieldBits& in_port = *rule.mutable_match()->add_fields();
    in_port.mutable_field()->set_field(v1::FIELD_IN_PORT);
    in_port.mutable_value()->set_port_name(names.port);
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
