// The `tc` tier, and the traps that flower and its actions set.

#include <netinet/udp.h>

#include <csignal>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "tests/lab/tcp.h"
#include "tests/system/harness/fixture.h"
#include "tests/system/harness/stack_listener.h"
#include "tests/system/harness/stream.h"

namespace flowtier {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;

// Odd ports have the tc hook, and even ones the XDP hook.
class TcTierTest : public StartedTest<kTc> {
 protected:
  std::string Filters(int port) { return Tc("filter show dev " + host(port).port() + " ingress"); }

  void ExpectRefused(const std::string& actions, const FrameSpec& spec, const std::string& words) {
    SetRules("");  // So that no earlier flow outlives the change.
    SetRules("in_port=1 actions=" + actions);
    Exchange({{1, BuildFrame(spec)}}, 0);
    EXPECT_THAT(RefusalOf(Flows().at(0), "tc"), HasSubstr(words)) << actions;
  }
};

TEST_F(TcTierTest, CountsWireBytesBehindEitherHookWithAnyTags) {
  AddHosts(2);
  SetRules("cookie=1 actions=in_port");
  Counts sent;
  for (const int port : {1, 2}) {
    for (const std::vector<VlanTag>& tags :
         {std::vector<VlanTag>{}, {{0x8100, 5}}, {{0x88a8, 5}, {0x8100, 6}}}) {
      const Frame frame = BuildFrame({.vlans = tags});
      const uint64_t packets = ExpectCarried("tc", {port, frame}, {{port, frame}});
      sent += {packets, packets * frame.size()};
    }
  }
  EXPECT_EQ(CountsByCookie()[1], sent);
  EXPECT_THAT(Filters(1), AllOf(HasSubstr(" flower "), HasSubstr("skip_hw"), HasSubstr("mirred")));
}

TEST_F(TcTierTest, PacketsThatFlowerOrCsumWouldGetWrongGoToUser) {
  AddHosts(2);
  SetRules(
      "udp actions=mod_nw_src:10.7.7.7,mod_tp_dst:7,output:2\nudp6 actions=mod_tp_dst:7,output:2");
  const auto expect = [&](const char* tier, FrameSpec spec) {
    const Frame in = BuildFrame(spec);
    if (spec.src == "10.0.0.1") spec.src = "10.7.7.7";
    spec.dst_port = 7;
    ExpectCarried(tier, {1, in}, {{2, BuildFrame(spec)}});
  };
  expect("tc", {});
  expect("tc", {.udp_checksum = false});
  expect("user", {.fragment = Fragment::kFirst});
  expect("user", {.fragment = Fragment::kLater});
  expect("user", {.vlans = {{0x88a8, 1}, {0x8100, 2}}});
  expect("tc", {.src = "fd00::1", .dst = "fd00::2"});
  expect("user", {.src = "fd00::1", .dst = "fd00::2", .udp_checksum = false});
  expect("user", {.src = "fd00::1", .dst = "fd00::2", .extensions = {IPPROTO_DSTOPTS}});

  Frame impossible = BuildFrame({});
  impossible.pop_back();
  ExpectCarried("user", {1, impossible}, {});
}

TEST_F(TcTierTest, CorruptPacketStaysCorruptWhenItIsRewritten) {
  AddHosts(2);
  for (const FrameSpec& kind : std::vector<FrameSpec>{
           {.option_words = 1, .proto = IPPROTO_TCP, .payload = std::string(1401, 'x')},
           {.vlans = {{.tci = 5}}},
           {.src = "fd00::1", .dst = "fd00::2"},
           {.src = "fd00::1", .dst = "fd00::2", .proto = IPPROTO_ICMPV6, .dst_port = 0},
           {.proto = IPPROTO_ICMP, .dst_port = 0},
           {.proto = IPPROTO_SCTP, .payload = std::string(300, 'x')}}) {
    const bool icmp = kind.dst_port == 0;
    const std::string match =
        absl::StrCat(kind.src == "fd00::1" ? "ipv6" : "ip", ",nw_proto=", int{kind.proto});
    SetRules(absl::StrCat(match, " actions=set_field:7->",
                          !icmp                   ? "tp_dst"
                          : kind.src == "fd00::1" ? "icmpv6_code"
                                                  : "icmp_code",
                          ",in_port"));
    FrameSpec rewritten = kind;
    rewritten.dst_port = 7;
    Frame in = BuildFrame(kind), out = BuildFrame(rewritten);
    const int port = kind.vlans.empty() ? 1 : 2;
    ExpectCarried("tc", {port, in}, {{port, out}});
    ++in.back();
    ++out.back();
    ExpectCarried("user", {port, in}, {{port, out}});
  }

  SetRules("ip actions=dec_ttl,output:2");
  Frame in = BuildFrame({}), out = BuildFrame({.ttl = 63});
  ExpectCarried("tc", {1, in}, {{2, out}});
  ++in[19];  // The IP header's id.
  ++out[19];
  ExpectCarried("user", {1, in}, {{2, out}});
  EXPECT_THAT(RefusalOf(Must(api().Explain(ExplainFrame(1, in))).flow(), "tc"),
              HasSubstr("wrong checksum"));
}

TEST_F(TcTierTest, ChecksumThatItsSenderLeftUnfinishedIsNotTakenForAWrongOne) {
  AddHosts(1, {.ip = true});
  AddHosts(1);
  SetRules("udp,tp_dst=9 actions=mod_tp_dst:7,output:2");
  Ip(host(1).ns(), {"neighbour add 10.0.0.2 lladdr " + HostMac(2) + " dev eth0"});
  const Descriptor socket = Must(host(1).ns().Socket(AF_INET, SOCK_DGRAM));
  const sockaddr_in to = {AF_INET, htons(9), {htonl(0x0a000002)}};
  Eventually("tc carries it", [&] {
    const uint64_t dropped = Drops()["no_match"];
    const uint64_t before = Packets().In("tc");
    Must(os::Check(
        sendto(socket.Get(), "text", 4, 0, reinterpret_cast<const sockaddr*>(&to), sizeof(to)),
        "send"));
    const Frame got = host(2).Receive();
    const Frame sound = BuildFrame({.src_port = static_cast<uint16_t>(got[34] << 8 | got[35]),
                                    .dst_port = 7,
                                    .payload = "text"});
    EXPECT_EQ(Frame(got.begin() + 34, got.end()), Frame(sound.begin() + 34, sound.end()));
    return Packets().In("tc") == before + 1 && Drops()["no_match"] == dropped;
  });
}

TEST_F(TcTierTest, FirstFragmentIsNotTakenForPortZero) {
  AddHosts(2);
  SetRules("priority=2,udp,tp_dst=22 actions=drop\npriority=1 actions=output:2");
  const Frame port_zero = BuildFrame({.dst_port = 0});
  ExpectCarried("tc", {1, port_zero}, {{2, port_zero}});
  ExpectCarried("user", {1, BuildFrame({.fragment = Fragment::kFirst, .dst_port = 22})}, {});
}

TEST_F(TcTierTest, RewritesWhatTheBpfTiersCannot) {
  AddHosts(2);
  SetRules(R"(arp actions=set_field:2->arp_op,set_field:10.9.9.9->arp_tpa,output:2
              sctp6 actions=mod_tp_dst:7,output:2
              icmp actions=set_field:0->icmp_type,output:2)");
  ExpectCarried("tc", {1, BuildFrame({.arp = 1})},
                {{2, BuildFrame({.arp = 2, .dst = "10.9.9.9"})}});
  ExpectCarried(
      "tc", {1, BuildFrame({.src = "fd00::1", .dst = "fd00::2", .proto = IPPROTO_SCTP})},
      {{2,
        BuildFrame({.src = "fd00::1", .dst = "fd00::2", .proto = IPPROTO_SCTP, .dst_port = 7})}});
  ExpectCarried("tc", {1, BuildFrame({.proto = IPPROTO_ICMP, .src_port = 8})},
                {{2, BuildFrame({.proto = IPPROTO_ICMP, .src_port = 0})}});
}

TEST_F(TcTierTest, RefusesTheRestByName) {
  AddHosts(2);
  std::string many = "output:2";
  for (int ttl = 1; ttl <= 11; ++ttl) absl::StrAppend(&many, ",mod_nw_ttl:", ttl, ",output:2");
  ExpectRefused(many, {}, "at most 32");
  ExpectRefused("controller", {}, "controller");
  ExpectRefused("host", {}, "other programs' filters");
  ExpectRefused("output:2", {.eth_type = 0x8864}, "0x8864");
  ExpectRefused("dec_ttl,output:2", {.vlans = {{}, {}}}, "two VLAN tags");
}

TEST_F(TcTierTest, DropEndsAPacketAndTheHostsPacketsPassTheFiltersBy) {
  AddHosts(1);
  const StackListener stack(switch_ns());
  SetRules("actions=drop");
  const uint64_t dropped = ExpectCarried("tc", {1, StackListener::Datagram(1, 1)}, {});
  EXPECT_THAT(Drops(), ElementsAre(Pair("rule", dropped)));
  Write(Batch({Insert(RuleOf("priority=40000,udp actions=host"))}));
  ExpectCarried("tc", {1, BuildFrame({.arp = 1})}, {});
  const uint64_t passed = ExpectCarried("user", {1, StackListener::Datagram(1, 2)}, {});
  host(1).Send(StackListener::Datagram(1, 3));
  for (uint64_t i = 0; i < passed; ++i) EXPECT_EQ(stack.Receive(), 2);
  EXPECT_EQ(stack.Receive(), 3);
}

TEST_F(TcTierTest, FrameTooBigForAnOutputIsACountedDrop) {
  AddHosts(1, {.mtu = 1600});
  AddHosts(1, {.hook = v1::HOOK_TC});
  SetRules("actions=output:2");
  ExpectCarried("tc", {1, Sized({}, 1514)}, {{2, Sized({}, 1514)}});
  const uint64_t sent = ExpectCarried("user", {1, Sized({}, 1515)}, {});
  EXPECT_THAT(Drops(), ElementsAre(Pair("too_big", sent)));
}

TEST_F(TcTierTest, GsoBufferWhoseSegmentsAreTooBigFaresAsInUser) {
  for (const std::string tier : {"tc", "tc-bpf"}) {
    Start({tier, {tier}, {v1::HOOK_TC}, 0, true});
    AddHosts(1, {.ip = true, .mtu = 1600});
    AddHosts(1);
    SetRules("udp actions=output:2");
    Ip(host(1).ns(), {"neighbour add 10.0.0.2 lladdr " + HostMac(2) + " dev eth0"});
    const Descriptor socket = Must(host(1).ns().Socket(AF_INET, SOCK_DGRAM));
    const auto send = [&](int segment, size_t bytes) {
      Must(os::SetOption(socket, IPPROTO_UDP, UDP_SEGMENT, segment));
      const sockaddr_in to = {AF_INET, htons(9), {htonl(0x0a000002)}};
      Must(os::Check(sendto(socket.Get(), std::string(bytes, 'x').data(), bytes, 0,
                            reinterpret_cast<const sockaddr*>(&to), sizeof(to)),
                     "send"));
    };
    Eventually("the tier carries a buffer that fits", [&] {
      send(1000, 3000);
      return Packets().In(tier) > 0;
    });
    send(1550, 2 * 1550 + 77);
    while (host(2).Receive().size() != 42 + 77) continue;
    EXPECT_EQ(Drops()["too_big"], 2) << tier;
  }
}

TEST_F(TcTierTest, DeviceThatIsMadeAgainUnderItsNameGetsItsFiltersBack) {
  AddHosts(1);
  SetRules("in_port=1 actions=output:2\nin_port=2 actions=output:1");
  const Frame frame = BuildFrame({});
  for (int life = 0; life < 2; ++life) {
    const Host other(switch_ns(), lab::VethOptions{.port = "again"});
    if (life == 0) AddPort("again", {.number = 2});
    Eventually("the port is up", [&] {
      return StatusOf("again").up() &&
             StatusOf("again").ifindex() ==
                 static_cast<uint32_t>(Must(switch_ns().Ifindex("again")));
    });
    const uint64_t before = Packets().In("tc");
    Eventually("tc carries both ways", [&] {
      other.Send(frame);
      EXPECT_EQ(host(1).Receive(), frame);
      host(1).Send(frame);
      EXPECT_EQ(other.Receive(), frame);
      return Packets().In("tc") > before + 4;
    });
    Must(switch_ns().Ip({"link delete again"}));
  }
}

TEST_F(TcTierTest, CarriesTcpInLargeBuffersAndCountsTheirSegments) {
  AddHosts(2, {.hook = v1::HOOK_TC, .ip = true});
  SetRules("cookie=1,in_port=1 actions=dec_ttl,output:2\nin_port=2 actions=output:1");
  Must(lab::TransferTcp(host(1).ns(), host(2).ns(), "10.0.0.2", 1));
  AwaitPlacement();
  constexpr uint64_t kBytes = 2 << 20;
  Must(lab::TransferTcp(host(1).ns(), host(2).ns(), "10.0.0.2", kBytes));
  EXPECT_GT(Packets().Percent("tc"), 95) << Packets().FormatShares();
  EXPECT_GE(CountsByCookie()[1].packets, kBytes / 1448);
}

TEST_F(TcTierTest, FlowWhoseFilterIsRemovedFromOutsideLosesNothingAndSaysSo) {
  AddHosts(2);
  SetRules("cookie=1,in_port=1 actions=output:2");
  const Frame frame = BuildFrame({});
  ExpectCarried("tc", {1, frame}, {{2, frame}});
  const std::string remove = "filter del dev " + host(1).port() + " ingress chain 247 pref 1";
  Tc(remove);
  Eventually("the flow says why it has left", [&] {
    return absl::StrContains(RefusalOf(Flows().at(0), "tc"), "removed from outside");
  });
  EXPECT_THAT(testbed().daemon().Log(), HasSubstr("removed from outside"));

  const uint64_t before = CountsByCookie()[1].packets;
  Stream stream(host(1), host(2), 1);
  for (int i = 0; i < 2; ++i) {
    const uint64_t carried = Packets().In("tc");
    Eventually("it is back", [&] { return Packets().In("tc") > carried + 10; });
    if (i == 0) Tc(remove);
  }
  const size_t arrived = stream.Stop().size();
  EXPECT_EQ(arrived, stream.next());
  Eventually("all are counted",
             [&] { return CountsByCookie()[1].packets - before == stream.next(); });
}

TEST_F(TcTierTest, QdiscThatIsRemovedIsPutBack) {
  AddHosts(2);
  SetRules("in_port=1 actions=output:2");
  const Frame frame = BuildFrame({});
  ExpectCarried("tc", {1, frame}, {{2, frame}});
  Tc("qdisc del dev " + host(1).port() + " clsact");
  Eventually("the gates are back", [&] { return absl::StrContains(Filters(1), "goto chain"); });
  ExpectCarried("tc", {1, frame}, {{2, frame}});
}

TEST_F(TcTierTest, DevicesAndOtherFiltersAreLeftAsFoundEvenAfterACrash) {
  const std::string shared = PlugHost().port();
  const std::string plain = PlugHost().port();
  Ip(switch_ns(), {"link set " + shared + " up"});
  Tc("qdisc add dev " + shared + " clsact");
  Tc("filter add dev " + shared + " ingress pref 100 protocol ip flower ip_proto sctp action drop");
  const auto look = [&] {
    return Tc("qdisc show dev " + plain) + Filters(1) + Tc("actions list action gact");
  };
  const std::string before = look();

  for (const std::string way : {"port del", "teardown", "crash"}) {
    SCOPED_TRACE(way);
    AddPort(shared, {.number = 1});
    AddPort(plain, {.number = 2, .hook = v1::HOOK_XDP});
    SetRules("actions=in_port");
    const Frame frame = BuildFrame({});
    for (const int port : {1, 2}) ExpectCarried("tc", {port, frame}, {{port, frame}});
    if (way == "port del") {
      Write(Batch({Delete(PortOf(shared)), Delete(PortOf(plain))}));
    } else if (way == "teardown") {
      Must(api().Teardown());
    } else {
      Must(testbed().daemon().Stop(SIGKILL));
      host(1).Send(frame);
      EXPECT_EQ(host(1).Receive(), frame) << "the filter forwards without the daemon";
      testbed().Restart();
      Must(api().Teardown());
    }
    EXPECT_TRUE(os::WaitFor([&] { return look() == before; })) << look();
  }
}

TEST_F(TcTierTest, BondIsAPortAndFailsOverUnderTraffic) {
  // Hosts 2 and 3 are the far ends of the bond's two links.
  AddHosts(1);
  const std::string first = PlugHost({.hook = v1::HOOK_TC}).port();
  const std::string second = PlugHost().port();
  Ip(switch_ns(), {"link add bond0 type bond mode active-backup miimon 10"});
  Must(switch_ns().SetSysctl("ipv6/conf/bond0/disable_ipv6", "1"));
  Ip(switch_ns(),
     {"link set " + first + " down", "link set " + first + " master bond0",
      "link set " + second + " down", "link set " + second + " master bond0", "link set bond0 up"});
  AddPort("bond0", {.number = 2});
  Eventually("the bond is up", [&] { return StatusOf("bond0").up(); });
  SetRules("in_port=1 actions=output:2\nin_port=2 actions=output:1");
  const Frame frame = BuildFrame({});
  ExpectCarried("tc", {1, frame}, {{2, frame}});
  ExpectCarried("tc", {2, frame}, {{1, frame}});

  Ip(host(2).ns(), {"link set eth0 down"});
  Eventually("frames take the other link", [&] {
    host(1).Send(frame);
    return std::ranges::count(host(3).Drain(), frame) > 0;
  });
  const uint64_t before = Packets().In("tc");
  host(3).Send(frame);
  EXPECT_EQ(host(1).Receive(), frame);
  EXPECT_EQ(Packets().In("tc"), before + 1);
  Ip(switch_ns(), {"link delete bond0"});
}

TEST_F(TcTierTest, ExplainNamesTheFramesThatItPassesDown) {
  AddHosts(2);
  SetRules("priority=2,udp actions=mod_nw_src:10.9.9.9,output:2\npriority=1 actions=output:2");
  const std::vector<std::pair<FrameSpec, std::string>> cases = {
      {{.src = "fd00::1", .dst = "fd00::2", .extensions = {IPPROTO_HOPOPTS}}, "extension headers"},
      {{.fragment = Fragment::kFirst, .proto = IPPROTO_TCP}, "a first fragment"},
      {{.arp = 3}, "ARP other than"},
      {{.fragment = Fragment::kLater}, "fragment whose checksum"},
      {{.proto = IPPROTO_ICMP, .payload = std::string(1200, 'x')}, "too long"},
  };
  Ip(switch_ns(), {"link set " + host(2).port() + " mtu 1000"});
  Eventually("the MTU is noticed", [&] { return StatusOf(host(2).port()).mtu() == 1000; });
  for (const auto& [spec, words] : cases) {
    const Frame frame = BuildFrame(spec);
    for (int i = 0; i < 2; ++i) {
      Exchange({{1, frame}}, 0);
      AwaitPlacement();
    }
    const v1::Flow flow = Must(api().Explain(ExplainFrame(1, frame))).flow();
    EXPECT_EQ(TierOf(flow), "user");
    EXPECT_THAT(RefusalOf(flow, "tc"), HasSubstr(words));
  }
  EXPECT_EQ(Packets().In("user"), 2 * cases.size());
}

TEST_F(TcTierTest, WideFlowThatWasPlacedAheadIsNeverAFilter) {
  Start(Ahead({"Wide", {"tc-bpf", "tc"}, {v1::HOOK_TC}, 0, true}), {"--bpf-flows=1"});
  AddHosts(2);
  SetRules("in_port=1 actions=output:2\n");
  EXPECT_EQ(TierStatus("tc-bpf").flows(), 1);
  Write(Batch({Insert(RuleOf("in_port=2,pin=tc-bpf,ip actions=output:1"))}));
  const Frame frame = BuildFrame({.vlans = {{.tci = 7}}});
  ExpectCarried("tc-bpf", {2, frame}, {{1, frame}});
  EXPECT_THAT(Flows(), testing::Contains(testing::ResultOf(
                           [](const v1::Flow& flow) { return RefusalOf(flow, "tc"); },
                           HasSubstr("wider match"))));
  ExpectCarried("tc", {1, frame}, {{2, frame}});
}

TEST_F(TcTierTest, TakesTheFlowsThatTheBpfTableHasNoRoomFor) {
  Start({"Overflow", {"tc-bpf", "tc"}, {v1::HOOK_TC}, 0, true}, {"--bpf-flows=1"});
  AddHosts(2);
  SetRules("tcp actions=output:2\nudp actions=output:2");
  ExpectCarried("tc-bpf", {1, BuildFrame({})}, {{2, BuildFrame({})}});
  const Frame tcp = BuildFrame({.proto = IPPROTO_TCP});
  ExpectCarried("tc", {1, tcp}, {{2, tcp}});
  // Once there is room it moves up, and leaves no filter behind.
  Write(Batch({DeleteRules("udp")}));
  ExpectCarried("tc-bpf", {1, tcp}, {{2, tcp}});
  Eventually("the filter is gone", [&] { return !absl::StrContains(Filters(1), " flower "); });
}

}  // namespace
}  // namespace flowtier
