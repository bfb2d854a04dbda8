#include "controller/stats/persistent_counters.h"

#include <gtest/gtest.h>
#include <sys/wait.h>

#include <csignal>
#include <fstream>
#include <random>

#include "offload/restart/flow_journal.h"

namespace flowtier {
namespace {

using enum CounterKey::Kind;

std::string PathFor(const std::string& name) {
  return testing::TempDir() + testing::UnitTest::GetInstance()->current_test_info()->name() + name;
}

PersistentCounters Open(uint64_t store = 1) {
  return PersistentCounters::Open(PathFor("counts"), store).value();
}

TEST(PersistentCountersTest, KeepsWhatWasCommittedForTheSameStore) {
  {
    PersistentCounters persistent = Open();
    for (uint64_t id = 0; id < 1000; ++id) persistent.Set({kRule, id}, {id, 2 * id});
    persistent.Erase({kRule, 8});
    persistent.Commit();
    persistent.Set({kRule, 7}, {99, 99});
    persistent.Set({kDrop, 7}, {99, 99});
  }
  EXPECT_EQ(Open().Get({kRule, 7}), (Counts{7, 14}));
  EXPECT_EQ(Open().Get({kDrop, 7}), Counts{});
  EXPECT_EQ(Open().Ids(kRule).size(), 999);
  EXPECT_EQ(Open(2).Ids(kRule).size(), 0);
}

TEST(PersistentCountersTest, StartsAfreshFromAFileThatIsNotOne) {
  std::ofstream(PathFor("counts")) << std::string(5000, 'x');
  EXPECT_EQ(Open().Committed(), 0);
}

// Counts a source into three totals for ever, as the daemon does.
[[noreturn]] void CountUntilKilled(int ready) {
  PersistentCounters persistent = Open();
  const auto journal = FlowJournal::Open(PathFor("flows"), persistent.GetEpochs()).value();
  std::vector<FlowNote> notes = journal->TakeInherited();
  if (notes.empty()) {
    notes.push_back(
        journal->Write({.mask = std::make_shared<FlowKey>()}, TierKind::kXdp, [](auto&) {}));
  }
  close(ready);
  for (Counts source = notes[0]->harvested.Get();; persistent.Commit()) {
    const Counts fresh = notes[0].Advance(source += {1, 60});
    for (const uint64_t id : {1, 2, 3})
      persistent.Set({kRule, id}, persistent.Get({kRule, id}) += fresh);
  }
}

TEST(PersistentCountersTest, AKillAtAnyMomentCountsNothingTwiceAndSkipsNothing) {
  std::mt19937 random(1);
  Counts total;
  for (int kills = 0; kills < 100; ++kills) {
    int ready[2];
    ASSERT_EQ(pipe(ready), 0);
    const pid_t child = fork();
    if (child == 0) CountUntilKilled(ready[1]);
    close(ready[1]);
    char nothing;
    ASSERT_EQ(read(ready[0], &nothing, 1), 0);
    close(ready[0]);
    usleep(random() % 500);
    kill(child, SIGKILL);
    waitpid(child, nullptr, 0);

    const PersistentCounters persistent = Open();
    const auto journal = FlowJournal::Open(PathFor("flows"), persistent.GetEpochs()).value();
    const Counts read = journal->TakeInherited().at(0)->harvested.Get();
    for (const uint64_t id : {1, 2, 3}) ASSERT_EQ(persistent.Get({kRule, id}), read);
    ASSERT_GE(read.packets, std::exchange(total, read).packets);
  }
  EXPECT_GT(total.packets, 0);
}

}  // namespace
}  // namespace flowtier
