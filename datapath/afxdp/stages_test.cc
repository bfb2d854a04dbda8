// Stopping at each `ct` and select group, and caching the stages, changes nothing about a packet.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "datapath/afxdp/test_switch.h"
#include "datapath/translate/stage.h"

namespace flowtier {
namespace {

std::string Text(const Sent& sent) {
  std::string text;
  for (const auto& [port, frame] : sent) absl::StrAppend(&text, Raw(port), ": ", Hex(frame), "\n");
  return text;
}

TEST(StagesTest, RandomPipelinesGiveTheFramesAndCountsOfOneTranslation) {
  size_t packets = 0;
  size_t sent = 0;
  size_t without_new_flow = 0;
  std::map<int, size_t> flows_by_operation;
  for (int seed = 0; seed < 150; ++seed) {
    std::mt19937 random(seed);
    const StatefulRules rules = RandomStatefulRules(random);
    SCOPED_TRACE(testing::PrintToString(seed) + "\n" + absl::StrJoin(rules.rules, "\n") + "\n" +
                 absl::StrJoin(rules.groups, "\n"));
    TestSwitch staged(rules);
    Reference reference(rules);
    RandomTraffic traffic(random);
    bool comparable = true;
    for (int i = 0; i < 200; ++i, ++packets) {
      const auto [frame, port] = traffic.Next();
      const Sent actual = staged.Forward(frame, port);
      const std::optional<Sent> expected = reference.Forward(frame, port);
      comparable = expected.has_value();
      if (!comparable) break;
      ASSERT_EQ(Text(actual), Text(*expected)) << "packet " << i << ": " << Hex(frame);
      traffic.Hear(actual);
      sent += !actual.empty();

      const std::vector<FlowPtr> flows = staged.TakeFlows();
      without_new_flow += flows.empty();
      for (const FlowPtr& flow : flows) {
        // As after a write that changes nothing for it, and with no packet at hand.
        const std::optional<Verdict> again = Retranslate(staged.GetPipeline(), *flow);
        ASSERT_TRUE(again && again->steps == flow->verdict.steps &&
                    again->NextStage() == flow->verdict.NextStage())
            << "packet " << i;
        if (const Stage* stage = flow->verdict.OwnStage())
          ++flows_by_operation[stage->operation.kind];
      }
    }
    if (!comparable) continue;
    ASSERT_EQ(staged.PacketsByRule(), reference.GetSwitch().PacketsByRule());
  }
  EXPECT_GT(packets, 15000);
  EXPECT_GT(sent, packets / 2);
  EXPECT_GT(without_new_flow, packets / 2);
  for (const int kind : {FT_TRACK, FT_SELECT, FT_LOOK_AGAIN, FT_READ_DETAILS})
    EXPECT_GT(flows_by_operation[kind], 200) << kind;
}

TEST(StagesTest, LaterConnectionsOnAPathNeedNoNewFlow) {
  TestSwitch it({{"ip actions=ct(table=1,nat)", "table=1,ip,ct_state=+new actions=group:1",
                  "table=2,ip actions=output:2"},
                 {"group_id=1,type=select,bucket=ct(commit,table=2,nat(dst=10.0.0.7)),bucket=ct("
                  "commit,table=2,nat(dst=10.0.0.8))"}});
  std::set<uint32_t> back_ends;
  for (uint16_t port = 1; port <= 500; ++port) {
    back_ends.insert(KeyOf(it.Forward(BuildFrame({.src_port = port}), 1).at(0).second).ipv4_dst);
  }
  EXPECT_EQ(back_ends.size(), 2);
  EXPECT_EQ(it.TakeFlows().size(), 6) << "one before ct and one after, and two for each bucket";
}

TEST(StagesTest, BothDirectionsShowTheFirstPacketsTuple) {
  TestSwitch it({{"ip actions=ct(commit,table=1,nat(dst=10.0.0.7:81))",
                  "ipv6 actions=ct(commit,table=1,nat(dst=[fd00::7]:81))",
                  "table=1,ip,ct_nw_src=10.0.0.1,ct_nw_dst=10.0.0.2 actions=goto_table:2",
                  "table=1,ipv6,ct_ipv6_src=fd00::1,ct_ipv6_dst=fd00::2 actions=goto_table:2",
                  "table=2,ip,ct_nw_proto=17,ct_tp_src=1000,ct_tp_dst=80 actions=output:2",
                  "table=2,ipv6,ct_nw_proto=17,ct_tp_src=1000,ct_tp_dst=80 actions=output:2"}});
  for (const std::string net : {"10.0.0.", "fd00::"}) {
    const auto passes = [&](int from, uint16_t from_port, int to, uint16_t to_port) {
      const FrameSpec spec = {.src = absl::StrCat(net, from),
                              .dst = absl::StrCat(net, to),
                              .src_port = from_port,
                              .dst_port = to_port};
      return !it.Forward(BuildFrame(spec), 1).empty();
    };
    EXPECT_TRUE(passes(1, 1000, 2, 80));
    EXPECT_TRUE(passes(7, 81, 1, 1000));
    EXPECT_FALSE(passes(3, 1000, 2, 80));
    EXPECT_FALSE(passes(1, 1001, 2, 80));
  }
}

TEST(StagesTest, APacketMayHaveMoreStagesAndConnectionsThanAreCached) {
  std::string actions;
  for (int zone = 1; zone <= 40; ++zone)
    absl::StrAppend(&actions, "ct(commit,zone=", zone, ",nat(src=10.1.0.", zone, ")),");
  TestSwitch it({{"ip actions=" + actions + "output:2"}});
  for (int packet = 0; packet < 2; ++packet) {
    EXPECT_EQ(it.Forward(BuildFrame({}), 1),
              (Sent{{TestPortId(2), BuildFrame({.src = "10.1.0.40"})}}));
    EXPECT_EQ(it.GetPipeline().GetState().connections.Size(), 40);
  }
}

}  // namespace
}  // namespace flowtier
