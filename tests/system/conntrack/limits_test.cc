// What gives way when the table, a zone or a NAT range is full, and what never does.

#include <fstream>
#include <set>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "tests/lab/daemon.h"
#include "tests/system/conntrack/fixture.h"

namespace flowtier {
namespace {

constexpr int kCapacity = 128;

// Longer than an unanswered connection is safe from its own zone's newcomers.
constexpr absl::Duration kTimeToAnswer = absl::Milliseconds(150);

// Hosts 1 and 3 each have a zone of their own, and host 2 answers both.
constexpr char kTwoZones[] = R"(
in_port=1,ip actions=ct(commit,zone=1),output:2
in_port=3,ip actions=ct(commit,zone=3),output:2
in_port=2,ip,nw_dst=10.0.0.1 actions=ct(table=1,zone=1)
in_port=2,ip,nw_dst=10.0.0.3 actions=ct(table=1,zone=3)
table=1,ct_state=+est+rpl,ct_zone=1 actions=output:1
table=1,ct_state=+est+rpl,ct_zone=3 actions=output:3
)";

class LimitsTest : public ConntrackPlacementTest {
 protected:
  void SetUp() override {
    ConntrackPlacementTest::SetUp();
    if (!IsSkipped()) AddHosts(3);
  }

  std::vector<std::string> DaemonFlags() const override {
    return {absl::StrCat("--max-connections=", kCapacity)};
  }

  void SetFirewall(const std::string& ports = "4000-59999") {
    SetRules(FirewallRules(ports));
    WarmFirewall();
  }

  std::vector<Conversation> OpenMany(int count) {
    std::vector<Conversation> open;
    for (int i = 0; i < count; ++i) open.push_back(Open(Tcp(1000 + i)));
    return open;
  }

  // The server speaks first, since the client's packet could begin a lost connection again.
  void ExpectAlive(std::vector<Conversation>& open) {
    for (Conversation& it : open) Carry(it.FromServer());
  }

  // SYNs from host 3, twice as many as the table holds.
  void Flood() {
    std::vector<PortFrame> syns;
    for (int i = 0; i < 2 * kCapacity; ++i) {
      Conversation it = Tcp(next_flood_port_++);
      it.inside.client = "10.0.0.3";
      syns.push_back({3, it.FromClient(kSyn).in.frame});
    }
    const uint64_t refused = Drops()["conn_table_full"];
    size_t passed = Exchange(syns, 0).size();
    Eventually("each has come out or is counted as dropped", [&] {
      passed += host(2).Drain().size();
      return passed + Drops()["conn_table_full"] - refused == syns.size();
    });
    ASSERT_EQ(Must(api().GetStatus()).connections(), kCapacity);
  }

 private:
  int next_flood_port_ = 1;
};

TEST_P(LimitsTest, SingleQuestionsAndAnswersAreHeldBrieflyAndGiveWayAtOnce) {
  SetFirewall();
  std::vector<Conversation> lasting = OpenMany(10);
  for (int i = 0; i < 5 * kCapacity; ++i) Open(Udp(1000 + i));
  EXPECT_THAT(Listed(Udp(1000 + 5 * kCapacity - 1)).seconds_left(),
              testing::AllOf(testing::Gt(20), testing::Le(30)));
  lasting.push_back(Open(Tcp(2000)));
  ExpectAlive(lasting);
  EXPECT_EQ(Connections().size(), kCapacity);
  EXPECT_THAT(Drops(), testing::IsEmpty());
}

TEST_P(LimitsTest, ClosedConnectionsGiveWayAtOnce) {
  SetFirewall();
  std::vector<Conversation> lasting = OpenMany(10);
  for (int i = 0; i < 3 * kCapacity; ++i) {
    Conversation it = Open(Tcp(2000 + i));
    i % 2 == 0 ? Close(it) : Carry(it.FromServer(kRst));
  }
  ExpectAlive(lasting);
  EXPECT_THAT(Drops(), testing::IsEmpty());
}

TEST_P(LimitsTest, AClosedConnectionsNatPortIsUsedAgain) {
  SetFirewall("4000-4007");
  std::vector<Conversation> lasting = OpenMany(5);
  std::set<uint16_t> ports;
  for (int i = 0; i < 60; ++i) {
    Conversation it = Open(Tcp(2000 + i));
    ports.insert(it.outside.client_port);
    Talk(it);
    i % 2 == 0 ? Close(it) : Carry(it.FromClient(kRst));
  }
  for (const Conversation& it : lasting) EXPECT_FALSE(ports.contains(it.outside.client_port));
  ExpectAlive(lasting);
  EXPECT_THAT(Drops(), testing::IsEmpty());
}

TEST_P(LimitsTest, AFullTableIsACountedDropUntilOneCloses) {
  SetFirewall();
  std::vector<Conversation> open = OpenMany(kCapacity);
  absl::SleepFor(kTimeToAnswer);
  ExpectDropped(Tcp(2000).FromClient(kSyn), "conn_table_full");
  ExpectDropped(Udp(2000).FromClient(), "conn_table_full");
  ExpectAlive(open);

  Close(open[0]);
  // The search for one to evict may look at only a part of the table each time.
  Eventually("a newcomer gets in",
             [&] { return !Exchange({Tcp(2000).FromClient(kSyn).in}, 0).empty(); });
}

TEST_P(LimitsTest, AZoneAtItsLimitIsACountedDropAndOthersAreNot) {
  SetZone("zone=1,limit=5");
  SetRules(kTwoZones);
  std::vector<Conversation> open = OpenMany(5);
  ExpectDropped(Tcp(2000).FromClient(kSyn), "zone_limit");
  Open({.inside = {.client = "10.0.0.3"}, .client_host = 3});
  ExpectAlive(open);
  SetZone("zone=1,limit=6");
  Open(Tcp(2000));
  ExpectDropped(Tcp(2001).FromClient(kSyn), "zone_limit");
}

TEST_P(LimitsTest, AnExhaustedNatRangeIsACountedDropForThatServerOnly) {
  SetFirewall("4000-4004");
  std::vector<Conversation> open = OpenMany(5);
  ExpectDropped(Tcp(2000).FromClient(kSyn), "nat_exhausted");
  EXPECT_EQ(Connections().size(), 5);
  Open({.inside = {.server = "10.0.0.9"}});
  Open(Udp(2000));
  ExpectAlive(open);
}

TEST_P(LimitsTest, ExplainShowsThatANatRangeIsExhausted) {
  SetFirewall("4000-4000");
  Open(Tcp(1000));
  const v1::ExplainResponse why =
      Explain("in_port=1,tcp,nw_src=10.0.0.1,nw_dst=10.0.0.2,tp_src=1001,tp_dst=80,tcp_flags=2");
  EXPECT_EQ(why.flow().drop_reason(), "nat_exhausted");
  EXPECT_EQ(Connections().size(), 1);
}

TEST_P(LimitsTest, AFloodEvictsNothingOfAnotherZone) {
  SetRules(kTwoZones);
  std::vector<Conversation> others = OpenMany(10);
  std::vector<Conversation> unanswered;
  for (int i = 0; i < 10; ++i) {
    others.push_back(Open(Udp(2000 + i)));
    unanswered.push_back(Begin(Tcp(2000 + i)));
  }
  for (int wave = 0; wave < 3; ++wave) {
    absl::SleepFor(kTimeToAnswer);
    Flood();
  }
  ExpectAlive(others);
  for (Conversation& it : unanswered) Carry(it.FromServer(kSyn | kAck));
}

TEST_P(LimitsTest, AFloodDoesNotShutAnotherZoneOut) {
  SetRules(kTwoZones);
  std::vector<Conversation> open;
  for (int i = 0; i < 20; ++i) {
    Flood();
    open.push_back(Open(Tcp(1000 + i)));
  }
  ExpectAlive(open);
}

TEST_P(LimitsTest, InItsOwnZoneAnUnansweredConnectionGivesWayOnlyAfterAWhile) {
  SetFirewall();
  // On a busy machine the time may run out before the table is full, and then it is tried again.
  Eventually("a newcomer meets a table of fresh connections", [&] {
    Must(api().FlushConnections());
    const absl::Time start = absl::Now();
    for (int i = 0; i < kCapacity; ++i) Begin(Tcp(1000 + i));
    const uint64_t refused = Drops()["conn_table_full"];
    Send(Tcp(2000).FromClient(kSyn));
    bool passed = false;
    Eventually("it is dealt with", [&] {
      passed = !host(2).Drain().empty();
      return passed || Drops()["conn_table_full"] > refused;
    });
    const bool in_time = absl::Now() - start < absl::Milliseconds(90);
    EXPECT_FALSE(in_time && passed);
    return in_time || Scaled(false, true);
  });
  absl::SleepFor(kTimeToAnswer);
  for (int i = 0; i < 20; ++i) Open(Tcp(3000 + i));
}

INSTANTIATE_PLACEMENTS(LimitsTest, testing::ValuesIn(kTrackerPlacements));

class FullDiskTest : public ConntrackPlacementTest {};

TEST_P(FullDiskTest, HasNoEffectOnConnections) {
  // In place of the fixture's daemon, one that sees a small file system as its state directory.
  StopDaemon(SIGTERM);
  const std::string disk = testbed().daemon().state_dir();
  const os::Process daemon = Must(switch_ns().Start(
      {"unshare", "--mount", "sh", "-c",
       R"(mount -t tmpfs -o size=4m none "$1" && exec "$0" --state-dir "$@")",
       Must(lab::FindDaemon()), disk, "--listen", address(), "--tiers=" + tier()}));
  Eventually("it answers", [&] { return api().GetStatus().ok(); });
  AddHosts(2);
  SetRules(FirewallRules());

  std::ofstream(absl::StrCat("/proc/", daemon.pid(), "/root", disk, "/ballast"))
      << std::string(4 << 20, 'x');
  ASSERT_EQ(ErrorReason(api().Write(ReplaceRules("")).status()), "DISK_FULL");
  const int count = Scaled(2000, 600);
  std::vector<Conversation> open;
  for (int i = 0; i < count; ++i) open.push_back(Open(Tcp(1000 + i)));
  for (Conversation& it : open) Carry(it.FromServer());
  EXPECT_EQ(Connections().size(), count);
}

INSTANTIATE_PLACEMENTS(FullDiskTest, testing::ValuesIn(kTrackerPlacements));

}  // namespace
}  // namespace flowtier
