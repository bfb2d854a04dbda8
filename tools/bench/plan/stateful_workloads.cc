#include "tools/bench/plan/stateful_workloads.h"

#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "tools/bench/plan/edge_workloads.h"
#include "tools/bench/plan/workload.h"

namespace flowtier::bench {
namespace {

std::string NftTable(const std::string& chains) { return "table ip bench {\n" + chains + "}\n"; }

// Forwards known connections, and the new ones from the first port that match `allowed`.
std::string NftFilterChain(const std::string& allowed) {
  return absl::StrFormat(R"(chain forward {
  type filter hook forward priority filter; policy drop;
  ct state established,related accept
  ct state invalid drop
  iif "in" ct state new %s accept
}
)",
                         allowed);
}

std::string NftDestinationNatChain(const std::string& address) {
  return absl::StrFormat(R"(chain prerouting {
  type nat hook prerouting priority dstnat;
  ip daddr %s udp dport %d dnat to %s : %d
}
)",
                         kServiceAddress, kServicePort, address, kBackEndPort);
}

std::string RouteTo(const std::string& mac, int port) {
  return absl::StrCat("dec_ttl,mod_dl_src:", kGatewayMac, ",mod_dl_dst:", mac, ",output:", port);
}

// Two logical switches with stateful ACLs, and a router between them. The clients are behind the
// first port, and the servers behind the second. Words that have spaces are written with ~.
std::string OvnNetwork() {
  std::string servers = NextHopMac(0);
  for (int back_end = 0; back_end < kBackEnds; ++back_end)
    servers += "~" + NextHopAddress(back_end);
  std::string commands = "lr-add router\n";
  for (const auto& [port, gateway, addresses] :
       {std::tuple("in", "10.0.1.1", absl::StrCat(kSenderMac, "~10.0.1.2")),
        std::tuple("out", kWireNatAddress, servers)}) {
    absl::StrAppend(&commands,
                    absl::Substitute(R"(ls-add $0
lsp-add $0 $0
lsp-set-addresses $0 $2
lrp-add router to-$0 $3 $1/24
lsp-add $0 from-$0
set Logical_Switch_Port from-$0 type=router addresses=router options:router-port=to-$0
acl-add $0 from-lport 1 ip drop
acl-add $0 from-lport 2 udp allow-related
acl-add $0 to-lport 1 ip drop
acl-add $0 to-lport 2 udp.dst==$4 allow-related
)",
                                     port, gateway, addresses, kReceiverMac, kBackEndPort));
  }
  return commands + "lr-route-add router 10.128.0.0/9 10.0.1.2\n";
}

}  // namespace

Policy FirewallPolicy() {
  return {
      .rules = absl::StrFormat(
          "ip actions=ct(table=1,zone=1)\n"
          "table=1,in_port=%1$d,ct_state=+trk+new,udp,tp_dst=%3$d actions=ct(commit,zone=1),%4$s\n"
          "table=1,in_port=%1$d,ip,ct_state=+trk+est actions=%4$s\n"
          "table=1,in_port=%2$d,ip,ct_state=+trk+est actions=%5$s\n",
          int{kIn}, int{kOut}, kBackEndPort, RouteTo(NextHopMac(0), kOut),
          RouteTo(kSenderMac, kIn)),
      .nftables = NftTable(NftFilterChain(absl::StrCat("udp dport ", kBackEndPort))),
      .ovn = OvnNetwork()};
}

Policy DestinationNatPolicy() {
  const std::string server = NextHopAddress(0);
  return {.rules = absl::StrFormat(
              "ip actions=ct(table=1,zone=1,nat)\n"
              "table=1,in_port=%1$d,ct_state=+trk+new,udp,nw_dst=%6$s,tp_dst=%7$d "
              "actions=ct(commit,zone=1,nat(dst=%2$s:%3$d)),%4$s\n"
              "table=1,in_port=%1$d,ct_state=+trk+dnat,udp,nw_dst=%2$s actions=%4$s\n"
              "table=1,in_port=%5$d,ct_state=+trk+est+rpl+snat actions=output:%1$d\n",
              int{kIn}, server, kBackEndPort, ActionsFor(Action::kNat), int{kOut}, kServiceAddress,
              kServicePort),
          .nftables = NftTable(NftDestinationNatChain(server) + NftFilterChain("ct status dnat"))};
}

Policy SourceNatPolicy(const std::string& address, const std::string& next_hop_mac) {
  const std::string postrouting = absl::StrFormat(R"(chain postrouting {
  type nat hook postrouting priority srcnat;
  oif "out" snat to %s
}
)",
                                                  address);
  return {.rules = absl::StrFormat(
              "ip actions=ct(table=1,zone=1,nat)\n"
              "table=1,priority=30,ct_state=+trk+inv actions=drop\n"
              "table=1,priority=20,in_port=%1$d,ip,ct_state=+trk+est actions=%3$s\n"
              "table=1,priority=20,in_port=%1$d,ip,ct_state=+trk+rel actions=%3$s\n"
              "table=1,priority=20,in_port=%2$d,ip,ct_state=+trk+est actions=%4$s\n"
              "table=1,priority=20,in_port=%2$d,ip,ct_state=+trk+rel actions=%4$s\n"
              "table=1,priority=10,in_port=%1$d,ip,ct_state=+trk+new "
              "actions=ct(commit,zone=1,nat(src=%5$s:1024-65535)),%3$s\n"
              "table=1,priority=0 actions=drop\n",
              int{kIn}, int{kOut}, RouteTo(next_hop_mac, kOut), RouteTo(kSenderMac, kIn), address),
          .nftables = NftTable(NftFilterChain("") + postrouting)};
}

Policy LoadBalancerPolicy() {
  Policy policy = {
      .rules = absl::StrFormat(
          "ip actions=ct(table=1,zone=1,nat)\n"
          "table=1,priority=20,ct_state=+trk+new,udp,nw_dst=%s,tp_dst=%d actions=group:1\n"
          "table=1,priority=10,ct_state=+trk+dnat actions=resubmit(,2)\n"
          "table=1,priority=5,in_port=%d,ct_state=+trk+rpl actions=output:%d\n",
          kServiceAddress, kServicePort, int{kOut}, int{kIn}),
      .groups = "group_id=1,type=select"};
  std::vector<std::string> choices;
  std::vector<std::string> servers;
  for (int back_end = 0; back_end < kBackEnds; ++back_end) {
    const std::string address = NextHopAddress(back_end);
    absl::StrAppendFormat(&policy.groups, ",bucket=ct(commit,table=2,zone=1,nat(dst=%s:%d))",
                          address, kBackEndPort);
    absl::StrAppendFormat(&policy.rules, "table=2,ip,nw_dst=%s actions=mod_dl_dst:%s,output:%d\n",
                          address, NextHopMac(back_end), int{kOut});
    choices.push_back(absl::StrCat(back_end, " : ", address));
    servers.push_back(absl::StrCat(address, ":", kBackEndPort));
  }
  policy.groups += "\n";
  policy.ovn = absl::StrCat(OvnNetwork(), "lb-add service ", kServiceAddress, ":", kServicePort,
                            " ", absl::StrJoin(servers, ","), " udp\nls-lb-add in service\n");
  policy.nftables = NftTable(NftDestinationNatChain(absl::StrFormat(
      "jhash ip saddr . udp sport mod %d map { %s }", kBackEnds, absl::StrJoin(choices, ", "))));
  return policy;
}

}  // namespace flowtier::bench
