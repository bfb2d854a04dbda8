#include "controller/frontend/grpc/quota.h"

#include <gtest/gtest.h>

namespace flowtier {
namespace {

struct Call {
  explicit Call(Quota& quota) : loan(quota, [this] { cancelled = true; }) {}

  bool cancelled = false;
  Quota::Loan loan;
};

TEST(QuotaTest, RefusalTakesNothingAndWhatIsGivenBackCanBeHadAgain) {
  Quota quota({.streams = 2, .bytes = 10}, absl::ZeroDuration());
  Call first(quota);
  ASSERT_TRUE(first.loan.Take({1, 6}));
  {
    Call second(quota);
    EXPECT_FALSE(second.loan.Take({1, 5}));
    EXPECT_TRUE(second.loan.Take({1, 4}));
    EXPECT_FALSE(Call(quota).loan.Take({1, 0}));
  }
  first.loan.ReturnBytes();
  EXPECT_TRUE(Call(quota).loan.Take({1, 10}));
  EXPECT_FALSE(first.cancelled);
}

TEST(QuotaTest, StalledCallIsCancelledOnlyIfItHasWhatAnotherLacks) {
  Quota quota({.streams = 9, .bytes = 10}, absl::ZeroDuration());
  Call frugal(quota);
  Call greedy(quota);
  Call other(quota);
  ASSERT_TRUE(frugal.loan.Take({1, 0}) && greedy.loan.Take({1, 8}));
  EXPECT_TRUE(frugal.loan.AwaitClient([&] {
    return greedy.loan.AwaitClient([&] {
      EXPECT_FALSE(other.loan.Take({1, 11}));
      EXPECT_TRUE(other.loan.Take({1, 2}));
      EXPECT_FALSE(greedy.cancelled);
      return other.loan.Take({0, 8});
    });
  }));
  EXPECT_TRUE(greedy.cancelled);
  EXPECT_FALSE(frugal.cancelled);
}

TEST(QuotaTest, CallThatIsMerelySlowKeepsWhatItHas) {
  Quota quota({.streams = 1}, absl::Hours(1));
  Call slow(quota);
  ASSERT_TRUE(slow.loan.Take({.streams = 1}));
  EXPECT_FALSE(slow.loan.AwaitClient([&] { return Call(quota).loan.Take({.streams = 1}); }));
  EXPECT_FALSE(slow.cancelled);
}

}  // namespace
}  // namespace flowtier
