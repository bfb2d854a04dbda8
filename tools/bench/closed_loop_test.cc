#include "tools/bench/closed_loop.h"

#include <sched.h>
#include <unistd.h>

#include <memory>
#include <set>
#include <utility>

#include "gtest/gtest.h"
#include "tools/frames/frames.h"
#include "tools/lab/frame_socket.h"

namespace flowtier::bench {
namespace {

constexpr uint32_t kSources = 5;
constexpr absl::Duration kBriefly = absl::Milliseconds(100);

class ClosedLoopTest : public testing::Test {
 protected:
  void SetUp() override {
    if (geteuid() != 0) GTEST_SKIP() << "needs root";
    auto loop = ClosedLoop::Create(kSources, sched_getcpu());
    ASSERT_EQ(loop.status(), absl::OkStatus());
    loop_ = *std::move(loop);
  }

  std::unique_ptr<ClosedLoop> loop_;
};

TEST_F(ClosedLoopTest, WithoutASwitchEveryFrameIsLost) {
  const ClosedLoop::Run run = loop_->Spin(kBriefly).value();
  EXPECT_EQ(run.packets_per_second, 0);
  EXPECT_EQ(run.lost, ClosedLoop::kFrames);
}

TEST_F(ClosedLoopTest, BareRedirectKeepsEveryFrameCircling) {
  ASSERT_EQ(loop_->AttachBareRedirect(), absl::OkStatus());
  for (int round = 0; round < 2; ++round) {
    const ClosedLoop::Run run = loop_->Spin(kBriefly).value();
    EXPECT_GT(run.packets_per_second * absl::ToDoubleSeconds(kBriefly), ClosedLoop::kFrames);
    EXPECT_EQ(run.lost, 0);
  }
}

TEST_F(ClosedLoopTest, SinkMakesWellFormedFramesFromEverySource) {
  // A bridge lets a socket watch. The sink needs GRO to reach it.
  const lab::Namespace& ns = loop_->switch_ns();
  ASSERT_EQ(ns.Output({"ethtool", "-K", ClosedLoop::kIngress, "gro", "on"}).status(),
            absl::OkStatus());
  ASSERT_EQ(ns.Ip({"link add br0 type bridge mcast_snooping 0", "link set br0 addrgenmode none",
                   "link set dev in master br0", "link set dev out master br0", "link set br0 up"}),
            absl::OkStatus());
  const lab::FrameSocket watcher = lab::FrameSocket::Open(ns, ClosedLoop::kIngress).value();
  ASSERT_EQ(loop_->Spin(kBriefly).status(), absl::OkStatus());

  std::set<Frame> expected;
  for (uint32_t i = 0; i < kSources; ++i) expected.insert(ClosedLoop::FrameFrom(i));
  std::set<Frame> seen;
  for (absl::StatusOr<Frame> frame; (frame = watcher.Receive(absl::ZeroDuration())).ok();) {
    seen.insert(*frame);
  }
  EXPECT_EQ(seen, expected);
  EXPECT_EQ(expected.begin()->size(), ClosedLoop::kFrameBytes);
}

}  // namespace
}  // namespace flowtier::bench
