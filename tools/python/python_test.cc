// Installs the Python client with pip, and gives its tests a daemon.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

#include "absl/time/time.h"
#include "tests/lab/daemon.h"

namespace flowtier {
namespace {

TEST(Python, ClientInstallsAndPassesItsTests) {
  if (geteuid() != 0) GTEST_SKIP() << "needs root";
  if (!os::FindProgram("flowtier-python").ok()) GTEST_SKIP() << "needs ./dev env";
  const lab::TempDir site = lab::TempDir::Create().value();
  const lab::Namespace ns = lab::Namespace::Create().value();
  const std::string tcp = "127.0.0.1:9339";
  const lab::Daemon daemon =
      lab::Daemon::Start(ns, {.flags = {"--listen-read-only", tcp, "--insecure"}}).value();
  ASSERT_EQ(ns.Output({"tools/python/install.sh", site.path()}).status(), absl::OkStatus());
  // With -P, it does not find the sources beside the tests.
  const os::CommandResult result =
      ns.Run({"flowtier-python", "-P", "tools/python/client_test.py"},
             {.env = {"PYTHONPATH=" + site.path(), "FLOWTIER_SERVER=" + daemon.address(),
                      "FLOWTIER_TCP_SERVER=" + tcp, "FLOWTIER=tools/cli/flowtier",
                      "no_proxy=127.0.0.1"},
              .timeout = absl::Minutes(2)})
          .value();
  EXPECT_EQ(result.exit_status, 0) << result.err;
  EXPECT_THAT(result.err, testing::ContainsRegex("Ran [1-9]"));
}

}  // namespace
}  // namespace flowtier
