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

TEST_F(StateTest, TheLatestPacketDecidesWhereAnAddressIsInWhateverOrderTheyAreSeen) {
  const auto see = [&](int port, Sighting sighting) {
    state_->macs.Learn({1, 1, 0}, static_cast<PortId>(port), 8, kStart, sighting);
    return Raw(state_->macs.Find({1, 1, 0}).first);
  };
  EXPECT_EQ(see(1, {.order = 3, .replayed = true}), 0);
  EXPECT_EQ(see(1, {.order = 4}), 1);
  EXPECT_EQ(see(1, {.order = 10}), 1);
  EXPECT_EQ(see(2, {.order = 8}), 1);
  EXPECT_EQ(see(2, {.order = 12}), 2);
  EXPECT_EQ(see(1, {.order = 11, .replayed = true}), 2);
  EXPECT_EQ(see(1, {.order = 13, .replayed = true}), 1);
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
