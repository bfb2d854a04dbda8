// What the ports do while no daemon runs, and what the next daemon makes of them.

#include <csignal>
#include <string>

#include "tests/system/harness/fixture.h"
#include "tests/system/harness/stack_listener.h"

namespace flowtier {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

class DaemonExitTest : public SwitchTest, public testing::WithParamInterface<int> {};

TEST_P(DaemonExitTest, CachedFlowsGoOnAndMissesFollowTheFailModeAndAreCounted) {
  // Odd ports have the XDP hook, and even ones the tc hook.
  Start(kMixedHooks);
  AddHosts(2, {.fail_mode = v1::FAIL_MODE_DROP});
  AddHosts(2, {.fail_mode = v1::FAIL_MODE_HOST});
  SetRules("tcp actions=in_port");
  const Frame cached = BuildFrame({.proto = IPPROTO_TCP});
  for (int port = 1; port <= 4; ++port) {
    ExpectCarried(port % 2 == 1 ? "xdp" : "tc-bpf", {port, cached}, {{port, cached}});
  }
  const v1::GetStatusResponse before = Must(api().GetStatus());

  EXPECT_EQ(Must(testbed().daemon().Stop(GetParam())), GetParam() == SIGTERM ? 0 : 128 + SIGKILL);
  const StackListener stack(switch_ns());
  for (int port = 1; port <= 4; ++port) {
    host(port).Send(StackListener::Datagram(port, port));
    host(port).Send(cached);
    EXPECT_EQ(host(port).Receive(), cached);
  }
  EXPECT_EQ(stack.Receive(), 3);
  EXPECT_EQ(stack.Receive(), 4);

  testbed().Restart();
  const v1::GetStatusResponse status = Must(api().GetStatus());
  EXPECT_NE(status.boot_id(), before.boot_id());
  EXPECT_EQ(Drops()["no_daemon"], 2);
  EXPECT_EQ(status.misses_to_host() - before.misses_to_host(), 2);

  EXPECT_EQ(status.store_id(), before.store_id());

  // The new daemon knows how the devices were found.
  EXPECT_EQ(Must(api().Teardown()).removed(), 5);
  for (int port = 1; port <= 2; ++port) {
    EXPECT_THAT(Must(switch_ns().Output({"ip", "-details", "link", "show", host(port).port()})),
                AllOf(HasSubstr("promiscuity 0"), Not(HasSubstr("xdp"))));
    host(port).Send(StackListener::Datagram(port, port));
    EXPECT_EQ(stack.Receive(), port);
  }
}

INSTANTIATE_TEST_SUITE_P(, DaemonExitTest, testing::Values(SIGKILL, SIGTERM), [](const auto& info) {
  return info.param == SIGKILL ? "Killed" : "Stopped";
});

}  // namespace
}  // namespace flowtier
