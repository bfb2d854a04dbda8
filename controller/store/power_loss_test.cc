// What a power loss leaves: only what was synced. This program has its own fsync, which notes that.

#include <gtest/gtest.h>
#include <sys/stat.h>

#include <fstream>
#include <map>
#include <sstream>

#include "controller/store/store.h"

namespace flowtier {
namespace {

namespace fs = std::filesystem;

struct Platter {
  std::map<std::string, ino_t> names;
  std::map<ino_t, std::string> contents;
};

// As it was after each sync.
std::vector<Platter> history(1);

ino_t InodeOf(const fs::path& path) {
  struct stat file = {};
  stat(path.c_str(), &file);
  return file.st_ino;
}

int Sync(int fd) {
  const fs::path path = absl::StrCat("/proc/self/fd/", fd);
  Platter platter = history.back();
  if (fs::is_directory(path)) {
    platter.names.clear();
    for (const fs::directory_entry& file : fs::directory_iterator(path)) {
      platter.names[file.path().filename()] = InodeOf(file);
    }
  } else {
    std::stringstream bytes;
    bytes << std::ifstream(path).rdbuf();
    platter.contents[InodeOf(path)] = bytes.str();
  }
  history.push_back(std::move(platter));
  return 0;
}

TEST(PowerLossTest, LeavesTheLastConfirmedWriteOrTheNextWhole) {
  constexpr uint64_t kRulesPerWrite = 40;
  const fs::path directory = fs::path(testing::TempDir()) / "power_loss_test";
  const auto empty_directory = [&] {
    fs::remove_all(directory);
    fs::create_directories(directory);
  };
  empty_directory();
  std::vector<size_t> confirmed_at;  // For each write, an index in the history.
  FairMutex lock;
  const std::scoped_lock held(lock);
  for (int run = 0; run < 3; ++run) {
    StateStore store = StateStore::Open(directory).value();
    Config config = store.Load({})->config;
    for (int write = 0; write < 4; ++write) {
      Transaction change(config, "a", false, {});
      for (uint64_t i = 0; i < kRulesPerWrite; ++i) {
        const RuleSpec rule = {.priority = static_cast<uint16_t>(config.CountRules() + i)};
        ASSERT_TRUE(change.PutRule(kDefaultBridge, rule, Transaction::Put::kInsert).ok());
      }
      // Every other write also replaces some rules, by way of a draft.
      for (uint16_t priority = 0; write % 2 == 1 && priority < kRulesPerWrite; priority += 3) {
        const RuleSpec rule = {.cookie = confirmed_at.size(), .priority = priority};
        ASSERT_TRUE(change.PutRule(kDefaultBridge, rule, Transaction::Put::kUpsert).ok());
      }
      StoreChange stored = {config, change.Staged(),
                            std::make_shared<RuleChangesMap>(change.TakeRules()),
                            confirmed_at.size() + 1};
      if (write % 2 == 1) {
        ASSERT_TRUE(store.Prepare(*stored.rules, /*sync=*/true, stored.draft, {}, lock).ok());
      }
      ASSERT_TRUE(store.Commit(stored, {}).ok());
      confirmed_at.push_back(history.size() - 1);
      ASSERT_TRUE(!stored.draft || store.Purge(stored.draft->GetId(), lock).ok());
      config = Config(change.Staged());
    }
  }

  size_t drafts_left = 0;
  for (size_t moment = 0; Platter & platter : std::vector(history)) {
    empty_directory();
    for (const auto& [name, inode] : platter.names) {
      std::ofstream(directory / name) << platter.contents[inode];
    }
    const uint64_t confirmed =
        std::ranges::count_if(confirmed_at, [&](size_t at) { return at <= moment; });
    StateStore store = StateStore::Open(directory).value();
    const StateStore::Contents read = store.Load({}).value();
    EXPECT_TRUE(read.revision == confirmed || read.revision == confirmed + 1) << moment;
    EXPECT_EQ(read.config.CountRules(), read.revision * kRulesPerWrite) << moment;
    if (const RulePtr first = read.config.FindBridge(kDefaultBridge)->FindRule({.priority = 0})) {
      EXPECT_EQ(first->spec.cookie, std::max<uint64_t>(read.revision / 2 * 2, 1) - 1) << moment;
    }
    for (const Draft::Id draft : read.drafts) ASSERT_TRUE(store.Purge(draft, lock).ok());
    drafts_left += read.drafts.size();
    const StateStore::Contents purged = store.Load({}).value();
    EXPECT_EQ(purged.config.CountRules(), read.config.CountRules()) << moment;
    EXPECT_TRUE(purged.drafts.empty()) << moment;
    ++moment;
  }
  EXPECT_GT(drafts_left, 6);
  fs::remove_all(directory);
}

}  // namespace
}  // namespace flowtier

// NOLINTBEGIN(readability-*): these take the place of the C library's.
extern "C" int fsync(int fd) { return flowtier::Sync(fd); }
extern "C" int fdatasync(int fd) { return flowtier::Sync(fd); }
// NOLINTEND(readability-*)
