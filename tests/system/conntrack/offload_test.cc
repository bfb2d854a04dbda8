// The `tc` and `hw` tiers know nothing of connections. They get exact flows for heavy ones only.

#include <algorithm>

#include "absl/strings/str_replace.h"
#include "tests/system/conntrack/fixture.h"

namespace flowtier {
namespace {

class OffloadTest : public ConntrackPlacementTest {
 protected:
  void SetUp() override {
    ConntrackPlacementTest::SetUp();
    if (IsSkipped()) return;
    AddHosts(2);
    SetRules(FirewallRules());
  }

  std::vector<v1::Flow> Offloaded() const {
    std::vector<v1::Flow> flows = Flows();
    std::erase_if(flows, [&](const v1::Flow& flow) { return TierOf(flow) != tier(); });
    return flows;
  }

  // Returns once the tier has carried it so far that both windows are well behind.
  Conversation OpenHeavy(Conversation it) const {
    it = Open(it);
    Eventually("both directions are offloaded", [&] {
      for (int i = 0; i < 10; ++i) Talk(it);
      return Offloaded().size() == 2;
    });
    AwaitPlacement();
    const uint64_t before = Packets().In(tier());
    for (int i = 0; i < 100; ++i) Talk(it);
    Eventually("the tier has carried it", [&] { return Packets().In(tier()) >= before + 300; });
    return it;
  }

  // Returns whether it came out. If not, it was dropped as invalid.
  bool Passes(const Crossing& crossing) const {
    const uint64_t invalid = Drops()[kAsInvalid];
    Send(crossing);
    bool passed = false;
    Eventually("it is dealt with", [&] {
      passed = !host(crossing.out.port).Drain().empty();
      return passed || Drops()[kAsInvalid] > invalid;
    });
    return passed;
  }
};

TEST_P(OffloadTest, AHeavyConnectionGetsFlowsOfItsOwn) {
  for (const Conversation& kind : {Tcp(1000), Udp(1000)}) {
    Conversation heavy = OpenHeavy(kind);
    // They let nobody else in, and translate nobody else.
    Conversation stranger = heavy;
    stranger.outside.server = "10.0.0.9";
    ExpectDropped(stranger.FromServer(), kAsUnsolicited);
    Conversation neighbour = kind;
    ++neighbour.inside.client_port;
    EXPECT_NE(Open(neighbour).outside, heavy.outside);

    EXPECT_EQ(Must(api().FlushConnections()).removed(), 2);
    ExpectDropped(heavy.FromServer(), kAsUnsolicited);
    EXPECT_THAT(Offloaded(), testing::IsEmpty());
  }
}

TEST_P(OffloadTest, AConnectionThatReturnsGoesOnAndHasItsWindowsCheckedAgain) {
  Conversation it = OpenHeavy(Tcp(1000));
  SetRules(absl::StrReplaceAll(FirewallRules(), {{"ct_mark=7 ", "ct_mark=7,pin=user "}}));
  Eventually("it has left the tier", [&] { return Offloaded().empty(); });
  for (int i = 0; i < 50; ++i) Talk(it);
  Eventually("a forged RST is invalid", [&] {
    Talk(it);
    return !Passes(it.Skewed(0, 1 << 24).FromServer(kRst));
  });
  Close(it);
  EXPECT_EQ(Listed(it).phase(), v1::PHASE_TCP_CLOSED);
}

TEST_P(OffloadTest, AResetThatCannotBeCheckedEndsNothing) {
  SetZone("zone=3,tcp_closed=1");
  Conversation it = Open(Tcp(1000));
  // The last number that the tracker can be sure to have seen.
  Conversation forger = it;
  Eventually("it is offloaded", [&] {
    for (int i = 0; i < 10; ++i) Talk(it);
    return Offloaded().size() == 2;
  });
  for (int i = 0; i < 100; ++i) Talk(it);
  for (const Crossing& reset :
       {forger.FromServer(kRst), it.Skewed(0, 1 << 24).FromServer(kRst),
        it.Skewed(-(1 << 24), 0).FromClient(kRst), it.Skewed(0, -50'000).FromServer(kRst)}) {
    Passes(reset);
    const v1::Connection listed = Listed(it);
    EXPECT_EQ(listed.phase(), v1::PHASE_TCP_ESTABLISHED);
    EXPECT_GT(listed.seconds_left(), 5);
  }
  Carry(it.FromServer());
  Talk(it);
}

TEST_P(OffloadTest, AFinWithdrawsTheFlows) {
  Conversation it = OpenHeavy(Tcp(1000));
  Carry(it.FromClient(kFin | kAck));
  Eventually("the flows are gone", [&] { return Offloaded().empty(); });
  Carry(it.FromServer(kAck, 1000));
  Carry(it.FromServer(kFin | kAck));
  Carry(it.FromClient());
  EXPECT_EQ(Listed(it).phase(), v1::PHASE_TCP_CLOSED);
  EXPECT_EQ(TierStatus(tier()).flows(), 0);
}

TEST_P(OffloadTest, ItsFlowsOutliveTheDaemonAndTheNextTakesThemOver) {
  Conversation it = OpenHeavy(Tcp(1000));
  StopDaemon();
  Talk(it);
  testbed().Restart();
  EXPECT_EQ(TierStatus(tier()).flows(), 2);
  Talk(it);
  Close(it);
  EXPECT_EQ(Listed(it).phase(), v1::PHASE_TCP_CLOSED);
}

TEST_P(OffloadTest, ItsPacketsKeepItAliveAndItsEndRemovesItsFlows) {
  SetZone("zone=3,udp_replied=4");
  Conversation it = OpenHeavy(Udp(1000));
  for (const absl::Time end = absl::Now() + absl::Seconds(6); absl::Now() < end;
       absl::SleepFor(absl::Milliseconds(100))) {
    Talk(it);
  }
  Eventually("it expires", [&] { return Connections().empty() && Offloaded().empty(); });
  ExpectDropped(it.FromServer(), kAsUnsolicited);
}

TEST_P(OffloadTest, ShortConnectionsCostNoInsert) {
  const uint64_t before = TierStatus(tier()).moves_in();
  for (int i = 0; i < 300; ++i) {
    Conversation it = Open(i % 3 == 0 ? Udp(2000 + i) : Tcp(2000 + i));
    Talk(it);
    if (it.protocol == IPPROTO_TCP) Close(it);
  }
  // By the time that this is offloaded, the short ones have had their chance.
  OpenHeavy(Tcp(1000));
  EXPECT_EQ(TierStatus(tier()).moves_in() - before, 2);
}

INSTANTIATE_PLACEMENTS(
    OffloadTest,
    testing::Values(kTc, kHw, Placement{"HwOverBpf", {"hw", "tc-bpf"}, {v1::HOOK_TC}, 4, true}));

}  // namespace
}  // namespace flowtier
