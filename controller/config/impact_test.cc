#include "controller/config/impact.h"

#include <gtest/gtest.h>

#include "controller/config/transaction.h"
#include "datapath/translate/test_pipeline.h"

namespace flowtier {
namespace {

std::shared_ptr<Pipeline> PipelineOf(const Config& config) {
  return PipelineOf(config.FindBridge(kDefaultBridge)->tables);
}

void Put(Transaction& transaction, const std::string& rule) {
  ASSERT_TRUE(transaction.PutRule(kDefaultBridge, Spec(rule), Transaction::Put::kUpsert).ok());
}

// Makes some rules clauses, and has others change the packet's port, use registers, or clone.
std::string WithServices(std::string rule, std::mt19937& random) {
  const size_t actions = rule.find(" actions=");
  const std::string match = rule.substr(0, actions);
  const char* table = rule[6] == '0' ? "1" : "2";
  switch (rule[6] == '2' ? 9 : random() % 8) {
    case 0:
      return absl::StrCat(match, " actions=conjunction(1,", 1 + random() % 2, "/2)");
    case 1:
      return absl::StrCat("conj_id=1,", rule);
    case 2:
      return absl::StrCat(match, " actions=load:1->reg0[],resubmit(", 1 + random() % 2, ",", table,
                          ")");
    case 3:
      return absl::StrCat(match, ",reg0=1 actions=clone(mod_dl_dst:01:00:5e:00:00:01,resubmit(,",
                          table, ")),resubmit(,2)");
    case 4:
      return absl::StrCat(match, ",reg1=", random() % 3, " actions=load:", random() % 3,
                          "->reg1[],resubmit(,", table, ")");
    case 5:
      return absl::StrCat("reg1=", random() % 2 * 2, "/2,", rule);
    default:
      return rule;
  }
}

TEST(ImpactTest, AFlowThatItPassesOverIsStillRightForAllItsPackets) {
  int passed_over = 0;
  int affected = 0;
  for (int seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    std::vector<FlowKey> keys(80);
    for (FlowKey& key : keys) key = KeyOf(BuildFrame(RandomFrameSpec(random)), 1 + random() % 2);
    Config config;
    for (int round = 0; round < 25; ++round) {
      Transaction change(config, "a", false, {});
      const std::vector<RulePtr> rules = config.FindBridge(kDefaultBridge)->SelectRules({});
      if (!rules.empty() && random() % 4 == 0) {
        ASSERT_TRUE(change.DeleteRule(kDefaultBridge, rules[random() % rules.size()]->spec).ok());
      }
      for (int i = round == 24 ? 100 : random() % 3; i > 0; --i) {
        const std::string rule = RandomRuleText(random, random() % 3, 3);
        Put(change, seed % 2 == 0 ? rule : WithServices(rule, random));
      }

      const auto before = PipelineOf(config);
      const auto after = PipelineOf(change.Staged());
      const Impact impact(change.Rules(), {}, *before, *after);
      const std::vector<FlowSummary> patterns = impact.Patterns();
      std::vector<Flow> now;
      for (const FlowKey& key : keys) now.push_back(MakeFlow(*after, key));
      for (const FlowKey& key : keys) {
        const Flow flow = MakeFlow(*before, key);
        ++(impact.MayAffect(flow) ? affected : passed_over);
        const FlowSummary summary = FlowSummary::Of(flow, *before);
        const auto is_there = [&](const FlowSummary& pattern) { return summary.Has(pattern); };
        if (impact.MayAffect(flow) && std::ranges::any_of(patterns, is_there)) continue;
        for (const Flow& packet : now) {
          ASSERT_TRUE(!packet.key.Agrees(key, *flow.mask) ||
                      packet.verdict.rules == flow.verdict.rules);
        }
      }
      config = change.Staged();
    }
  }
  EXPECT_GT(passed_over, 10000);
  EXPECT_GT(affected, 10000);
}

// Its flower filter would take packets with any label.
TEST(ImpactTest, AFlowLabelInASharedMaskRulesNoFlowOut) {
  const Config empty;
  Transaction change(empty, "a", false, {});
  Put(change, "ipv6,ipv6_label=5 actions=drop");
  const auto before = PipelineOf(empty);
  Flow flow =
      MakeFlow(*before, KeyOf(BuildFrame({.src = "fd00::1", .dst = "fd00::2", .flow_label = 6})));
  flow.mask = std::make_shared<FlowKey>(~FlowKey());
  EXPECT_TRUE(Impact(change.Rules(), {}, *before, *PipelineOf(change.Staged())).MayAffect(flow));
}

TEST(ImpactTest, PassesOverFlowsOfOtherPortsAddressesAndTables) {
  const Config empty;
  Transaction first(empty, "a", false, {});
  Put(first, "ip,nw_dst=10.0.0.2 actions=output:2");
  const Flow flow = MakeFlow(*PipelineOf(first.Staged()), KeyOf(BuildFrame({})));
  const auto affects = [&](const std::string& match, absl::flat_hash_set<PortId> ports = {}) {
    Transaction change(first.Staged(), "a", false, {});
    Put(change, match + " actions=drop");
    return Impact(change.Rules(), std::move(ports), *PipelineOf(first.Staged()),
                  *PipelineOf(change.Staged()))
        .MayAffect(flow);
  };
  EXPECT_FALSE(affects("in_port=2"));
  EXPECT_FALSE(affects("ip,nw_dst=10.0.0.3"));
  EXPECT_FALSE(affects("table=1", {TestPortId(3)}));
  EXPECT_TRUE(affects("table=1", {TestPortId(2)}));
  EXPECT_TRUE(affects("in_port=1,tcp"));
}

TEST(ImpactTest, GoesByTheRegistersAsEachTableSawThem) {
  Transaction first(Config(), "a", false, {});
  Put(first, "actions=load:7->OXM_OF_METADATA[],load:3->reg14[],resubmit(,1)");
  Put(first, "table=1 actions=load:4->reg14[],load:1->reg0[2],resubmit(,2)");
  Put(first, "table=2 actions=output:2");
  const auto before = PipelineOf(first.Staged());
  const Flow flow = MakeFlow(*before, KeyOf(BuildFrame({})));
  const auto affects = [&](const std::string& match) {
    Transaction change(first.Staged(), "a", false, {});
    Put(change, match + " actions=drop");
    return Impact(change.Rules(), {}, *before, *PipelineOf(change.Staged())).MayAffect(flow);
  };
  for (const char* match : {"reg14=0", "table=1,metadata=7,reg14=3", "table=2,reg14=4,reg0=4/4"})
    EXPECT_TRUE(affects(match)) << match;
  for (const char* match :
       {"metadata=7", "table=1,metadata=8,reg14=3", "table=1,reg14=4", "table=2,reg0=0/4"})
    EXPECT_FALSE(affects(match)) << match;
}

}  // namespace
}  // namespace flowtier
