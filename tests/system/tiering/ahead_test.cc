// Rules become flows when they are written, if no rule of higher priority overlaps them.

#include <string>
#include <vector>

#include "tests/system/harness/fixture.h"

namespace flowtier {
namespace {

const Placement kAhead = Ahead({"Bpf", {"xdp", "tc-bpf"}, {v1::HOOK_XDP}});

class AheadTest : public StartedTest<kAhead> {
 protected:
  // Sends a frame once from port 1, and returns the tier that ran it.
  std::string FirstPacketsTier(const FrameSpec& spec, const std::vector<PortFrame>& expected) {
    const lab::TierPackets before = Packets();
    EXPECT_EQ(Exchange({{1, BuildFrame(spec)}}, expected.size()), expected);
    for (const auto& [tier, packets] : (Packets() - before).by_tier) {
      if (packets > 0) return tier;
    }
    return "";
  }
  std::string FirstPacketsTier(const FrameSpec& spec) {
    return FirstPacketsTier(spec, {{2, BuildFrame(spec)}});
  }
};

TEST_F(AheadTest, PatchIsOneFlowForEveryKindOfFrame) {
  AddHosts(2);
  SetRules("in_port=1 actions=output:2");
  EXPECT_EQ(FirstPacketsTier({}), "xdp");
  EXPECT_EQ(FirstPacketsTier({.src = "fd00::1", .dst = "fd00::2"}), "xdp");
  EXPECT_EQ(FirstPacketsTier({.vlans = {{.tci = 5}}, .arp = 1}), "xdp");
  EXPECT_EQ(FirstPacketsTier({.eth_type = 0x88cc}), "xdp");
  ASSERT_EQ(Flows().size(), 1);
  EXPECT_TRUE(Flows()[0].ahead());
  EXPECT_EQ(CountsByCookie()[0].packets, 4);
}

TEST_F(AheadTest, RulesForAddressesArePlacedUnlessAHigherOneOverlaps) {
  AddHosts(2);
  SetRules(
      "priority=9,tcp,nw_dst=10.0.0.3,tp_dst=22 actions=drop\n"
      "priority=5,ip,nw_dst=10.0.0.2 actions=output:2\n"
      "priority=5,ip,nw_dst=10.0.0.3 actions=output:2\n"
      "priority=0 actions=output:2");
  EXPECT_EQ(FirstPacketsTier({.dst = "10.0.0.2", .proto = IPPROTO_TCP, .dst_port = 22}), "xdp");
  EXPECT_EQ(FirstPacketsTier({.dst = "10.0.0.3", .proto = IPPROTO_TCP, .dst_port = 22}, {}), "xdp");
  EXPECT_EQ(FirstPacketsTier({.dst = "10.0.0.3"}), "user");
  EXPECT_EQ(FirstPacketsTier({.dst = "10.0.0.4"}), "user");
}

TEST_F(AheadTest, OnceSpareMasksRunOutOnlyRulesWithOneOfThoseArePlaced) {
  AddHosts(2);
  std::string rules;
  for (int length = 24; length <= 30; ++length)
    absl::StrAppend(&rules, "in_port=1,ip,nw_dst=10.", length, ".0.0/", length, " actions=2\n");
  SetRules(rules);
  EXPECT_EQ(Flows().size(), 6);
  Write(Batch({Insert(RuleOf("in_port=1,ip,nw_dst=11.0.0.0/24 actions=2")),
               Insert(RuleOf("in_port=1,ip,nw_dst=12.0.0.0/8 actions=2"))}));
  EXPECT_EQ(FirstPacketsTier({.dst = "11.0.0.1"}), "xdp");
  EXPECT_EQ(FirstPacketsTier({.dst = "12.0.0.1"}), "user");
}

TEST_F(AheadTest, EditsAndLaterTablesArePlacedForTheUsualPackets) {
  AddHosts(2);
  SetRules(
      "in_port=1,ip actions=dec_ttl,goto_table:1\ntable=1,ip,nw_dst=10.0.0.2 actions=output:2");
  EXPECT_EQ(FirstPacketsTier({}, {{2, BuildFrame({.ttl = 63})}}), "xdp");
  EXPECT_EQ(FirstPacketsTier({.ttl = 9}, {{2, BuildFrame({.ttl = 8})}}), "user");
}

TEST_F(AheadTest, NewRuleThatOverlapsEndsTheFlowAndOneThatDoesNotLeavesIt) {
  AddHosts(2);
  SetRules("priority=1,in_port=1,ip,nw_dst=10.0.0.2 actions=output:2");
  EXPECT_EQ(FirstPacketsTier({}), "xdp");
  Write(Batch({Insert(RuleOf("priority=2,tcp,nw_dst=10.0.0.9,tp_dst=1 actions=drop"))}));
  EXPECT_EQ(FirstPacketsTier({}), "xdp");
  EXPECT_EQ(Explain("in_port=1,ip,nw_dst=10.0.0.2").flow().counters().packets(), 2);
  Write(Batch({Insert(RuleOf("priority=2,udp,tp_dst=2000 actions=drop"))}));
  EXPECT_EQ(FirstPacketsTier({}, {}), "xdp");
  EXPECT_EQ(FirstPacketsTier({.dst_port = 1}), "user");
}

TEST_F(AheadTest, RuleThatIsWrittenBeforeItsPortsIsPlacedWhenTheyCome) {
  SetRules("in_port=1 actions=output:2");
  AddHosts(2);
  EXPECT_EQ(FirstPacketsTier({}), "xdp");
}

TEST_F(AheadTest, LargeWriteHasAllItsFlowsWhenItReturnsUpToTheLimit) {
  std::string rules;
  for (int port = 1; port <= 2500; ++port) {
    absl::StrAppend(&rules, "in_port=1,udp,tp_dst=", port, " actions=output:2\n");
  }
  Start(kAhead, {"--ahead-flows=2400"});
  AddHosts(2);
  SetRules(rules);
  EXPECT_EQ(TierStatus("xdp").flows(), 2400);
  EXPECT_EQ(FirstPacketsTier({.dst_port = 2400}), "xdp");
  EXPECT_EQ(FirstPacketsTier({.dst_port = 2401}), "user");
}

TEST_F(AheadTest, PinIsHonouredAndControllerRulesAreLeftAlone) {
  AddHosts(2);
  SetRules(
      "in_port=1,ip,pin=tc-bpf actions=output:2\nin_port=1,arp,pin=user actions=output:2\n"
      "in_port=2 actions=controller");
  EXPECT_EQ(Flows().size(), 1);
  EXPECT_EQ(FirstPacketsTier({}), "tc-bpf");
  EXPECT_EQ(FirstPacketsTier({.arp = 1}), "user");
}

TEST_F(AheadTest, UnusedFlowOutlastsTheIdleTimeoutButYieldsToOneInUse) {
  Start(kAhead, {"--bpf-flows=2"});
  AddHosts(2);
  SetRules(
      "in_port=1,udp,tp_dst=1 actions=output:2\nin_port=1,udp,tp_dst=2 actions=output:2\n"
      "priority=0,in_port=1 actions=output:2");
  EXPECT_EQ(TierStatus("xdp").flows(), 2);
  Eventually("they have been idle for long", [&] { return Flows().at(0).idle_seconds() > 11; });
  EXPECT_EQ(FirstPacketsTier({.dst_port = 1}), "xdp");

  ExpectCarried("xdp", {1, BuildFrame({})}, {{2, BuildFrame({})}});
  EXPECT_EQ(FirstPacketsTier({.dst_port = 1}), "xdp");
  EXPECT_EQ(FirstPacketsTier({.dst_port = 2}), "user");
}

}  // namespace
}  // namespace flowtier
