#include "controller/config/transaction.h"

#include <gtest/gtest.h>

#include "controller/config/errors.h"
#include "controller/config/rule_timeouts.h"
#include "datapath/translate/test_pipeline.h"

namespace flowtier {
namespace {

using enum Transaction::Put;

std::string Reason(const absl::Status& status) {
  return std::string(status.GetPayload(kReasonKey).value_or(absl::Cord("OK")));
}

class TransactionTest : public testing::Test {
 protected:
  Transaction Begin(const std::string& owner = "a", bool force = false) {
    return {config_, owner, force, now_};
  }

  static absl::Status Put(Transaction& transaction, const std::string& rule,
                          const std::string& bridge = kDefaultBridge) {
    return transaction.PutRule(bridge, Spec(rule), kUpsert);
  }

  // Returns what was added, changed, removed and unchanged.
  std::array<uint64_t, 4> Commit(const Transaction& transaction) {
    const WriteCounts counts = transaction.Count();
    timeouts_.Apply(transaction.Rules());
    config_ = transaction.Staged();
    return {counts.added, counts.changed, counts.removed, counts.unchanged};
  }

  void Write(const std::string& owner, const std::vector<std::string>& rules) {
    Transaction transaction = Begin(owner);
    for (const std::string& rule : rules) ASSERT_TRUE(Put(transaction, rule).ok());
    Commit(transaction);
  }

  RulePtr Find(const std::string& match) {
    return config_.FindBridge(kDefaultBridge)->FindRule(Spec(match + " actions=drop"));
  }

  Config config_;
  RuleTimeouts timeouts_;
  absl::Time now_;
};

TEST_F(TransactionTest, ChangesNothingUntilItIsCommitted) {
  Write("a", {"ip actions=output:1"});
  Transaction transaction = Begin();
  ASSERT_TRUE(transaction.DeleteRules(kDefaultBridge, {}).ok());
  ASSERT_TRUE(Put(transaction, "arp actions=drop").ok());
  EXPECT_NE(Find("ip"), nullptr);
  EXPECT_EQ(Find("arp"), nullptr);
  EXPECT_EQ(Commit(transaction), (std::array<uint64_t, 4>{1, 0, 1, 0}));
  EXPECT_EQ(Find("ip"), nullptr);
}

TEST_F(TransactionTest, ARuleThatEndsUpAsItBeganIsTheSameRule) {
  Write("a", {"ip actions=output:1"});
  const RulePtr original = Find("ip");
  Transaction transaction = Begin();
  ASSERT_TRUE(transaction.DeleteRules(kDefaultBridge, {}).ok());
  ASSERT_TRUE(Put(transaction, "ip actions=output:2").ok());
  ASSERT_TRUE(Put(transaction, "ip actions=output:1").ok());
  EXPECT_EQ(Commit(transaction), (std::array<uint64_t, 4>{0, 0, 0, 1}));
  EXPECT_EQ(Find("ip"), original);
}

TEST_F(TransactionTest, ReconcileRemovesOnlyTheOwnersRulesThatWereNotPut) {
  Write("a", {"ip actions=drop", "arp actions=drop", "tcp actions=drop"});
  Write("b", {"udp actions=drop"});
  Transaction transaction = Begin("a", true);
  for (const char* rule : {"ip actions=drop", "arp actions=output:1", "ipv6 actions=drop"}) {
    ASSERT_TRUE(Put(transaction, rule).ok());
  }
  ASSERT_TRUE(transaction.Reconcile({.rules = true}).ok());
  EXPECT_EQ(Commit(transaction), (std::array<uint64_t, 4>{1, 1, 1, 1}));
  EXPECT_EQ(Find("tcp"), nullptr);
  EXPECT_NE(Find("udp"), nullptr);
}

TEST_F(TransactionTest, ABridgeIsNotDeletedFromUnderAnotherOwner) {
  Transaction create = Begin("a");
  ASSERT_TRUE(create.PutBridge({"br"}, kInsert).ok());
  Commit(create);
  Transaction use = Begin("b");
  ASSERT_TRUE(Put(use, "ip actions=drop", "br").ok());
  Commit(use);

  EXPECT_EQ(Reason(Begin("a").DeleteBridge("br")), "OTHER_OWNER");
  EXPECT_EQ(Reason(Begin("a", true).Reconcile({.bridges = true})), "OTHER_OWNER");
  Transaction forced = Begin("a", true);
  ASSERT_TRUE(forced.DeleteBridge("br").ok());
  EXPECT_EQ(Commit(forced), (std::array<uint64_t, 4>{0, 0, 2, 0}));
}

TEST_F(TransactionTest, AnAutomaticNumberIsNotOneThatARuleNames) {
  Write("a", {"in_port=1 actions=output:3"});
  Transaction transaction = Begin();
  for (const char* name : {"x", "y"})
    ASSERT_TRUE(transaction.PutPort({name, kDefaultBridge}, kInsert, 0).ok());
  ASSERT_TRUE(transaction.DeleteRules(kDefaultBridge, {}).ok());
  ASSERT_TRUE(transaction.PutPort({"z", kDefaultBridge}, kInsert, 0).ok());
  Commit(transaction);
  EXPECT_EQ(config_.NumberOf(kDefaultBridge, "x"), PortNumber{2});
  EXPECT_EQ(config_.NumberOf(kDefaultBridge, "y"), PortNumber{4});
  EXPECT_EQ(config_.NumberOf(kDefaultBridge, "z"), PortNumber{1});
  EXPECT_EQ(Reason(Begin().PutPort({"w", kDefaultBridge, PortNumber{4}}, kInsert, 0)),
            "NUMBER_TAKEN");
}

TEST_F(TransactionTest, RefusesNamesThatCouldGarbleATerminal) {
  EXPECT_EQ(Reason(ValidateOwner("a\x1b[2J")), "INVALID");
  EXPECT_EQ(Reason(Begin().PutBridge({"a b"}, kInsert)), "INVALID");
  EXPECT_EQ(Reason(Begin().PutBridge({"br", {{"line\nbreak", "value"}}}, kInsert)), "INVALID");
  EXPECT_EQ(Reason(Begin().PutPort({"sixteen-letters.", kDefaultBridge}, kInsert, 0)), "INVALID");
}

TEST_F(TransactionTest, TrafficPutsOffAnIdleTimeoutButNotAHardOne) {
  Write("a",
        {"idle_timeout=5,ip actions=drop", "hard_timeout=7,arp actions=drop", "tcp actions=drop"});
  Find("ip")->counts.Add({1, 60});
  Find("arp")->counts.Add({1, 60});
  EXPECT_EQ(timeouts_.Due(now_ + absl::Seconds(4)).size(), 0);
  const auto due = timeouts_.Due(now_ + absl::Seconds(8.9));
  ASSERT_EQ(due.size(), 1);
  EXPECT_TRUE(due[0].hard);
  EXPECT_EQ(due[0].rule, Find("arp"));
  EXPECT_EQ(timeouts_.Due(now_ + absl::Seconds(9)).size(), 2);
}

// The bridges share one table, so the test needs little memory.
TEST_F(TransactionTest, RuleBeyondTheLimitIsRefused) {
  constexpr size_t kEach = 4096;
  Transaction fill = Begin();
  for (size_t i = 0; i < kEach; ++i) {
    ASSERT_TRUE(fill.PutRule(kDefaultBridge, {.priority = static_cast<uint16_t>(i)}, kInsert).ok());
  }
  Commit(fill);
  while (config_.bridges.size() < kMaxRules / kEach) {
    config_.bridges[absl::StrCat(config_.bridges.size())] = config_.bridges.at(kDefaultBridge);
  }
  Transaction transaction = Begin();
  EXPECT_EQ(Reason(transaction.Finish()), "OK");
  ASSERT_TRUE(Put(transaction, "arp actions=drop").ok());
  EXPECT_EQ(Reason(transaction.Finish()), "LIMIT");
}

}  // namespace
}  // namespace flowtier
