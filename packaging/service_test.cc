// Runs service_test.sh, which needs a machine of its own.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tools/lab/process.h"

namespace flowtier {
namespace {

TEST(Service, InstallsRunsConfinedUpgradesWithoutLossAndPurges) {
  if (std::getenv("FLOWTIER_TEST_EMULATED") == nullptr) GTEST_SKIP() << "needs the test VM";
  const lab::CommandResult result =
      lab::RunCommand({"packaging/service_test.sh"}, {.timeout = absl::Minutes(15)}).value();
  EXPECT_EQ(result.exit_status, 0) << result.out << result.err;
  EXPECT_THAT(result.out, testing::HasSubstr("all passed"));
}

}  // namespace
}  // namespace flowtier
