// Runs `flowtier demo --simulated-nic` as `./dev demo --all-tiers` does.

#include <net/if.h>
#include <unistd.h>

#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tools/os/process.h"

namespace flowtier {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;

class AllTiersTest : public testing::Test {
 protected:
  void SetUp() override {
    if (geteuid() != 0 || if_nametoindex("nic2far") == 0) GTEST_SKIP() << "needs the simulated NIC";
  }

  static os::CommandResult Demo(const std::string& devices) {
    return os::RunCommand({"tools/cli/flowtier", "demo", "--simulated-nic", devices},
                          {.timeout = absl::Minutes(3)})
        .value();
  }

  static std::string Links() { return os::RunCommand({"ip", "link"}).value().out; }
};

TEST_F(AllTiersTest, ShowsAFlowInEachTierAndReturnsTheNic) {
  const os::CommandResult demo = Demo("nic1,nic1far,nic2,nic2far");
  ASSERT_EQ(demo.exit_status, 0) << demo.out << demo.err;
  for (const std::string tier : {"hw", "xdp", "tc-bpf", "tc", "user"}) {
    EXPECT_THAT(demo.out, ContainsRegex("tier=" + tier + ", [^\n]*n_packets=[1-9]"));
  }
  EXPECT_THAT(demo.out, HasSubstr("simulated NIC"));
  EXPECT_THAT(demo.out, HasSubstr(" in_hw"));
  const std::string links = Links();
  for (const std::string device : {"nic1", "nic1far", "nic2", "nic2far"}) {
    EXPECT_THAT(links, ContainsRegex(device + "[^ ]*: <BROADCAST,MULTICAST(,M-DOWN)?>"));
  }
}

TEST_F(AllTiersTest, TakesNoOtherDevice) {
  const std::string before = Links();
  const os::CommandResult demo = Demo("nic1,nic1far,nic2,lo");
  EXPECT_NE(demo.exit_status, 0);
  EXPECT_THAT(demo.err, HasSubstr("lo is not part of the simulated NIC"));
  EXPECT_EQ(Links(), before);
}

}  // namespace
}  // namespace flowtier
