// Segments from somebody who does not know a connection's numbers get through no firewall, and do
// nothing to the table.

#include "absl/time/clock.h"
#include "tests/system/conntrack/fixture.h"

namespace flowtier {
namespace {

constexpr int32_t kFarOff = 1 << 24;

class ForgeriesTest : public ConntrackPlacementTest {
 protected:
  void SetUp() override {
    ConntrackPlacementTest::SetUp();
    if (IsSkipped()) return;
    AddHosts(2);
    SetRules(FirewallRules());
    WarmFirewall();
  }

  // The first may have to visit the daemon. The last must not.
  void ExpectInvalid(const Crossing& forgery, Caller caller = Caller()) const {
    ExpectDropped(forgery, kAsInvalid, caller);
    AwaitPlacement();
    const uint64_t before = Packets().In(tier());
    ExpectDropped(forgery, kAsInvalid, caller);
    EXPECT_EQ(Packets().In(tier()), before + 1);
  }

  void ExpectUnharmed(Conversation& it) const {
    const v1::Connection listed = Listed(it);
    EXPECT_EQ(listed.phase(), v1::PHASE_TCP_ESTABLISHED);
    EXPECT_GT(listed.seconds_left(), 3600);
    Carry(it.FromServer());
    Talk(it);
  }
};

TEST_P(ForgeriesTest, AResetWithAWrongNumberIsHarmless) {
  SetZone("zone=3,tcp_closed=1");
  Conversation it = Open(Tcp(1000));
  Conversation really_reset = Open(Tcp(1001));
  for (const int32_t skew : {kFarOff, -kFarOff, -1}) {
    ExpectInvalid(it.Skewed(0, skew).FromServer(kRst));
    ExpectInvalid(it.Skewed(skew, 0).FromClient(kRst | kAck));
  }
  Carry(really_reset.FromServer(kRst));
  Eventually("the timeout after a RST has passed", [&] { return Connections().size() < 2; });
  ExpectUnharmed(it);
}

TEST_P(ForgeriesTest, DataOrAFinBeyondTheWindowIsInvalid) {
  Conversation it = Open(Tcp(1000));
  for (const uint16_t flags : {kAck, uint16_t{kFin | kAck}}) {
    ExpectInvalid(it.Skewed(kFarOff, 0).FromClient(flags, 100));
    ExpectInvalid(it.Skewed(0, kFarOff).FromServer(flags, 100));
  }
  ExpectUnharmed(it);
}

TEST_P(ForgeriesTest, ASynOnAnOpenConnectionIsInvalid) {
  Conversation it = Open(Tcp(1000));
  // Each has another number, as a repeated one would pass in the end.
  for (const int32_t skew : {0, 1, kFarOff, -kFarOff}) {
    ExpectDropped(it.Skewed(skew, 0).FromClient(kSyn), kAsInvalid);
    ExpectDropped(it.Skewed(0, skew).FromServer(kSyn), kAsInvalid);
  }
  ExpectUnharmed(it);
}

TEST_P(ForgeriesTest, ALoneFinOrResetMakesNoEntry) {
  for (const int flags : {kFin | kAck, +kFin, +kRst, kRst | kAck, kSyn | kAck}) {
    ExpectInvalid(Tcp(1000).FromClient(flags));
  }
  EXPECT_THAT(Connections(), testing::IsEmpty());
}

TEST_P(ForgeriesTest, ABlindAckAfterASpoofedSynEstablishesNothing) {
  Conversation it = Begin(Tcp(1000));
  ExpectInvalid(it.FromClient());
  Carry(it.FromServer(kSyn | kAck));
  for (const int32_t guess : {1, kFarOff, -kFarOff})
    ExpectInvalid(it.Skewed(0, guess).FromClient());
  EXPECT_EQ(Listed(it).phase(), v1::PHASE_TCP_OPENING);
  EXPECT_LE(Listed(it).seconds_left(), 120);

  Carry(it.FromClient());
  ExpectUnharmed(it);
}

INSTANTIATE_PLACEMENTS(ForgeriesTest, testing::ValuesIn(kTrackerPlacements));

}  // namespace
}  // namespace flowtier
