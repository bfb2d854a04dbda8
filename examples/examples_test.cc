// Runs each example as its page says to.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include "tools/lab/process.h"

namespace flowtier {
namespace {

// A script fails unless each thing that it tries turns out as it says.
void ExpectRuns(const std::string& example, const std::string& last_words) {
  if (geteuid() != 0) GTEST_SKIP() << "needs root";
  const absl::StatusOr<lab::CommandResult> result =
      lab::RunCommand({"examples/" + example + "/run.sh"},
                      {.env = {"FLOWTIER=tools/cli/flowtier", "FLOWTIERD=controller/flowtierd"},
                       .timeout = 4 * lab::kPatience});
  ASSERT_TRUE(result.ok()) << result.status();
  EXPECT_EQ(result->exit_status, 0) << result->out << result->err;
  EXPECT_THAT(result->out, testing::HasSubstr(last_words));
}

TEST(Examples, SecurityGroups) {
  ExpectRuns("security-groups", "fails   the same connection, once db's rules are gone");
}

TEST(Examples, LoadBalancer) { ExpectRuns("load-balancer", "10.0.0.1:20000 > 10.0.0.100:80"); }

}  // namespace

}  // namespace flowtier
