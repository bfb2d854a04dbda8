// The kernel loses netlink messages to a reader that has no room for them.

#include <csignal>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tests/system/flower/netlink_faults.h"
#include "tests/system/harness/fixture.h"

namespace flowtier {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

constexpr uint16_t kFlows = 100;

class LostMessagesTest : public StartedTest<kTc> {
 protected:
  NetlinkFaults Faults() {
    SpoilDaemon();
    return NetlinkFaults(testbed().daemon().pid());
  }

  static std::string RulePerPort(const std::string& pin) {
    std::string rules;
    for (int port = 0; port < kFlows; ++port) {
      absl::StrAppend(&rules, "pin=", pin, ",udp,tp_dst=", port, " actions=output:2\n");
    }
    return rules;
  }

  std::string Filters() const { return Tc("filter show dev " + host(1).port() + " ingress"); }
};

TEST_F(LostMessagesTest, FiltersComeAndGoThoughMostAnswersAreLost) {
  AddHosts(2);
  std::vector<PortFrame> inputs;
  for (uint16_t port = 0; port < kFlows; ++port) {
    inputs.push_back({1, BuildFrame({.dst_port = port})});
  }
  SetRules(RulePerPort("user"));
  Exchange(inputs, kFlows);
  const NetlinkFaults faults = Faults();
  faults.ShrinkBuffers();

  SetRules(RulePerPort("tc"));
  AwaitPlacement();
  const uint64_t lost_in_adding = faults.Overruns();
  ASSERT_GT(lost_in_adding, 0);
  EXPECT_EQ(Exchange(inputs, kFlows).size(), kFlows);
  EXPECT_EQ(Packets().In("tc"), kFlows);

  SetRules("");
  ASSERT_GT(faults.Overruns(), lost_in_adding);
  EXPECT_THAT(Filters(), Not(HasSubstr("flower chain 247 handle")));
  Eventually("the counters are gone",
             [&] { return Tc("actions list action gact").find("cookie") == std::string::npos; });
  EXPECT_EQ(Packets().In("tc"), kFlows);
}

TEST_F(LostMessagesTest, WriteFailsUntilItsDeletionsAreConfirmed) {
  AddHosts(2);
  SetRules("actions=output:2");
  const PortFrame input = {1, BuildFrame({})};
  ExpectCarried("tc", input, {{2, input.frame}});
  const NetlinkFaults faults = Faults();

  faults.LoseDeletionReplies(true);
  EXPECT_EQ(ErrorReason(api().Write(ReplaceRules("actions=drop")).status()), "STALE_FLOW");
  faults.LoseDeletionReplies(false);
  Eventually("a retry succeeds", [&] { return api().Write(ReplaceRules("actions=drop")).ok(); });
  EXPECT_THAT(Exchange({input}, 0), IsEmpty());
}

TEST_F(LostMessagesTest, DevicesAreLookedAtAgainAfterEventsAreLost) {
  AddHosts(2);
  SetRules("pin=user actions=output:2");
  const NetlinkFaults faults = Faults();
  faults.ShrinkBuffers();
  const std::string links = Must(switch_ns().Output({"ip", "-brief", "link"}));
  const std::string punt = links.substr(links.find("ftp-"), std::string("ftp-01234567-k").size());

  // Only an event tells of the punt device, and it comes when there is no more room.
  std::vector<std::string> changes;
  for (int i = 0; i < 40; ++i) changes.push_back(absl::StrCat("link set lo mtu ", 2000 + i));
  changes.push_back("link delete " + punt);
  ASSERT_EQ(kill(testbed().daemon().pid(), SIGSTOP), 0);
  Ip(switch_ns(), changes);
  ASSERT_GT(faults.Overruns(), 0);
  ASSERT_EQ(kill(testbed().daemon().pid(), SIGCONT), 0);

  Eventually("it is back", [&] { return switch_ns().Ifindex(punt).ok(); });
  ExpectCarried("user", {1, BuildFrame({})}, {{2, BuildFrame({})}});
}

}  // namespace
}  // namespace flowtier
