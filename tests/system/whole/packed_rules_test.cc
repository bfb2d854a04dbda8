// A whole table's rules count in their slots once they have settled, which changes nothing but
// speed.

#include <atomic>
#include <csignal>
#include <future>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tests/lab/tcp.h"
#include "tests/system/harness/dice.h"
#include "tests/system/harness/kernel_maps.h"
#include "tests/system/harness/stream.h"
#include "tests/system/whole/whole_tables.h"

namespace flowtier {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::Gt;
using ::testing::Le;
using ::testing::Pair;

class PackedRulesTest : public WholeTableFixture {
 protected:
  void SetUp() override {
    WholeTableFixture::SetUp();
    if (!IsSkipped()) AwaitSettled(0);  // The daemon may still be freeing an earlier test's rules.
  }

  int Settled() const { return CountSettledRules(testbed().daemon().state_dir()); }

  void AwaitSettled(const testing::Matcher<int>& rules) const {
    Eventually("the number of settled rules " + testing::DescribeMatcher<int>(rules),
               [&] { return api().GetStatus().ok() && rules.Matches(Settled()); });
  }

  // Returns once the switch has dealt with them.
  void Repeat(int port, const Frame& frame, int times) {
    constexpr int kBurst = 20;
    for (int sent = 0; sent < times; ++sent) {
      ++repeated_;
      host(port).Send(frame);
      if (sent % kBurst != 0 && sent != times - 1) continue;
      host(port).Send(BuildFrame({}));
      host(port).Receive();
    }
  }

  // Packets from other addresses go back.
  static std::string Rules() { return Blocklist(1000) + "priority=1 actions=in_port\n"; }

  std::atomic<uint64_t> repeated_ = 0;
};

TEST_P(PackedRulesTest, CountsStayExactAsPackedCountersFillWithOrWithoutADaemon) {
  AddHosts(1, {.mtu = 9000});
  SpoilDaemon();
  SetRules(Rules());
  const Frame small = BuildFrame({.src = Blocked(1)});
  const Frame large =
      Sized({.src = Blocked(2)}, 9000);  // Its packed counter runs out of bytes first.
  for (uint64_t round = 1; round <= 3; ++round) {
    AwaitSettled(AllOf(Gt(1000), Le(1010)));
    Repeat(1, small, 700);
    Repeat(1, large, 300);
    EXPECT_EQ(CountsByCookie()[11].packets, 1100 * round - 400);
    if (round > 1) Must(testbed().daemon().Stop(round == 2 ? SIGKILL : SIGTERM));
    Repeat(1, small, 400);
    Repeat(1, large, 300);
    if (round > 1) testbed().Restart();
    std::map<uint64_t, Counts> counts = CountsByCookie();
    EXPECT_EQ(counts[11], (Counts{1100 * round, 1100 * round * small.size()}));
    EXPECT_EQ(counts[12], (Counts{600 * round, 600 * round * large.size()}));
  }
  EXPECT_THAT(Drops(), ElementsAre(Pair("rule", 3 * 1700)));
}

TEST_P(PackedRulesTest, CountsNeverFallOrOvershootWhileTwoPortsShareAPackedCounter) {
  const int each = Scaled(20'000, 2000);
  AddHosts(2);
  SetRules(Rules());
  const Frame frame = BuildFrame({.src = Blocked(1)});
  std::vector<std::future<void>> senders;
  for (const int port : {1, 2}) {
    senders.push_back(std::async(std::launch::async, [&, port] { Repeat(port, frame, each); }));
  }
  uint64_t last = 0;
  for (const std::future<void>& sender : senders) {
    while (sender.wait_for(std::chrono::milliseconds(1)) != std::future_status::ready) {
      const uint64_t packets = CountsByCookie()[11].packets;
      ASSERT_GE(packets, last);
      ASSERT_LE(packets, repeated_);
      last = packets;
    }
  }
  EXPECT_EQ(CountsByCookie()[11], (Counts{2UL * each, 2 * each * frame.size()}));
}

TEST_P(PackedRulesTest, RuleThatTakesAnothersSlotCountsFromZero) {
  AddHosts(1);
  SetRules(Rules());
  const int settled = Settled();
  const std::string match = "ip,nw_src=" + Blocked(1);
  const Frame frame = BuildFrame({.src = Blocked(1)});
  Repeat(1, frame, 5);
  Write(Batch({DeleteRules(match)}));
  EXPECT_THAT(Exchange({{1, frame}}, 1), ElementsAre(PortFrame{1, frame}));
  AwaitSettled(settled - 1);
  Write(Batch({Insert(RuleOf("cookie=5," + match + " actions=drop"))}));
  Repeat(1, frame, 2);
  AwaitSettled(settled);
  Repeat(1, frame, 1);
  EXPECT_EQ(CountsByCookie()[5].packets, 3);
}

// The stream's address is only ever listed together with an exception for it.
TEST_P(PackedRulesTest, WritesApplyWhole) {
  AddHosts(2);
  SetRules(Blocklist(1000));
  const int settled = Settled();
  const auto listed = RuleOf("ip,nw_src=10.0.0.1 actions=drop");
  const auto excepted = RuleOf("priority=40000,ip,nw_src=10.0.0.0/24 actions=output:2");
  Stream stream(host(1), host(2), 1);
  for (int round = 0; round < Scaled(100, 5); ++round) {
    Write(Batch({Insert(listed), Insert(excepted)}));
    if (round % 50 == 0) AwaitSettled(settled + 2);
    Write(Batch({Delete(listed), Delete(excepted)}));
  }
  const size_t arrived = stream.Stop().size();
  EXPECT_EQ(arrived, stream.next());
  EXPECT_THAT(Drops(), testing::IsEmpty());
}

// Host 1 has the rule with cookie 1, among others that lead to table 1.
std::string Allowlist(int size, const std::string& last_rule = "cookie=2 actions=output:2") {
  std::string rules =
      "cookie=1,ip,nw_src=10.0.0.1 actions=goto_table:1\n"
      "priority=40000,arp actions=flood\n"
      "priority=0,in_port=2 actions=output:1\n";
  for (int i = 0; i < size; ++i) {
    absl::StrAppend(&rules, "ip,nw_src=", Blocked(i), " actions=goto_table:1\n");
  }
  return rules + "table=1," + last_rule;
}

TEST_P(PackedRulesTest, BusyOutcomeFollowsALaterTableAndARebuiltOne) {
  constexpr size_t kTtlAt = 22;
  AddHosts(2);
  SetRules(Allowlist(1000));
  Stream stream(host(1), host(2), 1);
  std::vector<uint32_t> in_force_from;  // By TTL.
  for (int ttl = 0; ttl < Scaled(60, 6); ++ttl) {
    Write(Batch({Upsert(RuleOf(absl::StrCat("table=1 actions=mod_nw_ttl:", 100 + ttl, ",2")))}));
    in_force_from.push_back(stream.next());
    if (ttl != 30) continue;
    SetRules(Allowlist(30'000, "cookie=0 actions=mod_nw_ttl:130,2"));
    AwaitSettled(Gt(25'000));
  }
  const std::vector<Frame> arrived = stream.Stop();
  for (const Frame& frame : arrived) {
    const auto writes =
        std::ranges::upper_bound(in_force_from, NumberOf(frame)) - in_force_from.begin();
    ASSERT_GE(frame[kTtlAt], writes == 0 ? 64 : 99 + writes) << NumberOf(frame);
  }
  EXPECT_EQ(Packets().In(tier()), arrived.size());
  EXPECT_EQ(CountsByCookie()[1].packets, arrived.size());
}

// At the tc hook, a buffer is many packets.
TEST_P(PackedRulesTest, PackedCountersCountTcpAsItsOutcomeDoes) {
  const uint64_t bytes = Scaled(20 << 20, 5 << 20);
  AddHosts(2, {.ip = true});
  SetRules(Allowlist(1000));
  Must(lab::TransferTcp(host(1).ns(), host(2).ns(), "10.0.0.2", bytes));
  Eventually("the two rules have the same counts", [&] {
    std::map<uint64_t, Counts> counts = CountsByCookie();
    return counts[1] == counts[2] && counts[1].packets > bytes / 1500;
  });
  EXPECT_GT(Settled(), 990);
}

// A list of addresses, and the rules that lead to it.
struct ListShape {
  std::string lead;
  std::string match;  // Before the address.
  std::string length;
  std::string actions;
  bool exceptions = false;
};

// Each is a /24 of its own, and the first is 0.0.0.0.
std::string Listed(int i) { return absl::StrCat("0.", i >> 8, ".", i & 0xff, ".0"); }

std::string RandomList(const ListShape& shape, Dice& dice) {
  std::string rules = shape.lead + "\ntable=1,cookie=1,priority=0 actions=output:3\n";
  for (int i = 0; i < 1300; ++i) {
    if (i > 0 && dice.Percent(10)) continue;
    absl::StrAppend(&rules, "table=1,cookie=", i + 10, ",", shape.match, "=", Listed(i),
                    shape.length, " actions=", i % 9 == 8 ? "output:2" : shape.actions, "\n");
  }
  if (!shape.exceptions) return rules;
  return rules +
         "table=1,cookie=2,priority=40000,udp,tp_dst=53 actions=output:3\n"
         "table=1,cookie=3,priority=40001,ip,nw_src=0.1.0.0/17 actions=output:3\n"
         "table=1,cookie=6,priority=40002,arp actions=output:3\n"
         "table=1,cookie=7,priority=40003,in_port=2,dl_vlan=5 actions=output:3\n"
         "table=1,cookie=4,priority=2,ip,nw_src=0.2.0.0/16 actions=output:2\n"
         "table=1,cookie=5,priority=1,ip,nw_dst=0.3.0.0/16 actions=output:2\n";
}

PortFrame RandomPacket(Dice& dice) {
  const auto address = [&] { return Listed(dice.Percent(5) ? 0 : dice.Between(0, 1400)); };
  FrameSpec spec = {.src = address(), .dst = address()};
  spec.eth_dst = dice.Pick({"02:00:00:00:00:02", "02:00:00:00:00:07"});
  spec.vlans.resize(dice.Percent(20) ? 1 : 0, {.tci = 5});
  spec.ttl = dice.Pick({1, 64, 64});
  spec.proto = dice.Pick({IPPROTO_UDP, IPPROTO_TCP, IPPROTO_ICMP});
  spec.dst_port = dice.Pick({53, 80, 80});
  if (dice.Percent(10)) spec.arp = 1;
  return {dice.Between(1, 2), BuildFrame(spec)};
}

TEST_P(PackedRulesTest, ListsOfEveryShapeAgreeWithTheWorkers) {
  const std::string all = "actions=goto_table:1";
  const std::vector<ListShape> shapes = {
      {all, "ip,nw_src", "", "drop"},
      {all, "ip,nw_src", "", "drop", true},
      {all, "ip,nw_dst", "/24", "dec_ttl,output:3"},
      {all, "in_port=1,ip,nw_src", "", "mod_nw_tos:8,output:3"},
      {all, "arp,arp_spa", "", "drop"},
      {"dl_dst=02:00:00:00:00:02 " + all, "ip,nw_src", "", "in_port"},
      {"dl_vlan=5 actions=strip_vlan,goto_table:1", "ip,nw_src", "", "in_port"},
      {"in_port=2,dl_vlan=0xffff " + all, "ip,nw_src", "", "in_port"},
  };
  const auto run = [&](bool whole) {
    AddHosts(3);
    Dice dice(1);
    std::vector<std::pair<std::vector<PortFrame>, std::map<uint64_t, Counts>>> results;
    for (const ListShape& shape : shapes) {
      SetRules("");
      if (whole) AwaitSettled(0);
      // The second list changes the first in place.
      for (int round = 0; round < 2; ++round) {
        SetRules(RandomList(shape, dice));
        EXPECT_TRUE(!whole || Settled() > 800) << shape.match;
        std::vector<PortFrame> inputs(Scaled(200, 40));
        std::ranges::generate(inputs, [&] { return RandomPacket(dice); });
        std::vector<PortFrame> out = ExchangeAll(inputs);
        results.emplace_back(std::move(out), CountsByCookie());
      }
    }
    return results;
  };
  const auto results = run(true);
  Start(kUserAtTc);
  const auto right = run(false);
  for (size_t i = 0; i < results.size(); ++i) {
    EXPECT_EQ(results[i].first, right[i].first) << "shape " << i / 2;
    EXPECT_TRUE(results[i].second == right[i].second) << "shape " << i / 2;
  }
}

INSTANTIATE_PLACEMENTS(PackedRulesTest, testing::Values(Ahead(kXdpFirst), kTcBpf));

}  // namespace
}  // namespace flowtier
