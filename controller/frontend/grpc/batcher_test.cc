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
    batcher.Add(0);
    begun.wait();
    for (int call = 1; call <= 4; ++call) {
      batcher.Add(call);
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    added.count_down();
  }
  EXPECT_THAT(batches, ElementsAre(ElementsAre(0), ElementsAre(1, 2, 3), ElementsAre(4)));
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
      call % 50 == 0 ? batcher.Add(call) : batcher.AddAlone(call);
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
