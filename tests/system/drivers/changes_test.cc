// Ports on real drivers outlast their daemons, and any change to their settings.

#include <sys/sysinfo.h>

#include <csignal>
#include <filesystem>
#include <string>

#include "absl/strings/str_cat.h"
#include "tests/system/drivers/fixture.h"
#include "tests/system/harness/stream.h"
#include "tests/system/harness/wires.h"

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
        const uint32_t channels = 1 + round % 2;
        const uint32_t mtu = round % 2 == 0 ? 1600 : 1500;
        // Under XDP virtio-net refuses to change its channels, and igb to raise its MTU. No channel
        // can go until the kernel has released its socket.
        Write(PortWithHook(number, v1::HOOK_TC));
        Eventually("the channels have changed", [&] {
          const os::Argv command = {"ethtool", "-L", nic, "combined", absl::StrCat(channels)};
          return Must(switch_ns().Run(command)).exit_status == 0;
        });
        Ip(switch_ns(), {absl::StrCat("link set ", nic, " mtu 1700")});
        Write(PortWithHook(number, v1::HOOK_XDP));
        Ip(switch_ns(), {absl::StrCat("link set ", nic, " mtu ", mtu)});
        Write(Batch({Delete(PortOf(nic))}));
        Write(PortWithHook(number, v1::HOOK_AUTO));
        // virtio-net adds one for each processor.
        const uint32_t added = WireKinds()[number - 1] == "virtio" ? get_nprocs() : 0;
        EXPECT_EQ(StatusOf(nic).queues(), channels + added);
        EXPECT_EQ(StatusOf(nic).mtu(), mtu);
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

  // Nor does the kernel mind if somebody else takes the program off under the sockets.
  for (const int number : {1, 2}) Ip(switch_ns(), {"link set " + host(number).port() + " xdp off"});
  AwaitPing();

  // A daemon that has lost its database gives the devices back, moments after the sockets closed.
  Must(testbed().daemon().Stop(SIGKILL));
  for (const char* file : {"/state.db", "/state.db-wal"}) {
    std::filesystem::remove(testbed().daemon().state_dir() + file);
  }
  testbed().Restart();
  EXPECT_THAT(Must(switch_ns().Output({"ip", "link"})), testing::Not(testing::HasSubstr("xdp")));
}

INSTANTIATE_PLACEMENTS(ZeroCopyRestartTest, testing::Values(kZeroCopy));

}  // namespace
}  // namespace flowtier
