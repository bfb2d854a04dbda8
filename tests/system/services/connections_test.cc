// Connections through NAT in each kernel tier: how they end, what they survive, and their limits.

#include <gmock/gmock.h>

#include "absl/time/clock.h"
#include "tests/system/harness/fixture.h"
#include "tests/system/harness/suite_placements.h"

namespace flowtier {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Frames = std::vector<PortFrame>;

constexpr uint16_t kSyn = 0x02;
constexpr uint16_t kRst = 0x04;
constexpr uint16_t kAck = 0x10;

// Port 1 may begin connections, which come out from 192.0.2.1, and only marked ones are answered.
constexpr char kNat[] =
    "ip actions=ct(table=1,zone=3,nat)\n"
    "table=1,in_port=1,ip,ct_state=+new "
    "actions=ct(commit,zone=3,nat(src=192.0.2.1:4000-4002),exec(load:7->ct_mark[])),output:2\n"
    "table=1,in_port=1,ct_state=+est actions=output:2\n"
    "table=1,in_port=2,ct_state=+est,ct_mark=7 actions=output:1\n";

// A connection's frames on both sides of the NAT.
struct Conversation {
  Frame Inside(bool reply, uint16_t flags = kAck) const {
    return Build("10.0.0.1", port, reply, flags);
  }
  Frame Outside(bool reply, uint16_t flags = kAck) const {
    return Build("192.0.2.1", bound, reply, flags);
  }

  Frame Build(const std::string& address, uint16_t own_port, bool reply, uint16_t flags) const {
    FrameSpec spec = {.src = address,
                      .proto = protocol,
                      .src_port = own_port,
                      .dst_port = 80,
                      .tcp_flags = flags};
    if (reply) {
      std::swap(spec.src, spec.dst);
      std::swap(spec.src_port, spec.dst_port);
    }
    return BuildFrame(spec);
  }

  uint16_t port;
  uint16_t bound = 0;
  uint8_t protocol = IPPROTO_TCP;
};

class ConnectionsTest : public PlacementTest {
 protected:
  void SetUp() override {
    PlacementTest::SetUp();
    if (IsSkipped()) return;
    AddHosts(2);
    SetRules(kNat);
  }

  Conversation Open(Conversation it) {
    const Frames first = Exchange({{1, it.Inside(false, kSyn)}}, 1);
    it.bound = first.at(0).frame[34] << 8 | first.at(0).frame[35];
    EXPECT_EQ(first, (Frames{{2, it.Outside(false, kSyn)}}));
    EXPECT_EQ(Exchange({{2, it.Outside(true, kSyn | kAck)}}, 1),
              (Frames{{1, it.Inside(true, kSyn | kAck)}}));
    EXPECT_EQ(Exchange({{1, it.Inside(false)}}, 1), (Frames{{2, it.Outside(false)}}));
    return it;
  }

  void ExpectCarriedBothWays(const Conversation& it) {
    ExpectCarried(tier(), {1, it.Inside(false)}, {{2, it.Outside(false)}});
    ExpectCarried(tier(), {2, it.Outside(true)}, {{1, it.Inside(true)}});
  }

  void ExpectDropped(const PortFrame& input, const std::string& reason) {
    const uint64_t before = Drops()[reason];
    EXPECT_EQ(Exchange({input}, 0), Frames());
    Eventually("it is counted as " + reason, [&] { return Drops()[reason] == before + 1; });
  }

  size_t Connections() const { return Must(api().GetStatus()).connections(); }
};

TEST_P(ConnectionsTest, AFlushOrANewRuleStopsAnEstablishedConnectionAtOnce) {
  const Conversation flushed = Open({1000});
  const Conversation spared = Open({1001});
  ExpectCarriedBothWays(flushed);
  ExpectCarriedBothWays(spared);

  v1::FlushConnectionsRequest request;
  *request.mutable_selector()->mutable_match() =
      RuleOf("tcp,tp_src=1000,ct_mark=7 actions=drop").rule().match();
  EXPECT_EQ(Must(api().FlushConnections(request)).removed(), 1);
  ExpectDropped({2, flushed.Outside(true)}, "no_match");
  ExpectCarriedBothWays(spared);

  Write(Batch({Insert(RuleOf("table=1,priority=40000,tcp,tp_dst=80 actions=drop"))}));
  ExpectDropped({1, spared.Inside(false)}, "rule");
}

TEST_P(ConnectionsTest, BusyAndIdleOnesSurviveAKillWithTheirBindingsAndMarks) {
  SpoilDaemon();
  const Conversation busy = Open({1000});
  const Conversation idle = Open({1001});
  ExpectCarriedBothWays(busy);

  Must(testbed().daemon().Stop(SIGKILL));
  host(2).Send(busy.Outside(true));
  EXPECT_EQ(host(1).Receive(), busy.Inside(true));
  testbed().Restart();

  EXPECT_EQ(TierStatus(tier()).flows(), 2) << "its flows were not taken over";
  ExpectCarriedBothWays(busy);
  ExpectCarriedBothWays(idle);
  EXPECT_EQ(Must(api().FlushConnections()).removed(), 2);
  ExpectDropped({2, busy.Outside(true)}, "no_match");
}

TEST_P(ConnectionsTest, PacketsInTheKernelKeepOneAliveAndItsEndRemovesItsFlows) {
  Write(Batch({Insert(ResourceOf("zone=3,udp_replied=4"))}));
  const Conversation it = Open({.port = 1000, .protocol = IPPROTO_UDP});
  ExpectCarriedBothWays(it);
  const uint64_t in_user = Packets().In("user");
  for (const absl::Time end = absl::Now() + absl::Seconds(5.5); absl::Now() < end;
       absl::SleepFor(absl::Milliseconds(100))) {
    ASSERT_EQ(Exchange({{2, it.Outside(true)}}, 1), (Frames{{1, it.Inside(true)}}));
  }
  EXPECT_EQ(Packets().In("user"), in_user);
  Eventually("it expires", [&] { return Connections() == 0; });
  EXPECT_THAT(Flows(), testing::IsEmpty());
  ExpectDropped({2, it.Outside(true)}, "no_match");
}

TEST_P(ConnectionsTest, AResetOnlyShortensTheTimeout) {
  const auto phase = [&] { return Must(api().ListConnections()).connections().at(0).phase(); };
  const Conversation it = Open({1000});
  ExpectCarriedBothWays(it);
  Exchange({{2, it.Outside(true, kRst)}}, 1);
  EXPECT_EQ(phase(), v1::PHASE_TCP_CLOSED);
  EXPECT_THAT(Flows(), testing::IsEmpty());
  Exchange({{1, it.Inside(false)}}, 1);
  ExpectCarried(tier(), {2, it.Outside(true)}, {{1, it.Inside(true)}});
  EXPECT_EQ(phase(), v1::PHASE_TCP_ESTABLISHED);
}

TEST_P(ConnectionsTest, AFullZoneAndAnExhaustedRangeAreCountedDrops) {
  Write(Batch({Insert(ResourceOf("zone=3,limit=2"))}));
  std::set<uint16_t> bound = {Open({1000}).bound, Open({1001}).bound};
  ExpectDropped({1, Conversation{1002}.Inside(false, kSyn)}, "zone_limit");
  Write(Batch({Delete(ResourceOf("zone=3"))}));
  bound.insert(Open({1002}).bound);
  EXPECT_THAT(bound, ElementsAre(4000, 4001, 4002));
  ExpectDropped({1, Conversation{1003}.Inside(false, kSyn)}, "nat_exhausted");

  const v1::ExplainResponse why =
      Explain("in_port=1,tcp,nw_src=10.0.0.1,nw_dst=10.0.0.2,tp_dst=80");
  EXPECT_EQ(why.flow().drop_reason(), "nat_exhausted");
  EXPECT_THAT(why.tables(0).notes(), ElementsAre("ct: zone 3, +new+trk"));
  EXPECT_THAT(RefusalOf(why.flow(), tier()), HasSubstr("no established connection"));
  EXPECT_EQ(Connections(), 3);
}

INSTANTIATE_PLACEMENTS(ConnectionsTest, testing::ValuesIn(ConnectionPlacements()));

}  // namespace

}  // namespace flowtier
