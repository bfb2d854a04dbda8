// Connections open, expire and meet their limits while no daemon runs, and the next one knows them.
//
// With no daemon to count a drop, a frame that should be dropped is followed by one that must be
// the next to come out of the same port.

#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/time/clock.h"
#include "tests/system/conntrack/fixture.h"

namespace flowtier {
namespace {

class NoDaemonTest : public ConntrackPlacementTest {
 protected:
  void StartFirewall(const std::string& ports = "4000-59999") {
    AddHosts(2);
    SetRules(FirewallRules(ports));
    WarmFirewall();
  }

  // With `room` connections open, the next is dropped and counted.
  void ExpectRoomForOnly(int room, const std::string& reason) {
    StopDaemon(SIGTERM);
    std::vector<Conversation> open;
    for (int i = 0; i < room; ++i) open.push_back(Open(Tcp(1000 + i)));
    for (int i = 0; i < 3; ++i) Send(Tcp(2000 + i).FromClient(kSyn));
    for (Conversation& it : open) Talk(it);
    testbed().Restart();
    EXPECT_THAT(Drops(), testing::ElementsAre(testing::Pair(reason, 3)));
    EXPECT_EQ(Connections().size(), room);
  }
};

TEST_P(NoDaemonTest, TheNextDaemonListsConnectionsWithTheirBindingsAndMarks) {
  StartFirewall();
  Conversation earlier = Open(Tcp(999));
  StopDaemon();
  std::vector<Conversation> open;
  for (int i = 0; i < 50; ++i) open.push_back(Open(i % 2 == 0 ? Tcp(1000 + i) : Udp(1000 + i)));
  Close(earlier);
  testbed().Restart();

  EXPECT_EQ(Must(api().GetStatus()).connections(), open.size() + 1);
  EXPECT_EQ(Listed(earlier).phase(), v1::PHASE_TCP_CLOSED);
  for (Conversation& it : open) {
    const v1::Connection listed = Listed(it);
    EXPECT_EQ(it.outside.client, "192.0.2.1");
    EXPECT_EQ(Ends::Outside(listed), it.outside);
    EXPECT_EQ(listed.zone(), 3);
    EXPECT_EQ(listed.mark(), 7);
    EXPECT_EQ(listed.phase(),
              it.protocol == IPPROTO_TCP ? v1::PHASE_TCP_ESTABLISHED : v1::PHASE_UDP_REPLIED);
    Talk(it);
  }
  // It has their windows too, and can end them.
  ExpectDropped(open[0].Skewed(1 << 20, 0).FromClient(), kAsInvalid);
  EXPECT_EQ(Must(api().FlushConnections()).removed(), open.size() + 1);
  ExpectDropped(open[1].FromServer(), kAsUnsolicited);
}

TEST_P(NoDaemonTest, ExpiredConnectionsPassNothingAndMakeRoom) {
  const int timeout = Scaled(1, 5);
  SetZone(absl::StrCat("zone=3,limit=3,tcp_established=", timeout, ",udp_replied=", timeout));
  StartFirewall();
  StopDaemon(SIGTERM);
  Conversation busy = Open(Tcp(1000));
  Conversation idle_tcp = Open(Tcp(1001));
  Conversation idle_udp = Open(Udp(1002));
  Send(Tcp(1003).FromClient(kSyn));
  for (const absl::Time end = absl::Now() + absl::Seconds(timeout + 1.2); absl::Now() < end;
       absl::SleepFor(absl::Milliseconds(50))) {
    Talk(busy);
  }

  // The newcomer comes first, so that it is not a packet of theirs that removes the expired ones.
  Open(Tcp(1004));
  Send(idle_tcp.FromServer());
  Send(idle_udp.FromServer());
  Talk(busy);
  Open(Udp(1005));
  Send(Tcp(1006).FromClient(kSyn));
  Talk(busy);
  testbed().Restart();
  EXPECT_EQ(Drops()["zone_limit"], 2);
}

TEST_P(NoDaemonTest, AnExpiredConnectionPassesNoReply) {
  const int timeout = Scaled(1, 5);
  SetZone(absl::StrCat("zone=3,udp_replied=", timeout));
  StartFirewall();
  StopDaemon();
  Conversation lasting = Open(Tcp(1000));
  Conversation brief = Open(Udp(1001));
  absl::SleepFor(absl::Seconds(timeout + 0.2));
  Send(brief.FromServer());
  Talk(lasting);
}

TEST_P(NoDaemonTest, PacketsKeepAConnectionAlive) {
  SetZone("zone=3,udp_replied=2");
  StartFirewall();
  StopDaemon();
  Conversation it = Open(Udp(1000));
  for (int i = 0; i < 30; ++i, absl::SleepFor(absl::Milliseconds(100))) Carry(it.FromServer());
}

TEST_P(NoDaemonTest, AnUpgradeKeepsConnectionsAndCountsEachPacketOnce) {
  AddHosts(2);
  SetRules(absl::StrReplaceAll(FirewallRules(), {{"ct_mark=7 ", "ct_mark=7,cookie=9 "}}));
  WarmFirewall();
  Conversation it = Open(Tcp(1000));
  const uint64_t before = CountsByCookie()[9].packets;
  for (const std::string& release : {std::string(kOtherRelease), Must(lab::FindDaemon())}) {
    for (int i = 0; i < 10; ++i) Carry(it.FromServer());
    StopDaemon();
    for (int i = 0; i < 10; ++i) Carry(it.FromServer());
    testbed().daemon().SetBinary(release);
    testbed().Restart();
  }
  Carry(it.FromServer());
  EXPECT_EQ(CountsByCookie()[9].packets - before, 41);
}

TEST_P(NoDaemonTest, AFullTableIsACountedDrop) {
  Start(GetParam(), {"--max-connections=16"});
  StartFirewall();
  ExpectRoomForOnly(16, "conn_table_full");
}

TEST_P(NoDaemonTest, AZoneAtItsLimitIsACountedDrop) {
  SetZone("zone=3,limit=5");
  StartFirewall();
  ExpectRoomForOnly(5, "zone_limit");
}

TEST_P(NoDaemonTest, AnExhaustedNatRangeIsACountedDrop) {
  StartFirewall("4000-4006");
  ExpectRoomForOnly(7, "nat_exhausted");
}

INSTANTIATE_PLACEMENTS(NoDaemonTest, testing::ValuesIn(kKernelPlacements));

// The client's packets meet the XDP program, and the server's the tc one.
class RestartedTrackerTest : public ConntrackPlacementTest {};

TEST_P(RestartedTrackerTest, AConnectionThatWasIdleGoesOnAfterAKill) {
  AddHosts(2);
  SetRules(FirewallRules());
  WarmFirewall();
  Conversation it = Open(Tcp(1000));
  Talk(it);
  absl::SleepFor(absl::Seconds(13));  // Longer than an unused flow is otherwise kept.
  StopDaemon();
  Talk(it);
  Close(it);
}

TEST_P(RestartedTrackerTest, AnotherMaxConnectionsKeepsTheConnections) {
  Start(GetParam(), {"--max-connections=1000"});
  AddHosts(2);
  SetRules(FirewallRules());
  std::vector<Conversation> open;
  for (const int capacity : {50'000, 300}) {
    for (int i = 0; i < 100; ++i) {
      const int port = 1000 + static_cast<int>(open.size());
      open.push_back(Open(i % 2 == 0 ? Tcp(port) : Udp(port)));
    }
    StopDaemon();
    Must(testbed().daemon().Restart(Flags{absl::StrCat("--max-connections=", capacity)}));
    Eventually("the new daemon answers", [&] { return api().GetStatus().ok(); });

    EXPECT_EQ(Must(api().GetStatus()).max_connections(), capacity);
    EXPECT_EQ(Connections().size(), open.size());
    // The server speaks first, since the client's packet could begin a lost connection again.
    for (Conversation& it : open) {
      Carry(it.FromServer());
      Talk(it);
    }
    ExpectDropped(open[0].Skewed(1 << 20, 0).FromClient(), kAsInvalid);
  }
}

INSTANTIATE_PLACEMENTS(RestartedTrackerTest, testing::Values(kMixedHooks));

}  // namespace
}  // namespace flowtier
