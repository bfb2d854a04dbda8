#include "datapath/base/fair_mutex.h"

#include <gtest/gtest.h>

#include <thread>
#include <vector>

namespace flowtier {
namespace {

TEST(FairMutexTest, WorkThatNeverEndsByItselfLetsEveryWaiterIn) {
  constexpr int kThreads = 4;
  constexpr int kTurns = 100;
  Guarded<int> turns;
  turns.Set(std::make_unique<int>());
  std::vector<std::jthread> threads;
  const Guarded<int>::Access held = turns.Lock();
  threads.reserve(kThreads);
  for (int i = 0; i < kThreads; ++i) {
    threads.emplace_back([&] {
      for (int turn = 0; turn < kTurns; ++turn) ++*turns.Lock();
    });
  }
  EXPECT_EQ(*held, 0);
  while (*held < kThreads * kTurns) turns.GetMutex().Yield();
  EXPECT_FALSE(turns.GetMutex().ShouldYield());
}

}  // namespace
}  // namespace flowtier
