#include "controller/frontend/grpc/batcher.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <future>
#include <latch>

namespace flowtier {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

using Stored = absl::FunctionRef<void()>;

bool Add(Batcher<int>& batcher, int call) { return batcher.Add(call); }
bool AddAlone(Batcher<int>& batcher, int call) { return batcher.AddAlone(call); }

// It has no patience, so only the turn holds the next batch back.
TEST(BatcherTest, WhatComesWhileOneBatchIsStoredIsTheNext) {
  std::latch begun(1);
  std::latch added(1);
  std::vector<std::vector<int>> batches;
  {
    const auto serve = [&](const std::vector<int>& calls, Stored stored) {
      if (batches.empty()) begun.count_down();
      added.wait();
      batches.push_back(calls);
      stored();
    };
    Batcher<int> batcher(serve, nullptr, {.batch = 3, .patience = {}});
    Add(batcher, 0);
    begun.wait();
    for (int call = 1; call <= 4; ++call) {
      Add(batcher, call);
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    added.count_down();
  }
  EXPECT_THAT(batches, ElementsAre(ElementsAre(0), ElementsAre(1, 2, 3), ElementsAre(4)));
}

TEST(BatcherTest, APatientBatchStartsWhenTheOneBeforeHasEnded) {
  std::latch is_stored(1);
  std::latch added(1);
  std::vector<std::vector<int>> batches;
  {
    const auto serve = [&](const std::vector<int>& calls, Stored stored) {
      stored();
      if (calls[0] == 0) is_stored.count_down();
      added.wait();
      batches.push_back(calls);
    };
    Batcher<int> batcher(serve, nullptr, {.patience = std::chrono::hours(1)});
    Add(batcher, 0);
    is_stored.wait();
    for (int call = 1; call <= 3; ++call) {
      Add(batcher, call);
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    added.count_down();
  }
  EXPECT_THAT(batches, ElementsAre(ElementsAre(0), ElementsAre(1, 2, 3)));
}

TEST(BatcherTest, EachKindOfCallHasALimitOfItsOwnUntilSomeHaveEnded) {
  std::latch begun(1);
  std::latch released(1);
  const auto serve_batch = [&](const std::vector<int>& calls, Stored stored) {
    if (calls[0] == 0) begun.count_down();
    released.wait();
    stored();
  };
  Batcher<int> batcher(serve_batch, [&](int /*call*/) { released.wait(); }, {.calls = 2});
  for (int call = 0; call < 3; ++call) EXPECT_EQ(AddAlone(batcher, call), call < 2);
  EXPECT_TRUE(Add(batcher, 0));
  begun.wait();
  for (int call = 1; call <= 3; ++call) EXPECT_EQ(Add(batcher, call), call < 3);
  released.count_down();
  while (!AddAlone(batcher, 4) || !Add(batcher, 5)) std::this_thread::yield();
}

// Each call ends only once all have begun.
TEST(BatcherTest, NoCallWaitsForOneThatTakesLong) {
  constexpr int kCalls = 600;
  std::latch begun(kCalls);
  std::atomic<int> ended = 0;
  {
    const auto serve_alone = [&](int /*call*/) {
      begun.arrive_and_wait();
      ++ended;
    };
    const auto serve_batch = [&](const std::vector<int>& calls, Stored stored) {
      stored();
      serve_alone(calls[0]);
    };
    Batcher<int> batcher(serve_batch, serve_alone, {.batch = 1});
    for (int call = 0; call < kCalls; ++call)
      call % 50 == 0 ? Add(batcher, call) : AddAlone(batcher, call);
  }
  EXPECT_EQ(ended, kCalls);
}

TEST(BatcherTest, EachCallOfManyThreadsIsServedOnce) {
  constexpr int kCalls = 4000;
  std::vector<int> served(kCalls);
  {
    const auto serve_batch = [&](const std::vector<int>& calls, Stored stored) {
      for (const int call : calls) ++served[call];
      stored();
    };
    Batcher<int> batcher(serve_batch, [&](int call) { ++served[call]; }, {.calls = kCalls});
    std::atomic<int> next = 0;
    std::vector<std::future<void>> callers(4);
    for (std::future<void>& caller : callers) {
      caller = std::async(std::launch::async, [&] {
        for (int call; (call = next++) < kCalls;)
          call % 7 ? Add(batcher, call) : AddAlone(batcher, call);
      });
    }
  }
  EXPECT_THAT(served, Each(1));
}

}  // namespace
}  // namespace flowtier
