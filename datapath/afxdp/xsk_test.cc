#include "datapath/afxdp/xsk.h"

#include "gtest/gtest.h"

namespace flowtier {
namespace {

TEST(FramesInFlightTest, OnlyAFrameThatWasSentCompletesAndOnlyOnce) {
  FramesInFlight frames(8);
  frames.Add(3);
  frames.Add(7);
  EXPECT_FALSE(frames.Complete(0));
  EXPECT_FALSE(frames.Complete(8));
  EXPECT_FALSE(frames.Complete(UINT64_MAX));
  EXPECT_EQ(frames.Count(), 2);

  EXPECT_TRUE(frames.Complete(7));
  EXPECT_FALSE(frames.Complete(7));
  EXPECT_EQ(frames.Count(), 1);
}

}  // namespace
}  // namespace flowtier
