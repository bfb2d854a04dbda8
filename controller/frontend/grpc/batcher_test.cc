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

TEST(BatcherTest, WhatComesDuringOneBatchIsTheNext) {
  std::latch begun(1);
  std::latch added(1);
  std::vector<std::vector<int>> batches;
  {
    const auto serve = [&](const std::vector<int>& calls) {
      if (batches.empty()) begun.count_down();
      added.wait();
      batches.push_back(calls);
    };
    Batcher<int> batcher(serve, nullptr, {.batch = 3, .patience = std::chrono::hours(1)});
    batcher.Add(0);
    begun.wait();
    for (int call = 1; call <= 4; ++call) batcher.Add(call);
    added.count_down();
  }
  EXPECT_THAT(batches, ElementsAre(ElementsAre(0), ElementsAre(1, 2, 3), ElementsAre(4)));
}

// Each call ends only once all have begun.
TEST(BatcherTest, NoCallWaitsForOneThatTakesLong) {
  constexpr int kCalls = 8;
  std::latch begun(kCalls);
  std::atomic<int> ended = 0;
  {
    const auto serve = [&](int /*call*/) {
      begun.arrive_and_wait();
      ++ended;
    };
    Batcher<int> batcher([&](const std::vector<int>& calls) { serve(calls[0]); }, serve,
                         {.batch = 1});
    for (int call = 0; call < kCalls; ++call) call % 2 ? batcher.Add(call) : batcher.AddAlone(call);
  }
  EXPECT_EQ(ended, kCalls);
}

TEST(BatcherTest, CallsThatAreAloneLeaveThreadsForBatches) {
  std::latch batch_served(1);
  std::atomic<int> at_once = 0;
  const auto serve_alone = [&](int /*call*/) {
    EXPECT_LE(++at_once, 2);
    batch_served.wait();
    --at_once;
  };
  Batcher<int> batcher([&](const auto& /*calls*/) { batch_served.count_down(); }, serve_alone,
                       {.alone = 2});
  for (int call = 0; call < 5; ++call) batcher.AddAlone(call);
  batcher.Add(5);
}

TEST(BatcherTest, EachCallOfManyThreadsIsServedOnce) {
  constexpr int kCalls = 4000;
  std::vector<int> served(kCalls);
  {
    const auto serve_batch = [&](const std::vector<int>& calls) {
      for (const int call : calls) ++served[call];
    };
    Batcher<int> batcher(serve_batch, [&](int call) { ++served[call]; });
    std::atomic<int> next = 0;
    std::vector<std::future<void>> callers(4);
    for (std::future<void>& caller : callers) {
      caller = std::async(std::launch::async, [&] {
        for (int call; (call = next++) < kCalls;)
          call % 7 ? batcher.Add(call) : batcher.AddAlone(call);
      });
    }
  }
  EXPECT_THAT(served, Each(1));
}

}  // namespace
}  // namespace flowtier
