// A pipeline with `ct` in it runs in stages, and must still behave as one.

#include <linux/if_ether.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "tests/system/conntrack/fixture.h"
#include "tests/system/harness/stream.h"

namespace flowtier {
namespace {

using ::testing::HasSubstr;

class StagesTest : public ConntrackPlacementTest {
 protected:
  void SetUp() override {
    ConntrackPlacementTest::SetUp();
    if (!IsSkipped()) AddHosts(2);
  }

  // `rules` must put $0 in the DSCP before `ct`, and in the TTL after it.
  void ExpectEachPacketFollowsOneWrite(absl::string_view rules) {
    constexpr int kVersions = 40;
    SetRules(absl::Substitute(rules, 1));
    Stream stream(host(1), host(2), 8);
    // For each version, the first frame that was sent after it was confirmed.
    std::vector<uint32_t> firsts = {0};
    for (int version = 2; version <= kVersions + 1; ++version) {
      Eventually("frames have followed this version",
                 [&] { return stream.next() > firsts.back() + 200; });
      if (version > kVersions) break;
      SetRules(absl::Substitute(rules, version));
      firsts.push_back(stream.next());
    }
    std::set<int> seen;
    for (const Frame& frame : stream.Stop()) {
      const int before = frame.at(ETH_HLEN + 1) >> 2;
      const int after = frame.at(ETH_HLEN + 8);
      ASSERT_EQ(before, after) << "frame " << NumberOf(frame) << " followed two versions";
      ASSERT_GE(after, std::ranges::upper_bound(firsts, NumberOf(frame)) - firsts.begin())
          << "frame " << NumberOf(frame) << " followed rules that had been replaced";
      seen.insert(after);
    }
    EXPECT_EQ(seen.size(), kVersions);
    EXPECT_GT(Packets().In(tier()), 0);
  }
};

// As in a load balancer behind a gateway: zone 1 chooses the server, and zone 2 hides the client.
TEST_P(StagesTest, OneZoneTranslatesTheDestinationAndAnotherTheSource) {
  SetRules(R"(
in_port=1,ip actions=ct(table=1,zone=1,nat)
table=1,ct_state=+new,ip,nw_dst=10.0.0.100 actions=ct(commit,table=2,zone=1,nat(dst=10.0.0.2:8080),exec(load:1->ct_mark[]))
table=1,ct_state=+est+dnat actions=resubmit(,2)
table=2,ct_zone=1,ct_mark=1,ip,nw_dst=10.0.0.2 actions=ct(commit,table=3,zone=2,nat(src=192.0.2.1:4000-4999),exec(load:2->ct_mark[]))
table=3,ct_zone=2,ct_mark=2,ct_state=+snat actions=output:2
in_port=2,ip actions=ct(table=4,zone=2,nat)
table=4,ct_state=+est+rpl+dnat,ct_mark=2,ip,nw_dst=10.0.0.1 actions=ct(table=5,zone=1,nat)
table=5,ct_state=+est+rpl+snat,ct_mark=1 actions=output:1
)");
  const auto converse = [&](int port) {
    for (Conversation it : {Tcp(port), Udp(port)}) {
      it.inside.server = "10.0.0.100";
      it = Open(it);
      EXPECT_EQ(it.outside, (Ends{"192.0.2.1", it.outside.client_port, "10.0.0.2", 8080}));
      EXPECT_THAT(it.outside.client_port, testing::AllOf(testing::Ge(4000), testing::Le(4999)));
      Talk(it);
      if (it.protocol == IPPROTO_TCP) Close(it);
    }
  };
  Warm([&] { converse(1); });
  const lab::TierPackets before = Packets();
  for (int port = 1000; port < 1020; ++port) converse(port);
  EXPECT_EQ((Packets() - before).Percent(tier()), 100);

  std::map<uint32_t, int> in_zone;
  for (const v1::Connection& connection : Connections()) {
    ++in_zone[connection.zone()];
    EXPECT_EQ(connection.mark(), connection.zone());
    const Ends between =
        connection.zone() == 1 ? Ends::Outside(connection) : Ends::Inside(connection);
    EXPECT_EQ(between, (Ends{"10.0.0.1", between.client_port, "10.0.0.2", 8080}));
    EXPECT_EQ(connection.phase(),
              connection.protocol() == IPPROTO_TCP ? v1::PHASE_TCP_CLOSED : v1::PHASE_UDP_REPLIED);
  }
  EXPECT_EQ(in_zone, (std::map<uint32_t, int>{{1, 40}, {2, 40}}));
}

TEST_P(StagesTest, AWriteThatForbidsAConnectionStopsItBeforeReturning) {
  SetRules(FirewallRules());
  WarmFirewall();
  Conversation it = Open(Tcp(1000));
  Conversation other = Open({.inside = {.client_port = 1001, .server_port = 81}});
  for (const char* where : {"table=0", "table=1", "table=1,ct_mark=7,ct_state=+est"}) {
    const v1::Entity rule =
        RuleOf(absl::StrCat(where, ",priority=40000,tcp,tp_src=80 actions=drop"));
    Eventually("its tier carries it", [&] {
      const lab::TierPackets before = Packets();
      Talk(it);
      return (Packets() - before).Percent(tier()) == 100;
    });
    const uint64_t dropped = Drops()["rule"];
    Write(Batch({Insert(rule)}));
    Send(it.FromServer());
    Eventually("it is dropped", [&] { return Drops()["rule"] == dropped + 1; });
    Talk(other);
    Write(Batch({Delete(rule)}));
  }
}

TEST_P(StagesTest, EachPacketFollowsWhollyTheOldRulesOrWhollyTheNew) {
  ExpectEachPacketFollowsOneWrite(R"(
ip actions=set_field:$0->ip_dscp,ct(commit,table=1)
table=1,ip actions=set_field:$0->nw_ttl,output:2
)");
}

// A packet that met two versions would match no rule here, and be lost.
TEST_P(StagesTest, NoPacketIsLostWhenARegisterThatCrossesTheStagesChanges) {
  ExpectEachPacketFollowsOneWrite(R"(
ip actions=set_field:$0->ip_dscp,load:$0->reg0[],ct(commit,table=1)
table=1,ip,reg0=$0 actions=ct(table=2,zone=2)
table=2,ip,reg0=$0 actions=set_field:$0->nw_ttl,output:2
)");
}

TEST_P(StagesTest, EveryRuleCountsEachOfItsPacketsOnce) {
  constexpr char kRules[] = R"(
cookie=1,ip actions=ct(table=1,nat)
cookie=2,table=1,ip,ct_state=+new actions=ct(commit,table=2,nat(src=192.0.2.1:4000-4999))
cookie=3,table=1,ct_state=+est-rpl actions=resubmit(,2)
cookie=4,table=1,ct_state=+est+rpl actions=output:1
cookie=5,table=2 actions=output:2
table=$0,priority=40000,tcp,tp_dst=9 actions=drop
)";
  const int count = Scaled(200, 40);
  for (int i = 0; i < count; ++i) {
    // A rule that matches nothing moves from table to table, so each stage's flows are replaced.
    if (i % (count / 4) == 0) SetRules(absl::Substitute(kRules, i / (count / 4) % 3));
    Conversation it = Open(Tcp(1000 + i));
    Talk(it);
    Close(it);
    // One connection races with the new flows' placement, and the rest find them in the tier.
    if (i % (count / 4) == 0) AwaitPlacement();
  }
  // Each direction has one frame with data, and the rest are as short as can be.
  const auto total = [&](uint64_t bare, uint64_t with_data) {
    return Counts{count * (bare + with_data), count * (bare * ETH_ZLEN + with_data * 1054)};
  };
  const std::map<uint64_t, Counts> expected = {{0, {}},          {1, total(7, 2)},
                                               {2, total(1, 0)}, {3, total(4, 1)},
                                               {4, total(2, 1)}, {5, total(5, 1)}};
  Eventually("the tiers have counted every frame",
             [&] { return Packets().Total() >= expected.at(1).packets; });
  EXPECT_EQ(CountsByCookie(), expected);
  EXPECT_EQ(Packets().Total(), expected.at(1).packets);
  EXPECT_GT(Packets().Percent(tier()), 80);
  EXPECT_EQ(StatusOf(host(1).port()).received().packets(), expected.at(5).packets);
  EXPECT_EQ(StatusOf(host(2).port()).sent_packets(), expected.at(5).packets);
}

// Only the first 2,048 count for each processor apart.
TEST_P(StagesTest, ThousandsOfFlowsOfOneStageAllCount) {
  constexpr int kFlows = 3000;
  SetRules(
      "udp actions=ct(table=1)\ncookie=1,table=1,udp actions=move:udp_src[]->reg0[0..15],output:2");
  for (int pass = 0; pass < 2; ++pass) {
    for (uint16_t port = 1; port <= kFlows; ++port) {
      host(1).Send(BuildFrame({.src_port = port}));
      host(2).Receive();
    }
    AwaitPlacement();
  }
  EXPECT_GT(Flows().size(), kFlows);
  EXPECT_EQ(CountsByCookie()[1].packets, 2 * kFlows);
}

// The first stage's flow has only the next stage to show that it sends to port 3.
TEST_P(StagesTest, APortThatIsSentToBeforeCtCanBeDeleted) {
  AddHosts(1);
  SetRules("in_port=1,ip actions=output:3,ct(commit,table=1)\ntable=1 actions=output:2");
  const Frame frame = BuildFrame({});
  for (int packet = 0; packet < 3; ++packet) {
    EXPECT_EQ(Exchange({{1, frame}}, 2).size(), 2);
    AwaitPlacement();
  }
  Write(Batch({Delete(PortOf(host(3).port()))}));
  ExpectCarried(tier(), {1, frame}, {{2, frame}});
}

TEST_P(StagesTest, ABurstThatOpensAConnectionStaysInOrder) {
  SetRules(FirewallRules());
  Warm([&] {
    for (int packet = 0; packet < 2; ++packet) Begin(Udp(1));
  });
  std::vector<uint32_t> in_order(64);
  std::iota(in_order.begin(), in_order.end(), 0);
  const lab::TierPackets before = Packets();
  for (uint16_t port = 1000; port < 1050; ++port) {
    std::vector<Frame> burst;
    for (const uint32_t n : in_order)
      burst.push_back(Numbered({.src_port = port, .dst_port = 80}, n));
    for (const Frame& frame : burst) host(1).Send(frame);
    std::vector<uint32_t> arrived;
    while (arrived.size() < burst.size()) arrived.push_back(NumberOf(host(2).Receive()));
    ASSERT_EQ(arrived, in_order);
  }
  EXPECT_EQ((Packets() - before).Percent(tier()), 100);
}

INSTANTIATE_PLACEMENTS(StagesTest, testing::ValuesIn(kTrackerPlacements));

using CtRulesTest = StartedTest<kDefaults>;

TEST_F(CtRulesTest, ExplainHonoursAGivenStateOrSaysHowToGiveIt) {
  AddHosts(2);
  SetRules("ip actions=ct(table=1)\ntable=1,ct_state=+est actions=output:2");
  EXPECT_EQ(Explain("in_port=1,tcp").flow().drop_reason(), "no_match");

  v1::ExplainRequest request;
  *request.mutable_match() = RuleOf("in_port=1,tcp,ct_state=+trk+est actions=drop").rule().match();
  const absl::StatusOr<v1::ExplainResponse> why = api().Explain(request);
  if (why.ok()) {
    EXPECT_EQ(why->flow().drop_reason(), "");
  } else {
    EXPECT_THAT(std::string(why.status().message()), HasSubstr("--ct-next"));
  }
}

TEST_F(CtRulesTest, NatOptionsAreKept) {
  for (const char* option : {"persistent", "hash", "random"}) {
    SetRules(absl::StrCat("ip actions=ct(commit,nat(src=192.0.2.1-192.0.2.9:1-9,", option, "))"));
    EXPECT_THAT(TextOf(Must(api().ListRules()).rules().at(0).rule()), HasSubstr(option));
  }
}

}  // namespace
}  // namespace flowtier
