// Runs service_test.sh, which needs a machine of its own.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tools/os/process.h"

namespace flowtier {
namespace {

TEST(Service, InstallsRunsConfinedUpgradesWithoutLossAndPurges) {
  if (std::getenv("FLOWTIER_TEST_EMULATED") == nullptr) GTEST_SKIP() << "needs the test VM";
  // The first socket to want timestamps, as ping's does, makes the kernel patch its receive path.
  // Under emulation that can crash the guest if a packet is there, so have it done beforehand.
  const int stamped = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  const int on = 1;
  ASSERT_EQ(setsockopt(stamped, SOL_SOCKET, SO_TIMESTAMP, &on, sizeof(on)), 0);

  const os::CommandResult result =
      os::RunCommand({"packaging/service_test.sh"}, {.timeout = absl::Minutes(15)}).value();
  close(stamped);
  EXPECT_EQ(result.exit_status, 0) << result.out << result.err;
  EXPECT_THAT(result.out, testing::HasSubstr("all passed"));
}

}  // namespace
}  // namespace flowtier
