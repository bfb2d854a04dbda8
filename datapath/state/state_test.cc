#include "datapath/state/state.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <set>
#include <thread>
#include <vector>

namespace flowtier {
namespace {

constexpr absl::Time kStart = absl::UnixEpoch();

class StateTest : public testing::Test {
 protected:
  std::unique_ptr<State> state_ = *State::Open({}, kStart);
};

TEST_F(StateTest, APortThatMakesUpAddressesPushesOutOnlyItsOwn) {
  state_->macs.Learn({1, 1, 0}, PortId{1}, 8, kStart);
  for (uint64_t mac = 2; mac < 100; ++mac) state_->macs.Learn({1, mac, 0}, PortId{2}, 8, kStart);
  EXPECT_EQ(state_->macs.List().size(), 8);
  EXPECT_EQ(state_->macs.Find({1, 1, 0}).first, PortId{1});
  EXPECT_EQ(state_->macs.Find({1, 99, 0}).first, PortId{2});
  EXPECT_EQ(state_->macs.Find({1, 99, 5}).first, PortId{});
}

TEST_F(StateTest, WorkersAndTheControllerShareTheMacTable) {
  std::vector<std::jthread> workers;
  for (uint32_t host = 10; host < 13; ++host) {
    workers.emplace_back([&, host] {
      for (uint16_t mac = 1; mac <= 300; ++mac)
        state_->macs.Learn({1, mac, 0}, static_cast<PortId>(host), 100, kStart);
    });
  }
  for (int round = 0; round < 100; ++round) {
    state_->macs.Expire(kStart, [](uint64_t) { return absl::ZeroDuration(); });
    state_->changes.Take();
  }
  workers.clear();
  EXPECT_LE(state_->macs.List().size(), 100);
}

}  // namespace
}  // namespace flowtier
