// Where flows run, and how long they and their rules last.

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "tests/system/harness/fixture.h"

namespace flowtier {
namespace {

using ::testing::HasSubstr;

constexpr std::array kTiers = {"xdp", "tc-bpf", "user"};

class FlowLifeTest : public StartedTest<kXdpHooks> {
 protected:
  // Gives each tier a flow from port 1 to port 2, whose rule has `options`. Returns their frames.
  std::vector<PortFrame> PinAFlowInEachTier(const std::string& options) {
    AddHosts(2);
    std::string rules;
    std::vector<PortFrame> inputs;
    for (size_t i = 0; i < kTiers.size(); ++i) {
      absl::StrAppend(&rules, options, "pin=", kTiers[i], ",udp,tp_dst=", i, " actions=output:2\n");
      inputs.push_back({1, BuildFrame({.dst_port = static_cast<uint16_t>(i)})});
    }
    SetRules(rules);
    for (size_t i = 0; i < kTiers.size(); ++i) {
      ExpectCarried(kTiers[i], inputs[i], {{2, inputs[i].frame}});
    }
    return inputs;
  }

  uint64_t RuleCount() const { return Must(api().GetStatus()).rules(); }
};

TEST_F(FlowLifeTest, PinnedFlowRunsInItsTier) {
  PinAFlowInEachTier("");
  std::vector<std::string> tiers;
  for (const v1::Flow& flow : Flows()) tiers.push_back(TierOf(flow));
  EXPECT_THAT(tiers, testing::UnorderedElementsAreArray(kTiers));
}

TEST_F(FlowLifeTest, PinThatCannotBeMetIsExplained) {
  AddHosts(3);
  SetRules("pin=xdp actions=output:2,output:3");
  const Frame frame = BuildFrame({});
  ExpectCarried("tc-bpf", {1, frame}, {{2, frame}, {3, frame}});
  EXPECT_THAT(RefusalOf(Flows().at(0), "xdp"), HasSubstr("output"));
}

TEST_F(FlowLifeTest, HardTimeoutEndsARuleAndItsFlowsDespiteTraffic) {
  const absl::Duration timeout = absl::Seconds(Scaled(2, 4));
  const absl::Time start = absl::Now();
  const std::vector<PortFrame> inputs =
      PinAFlowInEachTier(absl::StrCat("hard_timeout=", absl::ToInt64Seconds(timeout), ","));
  Eventually("the rules have gone", [&] {
    Exchange(inputs, 0);
    return RuleCount() == 0;
  });
  EXPECT_GE(absl::Now() - start, timeout);
  for (const PortFrame& input : inputs) ExpectCarried("xdp", input, {});
}

TEST_F(FlowLifeTest, IdleTimeoutEndsARuleOnlyOnceItsTrafficStops) {
  const absl::Duration timeout = absl::Seconds(Scaled(2, 3));
  const std::vector<PortFrame> inputs =
      PinAFlowInEachTier(absl::StrCat("idle_timeout=", absl::ToInt64Seconds(timeout), ","));
  const absl::Time start = absl::Now();
  absl::Time last_sent;
  Eventually("the rules have outlived their timeout", [&] {
    last_sent = absl::Now();
    Exchange(inputs, 0);
    return last_sent - start > 1.5 * timeout;
  });
  ASSERT_EQ(RuleCount(), inputs.size());
  Eventually("a rule has gone", [&] { return RuleCount() < inputs.size(); });
  EXPECT_GE(absl::Now() - last_sent, timeout);
  Eventually("every rule has gone", [&] { return RuleCount() == 0; });
}

TEST_F(FlowLifeTest, IdleFlowsExpireAndLeaveTheirCountsWhileABusyOneStays) {
  const std::vector<PortFrame> inputs = PinAFlowInEachTier("");
  const uint64_t in_user = Packets().In("user");
  Eventually("only the busy flow is left", [&] {
    Exchange({inputs[0]}, 1);
    return Flows().size() == 1;
  });
  EXPECT_EQ(TierOf(Flows().at(0)), "xdp");
  EXPECT_EQ(Packets().In("user"), in_user) << "the busy flow missed";
  EXPECT_EQ(CountsByCookie()[0].packets, Packets().Total());
}

using FullTableTest = SwitchTest;

TEST_F(FullTableTest, FlowsThatDoNotFitRunInUserAndSayWhy) {
  constexpr uint64_t kRoom = 64;
  constexpr uint16_t kFlows = 100;
  // Without `tc`, which would take the overflow on a kernel with flower.
  Start({"BpfTiers", {"xdp", "tc-bpf"}, {v1::HOOK_XDP}}, {absl::StrCat("--bpf-flows=", kRoom)});
  AddHosts(2);
  std::string rules;
  std::vector<PortFrame> inputs;
  std::vector<PortFrame> outputs;
  for (uint16_t port = 0; port < kFlows; ++port) {
    absl::StrAppend(&rules, "udp,tp_dst=", port, " actions=output:2\n");
    inputs.push_back({1, BuildFrame({.dst_port = port})});
    outputs.push_back({2, inputs.back().frame});
  }
  std::ranges::sort(outputs);
  SetRules(rules);

  EXPECT_EQ(Exchange(inputs, kFlows), outputs);
  Eventually("each flow is in xdp or has been refused", [&] {
    return std::ranges::count_if(Flows(), [](const v1::Flow& flow) {
             return flow.tier() == v1::TIER_XDP || !RefusalOf(flow, "xdp").empty();
           }) == kFlows;
  });
  const lab::TierPackets before = Packets();
  EXPECT_EQ(Exchange(inputs, kFlows), outputs);
  const lab::TierPackets carried = Packets() - before;
  EXPECT_EQ(carried.In("xdp"), kRoom);
  EXPECT_EQ(carried.In("user"), kFlows - kRoom);
  for (const v1::Flow& flow : Flows()) {
    if (flow.tier() == v1::TIER_XDP) continue;
    ASSERT_THAT(RefusalOf(flow, "xdp"), HasSubstr("full"));
  }
}

}  // namespace
}  // namespace flowtier
