#include "datapath/classifier/classifier.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "datapath/text/rule_text.h"
#include "datapath/translate/test_pipeline.h"

namespace flowtier {
namespace {

Classifier Table(const std::vector<std::string>& matches) {
  Classifier table;
  for (const std::string& match : matches) table.Insert(MakeRule(Spec(match + " actions=drop")));
  return table;
}

const Rule* Winner(const Classifier& table, const FlowKey& key, FlowKey* consulted = nullptr) {
  FlowKey ignored;
  const RulePtr* rule = table.Lookup(key, consulted != nullptr ? *consulted : ignored);
  return rule != nullptr ? rule->get() : nullptr;
}

std::string Consulted(const Classifier& table, const FrameSpec& frame) {
  const FlowKey key = KeyOf(BuildFrame(frame));
  FlowKey mask = DecidingBits(Prerequisite::kIp);
  Winner(table, key, &mask);
  if ((mask.tp_src | mask.tp_dst) != 0) mask.ip_proto = 0xff;
  return FormatMatch({key & mask, mask});
}

// The highest priority of the rules that match, or -1.
int NaivePriority(const std::vector<RulePtr>& rules, const FlowKey& key) {
  int best = -1;
  for (const RulePtr& rule : rules) {
    if (rule->spec.match.Matches(key)) best = std::max<int>(best, rule->spec.priority);
  }
  return best;
}

FlowKey RandomKey(std::mt19937& random) {
  FlowKey key = KeyOf(BuildFrame(RandomFrameSpec(random)));
  key.in_port = htons(1 + random() % 2);
  if (random() % 2 == 0) key.words[random() % FT_KEY_WORDS] ^= uint64_t{1} << random() % 64;
  return key;
}

// Adds and removes rules at random, in both.
void Churn(std::mt19937& random, int changes, Classifier& table, std::vector<RulePtr>& rules) {
  for (int i = 0; i < changes; ++i) {
    if (!rules.empty() && random() % 3 == 0) {
      std::swap(rules[random() % rules.size()], rules.back());
      table.Erase(*rules.back());
      rules.pop_back();
      continue;
    }
    RuleSpec spec = Spec(RandomRuleText(random, 0, 1));
    spec.priority =
        spec.match.mask.CountBits() / 8 + random() % 4;  // So that wide ones do not hide all.
    if (table.Find(spec.match, spec.priority) == nullptr)
      table.Insert(rules.emplace_back(MakeRule(spec)));
  }
}

TEST(ClassifierTest, AgreesWithALinearSearchAndNoMaskHidesARule) {
  int matched = 0;
  int unmatched = 0;
  for (int seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    Classifier table;
    std::vector<RulePtr> rules;
    for (int round = 0; round < 5; ++round) {
      Churn(random, 1 + seed * 4, table, rules);
      ASSERT_EQ(table.Size(), rules.size());
      for (int i = 0; i < 100; ++i) {
        const FlowKey key = RandomKey(random);
        FlowKey mask;
        const Rule* winner = Winner(table, key, &mask);
        ASSERT_EQ(winner != nullptr ? winner->spec.priority : -1, NaivePriority(rules, key));
        ++(winner != nullptr ? matched : unmatched);

        // Exactly: the winner matches the whole flow, and no better rule matches any of it.
        const Match flow = {key & mask, mask};
        ASSERT_TRUE(winner == nullptr || winner->spec.match.Contains(flow));
        for (const RulePtr& rule : rules) {
          if (!key.Agrees(rule->spec.match.value, rule->spec.match.mask & mask)) continue;
          ASSERT_NE(winner, nullptr) << FormatRule(rule->spec);
          ASSERT_LE(rule->spec.priority, winner->spec.priority) << FormatRule(rule->spec);
          // A rule of equal priority must lose for the flow's packets that it matches too.
          FlowKey both = key;
          both.Assign(rule->spec.match.value, rule->spec.match.mask);
          ASSERT_EQ(Winner(table, both), winner);
        }
      }
    }
  }
  EXPECT_GT(matched, 5000);
  EXPECT_GT(unmatched, 200);
}

TEST(ClassifierTest, TheWinnerOfATieDoesNotDependOnTheOrderOfWriting) {
  std::mt19937 random(1);
  Classifier first;
  std::vector<RulePtr> rules;
  Churn(random, 600, first, rules);
  std::ranges::shuffle(rules, random);
  Classifier second;
  for (const RulePtr& rule : rules) second.Insert(rule);
  for (int i = 0; i < 2000; ++i) {
    const FlowKey key = RandomKey(random);
    ASSERT_EQ(Winner(first, key), Winner(second, key));
  }
}

TEST(ClassifierTest, ChangingACopyLeavesTheOriginalAsItWas) {
  std::mt19937 random(2);
  Classifier original;
  std::vector<RulePtr> rules;
  Churn(random, 500, original, rules);
  std::vector<std::tuple<FlowKey, const Rule*, FlowKey>> answers(500);
  for (auto& [key, winner, mask] : answers)
    winner = Winner(original, key = RandomKey(random), &mask);

  Classifier copy = original;
  std::vector<RulePtr> copied = rules;
  Churn(random, 500, copy, copied);
  for (const RulePtr& rule : copied) copy.Erase(*rule);
  EXPECT_EQ(copy.Size(), 0);

  for (const auto& [key, winner, mask] : answers) {
    FlowKey again;
    ASSERT_EQ(Winner(original, key, &again), winner);
    ASSERT_EQ(again, mask);
  }
}

TEST(ClassifierTest, FindsEachOfManyRulesAsItsShardsSplit) {
  RuleSpec spec = Spec("ip,nw_dst=0.0.0.0 actions=drop");
  Classifier table;
  std::vector<RulePtr> rules;
  for (uint32_t i = 0; i < 20000; ++i) {
    spec.match.value.ipv4_dst = i * 2654435761U;
    table.Insert(rules.emplace_back(MakeRule(spec)));
  }
  for (size_t i = 0; i < rules.size(); i += 2) table.Erase(*rules[i]);
  for (size_t i = 0; i < rules.size(); ++i) {
    ASSERT_EQ(Winner(table, rules[i]->spec.match.value), i % 2 == 0 ? nullptr : rules[i].get());
  }
}

TEST(ClassifierTest, AnAddressIsConsultedOnlyAsFarAsSetsItApart) {
  const Classifier table =
      Table({"priority=2,ip,nw_dst=10.0.0.1", "priority=1,ip,nw_dst=10.0.0.0/8"});
  EXPECT_EQ(Consulted(table, {.dst = "192.168.0.1"}), "ip,nw_dst=128.0.0.0/1");
  EXPECT_EQ(Consulted(table, {.dst = "10.128.3.4"}), "ip,nw_dst=10.128.0.0/9");
  EXPECT_EQ(Consulted(table, {.dst = "10.0.0.1"}), "ip,nw_dst=10.0.0.1");
}

TEST(ClassifierTest, PortsAreConsultedOnlyForPacketsThatGetThatFar) {
  const Classifier table = Table({"priority=2,tcp,nw_dst=10.0.0.2,tp_dst=22", "priority=1"});
  EXPECT_EQ(Consulted(table, {.proto = IPPROTO_UDP}), "udp");
  EXPECT_EQ(Consulted(table, {.dst = "11.0.0.1", .proto = IPPROTO_TCP}), "ip,nw_dst=11.0.0.0/8");
  EXPECT_EQ(Consulted(table, {.proto = IPPROTO_TCP, .dst_port = 40000}),
            "tcp,tp_dst=0x8000/0x8000");
}

TEST(ClassifierTest, RulesThatCannotWinAreNotConsulted) {
  const Classifier table = Table({"priority=2,ip", "priority=1,udp,nw_src=10.0.0.1,tp_dst=2000"});
  EXPECT_EQ(Consulted(table, {}), "ip");
}

// The bits that decide are those that tell the value from each prefix, and no more.
TEST(PrefixTrieTest, AgreesWithAListAsPrefixesComeAndGo) {
  std::mt19937 random(1);
  const auto any_value = [&] { return PrefixTrie::Bits(random() % 4096) << 116 | random() % 2; };
  PrefixTrie trie;
  std::vector<std::pair<PrefixTrie::Bits, int>> prefixes;
  for (int step = 0; step < 3000; ++step) {
    const PrefixTrie before = trie;
    if (prefixes.empty() || random() % 3000 > static_cast<unsigned>(step)) {
      const int length = random() % 8 == 0 ? 128 : 1 + random() % 14;
      const auto& added =
          prefixes.emplace_back(any_value() >> (128 - length) << (128 - length), length);
      trie.Insert(added.first, length);
    } else {
      std::swap(prefixes[random() % prefixes.size()], prefixes.back());
      trie.Erase(prefixes.back().first, prefixes.back().second);
      prefixes.pop_back();
    }
    const PrefixTrie::Bits value = any_value();
    PrefixTrie::Result right;
    for (const auto& [prefix, length] : prefixes) {
      int same = 0;
      while (same < length && (prefix ^ value) >> (127 - same) == 0) ++same;
      if (same == length) right.lengths[length] = true;
      right.decided_by = std::max(right.decided_by, std::min(same + 1, length));
    }
    ASSERT_EQ(trie.Lookup(value).lengths, right.lengths) << step;
    ASSERT_EQ(trie.Lookup(value).decided_by, right.decided_by) << step;
  }
}

}  // namespace
}  // namespace flowtier
