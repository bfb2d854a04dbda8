// Ports on real drivers outlast their daemons, and any change to their settings.

#include <csignal>
#include <string>

#include "absl/strings/str_cat.h"
#include "tests/system/drivers/fixture.h"
#include "tests/system/stream.h"

namespace flowtier {
namespace {

class DriverChangeTest : public DriverTest {
 protected:
  // A kill, a stop, and a kill with an upgrade.
  void RestartThrice(absl::FunctionRef<void()> while_none_runs) {
    SpoilDaemon();
    for (int round = 0; round < 3; ++round) {
      Must(testbed().daemon().Stop(round == 1 ? SIGTERM : SIGKILL));
      while_none_runs();
      if (round == 2) testbed().daemon().SetBinary(kOtherRelease);
      testbed().Restart();
    }
  }

  void ChangeEverything(int rounds) {
    Connect({.ip = true});
    for (int round = 0; round < rounds && !HasFailure(); ++round) {
      SCOPED_TRACE(absl::StrCat("round ", round));
      for (const int number : {1, 2}) {
        const std::string& nic = host(number).port();
        // The kernel lets no queue go that has a socket, nor virtio-net any change under XDP.
        Write(PortWithHook(number, v1::HOOK_TC));
        Ethtool(switch_ns(), absl::StrCat("-L ", nic, " combined ", 1 + round % 2));
        Write(PortWithHook(number, v1::HOOK_XDP));
        Ip(switch_ns(), {absl::StrCat("link set ", nic, " mtu ", round % 2 == 0 ? 1600 : 1500)});
        Write(Batch({Delete(PortOf(nic))}));
        Write(PortWithHook(number, v1::HOOK_AUTO));
        EXPECT_EQ(StatusOf(nic).queues(), 1 + round % 2);
      }
      AwaitPing();
      ExpectXdpHooks();
    }
  }
};

TEST_P(DriverChangeTest, ARoundOfChangesLosesNoPort) { ChangeEverything(1); }

TEST_P(DriverChangeTest, FiftyRoundsOfChangesLoseNoPort) { ChangeEverything(50); }

INSTANTIATE_PLACEMENTS(DriverChangeTest, testing::Values(kDefaults, kZeroCopy));

using DriverRestartTest = DriverChangeTest;

TEST_P(DriverRestartTest, NoCachedPacketIsLostOverAKillAStopAndAnUpgrade) {
  Connect({});
  ExpectCarried("xdp", {1, BuildFrame({})}, {{2, BuildFrame({})}});
  const lab::TierPackets before = Packets();
  Stream stream(host(1), host(2), /*flows=*/16);
  RestartThrice([&] {
    const uint32_t stopped_at = stream.next();
    Eventually("frames pass without a daemon", [&] { return stream.next() > stopped_at + 100; });
  });
  const size_t arrived = stream.Stop().size();
  EXPECT_EQ(arrived, stream.next());
  Eventually("all are counted", [&] { return (Packets() - before).Total() >= arrived; });
  EXPECT_EQ((Packets() - before).In("xdp"), arrived);
}

INSTANTIATE_PLACEMENTS(DriverRestartTest, testing::Values(kDefaults));

using ZeroCopyRestartTest = DriverChangeTest;

TEST_P(ZeroCopyRestartTest, PortsComeBackWithZeroCopy) {
  Connect({.ip = true});
  RestartThrice([] {});
  AwaitPing();
  ExpectXdpHooks();
}

INSTANTIATE_PLACEMENTS(ZeroCopyRestartTest, testing::Values(kZeroCopy));

}  // namespace
}  // namespace flowtier
