// Bridges, learning, NAT, groups and meters, where Open vSwitch cannot be the reference.

#include <gmock/gmock.h>
#include <sys/socket.h>

#include "absl/strings/str_format.h"
#include "tests/lab/ping.h"
#include "tests/lab/socket_address.h"
#include "tests/lab/tcp.h"
#include "tests/system/harness/fixture.h"

namespace flowtier {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Pair;
using Frames = std::vector<PortFrame>;

class ServicesTest : public StartedTest<kDefaults> {
 protected:
  std::string Refusal(const v1::WriteRequest& request) const {
    return ErrorReason(api().Write(request).status());
  }

  std::vector<std::string> Stations() const {
    std::vector<std::string> ports;
    for (const auto list = Must(api().ListStations()); const v1::Station& station : list.stations())
      ports.push_back(station.port());
    return ports;
  }

  std::vector<v1::RuleState> Learned() const {
    const v1::ListRulesResponse list = Must(api().ListRules());
    std::vector<v1::RuleState> learned;
    std::ranges::copy_if(list.rules(), std::back_inserter(learned), &v1::RuleState::learned);
    return learned;
  }

  void Restart() {
    SpoilDaemon();
    Must(testbed().daemon().Stop(SIGKILL));
    testbed().Restart();
  }

  // Hides host 1 behind 10.0.0.9.
  void Masquerade() {
    AddHosts(2, {.ip = true});
    Ip(host(2).ns(), {"neighbour add 10.0.0.9 dev eth0 lladdr " + HostMac(1),
                      "neighbour add fd00::9 dev eth0 lladdr " + HostMac(1)});
    SetRules(
        "priority=9,arp actions=normal\n"
        "priority=9,icmp6,icmp_type=135 actions=normal\n"
        "priority=9,icmp6,icmp_type=136 actions=normal\n"
        "priority=1,ip,in_port=1 actions=ct(commit,nat(src=10.0.0.9:5000-5999)),output:2\n"
        "priority=1,ipv6,in_port=1 actions=ct(commit,nat(src=[fd00::9]:5000-5999)),output:2\n"
        "priority=1,ip,in_port=2 actions=ct(table=1,nat)\n"
        "priority=1,ipv6,in_port=2 actions=ct(table=1,nat)\n"
        "table=1,ct_state=+rpl+dnat actions=output:1\n");
  }

  void ExpectTcpInTheKernel(int from, int to, const std::string& address, uint16_t port) {
    const auto transfer = [&](uint64_t bytes) {
      Must(lab::TransferTcp(host(from).ns(), host(to).ns(), address, bytes, {.port = port}));
    };
    transfer(10'000);
    AwaitPlacement();
    const lab::TierPackets before = Packets();
    transfer(200 << 20);
    const lab::TierPackets carried = Packets() - before;
    EXPECT_LT(carried.Percent("user"), 5) << carried.FormatShares();
  }
};

TEST_F(ServicesTest, RealTcpPassesThroughNatInTheKernel) {
  Masquerade();
  for (const char* address : {"10.0.0.2", "fd00::2"}) ExpectTcpInTheKernel(1, 2, address, 80);
  for (const auto list = Must(api().ListConnections());
       const v1::Connection& connection : list.connections()) {
    EXPECT_EQ(connection.reply().destination().back(), 9);
    EXPECT_EQ(connection.phase(), v1::PHASE_TCP_CLOSED);
  }
}

TEST_F(ServicesTest, RealTcpPassesThroughTheSecurityGroupsInTheKernel) {
  AddHosts(4, {.ip = true});
  for (const int port : {1, 2, 4}) SetVlans(port, "tag=1");
  SetRules(ReadSource("examples/security-groups/rules.txt"));
  ExpectTcpInTheKernel(4, 1, "10.0.0.1", 80);
  ExpectTcpInTheKernel(4, 1, "fd00::1", 80);
  ExpectTcpInTheKernel(1, 2, "10.0.0.2", 5432);
}

TEST_F(ServicesTest, TheSecurityGroupsDropForgedDiscoveryAndDhcp) {
  AddHosts(4);
  for (const int port : {1, 2, 4}) SetVlans(port, "tag=1");
  SetVlans(3, "tag=2");
  SetRules(ReadSource("examples/security-groups/rules.txt"));
  // From web, to db and the router.
  const auto to_all = [](FrameSpec spec) {
    spec.eth_dst = "ff:ff:ff:ff:ff:ff";
    return BuildFrame(spec);
  };
  const auto solicit = [&](const char* source, char target) {
    return to_all({.src = source,
                   .dst = "ff02::1",
                   .proto = IPPROTO_ICMPV6,
                   .src_port = 135,
                   .dst_port = 0,
                   .payload = "\xfd" + std::string(14, 0) + target});
  };
  const auto dhcp = [&](const char* source, uint16_t from, uint16_t to,
                        Fragment which = Fragment::kNo) {
    return to_all({.src = source,
                   .dst = "255.255.255.255",
                   .fragment = which,
                   .src_port = from,
                   .dst_port = to});
  };
  for (const Frame& honest :
       {solicit("fd00::1", 4), solicit("fe80::ff:fe00:1", 4), solicit("::", 1),
        dhcp("0.0.0.0", 68, 67), dhcp("10.0.0.1", 68, 67)}) {
    EXPECT_EQ(Exchange({{1, honest}}, 2), (Frames{{2, honest}, {4, honest}}));
  }
  for (const Frame& forged :
       {solicit("fd00::2", 4), solicit("::", 2), dhcp("10.0.0.2", 68, 67),
        dhcp("10.0.0.1", 67, 68, Fragment::kFirst), dhcp("10.0.0.1", 67, 68, Fragment::kLater)}) {
    EXPECT_EQ(Exchange({{1, forged}}, 0), Frames());
  }
  EXPECT_EQ(Drops()["rule"], 4);
  Eventually("the later fragment is dropped too", [&] { return Drops()["fragment"] == 1; });
}

TEST_F(ServicesTest, FragmentedPingsAndErrorsFindTheirWayBackThroughNat) {
  Masquerade();
  for (const char* address : {"10.0.0.2", "fd00::2"}) {
    Must(lab::Ping(host(1).ns(), address, {.count = 3, .payload_bytes = 5000}));

    // The kernel reports the closed port only if all of the quoted packet is as it was sent.
    lab::SocketAddress closed = Must(lab::SocketAddress::Parse(address, 9));
    const Descriptor socket = Must(host(1).ns().Socket(closed.family(), SOCK_DGRAM));
    ASSERT_EQ(connect(socket.Get(), closed.get(), closed.size()), 0);
    std::string datagram(4000, 'x');
    ASSERT_EQ(send(socket.Get(), datagram.data(), datagram.size(), 0), 4000);
    Eventually("the error comes back", [&] {
      return recv(socket.Get(), datagram.data(), 1, MSG_DONTWAIT) < 0 && errno == ECONNREFUSED;
    });
  }
}

TEST_F(ServicesTest, ALaterFragmentWaitsForItsFirstOrIsCounted) {
  AddHosts(2);
  SetRules("ip actions=ct(commit,nat(src=10.0.0.9:5000)),output:2");
  const auto piece = [](Fragment which, const char* source, uint16_t port) {
    return BuildFrame({.src = source, .fragment = which, .src_port = port});
  };
  EXPECT_EQ(Exchange({{1, piece(Fragment::kLater, "10.0.0.1", 1)},
                      {1, piece(Fragment::kLater, "10.0.0.7", 1)}},
                     0),
            Frames());
  EXPECT_THAT(Exchange({{1, piece(Fragment::kFirst, "10.0.0.1", 1000)}}, 2),
              testing::UnorderedElementsAre(PortFrame{2, piece(Fragment::kFirst, "10.0.0.9", 5000)},
                                            PortFrame{2, piece(Fragment::kLater, "10.0.0.9", 1)}));
  Eventually("the orphan is dropped", [&] { return Drops()["fragment"] == 1; });
  EXPECT_EQ(CountsByCookie()[0].packets, 2);
}

TEST_F(ServicesTest, AfterCtEveryFragmentHasItsDatagramsPorts) {
  AddHosts(3);
  SetRules(
      "ip actions=ct(table=1)\nipv6 actions=ct(table=1)\ntable=1,priority=0 actions=output:3\n"
      "table=1,udp,tp_dst=2000 actions=output:2\ntable=1,udp6,tp_dst=2000 actions=output:2\n");
  for (FrameSpec spec : {FrameSpec{}, {.src = "fd00::1", .dst = "fd00::2"}}) {
    for (const Fragment which : {Fragment::kFirst, Fragment::kLater}) {
      spec.fragment = which;
      EXPECT_EQ(Exchange({{1, BuildFrame(spec)}}, 1), (Frames{{2, BuildFrame(spec)}}));
    }
  }
}

TEST_F(ServicesTest, ASynFloodFillsNeitherTheTableNorATier) {
  Start(kDefaults, {"--max-connections=100"});
  AddHosts(2);
  SetRules("ip actions=ct(commit),output:2");
  Frames flood;
  for (uint16_t i = 0; i < 2000; ++i)
    flood.push_back({1, BuildFrame({.proto = IPPROTO_TCP,
                                    .src_port = static_cast<uint16_t>(1 + i / 2),
                                    .tcp_flags = 2})});
  Exchange(flood, 200);
  EXPECT_EQ(Must(api().GetStatus()).connections(), 100);
  EXPECT_GT(Drops()["conn_table_full"], 0);
  EXPECT_LE(Flows().size(), 3) << "one before ct, and one for each of its two results";
  Eventually("a newcomer gets in", [&] { return !Exchange({{1, BuildFrame({})}}, 0).empty(); });
}

TEST_F(ServicesTest, ThirtyTablesAcrossTwoBridgesAreOneFlow) {
  AddHosts(1);
  Write(Batch({Insert(BridgeOf("b"))}));
  AddPort(PlugHost().port(), {.number = 2, .bridge = "b"});
  Write(Batch({Insert(PatchOf("to-b", "to-default", "", 7))}));
  EXPECT_FALSE(StatusOf("to-b").up());
  Write(Batch({Insert(PatchOf("to-default", "to-b", "b", 8))}));
  std::string tables;
  for (int table = 0; table < 14; ++table) {
    absl::StrAppendFormat(&tables,
                          "table=%1$d,reg0=%1$d actions=load:%2$d->reg0[],resubmit(,%2$d)\n", table,
                          table + 1);
  }
  Write(ReplaceAll({.rules = tables + "table=14 actions=output:7",
                    .other_bridges = {{"b", tables + "table=14,in_port=8 actions=output:2"}}}));

  const Frame frame = BuildFrame({});
  const uint64_t sent = ExpectCarried("tc-bpf", {1, frame}, {{2, frame}});
  EXPECT_EQ(std::ranges::count_if(
                Flows(), [](const v1::Flow& flow) { return flow.counters().packets() > 0; }),
            1);
  EXPECT_EQ(CountsByCookie()[0].packets, 30 * sent);
  EXPECT_EQ(StatusOf("to-default").received().packets(), sent);
  const v1::ExplainResponse why = Explain("in_port=1,udp");
  ASSERT_EQ(why.tables_size(), 30);
  EXPECT_EQ(why.tables(15).bridge(), "b");

  // A change in the far bridge reaches the near one's flow, and so does a loop between them.
  Write(Batch({Insert(RuleOf("table=3,priority=40000,in_port=8 actions=in_port", "b"))}));
  Write(Batch({Insert(RuleOf("priority=40000,in_port=7 actions=in_port"))}));
  EXPECT_EQ(Exchange({{1, frame}}, 0), Frames());
  EXPECT_THAT(Drops(), ElementsAre(Pair("loop", 1)));
  EXPECT_THAT(Explain("in_port=1").tables().rbegin()->notes(), ElementsAre(HasSubstr("a loop")));
}

TEST_F(ServicesTest, AnInternalPortWorksInAnotherNamespaceAndAfterARestart) {
  AddHosts(1, {.ip = true});
  v1::Entity internal = PortOf("inner", {.number = 2});
  internal.mutable_port()->mutable_internal();
  Write(Batch({Insert(internal)}));
  SetRules("actions=normal");
  EXPECT_FALSE(StatusOf("inner").up());
  const lab::Namespace away = Must(lab::Namespace::Create());
  Must(switch_ns().Ip({absl::StrCat("link set inner netns ", away.tid())}));
  Must(away.Ip({"link set inner mtu 9000 up", "address add 10.0.0.7/24 dev inner"}));
  Eventually("it follows the MTU",
             [&] { return StatusOf("inner").mtu() == 9000 && StatusOf("inner").up(); });
  Must(lab::TransferTcp(host(1).ns(), away, "10.0.0.7", 1 << 20));
  Restart();
  Must(lab::TransferTcp(away, host(1).ns(), "10.0.0.1", 1 << 20));

  EXPECT_EQ(Refusal(Batch({Upsert(PortOf("inner"))})), "OTHER_KIND");
  Write(Batch({Delete(internal)}));
  EXPECT_FALSE(away.Ifindex("inner").ok());
  internal.mutable_port()->set_name("lo");
  EXPECT_EQ(Refusal(Batch({Insert(internal)})), "BAD_DEVICE");
}

TEST_F(ServicesTest, NormalFollowsAMoveRemembersAcrossARestartAndForgets) {
  AddHosts(3);
  SetRules("actions=normal");
  const Frame there = BuildFrame({});
  const Frame back = BuildFrame({.eth_dst = HostMac(1), .eth_src = HostMac(2)});
  ExpectCarried("tc-bpf", {1, there}, {{2, there}, {3, there}});
  for (const int port : {2, 3}) {
    Exchange({{port, back}}, 1);
    ExpectCarried("tc-bpf", {1, there}, {{port, there}});
  }
  Restart();
  EXPECT_THAT(Stations(), ElementsAre(host(1).port(), host(3).port()));

  v1::Entity bridge = BridgeOf("default");
  bridge.mutable_bridge()->set_mac_ageing_seconds(2);
  Write(Batch({Upsert(bridge)}));
  Eventually("the silent one is forgotten", [&] { return Exchange({{1, there}}, 1).size() == 2; });
  EXPECT_THAT(Stations(), ElementsAre(host(1).port()));
}

TEST_F(ServicesTest, LearnedRulesAreTheirTeachersAndLastWhileTheyAreTaught) {
  AddHosts(2);
  const std::string rules =
      "in_port=1 "
      "actions=learn(table=1,cookie=5,hard_timeout=2,delete_learned,dl_dst=dl_src,output:in_port[])"
      ",output:2\n"
      "in_port=2 actions=resubmit(,1)\n";
  const uint64_t revision = Write(ReplaceRules(rules, "agent")).revision();
  const Frame there = BuildFrame({});
  const Frame back = BuildFrame({.eth_dst = HostMac(1), .eth_src = HostMac(2)});
  ExpectCarried("tc-bpf", {1, there}, {{2, there}});
  EXPECT_EQ(Write(ReplaceRules(rules, "agent")).revision(), revision);
  Restart();
  Eventually("it outlives its timeout", [&] {
    Exchange({{1, there}}, 1);
    return Learned().at(0).age_seconds() > 4;
  });
  EXPECT_EQ(Learned().at(0).owner(), "agent");
  ExpectCarried("tc-bpf", {2, back}, {{1, back}});

  Eventually("it expires", [&] { return Learned().empty(); });
  Exchange({{1, there}}, 1);
  EXPECT_EQ(Learned().size(), 1);
  Write(ReplaceRules("", "agent"));
  EXPECT_THAT(Learned(), IsEmpty());
}

TEST_F(ServicesTest, ASelectGroupMovesOnlyARemovedBucketsFlowsAndFailoverFollowsItsPort) {
  AddHosts(4);
  const auto ports_with = [&](const std::string& buckets) {
    Write(ReplaceAll({"udp actions=group:1", "group_id=1," + buckets}));
    Frames inputs;
    for (uint16_t i = 0; i < 120; ++i) inputs.push_back({1, Numbered({.src_port = i}, i)});
    std::vector<int> ports(inputs.size());
    for (const auto& [port, frame] : Exchange(inputs, inputs.size()))
      ports.at(NumberOf(frame)) = port;
    return ports;
  };
  const std::vector<int> three =
      ports_with("type=select,bucket=output:2,bucket=output:3,bucket=output:4");
  for (const int port : {2, 3, 4}) EXPECT_NEAR(std::ranges::count(three, port), 40, 15);
  Restart();
  const std::vector<int> two = ports_with("type=select,bucket=output:2,bucket=output:4");
  for (size_t i = 0; i < three.size(); ++i) EXPECT_EQ(two[i] != three[i], three[i] == 3) << i;
  EXPECT_NEAR(
      std::ranges::count(ports_with("type=select,bucket=weight:9,output:2,bucket=output:4"), 2),
      108, 10);

  const std::string failover = "type=ff,bucket=watch_port:2,output:2,bucket=watch_port:3,output:3";
  EXPECT_THAT(ports_with(failover), testing::Each(2));
  Ip(switch_ns(), {"link set " + host(2).port() + " down"});
  Eventually("the port is down", [&] { return !StatusOf(host(2).port()).up(); });
  EXPECT_THAT(ports_with(failover), testing::Each(3));
}

TEST_F(ServicesTest, BothDirectionsAndAllFragmentsTakeOneBucket) {
  AddHosts(3);
  // Each pair of frames must come out by one port, and the pairs must use both.
  const auto expect_together = [&](const std::string& options, auto make_pair) {
    Write(
        ReplaceAll({"actions=group:1", "group_id=1,type=select," + options + "bucket=2,bucket=3"}));
    Frames inputs;
    for (int pair = 0; pair < 24; ++pair) {
      FrameSpec one = {.eth_src = absl::StrFormat("02:00:00:00:01:%02x", pair),
                       .src = absl::StrCat(pair % 2 == 0 ? "10.0.1." : "fd00::1:", pair),
                       .dst = pair % 2 == 0 ? "10.0.0.2" : "fd00::2"};
      FrameSpec other = one;
      make_pair(one, other);
      for (const FrameSpec& spec : {one, other})
        inputs.push_back({1, Numbered(spec, inputs.size())});
    }
    std::vector<int> ports(inputs.size());
    for (const auto& [port, frame] : Exchange(inputs, inputs.size()))
      ports.at(NumberOf(frame)) = port;
    for (size_t i = 0; i < ports.size(); i += 2) EXPECT_EQ(ports[i], ports[i + 1]) << i;
    EXPECT_THAT(ports, testing::IsSupersetOf({2, 3}));
  };
  expect_together("", [](FrameSpec& /*there*/, FrameSpec& back) {
    std::swap(back.src, back.dst);
    std::swap(back.src_port, back.dst_port);
  });
  expect_together("", [](FrameSpec& there, FrameSpec& back) {
    there.eth_type = back.eth_type = 0x9000;
    std::swap(back.eth_src, back.eth_dst);
  });
  for (const char* options : {"", "fields(eth_src,nw_proto,udp_dst),"}) {
    expect_together(options, [](FrameSpec& first, FrameSpec& later) {
      first.fragment = Fragment::kFirst;
      later.fragment = Fragment::kLater;
    });
  }
}

TEST_F(ServicesTest, AGroupOrMeterMustExistWhileItIsNamed) {
  EXPECT_EQ(Refusal(ReplaceRules("actions=group:1")), "NO_SUCH_GROUP");
  EXPECT_EQ(Refusal(ReplaceRules("actions=clone(meter:1)")), "NO_SUCH_METER");
  EXPECT_EQ(Refusal(ReplaceAll({.groups = "group_id=1,type=all,bucket=group:2"})), "NO_SUCH_GROUP");
  Write(ReplaceAll({"actions=group:1", "group_id=1,type=all,bucket=group:2\ngroup_id=2,type=all"}));
  for (const char* group : {"group_id=1,type=all", "group_id=2,type=all"}) {
    EXPECT_EQ(Refusal(Batch({Delete(ResourceOf(group))})), "IN_USE");
    EXPECT_EQ(Refusal(Batch({Upsert(ResourceOf(group))}, "other")), "OTHER_OWNER");
  }
  EXPECT_EQ(Write(ReplaceAll({})).removed(), 3);
}

TEST_F(ServicesTest, AllTiersDrawOnOneBucket) {
  Start(kMixedHooks);
  AddHosts(3);
  Write(ReplaceAll({.rules = "in_port=1,udp,tp_dst=1 actions=meter:1,output:3\n"
                             "in_port=2 actions=meter:1,output:3\n"
                             "in_port=1,udp,tp_dst=2 actions=clone(meter:1,output:3),output:2\n",
                    .meters = "meter=1,pktps,burst,band=type=drop,rate=1,burst_size=30"}));
  const absl::Time start = absl::Now();
  std::map<int, int> arrived;
  for (int turn = 0; turn < 40; ++turn) {
    const Frames round = {
        {1, BuildFrame({.dst_port = 1})}, {2, BuildFrame({})}, {1, BuildFrame({.dst_port = 2})}};
    for (const PortFrame& output : Exchange(round, 1)) ++arrived[output.port];
  }
  const double refilled = absl::ToDoubleSeconds(absl::Now() - start);
  for (const char* tier : {"xdp", "tc-bpf", "user"}) EXPECT_GE(Packets().In(tier), 35) << tier;
  const v1::ResourceState meter = Must(api().ListResources()).resources().at(0);
  EXPECT_THAT(meter.passed(), testing::AllOf(testing::Ge(30), testing::Le(30 + refilled)));
  EXPECT_EQ(arrived[3] + host(3).Drain().size(), meter.passed());
  EXPECT_EQ(arrived[2], 40);
  EXPECT_THAT(Drops(), ElementsAre(Pair("meter", 120 - meter.passed())));
  for (int daemon = 0; daemon < 2; ++daemon) {
    if (daemon == 1) Restart();
    EXPECT_EQ(StatusOf(host(3).port()).sent_packets(), meter.passed());
    EXPECT_EQ(StatusOf(host(2).port()).sent_packets(), 40);
  }
}

TEST_F(ServicesTest, AMeterKeepsWhatItDropsOutOfTheConnectionTable) {
  AddHosts(2);
  Write(ReplaceAll({.rules = "ip actions=meter:1,ct(commit),output:2",
                    .meters = "meter=1,pktps,burst,band=type=drop,rate=1,burst_size=5"}));
  Frames flood;
  for (uint16_t port = 1; port <= 100; ++port) flood.push_back({1, BuildFrame({.src_port = port})});
  Exchange(flood, 5);
  const uint64_t passed = Must(api().ListResources()).resources().at(0).passed();
  EXPECT_LT(passed, 100);
  EXPECT_EQ(Must(api().GetStatus()).connections(), passed);
  EXPECT_THAT(Drops(), ElementsAre(Pair("meter", 100 - passed)));
  EXPECT_EQ(StatusOf(host(2).port()).sent_packets(), passed);
}

TEST_F(ServicesTest, AllOfAFirstDatagramIsNewAndCtClearAllowsASecondNat) {
  AddHosts(2);
  SetRules(
      "ip actions=ct(table=1,nat)\n"
      "table=1,ct_state=+new,ip,nw_dst=10.0.0.2 "
      "actions=ct(commit,nat(dst=10.0.0.7)),ct_clear,ct(commit,nat(src=10.0.0.9)),output:2\n");
  for (const Fragment which : {Fragment::kFirst, Fragment::kLater}) {
    EXPECT_EQ(Exchange({{1, BuildFrame({.fragment = which})}}, 1),
              (Frames{{2, BuildFrame({.src = "10.0.0.9", .dst = "10.0.0.7", .fragment = which})}}));
  }
}

TEST_F(ServicesTest, NoFlowIsPlacedAheadInATableThatIsLearnedInto) {
  AddHosts(2);
  SetRules(
      "in_port=1 actions=learn(table=1,dl_dst=dl_src,output:in_port[])\nin_port=2 "
      "actions=resubmit(,1)\n");
  EXPECT_THAT(Flows(), IsEmpty());
}

TEST_F(ServicesTest, AConjunctionWithoutARuleGivesWayToALowerOne) {
  AddHosts(2);
  SetRules(
      "priority=9,ip actions=conjunction(1,1/2)\npriority=9,in_port=1 actions=conjunction(1,2/2)\n"
      "priority=5,ip actions=conjunction(2,1/2)\npriority=5,in_port=1 actions=conjunction(2,2/2)\n"
      "conj_id=1,tcp actions=drop\nconj_id=2 actions=set_queue:0,output:2\n");
  ExpectCarried("tc-bpf", {1, BuildFrame({})}, {{2, BuildFrame({})}});
  EXPECT_EQ(Exchange({{1, BuildFrame({.proto = IPPROTO_TCP})}}, 0), Frames());
}

}  // namespace
}  // namespace flowtier
