// Runs each example as its page says to.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include "tools/os/process.h"

namespace flowtier {
namespace {

// A script fails unless each thing that it tries turns out as it says.
void ExpectRuns(const std::string& example, const std::string& last_words) {
  if (geteuid() != 0) GTEST_SKIP() << "needs root";
  const absl::StatusOr<os::CommandResult> result =
      os::RunCommand({"examples/" + example + "/run.sh"},
                     {.env = {"FLOWTIER=tools/cli/flowtier", "FLOWTIERD=controller/flowtierd"},
                      .timeout = 4 * os::kPatience});
  ASSERT_TRUE(result.ok()) << result.status();
  EXPECT_EQ(result->exit_status, 0) << result->out << result->err;
  EXPECT_THAT(result->out, testing::HasSubstr(last_words));
}

TEST(Examples, SecurityGroups) {
  ExpectRuns("security-groups", "fails   the same connection, once db's rules are gone");
}

TEST(Examples, LoadBalancer) { ExpectRuns("load-balancer", "10.0.0.1:20000 > 10.0.0.100:80"); }

TEST(Examples, Tenants) { ExpectRuns("tenants", "passes  a wrong description changes nothing"); }

TEST(Examples, Router) { ExpectRuns("router", "passes  the userspace path does the same"); }

TEST(Examples, DdosFilter) {
  ExpectRuns("ddos-filter", "passes  the userspace path does the same");
}

TEST(Examples, Agent) {
  if (!os::FindProgram("flowtier-python").ok()) GTEST_SKIP() << "needs ./dev env";
  ExpectRuns("agent", "passes  web reaches db after b has lost its state and devices");
}

TEST(Examples, Ovn) {
  if (!os::FindProgram("ovn-northd").ok()) GTEST_SKIP() << "needs ./dev env";
  ExpectRuns("ovn", "passes  the load balancer shares connections");
}

TEST(Examples, Hops) { ExpectRuns("hops", "passes  all 200 pings are followed to switched-b"); }

TEST(Examples, WrongDescriptionOfTenantsNamesTheEntryAndGivesNoState) {
  for (const auto& [edit, error] : std::vector<std::pair<std::string, std::string>>{
           {"s/10.0.4.1/10.0.3.1/",
            "red-4: red's 10.0.3.1 is taken by tenants.red.containers.red-3"},
           {"s/10.0.5.1/10.0.5/", "green-5.address: \"10.0.5\" is not an IPv4 address"},
           {"s/192.0.2.3/224.0.0.1/", "hosts.c: 224.0.0.1 is not a unicast address"},
           {"s/192.0.2.3/192.0.2.2/", "hosts.c: 192.0.2.2 is taken by hosts.b"},
           {"s/\"c\":/\"d\":/", "red-4.host: there is no host \"c\""},
           {"s/300/100/", "tenants.green: key 100 is taken by tenants.red"},
           {"s/300/16777216/", "tenants.green.key: expected a number from 1 to 16777215"},
           {"s/blue-2/red-2/", "blue.containers.red-2: the name red-2 is taken"},
           {"s/blue-2/blue-1/", "tenants.blue.containers: 'blue-1' is there twice"},
           {"s/blue-2/blue 2/", "blue 2: a name is"},
           {"s/key/vni/", "tenants.red: 'vni' is unknown"},
           {"/200/d", "tenants.blue: 'key' is missing"},
           {"s/100,/100/", "line 6: Expecting ','"}}) {
    const absl::StatusOr<os::CommandResult> result = os::RunCommand(
        {"sh", "-c",
         "cd examples/tenants; sed \"$0\" tenants.json | python3 -B plan.py /dev/stdin a", edit});
    ASSERT_TRUE(result.ok()) << result.status();
    EXPECT_EQ(result->exit_status, 1) << edit;
    EXPECT_EQ(result->out, "");
    EXPECT_THAT(result->err, testing::HasSubstr(error));
  }
}

}  // namespace

}  // namespace flowtier
