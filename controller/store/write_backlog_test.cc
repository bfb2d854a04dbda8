// Whenever a daemon is killed, the store has each owner's writes up to some point, and makes sense.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "controller/store/store.h"
#include "datapath/text/rule_text.h"

namespace flowtier {
namespace {

namespace fs = std::filesystem;
constexpr auto kUpsert = Transaction::Put::kUpsert;

using Rules = std::multiset<std::string>;

Rules RulesOf(const Config& config, const std::string& owner) {
  Rules rules;
  for (const RulePtr& rule : config.FindBridge(kDefaultBridge)->SelectRules({}, owner))
    rules.insert(absl::StrCat(rule->id.load(), " ", FormatRule(rule->spec)));
  return rules;
}

class WriteBacklogTest : public testing::Test {
 protected:
  void SetUp() override {
    fs::create_directories(directory_);
    store_.emplace(StateStore::Open(directory_).value());
    config_ = store_->Load({})->config;
  }
  void TearDown() override {
    fs::remove_all(directory_);
    fs::remove_all(copy_);
  }

  // The few keys and groups pass from one owner to the other. False if that is refused.
  bool StageAtRandom(Transaction& write, int changes) {
    absl::Status status;
    for (int i = 0; i < changes && status.ok(); ++i) {
      const uint32_t group = 1 + random_() % 3;
      RuleSpec rule = {.cookie = random_(), .priority = static_cast<uint16_t>(random_() % 12)};
      if (random_() % 4 == 0) rule.actions = {action::Group{group}};
      const int kind = random_() % 12;
      status = kind == 0   ? write.PutResource(kDefaultBridge, GroupSpec{group}, kUpsert)
               : kind == 1 ? write.DeleteResource({ResourceKind::kGroup, kDefaultBridge, group})
               : kind < 7  ? write.DeleteRule(kDefaultBridge, rule)
                           : write.PutRule(kDefaultBridge, rule, kUpsert);
    }
    return status.ok() && write.Finish().ok() && write.Count().Any();
  }

  void Commit(Transaction& write, bool sync, bool large) {
    StoreChange change = {config_, write.Staged(), nullptr, ++revision_};
    for (const std::string& owner : write.OwnersAffected())
      change.owner_revisions[owner] = revision_;
    change.rules = std::make_shared<RuleChangesMap>(write.TakeRules());
    change.sync = sync;
    if (large) {
      ASSERT_TRUE(store_->Prepare(*change.rules, sync, change.draft, {}, lock_).ok());
    }
    ASSERT_TRUE(store_->Commit(change, {}).ok());
    config_ = change.after;
    for (const auto& [owner, revision] : change.owner_revisions) {
      history_[owner][revision] = RulesOf(config_, owner);
      if (sync) synced_[owner] = revision;
    }
    for (const auto& [bridge, rules] : *change.rules) {
      for (const RulePtr& rule : rules.removed) rule->id = 0;
    }
  }

  // Returns whether it has every write.
  bool CheckAfterKill() {
    fs::remove_all(copy_);
    fs::copy(directory_, copy_);
    const absl::StatusOr<StateStore::Contents> read = StateStore::Open(copy_).value().Load({});
    EXPECT_EQ(read.status(), absl::OkStatus());
    if (!read.ok()) return false;
    std::set<uint16_t> keys;
    for (const RulePtr& rule : read->rules) {
      EXPECT_TRUE(keys.insert(rule->spec.priority).second);
      EXPECT_EQ(read->config.CheckNamed(kDefaultBridge, rule->spec.actions), absl::OkStatus());
    }
    bool is_whole = true;
    for (auto& [owner, versions] : history_) {
      const uint64_t revision = read->history.Revision(owner);
      EXPECT_GE(revision, synced_[owner]);
      EXPECT_GE(read->revision, revision);
      EXPECT_EQ(RulesOf(read->config, owner), versions[revision]);
      is_whole &= revision == versions.rbegin()->first;
    }
    return is_whole;
  }

  const fs::path directory_ = fs::path(testing::TempDir()) / "write_backlog_test";
  const fs::path copy_ = directory_.string() + ".copy";
  std::mt19937 random_{1};
  FairMutex lock_;
  const std::scoped_lock<FairMutex> held_{lock_};
  std::optional<StateStore> store_;
  Config config_;
  uint64_t revision_ = 0;
  std::map<std::string, std::map<uint64_t, Rules>> history_;
  std::map<std::string, uint64_t> synced_;
};

TEST_F(WriteBacklogTest, DurableWritesPassItOnlyWhereTheyDoNotRestOnIt) {
  int passes = 0;
  while (revision_ < 600 && !HasFailure()) {
    const bool sync = random_() % 2 == 0;
    Transaction write(config_, sync ? "agent" : "controller", /*force=*/random_() % 8 == 0, {});
    if (!StageAtRandom(write, 1 + random_() % 2)) continue;
    SCOPED_TRACE(revision_);
    Commit(write, sync, /*large=*/random_() % (sync ? 16 : 2) == 0);
    passes += !CheckAfterKill() && sync;
    if (random_() % 16 != 0) continue;
    ASSERT_TRUE(store_->Sync({}, lock_).ok());
    EXPECT_TRUE(CheckAfterKill());
  }
  EXPECT_GT(passes, 50);
}

}  // namespace
}  // namespace flowtier
