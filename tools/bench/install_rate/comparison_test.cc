#include "tools/bench/install_rate/comparison.h"

#include <deque>
#include <utility>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace flowtier::bench::installs {
namespace {

using ::testing::FieldsAre;
using ::testing::HasSubstr;

// Gives prepared samples, and writes its name in `turns` each time.
class Scripted : public Subject {
 public:
  Scripted(std::string name, std::deque<Sample> samples, std::string& turns)
      : name_(std::move(name)), samples_(std::move(samples)), turns_(turns) {}

  absl::StatusOr<Sample> Measure(absl::Duration) override {
    turns_ += name_;
    Sample sample = samples_.front();
    samples_.pop_front();
    return sample;
  }

 private:
  std::string name_;
  std::deque<Sample> samples_;
  std::string& turns_;
};

class ComparisonTest : public testing::Test {
 protected:
  void Enter(const std::string& name, std::deque<Sample> samples) {
    comparison_.entrants.push_back(
        {name, std::make_unique<Scripted>(name, std::move(samples), turns_)});
  }
  absl::StatusOr<std::vector<Result>> Rounds(int rounds) {
    return Compare(comparison_, rounds, absl::ZeroDuration());
  }

  Comparison comparison_;
  std::string turns_;
};

TEST_F(ComparisonTest, SubjectsTakeTurnsAndRatiosAreWithinARound) {
  Enter("a", {{2}, {4}, {16}});
  Enter("b", {{1}, {8}, {4}});
  const std::vector<Result> results = Rounds(3).value();
  EXPECT_EQ(turns_, "abbaab");
  EXPECT_THAT(results[1].rate, FieldsAre(1, 4, 8));
  EXPECT_THAT(results[1].ratio, FieldsAre(0.25, 0.5, 2));  // The medians' own ratio is 1.
}

TEST_F(ComparisonTest, TableSumsLossesAndTiersOverRounds) {
  Enter("a", {{.rate = 1, .lost = 3, .tiers = {{{"xdp", 2}, {"user", 1}}}},
              {.rate = 2, .lost = 4, .tiers = {{{"xdp", 1}, {"tc", 0}}}}});
  const std::string table = FormatResults(comparison_, Rounds(2).value());
  EXPECT_THAT(table, HasSubstr("1.50 (1.00-2.00)"));
  EXPECT_THAT(table, HasSubstr(" 7  user 25.00%, xdp 75.00%\n"));
}

TEST_F(ComparisonTest, SubjectThatForwardsNothingIsAnError) {
  Enter("dead", {{0}});
  EXPECT_EQ(Rounds(1).status().message(), "dead forwarded nothing");
}

}  // namespace
}  // namespace flowtier::bench::installs
