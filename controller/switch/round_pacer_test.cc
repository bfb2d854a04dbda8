#include "controller/switch/round_pacer.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <vector>

namespace flowtier {
namespace {

using ::testing::ElementsAre;
using ::testing::SizeIs;

// Which of 30 half seconds get a round.
std::vector<int> Rounds(absl::Duration each, std::optional<uint64_t> (*activity)(int tick)) {
  RoundPacer pacer;
  std::vector<int> ticks;
  for (int tick = 0; tick < 30; ++tick) {
    const absl::Time now = absl::UnixEpoch() + tick * absl::Milliseconds(500);
    if (!pacer.Wants(activity(tick), now)) continue;
    pacer.Ran(now, each);
    ticks.push_back(tick);
  }
  return ticks;
}

std::optional<uint64_t> AtRest(int /*tick*/) { return 7; }

TEST(RoundPacerTest, RoundsAtRestTakeAHundredthOfTheTimeButNeverStop) {
  EXPECT_THAT(Rounds(absl::Milliseconds(5), AtRest), SizeIs(30));
  EXPECT_THAT(Rounds(absl::Milliseconds(50), AtRest), ElementsAre(0, 1, 11, 21));
  EXPECT_THAT(Rounds(absl::Seconds(1), AtRest), ElementsAre(0, 1, 21));
}

TEST(RoundPacerTest, OnePacketEndsThePause) {
  const auto one_packet = [](int tick) { return std::optional<uint64_t>(tick >= 4); };
  EXPECT_THAT(Rounds(absl::Seconds(1), one_packet), ElementsAre(0, 1, 4, 5, 25));
}

TEST(RoundPacerTest, NoneIsLeftOutIfPacketsMayGoUnnoticed) {
  EXPECT_THAT(Rounds(absl::Seconds(1), [](int) { return std::optional<uint64_t>(); }), SizeIs(30));
}

}  // namespace
}  // namespace flowtier
