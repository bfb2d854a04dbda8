// What traffic sees while rules change.

#include <algorithm>
#include <numeric>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "tests/system/harness/fixture.h"
#include "tests/system/harness/stream.h"
#include "tests/system/harness/suite_placements.h"

namespace flowtier {
namespace {

using ::testing::IsEmpty;

constexpr uint16_t kFlows = 8;

// Each version stamps its number on a frame twice, in different tables, and has none of the last
// version's second table. The rule with cookie 1 is the same in all.
std::string RulesOfVersion(int version) {
  const int table = 2 + version % 2;
  std::string rules = "cookie=1 actions=goto_table:1\n";
  for (int port = 0; port < kFlows; ++port) {
    absl::StrAppendFormat(
        &rules, "table=1,udp,tp_dst=%d actions=mod_dl_src:02:00:00:00:00:%02x,goto_table:%d\n",
        port, version, table);
  }
  absl::StrAppendFormat(&rules, "table=%d actions=mod_dl_dst:02:00:00:00:00:%02x,output:2", table,
                        version);
  return rules;
}

int FirstStamp(const Frame& frame) { return frame[11]; }
int SecondStamp(const Frame& frame) { return frame[5]; }

class RuleChangeTest : public PlacementTest {
 protected:
  struct History {
    std::vector<uint32_t> first_sent_after;  // The write of each version returned.
    uint32_t sent = 0;
    std::vector<Frame> arrived;
  };

  History ChangeRulesUnderTraffic() {
    AddHosts(2);
    SetRules(RulesOfVersion(0));
    History history = {.first_sent_after = {0}};
    Stream stream(host(1), host(2), kFlows);
    for (int version = 1; version <= Scaled(60, 9); ++version) {
      // Most writes meet flows that are in the tier, and the rest meet flows on their way there.
      if (version % 3 != 0) {
        const uint64_t enough = Packets().In(tier()) + 4 * kFlows;
        Eventually("the tier carries traffic", [&] { return Packets().In(tier()) >= enough; });
      }
      SetRules(RulesOfVersion(version));
      history.first_sent_after.push_back(stream.next());
    }
    history.arrived = stream.Stop();
    history.sent = stream.next();
    return history;
  }
};

TEST_P(RuleChangeTest, AfterAWriteReturnsNoPacketFollowsTheOldRules) {
  const History history = ChangeRulesUnderTraffic();
  for (const Frame& frame : history.arrived) {
    const auto later = std::ranges::upper_bound(history.first_sent_after, NumberOf(frame));
    const int in_force = later - history.first_sent_after.begin() - 1;
    ASSERT_GE(FirstStamp(frame), in_force) << "frame " << NumberOf(frame);
  }
}

TEST_P(RuleChangeTest, EachPacketFollowsOneVersionWhollyAndArrivesAndCountsOnce) {
  const History history = ChangeRulesUnderTraffic();
  std::vector<int> arrivals(history.sent);
  for (const Frame& frame : history.arrived) {
    ASSERT_EQ(FirstStamp(frame), SecondStamp(frame)) << "frame " << NumberOf(frame);
    ASSERT_EQ(++arrivals.at(NumberOf(frame)), 1) << "frame " << NumberOf(frame);
  }
  EXPECT_THAT(host(2).Drain(), IsEmpty());
  EXPECT_EQ(CountsByCookie()[1], (Counts{history.sent, history.sent * history.arrived[0].size()}));
  EXPECT_EQ(Packets().Total(), history.sent);
  EXPECT_THAT(Drops(), IsEmpty());
}

TEST_P(RuleChangeTest, HigherPriorityRuleTakesItsPacketsFromACachedFlow) {
  AddHosts(2);
  SetRules("priority=1 actions=output:2");
  const Frame web = BuildFrame({.dst_port = 80});
  const Frame other = BuildFrame({.dst_port = 81});
  ExpectCarried(tier(), {1, web}, {{2, web}});
  Write(Batch({Insert(RuleOf("priority=2,udp,tp_dst=80 actions=drop"))}));
  ExpectCarried(tier(), {1, other}, {{2, other}});
  ExpectCarried(tier(), {1, web}, {});
}

// The rule and the flow have the same mask, but the flow has the address from before the edit.
TEST_P(RuleChangeTest, RuleThatIsReachedThroughAnEditTakesItsPacketsFromACachedFlow) {
  AddHosts(3);
  SetRules(
      "ip,nw_dst=10.0.0.2 actions=mod_nw_dst:10.0.0.9,goto_table:1\n"
      "table=1,priority=0 actions=output:2");
  const Frame edited = BuildFrame({.dst = "10.0.0.9"});
  ExpectCarried(tier(), {1, BuildFrame({})}, {{2, edited}});
  Write(Batch({Insert(RuleOf("table=1,ip,nw_dst=10.0.0.9 actions=output:3"))}));
  ExpectCarried(tier(), {1, BuildFrame({})}, {{3, edited}});
}

TEST_P(RuleChangeTest, UnrelatedWriteLeavesFlowsInPlace) {
  AddHosts(2);
  SetRules("in_port=1 actions=output:2");
  const Frame frame = BuildFrame({});
  ExpectCarried(tier(), {1, frame}, {{2, frame}});
  const uint64_t carried = Flows().at(0).counters().packets();

  Write(Batch({Insert(RuleOf("in_port=2 actions=output:1")), Insert(RuleOf("table=5 actions=drop")),
               Upsert(RuleOf("in_port=1 actions=output:2"))}));
  const lab::TierPackets before = Packets();
  Exchange({{1, frame}}, 1);
  EXPECT_EQ((Packets() - before).In(tier()), 1);
  EXPECT_EQ(Flows().at(0).counters().packets(), carried + 1);
}

INSTANTIATE_PLACEMENTS(RuleChangeTest, testing::ValuesIn(RuleChangePlacements()));

}  // namespace
}  // namespace flowtier
