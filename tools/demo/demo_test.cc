// Runs `flowtier demo` as a user would.

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/lab/namespace.h"
#include "tests/lab/temp_dir.h"
#include "tools/os/posix.h"
#include "tools/os/process.h"
#include "tools/os/wait.h"

namespace flowtier {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

const os::Argv kDemo = {"tools/cli/flowtier", "demo"};

class DemoTest : public testing::Test {
 protected:
  void SetUp() override {
    if (geteuid() != 0) GTEST_SKIP() << "needs root";
    // Whatever the demo leaves running becomes a child of the test.
    ASSERT_EQ(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
    machine_ = lab::Namespace::Create();
    ASSERT_EQ(machine_.status(), absl::OkStatus());
  }

  os::Process Start(const os::Argv& argv = kDemo, std::vector<std::string> env = {}) {
    env.push_back("TMPDIR=" + tmp_.path());
    return machine_->Start(argv, {.env = std::move(env)}).value();
  }

  static bool NoProcessIsLeft() { return waitpid(-1, nullptr, WNOHANG) < 0; }

  void ExpectNothingLeft() {
    EXPECT_TRUE(NoProcessIsLeft());
    EXPECT_TRUE(std::filesystem::is_empty(tmp_.path()));
    EXPECT_THAT(machine_->Output({"ip", "link"}).value(), Not(HasSubstr("link/ether")));
  }

  // Returns once the demo is in the middle of its traffic.
  static bool IsUnderWay(const os::Process& demo) {
    return os::WaitFor([&] { return absl::StrContains(demo.Stdout(), "more pings"); });
  }

  const lab::TempDir tmp_ = lab::TempDir::Create().value();
  absl::StatusOr<lab::Namespace> machine_;  // Stands for the user's own network.
};

TEST_F(DemoTest, ShowsBothKernelTiersAndLeavesNothing) {
  os::Process demo = Start();
  ASSERT_EQ(demo.Wait(absl::Seconds(45)).value(), 0) << demo.Stdout() << demo.Stderr();
  EXPECT_THAT(demo.Stdout(), ContainsRegex("alice [^\n]* xdp +[1-9]"));
  EXPECT_THAT(demo.Stdout(), ContainsRegex("carol [^\n]* tc-bpf +[1-9]"));
  EXPECT_THAT(demo.Stdout(), HasSubstr("Gbit/s"));
  EXPECT_THAT(demo.Stdout(), Not(HasSubstr("\033"))) << "a pipe gets no colours";
  ExpectNothingLeft();
}

TEST_F(DemoTest, StopsAtCtrlCAndLeavesNothing) {
  os::Process demo = Start();
  ASSERT_TRUE(IsUnderWay(demo)) << demo.Stderr();
  EXPECT_FALSE(std::filesystem::is_empty(tmp_.path()));
  demo.Signal(SIGINT);
  EXPECT_NE(demo.Wait().value(), 0);
  EXPECT_THAT(demo.Stderr(), HasSubstr("interrupted"));
  EXPECT_THAT(demo.Stdout(), Not(HasSubstr("carol")));
  ExpectNothingLeft();
}

TEST_F(DemoTest, TakesItsDaemonWithItWhenKilled) {
  os::Process demo = Start();
  ASSERT_TRUE(IsUnderWay(demo)) << demo.Stderr();
  demo.Signal(SIGKILL);
  EXPECT_EQ(demo.Wait().value(), 128 + SIGKILL);
  EXPECT_TRUE(os::WaitFor(NoProcessIsLeft));
}

TEST_F(DemoTest, FailsIfFlowsStayInTheDaemon) {
  const lab::TempDir bin = lab::TempDir::Create().value();
  const std::string wrapper = bin.path() + "/flowtierd";
  ASSERT_EQ(os::WriteFile(wrapper, "#!/bin/sh\nexec controller/flowtierd --tiers user \"$@\"\n"),
            absl::OkStatus());
  std::filesystem::permissions(wrapper, std::filesystem::perms::owner_all);
  os::Process demo = Start(kDemo, {"FLOWTIERD=" + wrapper});
  EXPECT_NE(demo.Wait().value(), 0);
  EXPECT_THAT(demo.Stderr(), HasSubstr("is in `user`, not `xdp`"));
  ExpectNothingLeft();
}

TEST_F(DemoTest, NamesTheRemedyWithoutPrivileges) {
  os::Process demo = Start({"setpriv", "--bounding-set=-all", kDemo[0], kDemo[1]});
  EXPECT_NE(demo.Wait().value(), 0);
  EXPECT_THAT(demo.Stderr(), HasSubstr("sudo"));
  ExpectNothingLeft();
}

}  // namespace
}  // namespace flowtier
