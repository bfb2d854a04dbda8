#include <gtest/gtest.h>

#include <random>

#include "controller/config/transaction.h"
#include "datapath/base/status_macros.h"
#include "datapath/text/rule_text.h"
#include "datapath/translate/test_pipeline.h"

namespace flowtier {
namespace {

std::multiset<std::string> ContentsOf(const Config& config) {
  std::multiset<std::string> lines;
  for (const auto& [name, bridge] : config.bridges) {
    lines.insert(absl::StrCat(name, bridge->owner, bridge->spec.mac_table_size));
    size_t owned = 0;
    for (const std::string owner : {"a", "b", "c"}) {
      for (const RulePtr& rule : bridge->SelectRules({}, owner)) {
        lines.insert(absl::StrCat(name, owner, FormatRule(rule->spec)));
        ++owned;
      }
    }
    EXPECT_EQ(owned, bridge->CountRules());
  }
  for (const auto& [name, port] : *config.ports)
    lines.insert(absl::StrCat(name, port.spec.bridge, Raw(port.number)));
  for (const auto& [key, resource] : *config.resources) lines.insert(key.bridge + key.Name());
  return lines;
}

// The same seed gives the same request, whatever the base.
absl::StatusOr<Transaction> RandomWrite(const Config& base, uint32_t seed) {
  using enum Transaction::Put;
  std::mt19937 random(seed);
  const auto below = [&](uint32_t count) { return static_cast<uint32_t>(random() % count); };
  const std::string owner(1, "abc"[below(3)]);
  Transaction write(base, owner, /*force=*/below(3) == 0, {});
  for (uint32_t left = 1 + below(3); left > 0; --left) {
    const std::string bridge = below(4) == 0 ? "other" : kDefaultBridge;
    const std::string port = absl::StrCat("p", below(2));
    RuleSpec rule = Spec(
        absl::StrCat("priority=", below(30), below(8) == 0 ? " actions=group:1" : " actions=drop"));
    rule.cookie = below(3);
    switch (below(24)) {
      case 0:
        RETURN_IF_ERROR(write.PutBridge({.name = "other", .mac_table_size = below(2)}, kUpsert));
        break;
      case 1:
        RETURN_IF_ERROR(write.DeleteBridge("other"));
        break;
      case 2:
        RETURN_IF_ERROR(
            write.PutPort({port, bridge, static_cast<PortNumber>(1 + below(3))}, kUpsert, 0));
        break;
      case 3:
        RETURN_IF_ERROR(write.DeletePort(port));
        break;
      case 4:
        RETURN_IF_ERROR(write.PutResource(bridge, GroupSpec{1}, kUpsert));
        break;
      case 5:
        RETURN_IF_ERROR(write.DeleteResources(ResourceKind::kGroup, bridge));
        break;
      case 6:
        RETURN_IF_ERROR(write.DeleteRules(bridge, {.cookie = rule.cookie, .cookie_mask = 3}));
        break;
      case 7:
        RETURN_IF_ERROR(write.PutRule(bridge, rule, kUpsert));
        [[fallthrough]];
      case 8:
        RETURN_IF_ERROR(write.DeleteRule(bridge, rule));
        break;
      case 9:
      case 10:
        if (const std::optional<PortNumber> number = write.Staged().NumberOf(bridge, port)) {
          rule.actions = {action::Output{*number}};
          RETURN_IF_ERROR(write.PutRule(bridge, rule, kUpsert));
          break;
        }
        return absl::NotFoundError(port);
      default:
        RETURN_IF_ERROR(write.PutRule(bridge, rule, below(4) == 0 ? kInsert : kUpsert));
    }
  }
  if (below(12) == 0) RETURN_IF_ERROR(write.Reconcile({.rules = true}));
  RETURN_IF_ERROR(write.Finish());
  return write;
}

TEST(RebaseTest, GivesWhatStagingAgainWouldOrElseRefuses) {
  std::mt19937 random(1);
  Config config;
  int rebased = 0;
  int refused = 0;
  for (int round = 0; round < 40'000; ++round) {
    const uint32_t seed = random();
    absl::StatusOr<Transaction> slow = RandomWrite(config, seed);
    bool follows = slow.ok();
    for (int turn = 0; turn < 2; ++turn) {
      RuleChangesMap meanwhile;
      for (int i = 0; i < 2; ++i) {
        const absl::StatusOr<Transaction> quick = RandomWrite(config, random());
        if (!quick.ok()) continue;
        config = quick->Staged();
        Append(meanwhile, quick->Rules());
      }
      follows = follows && slow->Rebase(config, meanwhile);
    }
    if (slow.ok()) ++(follows ? rebased : refused);
    if (!follows) continue;
    const absl::StatusOr<Transaction> again = RandomWrite(config, seed);
    ASSERT_EQ(again.status(), absl::OkStatus()) << round;
    ASSERT_EQ(ContentsOf(slow->Staged()), ContentsOf(again->Staged())) << round;
    ASSERT_EQ(CountChanges(slow->Rules()), CountChanges(again->Rules())) << round;
    config = slow->Staged();
  }
  EXPECT_GT(rebased, 4000);
  EXPECT_GT(refused, 500);
}

TEST(RebaseTest, RefusesOnceARuleNamesTheNumberThatItHasChosen) {
  const Config base;
  Transaction slow(base, "a", false, {});
  ASSERT_TRUE(slow.PutPort({"p", kDefaultBridge}, Transaction::Put::kInsert, 0).ok());
  ASSERT_TRUE(slow.Finish().ok());
  ASSERT_EQ(slow.Staged().NumberOf(kDefaultBridge, "p"), PortNumber{1});
  Transaction quick(base, "b", false, {});
  ASSERT_TRUE(
      quick.PutRule(kDefaultBridge, Spec("actions=output:1"), Transaction::Put::kInsert).ok());
  EXPECT_FALSE(slow.Rebase(quick.Staged(), quick.Rules()));
}

TEST(RebaseTest, RefusesOnceTheTeacherOfWhatItHasLearnedIsGone) {
  const RuleSpec spec = Spec("actions=learn(table=1,delete_learned,NXM_OF_ETH_SRC[])");
  Transaction first(Config(), "a", false, {});
  ASSERT_TRUE(first.PutRule(kDefaultBridge, spec, Transaction::Put::kInsert).ok());
  const Config base = first.Staged();
  Transaction slow(base, "", true, {});
  slow.Learn(kDefaultBridge, MakeRule(Spec("table=1 actions=drop"), "a", {}),
             base.FindBridge(kDefaultBridge)->FindRule(spec));
  ASSERT_EQ(slow.Staged().CountRules(), 2);
  Transaction quick(base, "a", false, {});
  ASSERT_TRUE(quick.DeleteRule(kDefaultBridge, spec).ok());
  EXPECT_FALSE(slow.Rebase(quick.Staged(), quick.Rules()));
}

TEST(RebaseTest, AnOwnersReconcileLooksOnlyAtItsOwnRules) {
  Transaction fill(Config(), "a", false, {});
  for (uint16_t priority = 1; priority <= 100; ++priority)
    ASSERT_TRUE(
        fill.PutRule(kDefaultBridge, {.priority = priority}, Transaction::Put::kInsert).ok());
  Transaction own(fill.Staged(), "b", false, {});
  ASSERT_TRUE(own.PutRule(kDefaultBridge, {.priority = 0}, Transaction::Put::kInsert).ok());
  Transaction reconcile(own.Staged(), "b", false, {});
  ASSERT_TRUE(reconcile.Reconcile({.rules = true}).ok());
  EXPECT_EQ(reconcile.Count().removed, 1);
  EXPECT_EQ(reconcile.Work(), 1);
}

}  // namespace
}  // namespace flowtier
