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
