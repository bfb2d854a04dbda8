#include "datapath/translate/translate.h"

#include <gtest/gtest.h>

#include <set>

#include "datapath/text/rule_text.h"
#include "datapath/translate/mask_pool.h"
#include "datapath/translate/test_pipeline.h"

namespace flowtier {
namespace {

// "MATCH => ACTIONS" or "MATCH => DROP_REASON" for the flow of a frame that comes in by port 1.
std::string FlowText(const std::vector<std::string>& rules, const FrameSpec& frame = {}) {
  const auto pipeline = MakePipeline(rules);
  const Flow flow = MakeFlow(*pipeline, KeyOf(BuildFrame(frame)));
  const FlowKey mask = *flow.mask & ~Describe(Field::kInPort).Mask();
  return FormatMatch({flow.key & mask, mask}) + " => " +
         (flow.verdict.steps.empty() ? DropReasonName(flow.verdict.drop_reason)
                                     : FormatActions(FlatActions(*pipeline, flow)));
}

TEST(TranslateTest, SaysWhyNothingIsSent) {
  EXPECT_EQ(FlowText({}), "ip => no_match");
  EXPECT_EQ(FlowText({"actions=goto_table:3"}), "ip => no_match");
  EXPECT_EQ(FlowText({"actions=drop"}), "ip => rule");
  EXPECT_EQ(FlowText({"actions=output:1"}), "ip => ingress_port");
  EXPECT_EQ(FlowText({"actions=output:9"}), "ip => no_such_port");
  EXPECT_EQ(FlowText({"actions=dec_ttl,output:2"}, {.ttl = 1}), "ip,nw_ttl=1 => ttl_expired");
}

TEST(TranslateTest, AnExpiredTtlEndsTheListButNotWhatWasSent) {
  EXPECT_EQ(
      FlowText({"actions=output:2,dec_ttl,goto_table:1", "table=1 actions=output:3"}, {.ttl = 0}),
      "ip,nw_ttl=0 => output:2");
}

TEST(TranslateTest, FloodLeavesOutTheIngressPort) {
  EXPECT_EQ(FlowText({"actions=flood"}), "ip => output:2,output:3,output:4");
  EXPECT_EQ(FlowText({"actions=set_field:3->in_port,all"}), "ip => IN_PORT,output:2,output:4");
}

TEST(TranslateTest, TheStackSwapsFieldsAndAnEmptyOnePopsNothing) {
  EXPECT_EQ(
      FlowText(
          {"ip "
           "actions=push:nw_src[],push:nw_dst[],pop:nw_src[],pop:nw_dst[],pop:nw_dst[],output:2"}),
      "ip,nw_src=10.0.0.1,nw_dst=10.0.0.2 => "
      "set_field:10.0.0.2->nw_src,set_field:10.0.0.1->nw_dst,output:2");
}

TEST(TranslateTest, TheActionSetRunsLastWithOneActionOfEachKind) {
  const std::string first = "ip actions=write_actions(output:2,mod_nw_ttl:9),goto_table:1";
  EXPECT_EQ(FlowText({first, "table=1 actions=output:4,write_actions(output:3)"}),
            "ip => output:4,set_field:9->nw_ttl,output:3");
  EXPECT_EQ(FlowText({first, "table=1 actions=clear_actions"}), "ip => rule");
}

TEST(TranslateTest, ABundleTakesItsFirstLiveMember) {
  EXPECT_EQ(FlowText({"actions=bundle(eth_src,0,active_backup,ofport,members:9,3,2)"}),
            "ip => output:3");
  EXPECT_EQ(
      FlowText(
          {"actions=bundle_load(eth_src,0,active_backup,ofport,reg0[0..15],members:9),resubmit(,1)",
           "table=1,reg0=0xffff actions=output:2"}),
      "ip => output:2");
}

TEST(TranslateTest, AQueueHoldsUntilItIsPopped) {
  EXPECT_EQ(FlowText({"actions=set_queue:5,note:01,output:2,pop_queue,output:3"}),
            "ip => set_queue:5,output:2,set_queue:0,output:3");
}

TEST(TranslateTest, ALaterTableSeesEditsWithoutNarrowingTheFlow) {
  EXPECT_EQ(FlowText({"ip actions=mod_nw_dst:1.1.1.1,mod_nw_dst:10.9.9.9,goto_table:1",
                      "table=1,ip,nw_dst=10.9.9.9 actions=output:2"}),
            "ip => set_field:10.9.9.9->nw_dst,output:2");
}

TEST(TranslateTest, ThePacketMarkStartsAtZeroAndCrossesAPatchPortWithoutTheRegisters) {
  const auto pipeline =
      MakePipeline({"in_port=1,pkt_mark=0 actions=set_field:7->pkt_mark,set_field:7->reg0,output:5",
                    "in_port=6,pkt_mark=7,reg0=0 actions=output:2"});
  for (const uint16_t number : {5, 6}) {
    pipeline->AddPort(
        "default", TestPortId(number),
        {.number = PortNumber{number}, .up = true, .patch = true, .peer = TestPortId(11 - number)});
  }
  const Flow flow = MakeFlow(*pipeline, KeyOf(BuildFrame({})));
  EXPECT_EQ(FormatActions(FlatActions(*pipeline, flow)), "output:2");
}

TEST(TranslateTest, APacketOutWithoutAPortLeadsToNoStage) {
  const auto pipeline = MakePipeline({});
  const Verdict verdict =
      TranslateActions(*pipeline, *pipeline->FindBridge("default"), kNoPort,
                       {KeyOf(BuildFrame({}))}, Spec("ip actions=ct(table=1)").actions)
          .verdict;
  EXPECT_FALSE(verdict.IsStaged());
}

TEST(TranslateTest, TheFlowLabelIsNotTakenForTheIpv4SourceWhoseBitsItShares) {
  const std::vector<std::string> rules = {
      "ipv6,ipv6_label=5 actions=set_field:9->ipv6_label,output:2",
      "ip,nw_src=0.0.0.5/0.15.255.255 actions=output:3"};
  EXPECT_EQ(FlowText(rules, {.src = "fd00::1", .dst = "fd00::2", .flow_label = 5}),
            "ipv6,ipv6_label=0x00005 => set_field:0x00009->ipv6_label,output:2");
  EXPECT_EQ(FlowText(rules, {.src = "10.0.0.5"}), "ip,nw_src=0.0.0.5/0.15.255.255 => output:3");
}

TEST(TranslateTest, ALaterFragmentsPortsStillMatchAsZeroOnceRewritten) {
  const std::vector<std::string> rules = {"udp actions=mod_tp_dst:7,goto_table:1",
                                          "table=1,udp,tp_dst=7 actions=output:2",
                                          "table=1,udp,tp_dst=0 actions=output:3"};
  EXPECT_TRUE(FlowText(rules).ends_with("7->udp_dst,output:2"));
  EXPECT_TRUE(FlowText(rules, {.fragment = Fragment::kFirst}).ends_with("7->udp_dst,output:2"));
  EXPECT_TRUE(FlowText(rules, {.fragment = Fragment::kLater}).ends_with("7->udp_dst,output:3"));
}

TEST(TranslateTest, NormalKeepsAPriorityTagBetweenPortsWithoutVlanSettings) {
  const std::string flow = FlowText({"actions=normal"}, {.vlans = {{.tci = 5 << 13}}});
  EXPECT_TRUE(flow.ends_with("=> output:2,output:3,output:4")) << flow;
}

TEST(TranslateTest, EveryPacketOfAFlowGetsTheSameVerdict) {
  int shared = 0;
  for (int seed = 0; seed < 150; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    std::vector<std::string> rules;
    for (int i = 0; i < 6 + seed % 30; ++i) rules.push_back(RandomRuleText(random, i % 3, 3));
    const auto pipeline = MakePipeline(rules);

    std::vector<Flow> flows;
    for (int i = 0; i < 150; ++i) {
      const Frame frame = BuildFrame(RandomFrameSpec(random));
      const Flow own = MakeFlow(*pipeline, KeyOf(frame, 1 + random() % 2));
      for (const Flow& flow : flows) {
        if (!own.key.Agrees(flow.key, *flow.mask)) continue;
        ++shared;
        ASSERT_EQ(flow.verdict.rules, own.verdict.rules) << Hex(frame);
        ASSERT_EQ(flow.verdict.steps, own.verdict.steps) << Hex(frame);
      }
      flows.push_back(own);
    }
  }
  EXPECT_GT(shared, 10000);
}

TEST(TranslateTest, EveryPacketOfARegionGetsItsVerdict) {
  int checked = 0;
  int split = 0;
  for (int seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    std::vector<std::string> rules;
    for (int i = 0; i < 3 + seed % 12; ++i) rules.push_back(RandomRuleText(random, i % 3 / 2, 2));
    const auto pipeline = MakePipeline(rules);
    std::vector<Flow> packets;
    for (int i = 0; i < 200; ++i) {
      packets.push_back(MakeFlow(*pipeline, KeyOf(BuildFrame(RandomFrameSpec(random)))));
    }
    Classifier::Overlaps overlaps;
    for (const std::string& rule : rules) {
      Match region = Spec(rule).match;
      region.value.in_port = htons(Raw(TestPortId(1)));
      region.mask.in_port = 0xffff;
      const auto verdict = TranslateRegion(*pipeline, region.value, region.mask, overlaps);
      split += !verdict;
      for (const Flow& packet : packets) {
        if (!verdict || !packet.key.Agrees(region.value, verdict->basis->consulted)) continue;
        ++checked;
        ASSERT_EQ(packet.verdict.rules, verdict->rules) << rule;
        ASSERT_EQ(packet.verdict.steps, verdict->steps) << rule;
      }
    }
  }
  EXPECT_GT(checked, 10000);
  EXPECT_GT(split, 300);
}

TEST(MaskPoolTest, GivesExactMasksWhileThereAreFewAndNeverTooMany) {
  MaskPool pool;
  std::mt19937_64 random(1);
  std::set<std::shared_ptr<const FlowKey>> held;
  for (int i = 0; i < 2000; ++i) {
    FlowKey needed;
    needed.words[random() % FT_KEY_WORDS] = random();
    const auto mask = pool.Of(PortId{1}).Fit(needed);
    ASSERT_TRUE(mask->Covers(needed));
    if (i < 8) {
      ASSERT_EQ(*mask, needed);
    }
    held.insert(mask);
  }
  EXPECT_EQ(held.size(), FT_MAX_MASKS);

  const FlowKey ttl = Describe(Field::kIpTtl).Place(1);
  EXPECT_EQ(*pool.Of(PortId{2}).Fit(ttl), ttl) << "another port pays nothing";
  held.clear();
  EXPECT_EQ(*pool.Of(PortId{1}).Fit(ttl), ttl) << "unused masks are forgotten";
}

TEST(MaskPoolTest, EveryPrefixLengthFitsWithoutResortingToExactFlows) {
  MaskPool pool;
  std::vector<std::shared_ptr<const FlowKey>> held;
  const FieldInfo& field = Describe(Field::kIpv4Dst);
  for (int length = 1; length <= 32; ++length) {
    held.push_back(pool.Of(PortId{1}).Fit(field.Place(field.AllOnes() << (32 - length))));
    EXPECT_LT(held.back()->CountBits(), length + 8);
  }
}

TEST(TranslateTest, VerdictsShareABasisOnlyIfItIsTheSame) {
  const auto pipeline =
      MakePipeline({"udp,tp_dst=1 actions=output:2", "udp,tp_dst=2 actions=output:3",
                    "udp,tp_dst=3 actions=flood"});
  const auto basis = [&](uint16_t port) {
    return Translate(*pipeline, KeyOf(BuildFrame({.dst_port = port}))).verdict.basis;
  };
  EXPECT_EQ(basis(1), basis(2));
  EXPECT_TRUE(basis(3)->depends_on_port_set);
  EXPECT_FALSE(basis(1)->depends_on_port_set);
}

}  // namespace
}  // namespace flowtier
