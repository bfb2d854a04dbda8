#include "controller/store/store.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>
#include <sstream>

#include "datapath/text/random_rule.h"
#include "datapath/text/rule_text.h"

namespace flowtier {
namespace {

using ::testing::HasSubstr;
namespace fs = std::filesystem;

constexpr auto kUpsert = Transaction::Put::kUpsert;
constexpr char kHostileOwner[] = "'); DROP TABLE rules; --\"";

std::string Read(const fs::path& path) {
  std::stringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

std::multiset<std::string> Describe(const Config& config) {
  std::multiset<std::string> lines;
  for (const auto& [name, bridge] : config.bridges) {
    lines.insert(absl::StrCat(name, bridge->owner, bridge->spec.labels.size()));
    for (const RulePtr& rule : bridge->SelectRules({})) {
      lines.insert(absl::StrCat(name, rule->owner, rule->id.load(), FormatRule(rule->spec)));
    }
  }
  for (const auto& [key, resource] : *config.resources) {
    lines.insert(absl::StrCat(key.bridge, resource->owner, FormatResource(resource->spec)));
  }
  return lines;
}

class StoreTest : public testing::Test {
 protected:
  StoreTest() { fs::create_directories(directory_); }
  ~StoreTest() override { fs::remove_all(directory_); }

  absl::StatusOr<StateStore::Contents> Load() const {
    absl::StatusOr<StateStore> store = StateStore::Open(directory_);
    return store.ok() ? store->Load({}) : store.status();
  }

  // Returns what it has written.
  Config Fill(int writes) const {
    std::mt19937_64 random(1);
    StateStore store = StateStore::Open(directory_).value();
    Config config = store.Load({})->config;
    for (int i = 1; i <= writes; ++i) {
      Transaction change(config, i % 2 == 0 ? "a" : kHostileOwner, true, {});
      const std::string bridge = i % 3 == 0 ? kDefaultBridge : absl::StrCat("br", i % 3);
      EXPECT_TRUE(change.PutBridge({bridge, {{absl::StrCat(i), "x"}}}, kUpsert).ok());
      EXPECT_TRUE(
          change.PutPort({.name = absl::StrCat("p", i), .bridge = bridge}, kUpsert, 0).ok());
      for (int n = 0; n < 20; ++n) {
        const RuleSpec rule = RandomRule(random);
        ForEachResourceNamed(rule.actions, [&](ResourceId id) {
          const ResourceSpec spec = id.first == ResourceKind::kGroup
                                        ? ResourceSpec(GroupSpec{id.second})
                                        : MeterSpec{.id = id.second, .rate = 1};
          EXPECT_EQ(change.PutResource(bridge, spec, kUpsert), absl::OkStatus());
        });
        EXPECT_EQ(change.PutRule(bridge, rule, kUpsert), absl::OkStatus());
      }
      EXPECT_TRUE(change.DeleteRules(bridge, {.cookie = 1, .cookie_mask = 1}).ok());
      EXPECT_TRUE(i % 7 != 4 || bridge == kDefaultBridge || change.DeleteBridge(bridge).ok());
      const uint64_t revision = i;
      const WriteHistory::Request request = {
          "a", absl::StrCat(i), {revision, change.Count(), {"p1", "p2"}}};
      StoreChange stored = {
          config,   change.Staged(),   std::make_shared<RuleChangesMap>(change.TakeRules()),
          revision, {{"a", revision}}, {request}};
      EXPECT_EQ(store.Commit(stored, {}), absl::OkStatus());
      config = Config(change.Staged());
    }
    return config;
  }

  const fs::path directory_ = fs::path(testing::TempDir()) / "store_test";
  const fs::path file_ = directory_ / "state.db";
};

TEST_F(StoreTest, GivesBackAllThatWasWritten) {
  const Config written = Fill(30);
  const StateStore::Contents read = Load().value();
  EXPECT_GT(written.CountRules(), 100);
  EXPECT_EQ(Describe(read.config), Describe(written));
  EXPECT_EQ(*read.config.ports, *written.ports);
  EXPECT_EQ(read.config.last_id, written.last_id);
  EXPECT_EQ(read.revision, 30);
  EXPECT_EQ(read.history.Revision("a"), 30);
  EXPECT_THAT(read.history.Find("a", "7")->ports, testing::ElementsAre("p1", "p2"));
}

TEST_F(StoreTest, DamageIsRefusedOrHarmlessAndTheFileIsLeftAsItIs) {
  const Config written = Fill(6);
  const std::string whole = Read(file_);
  std::mt19937 random(1);
  int refused = 0;
  for (int i = 0; i < 300; ++i) {
    std::string damaged = whole;
    const size_t at = i == 0 ? 0 : random() % whole.size();
    i % 10 == 0 ? damaged.resize(at) : void(damaged[at] ^= 1 << random() % 8);
    std::ofstream(file_) << damaged;
    const absl::StatusOr<StateStore::Contents> read = Load();
    if (read.ok()) {
      ASSERT_EQ(Describe(read->config), Describe(written)) << at;
      ASSERT_EQ(*read->config.ports, *written.ports) << at;
    } else {
      ++refused;
      ASSERT_THAT(std::string(read.status().message()), HasSubstr(file_));
      ASSERT_TRUE(Read(file_) == damaged) << at;
    }
  }
  EXPECT_GT(refused, 40);
}

TEST_F(StoreTest, MigrationKeepsTheOldFileForTheOldReleaseWhichRefusesTheNew) {
  const std::vector<const char*> first = {"CREATE TABLE t (a); INSERT INTO t VALUES (7)"};
  std::vector<const char*> second = {first[0], "ALTER TABLE t ADD b DEFAULT 1; and then nonsense"};
  const auto value = [&](const std::vector<const char*>& release, const char* sql) {
    int64_t found = 0;
    const auto take = [&](const Database::Row& row) {
      found = row.Number(0);
      return absl::OkStatus();
    };
    Database::Open(file_, release).value().Run(sql, {}, take).IgnoreError();
    return found;
  };
  EXPECT_EQ(value(first, "SELECT a FROM t"), 7);
  EXPECT_FALSE(Database::Open(file_, second).ok());
  EXPECT_EQ(value(first, "SELECT a FROM t"), 7) << "a migration that fails changes nothing";

  second[1] = "ALTER TABLE t ADD b DEFAULT 1";
  EXPECT_EQ(value(second, "SELECT a + b FROM t"), 8);
  const std::string newer = Read(file_);
  EXPECT_THAT(std::string(Database::Open(file_, first).status().message()),
              HasSubstr("has format 2"));
  EXPECT_TRUE(Read(file_) == newer);
  fs::rename(file_.string() + ".v1", file_);
  EXPECT_EQ(value(first, "SELECT a FROM t"), 7);
}

}  // namespace
}  // namespace flowtier
