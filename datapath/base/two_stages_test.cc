#include "datapath/base/two_stages.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <numeric>
#include <vector>

namespace flowtier {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

// The sums of 1 to `count`, three at a time, up to one that is over `enough`.
std::vector<int> Sums(int count, int enough = 1000) {
  std::vector<int> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 1);
  const auto add = [](absl::Span<const int> some) { return std::reduce(some.begin(), some.end()); };
  std::vector<int> sums;
  InTwoStages(absl::MakeConstSpan(numbers), 3, add, [&](absl::Span<const int> some, int sum) {
    EXPECT_EQ(add(some), sum);
    return sums.emplace_back(sum) <= enough;
  });
  return sums;
}

TEST(TwoStagesTest, EachBatchIsUsedOnceAndInOrderUntilOneIsTheLastWanted) {
  EXPECT_THAT(Sums(0), IsEmpty());
  EXPECT_THAT(Sums(3), ElementsAre(6));
  EXPECT_THAT(Sums(10), ElementsAre(6, 15, 24, 10));
  EXPECT_THAT(Sums(100, 10), ElementsAre(6, 15));
}

}  // namespace
}  // namespace flowtier
