#include "tests/system/comparison/conversations.h"

#include <arpa/inet.h>

#include <functional>

#include "absl/strings/str_cat.h"
#include "tests/system/harness/dice.h"

namespace flowtier {
namespace {

constexpr uint16_t kSyn = 0x02;
constexpr uint16_t kAck = 0x10;
constexpr uint16_t kFin = 0x01;
constexpr const char* kEverybody = "ff:ff:ff:ff:ff:ff";

std::string Mac(int host) { return absl::StrCat("02:00:00:00:00:0", host); }
std::string Ipv4(int host) { return absl::StrCat("10.0.0.", host); }
std::string Ipv6(int host) { return absl::StrCat("fd00::", host); }

// A frame, and the port that it comes in by.
struct Line {
  int port;
  FrameSpec spec;

  Line With(const std::function<void(FrameSpec&)>& change) const {
    Line changed = *this;
    change(changed.spec);
    return changed;
  }

  Line Flags(uint16_t flags) const {
    return With([&](FrameSpec& it) { it.tcp_flags = flags; });
  }

  // An answer from the other end, on `from`.
  Line Back(int from) const {
    Line back = {from, spec};
    std::swap(back.spec.eth_src, back.spec.eth_dst);
    std::swap(back.spec.src, back.spec.dst);
    std::swap(back.spec.src_port, back.spec.dst_port);
    return back;
  }
};

Line Between(int from, int to, uint8_t protocol, uint16_t source_port, uint16_t port,
             bool ipv6 = false) {
  const auto address = ipv6 ? Ipv6 : Ipv4;
  return {from,
          {.eth_dst = Mac(to),
           .eth_src = Mac(from),
           .src = address(from),
           .dst = address(to),
           .proto = protocol,
           .src_port = source_port,
           .dst_port = port}};
}

// "Port unreachable" or its like, about a packet that has arrived.
Line ErrorAbout(const Line& arrived, int from) {
  const Frame quoted = BuildFrame(arrived.spec);
  const bool ipv6 = arrived.spec.src.find(':') != std::string::npos;
  return arrived.Back(from).With([&](FrameSpec& it) {
    it.proto = ipv6 ? int{IPPROTO_ICMPV6} : IPPROTO_ICMP;
    it.src_port = ipv6 ? 1 : 3;
    it.dst_port = 3;
    it.payload.assign(quoted.begin() + 14, quoted.end());
  });
}

Line Discovery(int from, int to, uint16_t type, const std::string& target) {
  return Between(from, to, IPPROTO_ICMPV6, type, 0, true).With([&](FrameSpec& it) {
    it.ttl = 255;
    it.payload.assign(16, 0);
    inet_pton(AF_INET6, target.c_str(), it.payload.data());
    it.payload += {static_cast<char>(type - 134), 1, 2, 0, 0, 0, 0, static_cast<char>(from)};
  });
}

class Script {
 public:
  Script(std::string rules, const char* dump_as)
      : scenario_{.rules = std::move(rules), .dump_as = dump_as} {}

  void Say(const Line& line, int times = 1) {
    while (times-- > 0)
      scenario_.frames.push_back({line.port, Numbered(line.spec, scenario_.frames.size())});
  }

  // Enough turns for both directions to get flows, and use them.
  void Talk(const Line& there, const Line& back) {
    for (int turn = 0; turn < 3; ++turn) {
      Say(there);
      Say(back);
    }
  }

  void Connect(const Line& there, const Line& back) {
    Say(there.Flags(kSyn));
    Say(back.Flags(kSyn | kAck));
    Talk(there, back);
  }

  Scenario& scenario() { return scenario_; }

 private:
  Scenario scenario_;
};

Scenario LearningSwitch() {
  Script script("actions=normal\n", "OpenFlow10");
  script.scenario().vlans = {{1, "tag=5"}, {2, "tag=5"}, {3, "trunks=0,5,7"}};
  Dice dice(1);
  for (int turn = 0; turn < 30; ++turn) {
    // Stations mostly stay where they are.
    const int station = dice.Between(1, 4);
    Line line = {dice.Percent(85) ? station : dice.Between(1, 4), {.eth_src = Mac(station)}};
    line.spec.eth_dst = dice.Percent(75)
                            ? Mac(dice.Between(1, 4))
                            : dice.Pick({kEverybody, "01:00:5e:00:00:07", "01:80:c2:00:00:0e"});
    if (dice.Percent(line.port <= 2 ? 15 : 85))
      line.spec.vlans = {{.tci = dice.Pick<uint16_t>({5, 5, 5, 0x6005, 7, 9, 0x2000})}};
    if (!line.spec.vlans.empty() && dice.Percent(15)) line.spec.vlans.push_back({.tci = 8});
    script.Say(line, 2);
  }
  return script.scenario();
}

Scenario PriorityTags() {
  Script script("actions=normal\n", "OpenFlow10");
  const Line there = Between(1, 2, IPPROTO_UDP, 1000, 53).With([](FrameSpec& it) {
    it.vlans = {{.tci = 5 << 13}};
  });
  script.Talk(there, there.Back(2));
  script.Say(there.With([](FrameSpec& it) { it.eth_dst = "01:80:c2:00:00:0e"; }));
  return script.scenario();
}

// Port 1 may begin, and whoever it has spoken to may answer from the same port.
Scenario LearnedRules() {
  Script script(
      "in_port=1,udp "
      "actions=learn(table=1,cookie=7,limit=2,result_dst=reg1[0],eth_type=0x800,nw_proto=17,"
      "NXM_OF_IP_SRC[]=NXM_OF_IP_DST[],NXM_OF_UDP_SRC[]=NXM_OF_UDP_DST[],load:NXM_OF_ETH_SRC[]->"
      "NXM_OF_ETH_DST[],"
      "output:NXM_OF_IN_PORT[]),resubmit(,2)\n"
      "in_port=2 actions=resubmit(,1)\n"
      "table=2,reg1=1 actions=output:2\n",
      "OpenFlow10");
  for (const uint16_t port : {53, 123, 161}) {
    const Line question = Between(1, 2, IPPROTO_UDP, 1000, port);
    const Line answer = question.Back(2).With([](FrameSpec& it) { it.eth_dst = Mac(9); });
    script.Say(answer);
    script.Talk(question, answer);
    // The rule is learned again, with other actions.
    if (port == 53) script.Talk(question.With([](FrameSpec& it) { it.eth_src = Mac(7); }), answer);
  }
  return script.scenario();
}

// The state, mark and label that a packet is given come out in its source address.
Scenario Firewall() {
  std::string rules;
  for (const char* ip : {"ip", "ipv6"}) {
    absl::StrAppend(&rules, ip, ",in_port=1 actions=ct(table=1,zone=1)\n", ip,
                    ",in_port=2 actions=ct(table=1,zone=1)\n", ip,
                    ",in_port=3 actions=ct(table=1,zone=2)\n",
                    "table=1,priority=5,in_port=1,ct_state=+new,", ip,
                    " actions=resubmit(,2),ct(commit,zone=1,exec(load:9->ct_mark[],move:eth_dst[0.."
                    "7]->ct_label[120..127])),output:2\n");
  }
  rules +=
      "table=1,priority=4,ct_state=-new-inv,in_port=1 actions=resubmit(,2),output:2\n"
      "table=1,priority=3,ct_state=-new-inv actions=resubmit(,2),output:1\n"
      "table=2 actions=move:ct_state[0..7]->eth_src[0..7],move:ct_mark[0..7]->eth_src[8..15],"
      "move:ct_label[120..127]->eth_src[16..23],move:ct_zone[0..7]->eth_src[24..31]\n";
  Script script(rules, "OpenFlow15");
  for (const bool ipv6 : {false, true}) {
    const Line tcp = Between(1, 2, IPPROTO_TCP, 1000, 80, ipv6);
    script.Say(tcp.Back(2).Flags(kSyn));
    script.Say(tcp.Flags(kSyn | kAck));
    script.Say(tcp.Flags(kSyn));
    script.Connect(tcp, tcp.Back(2));
    script.Say(tcp.Back(3));
    script.Say(tcp.Flags(kSyn | kFin));
    script.Say(tcp.Flags(0));
    script.Say(tcp.Flags(kFin | kAck));
    script.Say(tcp.Back(2).Flags(kFin | kAck));
    script.Say(tcp);

    const Line udp = Between(1, 2, IPPROTO_UDP, 1000, 53, ipv6);
    script.Say(ErrorAbout(udp, 2));
    script.Say(udp.Back(2));
    script.Talk(udp, udp.Back(2));
    script.Say(ErrorAbout(udp, 2));

    const uint8_t icmp = ipv6 ? int{IPPROTO_ICMPV6} : IPPROTO_ICMP;
    const Line pong = Between(2, 1, icmp, ipv6 ? 129 : 0, 0, ipv6);
    script.Say(pong);
    script.Say(Between(1, 2, icmp, ipv6 ? 128 : 8, 0, ipv6));
    script.Say(pong);
  }
  return script.scenario();
}

// Port 1 is hidden behind one address and port, and port 3 reaches a service by a virtual address.
Scenario Nat() {
  Script script(
      "ip actions=ct(table=1,nat)\n"
      "ipv6 actions=ct(table=1,nat)\n"
      "table=1,priority=5,in_port=1,ct_state=+new,ip "
      "actions=ct(commit,nat(src=192.0.2.1:4000)),output:2\n"
      "table=1,priority=5,in_port=1,ct_state=+new,ipv6 "
      "actions=ct(commit,nat(src=[2001:db8::1]:4000)),output:2\n"
      "table=1,priority=5,in_port=3,ct_state=+new,tcp actions=group:1\n"
      "table=1,priority=4,ct_state=-new-inv-rpl actions=output:2\n"
      "table=1,priority=3,ct_state=+rpl+dnat actions=output:1\n"
      "table=1,priority=2,ct_state=+rpl+snat actions=output:3\n"
      "table=2,ct_state=+new+dnat,tcp,tp_dst=8080 actions=output:2\n",
      "OpenFlow13");
  script.scenario().groups =
      "group_id=1,type=select,bucket=ct(commit,table=2,nat(dst=10.0.0.2:8080))\n";
  for (const bool ipv6 : {false, true}) {
    for (const uint8_t protocol : {IPPROTO_TCP, IPPROTO_UDP}) {
      const Line inside = Between(1, 2, protocol, 1000, 80, ipv6);
      const Line outside = inside.With([&](FrameSpec& it) {
        it.src = ipv6 ? "2001:db8::1" : "192.0.2.1";
        it.src_port = 4000;
      });
      script.Say(outside.Back(2));
      script.Connect(inside, outside.Back(2));
      // Open vSwitch 3.1 damages ICMPv6 errors here, so services_test has the kernel judge those.
      if (!ipv6) script.Say(ErrorAbout(outside, 2));
      script.Say(inside.Back(2));
    }
  }
  const Line direct = Between(3, 2, IPPROTO_TCP, 1000, 8080);
  script.Connect(direct.With([](FrameSpec& it) {
    it.dst = "10.0.0.100";
    it.dst_port = 80;
  }),
                 direct.Back(2));
  return script.scenario();
}

// An integration bridge, with ARP, DHCP, neighbour discovery and TCP, honest and forged.
Scenario SecurityGroups(const char* dump_as) {
  Script script(ReadSource("examples/security-groups/rules.txt"), dump_as);
  script.scenario().vlans = {{1, "tag=1"}, {2, "tag=1"}, {3, "tag=2"}, {4, "tag=1"}};
  const Line ask = {
      1, {.eth_dst = kEverybody, .eth_src = Mac(1), .arp = 1, .src = Ipv4(1), .dst = Ipv4(4)}};
  script.Say(ask, 2);
  script.Say({4, {.eth_dst = Mac(1), .eth_src = Mac(4), .arp = 2, .src = Ipv4(4), .dst = Ipv4(1)}},
             2);
  script.Say(ask.With([](FrameSpec& it) { it.src = Ipv4(2); }), 2);

  const Line discover = {1,
                         {.eth_dst = kEverybody,
                          .eth_src = Mac(1),
                          .src = "0.0.0.0",
                          .dst = "255.255.255.255",
                          .src_port = 68,
                          .dst_port = 67}};
  script.Say(discover);
  script.Say(Between(4, 1, IPPROTO_UDP, 67, 68));
  script.Say(Between(2, 1, IPPROTO_UDP, 67, 68));

  script.Say(Discovery(4, 1, 135, Ipv6(1)));
  script.Say(Discovery(1, 4, 136, Ipv6(1)), 2);
  script.Say(Discovery(1, 4, 136, Ipv6(2)), 2);
  script.Say(Discovery(1, 4, 136, Ipv6(1)));

  for (const Line& allowed :
       {Between(4, 1, IPPROTO_TCP, 1000, 80), Between(4, 1, IPPROTO_TCP, 1000, 80, true),
        Between(1, 2, IPPROTO_TCP, 1000, 5432), Between(2, 4, IPPROTO_TCP, 1000, 25)}) {
    script.Connect(allowed, allowed.Back(allowed.spec.eth_dst.back() - '0'));
  }
  for (const Line& refused :
       {Between(4, 1, IPPROTO_TCP, 1001, 22), Between(4, 2, IPPROTO_TCP, 1001, 5432),
        Between(1, 2, IPPROTO_TCP, 1001, 22), Between(3, 1, IPPROTO_TCP, 1001, 80),
        Between(1, 2, IPPROTO_TCP, 1001, 6379).With([](FrameSpec& it) { it.src = Ipv4(11); })}) {
    script.Say(refused.Flags(kSyn));
    script.Say(refused);
  }
  return script.scenario();
}

// The bucket holds 500 bytes. That is all the small frames and never a large one, however fast they
// come.
Scenario Metered() {
  Script script("in_port=1 actions=meter:1,output:2\n", "OpenFlow13");
  script.scenario().meters = "meter=1,kbps,burst,band=type=drop,rate=1,burst_size=4";
  script.Say({1, {}}, 4);
  script.Say({1, {.payload = std::string(1000, 'x')}}, 2);
  script.Say({1, {}});
  return script.scenario();
}

}  // namespace

std::map<std::string, Scenario> Conversations() {
  return {{"a learning switch", LearningSwitch()},
          {"priority tags", PriorityTags()},
          {"learned rules", LearnedRules()},
          {"a firewall", Firewall()},
          {"NAT", Nat()},
          {"a meter", Metered()},
          {"security groups in OpenFlow 1.0", SecurityGroups("OpenFlow10")},
          {"security groups in OpenFlow 1.5", SecurityGroups("OpenFlow15")}};
}

}  // namespace flowtier
