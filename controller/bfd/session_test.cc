#include "controller/bfd/session.h"

#include <gtest/gtest.h>

namespace flowtier {
namespace {

constexpr BfdSpec kFast = {.min_tx_ms = 50, .min_rx_ms = 100};

class BfdTest : public testing::Test {
 protected:
  // Each packet crosses as a frame. Returns how many `a_` has sent.
  int RunFor(absl::Duration time) {
    int sent = 0;
    const auto carry = [&](BfdSession& from, BfdSession& to, bool works) {
      int count = 0;
      for (; const auto packet = from.Run(now_, 0.5); ++count) {
        const std::vector<uint8_t> frame = packet->Frame({2, 0, 0, 0, 0, 1});
        const std::optional<BfdPacket> parsed = BfdPacket::Parse({frame.begin(), frame.end()});
        EXPECT_EQ(parsed, packet);
        if (works && parsed) to.Receive(*parsed, now_);
      }
      return count;
    };
    for (const absl::Time end = now_ + time; now_ < end; now_ += absl::Milliseconds(1)) {
      sent += carry(a_, b_, a_to_b_);
      carry(b_, a_, true);
    }
    return sent;
  }

  absl::Time now_ = absl::UnixEpoch() + absl::Hours(1);
  BfdSession a_{1, kFast};
  BfdSession b_{2, kFast};
  bool a_to_b_ = true;
};

TEST_F(BfdTest, ComesUpAtOnceAndSendsAtTheSlowerEndsRate) {
  RunFor(absl::Milliseconds(5));
  EXPECT_TRUE(a_.Status().IsUp());
  EXPECT_TRUE(b_.Status().IsUp());
  EXPECT_NEAR(RunFor(absl::Seconds(10)), 10'000.0 / 83, 2);
  EXPECT_EQ(a_.Status().flaps, 1);
}

TEST_F(BfdTest, BothEndsNoticeAFaultInOneDirectionAndRecover) {
  RunFor(absl::Seconds(1));
  a_to_b_ = false;
  RunFor(absl::Milliseconds(200));
  EXPECT_TRUE(b_.Status().IsUp());
  RunFor(absl::Milliseconds(110));
  EXPECT_EQ(b_.Status().diagnostic, BfdDiagnostic::kExpired);
  EXPECT_EQ(a_.Status().diagnostic, BfdDiagnostic::kNeighborDown);
  EXPECT_FALSE(a_.Status().IsUp());
  a_to_b_ = true;
  RunFor(absl::Seconds(1));
  EXPECT_TRUE(a_.Status().IsUp());
  EXPECT_EQ(b_.Status().flaps, 3);
}

TEST_F(BfdTest, NewTimesCauseNoFlap) {
  RunFor(absl::Seconds(1));
  for (const BfdSpec spec : {BfdSpec{2000, 2000}, BfdSpec{10, 10}, BfdSpec{900, 20}}) {
    a_.Configure(spec);
    RunFor(absl::Seconds(10));
    EXPECT_EQ(a_.Status().flaps + b_.Status().flaps, 2);
  }
}

TEST_F(BfdTest, PacketsForAnotherSessionOrFromAfarAreIgnored) {
  RunFor(absl::Seconds(1));
  const BfdPacket down = {.multiplier = 3, .my_discriminator = 9, .your_discriminator = 7};
  a_.Receive(down, now_);
  EXPECT_TRUE(a_.Status().IsUp());
  std::vector<uint8_t> frame = down.Frame({});
  frame[14 + 8] = 254;
  EXPECT_EQ(BfdPacket::Parse({frame.begin(), frame.end()}), std::nullopt);
}

}  // namespace
}  // namespace flowtier
