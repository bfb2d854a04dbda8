// The AF_XDP workers: their queues, bursts and overload.

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <future>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "tests/system/harness/fixture.h"

namespace flowtier {
namespace {

using ::testing::ContainsRegex;
using ::testing::IsEmpty;
using ::testing::SizeIs;

bool EveryThreadIsStopped(pid_t pid) {
  return std::ranges::all_of(
      std::filesystem::directory_iterator(absl::StrCat("/proc/", pid, "/task")),
      [](const std::filesystem::directory_entry& task) {
        return absl::StrContains(os::ReadFile(task.path() / "stat").value_or(""), ") T ");
      });
}

class WorkersTest : public PlacementTest {
 protected:
  // The daemon finds all of these waiting, but for those that its rings had no room for.
  void SendWhileTheDaemonIsPaused(uint32_t count) const {
    WhileTheDaemonIsPaused([&] {
      for (uint32_t number = 0; number < count; ++number) host(1).Send(Numbered({}, number));
    });
  }

  void WhileTheDaemonIsPaused(absl::FunctionRef<void()> send) const {
    os::Process& daemon = testbed().daemon().process();
    daemon.Signal(SIGSTOP);
    Eventually("the daemon has paused", [&] { return EveryThreadIsStopped(daemon.pid()); });
    send();
    daemon.Signal(SIGCONT);
  }

  // A veth picks the queue by a hash of the addresses and ports.
  void ExpectManyConnectionsAreForwarded() const {
    std::vector<PortFrame> inputs;
    std::vector<PortFrame> outputs;
    for (uint16_t port = 0; port < 128; ++port) {
      inputs.push_back({1, BuildFrame({.src_port = port})});
      outputs.push_back({2, inputs.back().frame});
    }
    std::ranges::sort(outputs);
    EXPECT_EQ(Exchange(inputs, outputs.size()), outputs);
  }
};

TEST_P(WorkersTest, BurstFollowedBySilenceIsSentWholeAndInOrder) {
  constexpr uint32_t kBurst = 200;
  AddHosts(2);
  SetRules("in_port=1 actions=output:2");
  SendWhileTheDaemonIsPaused(kBurst);
  for (uint32_t number = 0; number < kBurst; ++number) {
    ASSERT_EQ(NumberOf(host(2).Receive()), number);
  }
}

TEST_P(WorkersTest, LargeAndSmallFramesStayInOrder) {
  constexpr uint32_t kFrames = 400;
  Start(GetParam(), {"--worker-cpus=0,1"});
  AddHosts(2, {.mtu = 9000});
  SetRules("in_port=1 actions=output:2");
  // Runs of either size come too.
  const auto frame = [](uint32_t number) {
    const bool large = number % 2 == 0 || number % 40 > 35;
    return Numbered({.padding = large && number % 50 < 44 ? 3000U : 50U}, number);
  };
  // From each processor in turn, since that may choose the worker.
  for (const int cpu : {0, 1}) {
    const auto send = [&] {
      std::async(std::launch::async, [&] {
        Must(os::PinToCpu(cpu));
        for (uint32_t number = 0; number < kFrames; ++number) host(1).Send(frame(number));
      }).get();
    };
    for (const bool paused : {true, false}) {
      paused ? WhileTheDaemonIsPaused(send) : send();
      for (uint32_t number = 0; number < kFrames; ++number) {
        ASSERT_EQ(NumberOf(host(2).Receive()), number) << "CPU " << cpu << ", paused " << paused;
      }
    }
  }
}

TEST_P(WorkersTest, OverloadIsCountedAndLeaksNoFrames) {
  constexpr uint32_t kFlood = 6000;
  AddHosts(2);
  SetRules("in_port=1 actions=output:2");
  const v1::WorkerStatus before = Must(api().GetStatus()).workers().at(0);

  uint64_t received = 0;
  for (uint64_t round = 1; round <= static_cast<uint64_t>(Scaled(3, 1)); ++round) {
    SendWhileTheDaemonIsPaused(kFlood);
    uint64_t dropped = 0;
    Eventually("every frame has arrived or been counted as a drop", [&] {
      received += host(2).Drain().size();
      dropped = 0;
      for (const auto& [reason, count] : Drops()) dropped += count;
      return received + dropped >= round * kFlood;
    });
    ASSERT_EQ(received + dropped, round * kFlood) << testing::PrintToString(Drops());
  }
  EXPECT_GT(Drops()["queue_full"], 0);

  ExpectManyConnectionsAreForwarded();
  const v1::WorkerStatus after = Must(api().GetStatus()).workers().at(0);
  EXPECT_EQ(after.frames(), before.frames());
  EXPECT_EQ(after.free_frames() + after.kernel_frames(), after.frames());
}

TEST_P(WorkersTest, TwoWorkersShareTheQueues) {
  Start(GetParam(), {"--worker-cpus=0,1"});
  AddHosts(1, {.queues = 4});
  AddHosts(1);
  SetRules("in_port=1 actions=output:2");
  const v1::GetStatusResponse before = Must(api().GetStatus());
  // At the tc hook, the processor that a frame arrives on may choose the worker.
  for (const int cpu : {0, 1}) {
    std::async(std::launch::async, [&] {
      Must(os::PinToCpu(cpu));
      ExpectManyConnectionsAreForwarded();
    }).get();
  }
  const v1::GetStatusResponse after = Must(api().GetStatus());
  ASSERT_THAT(after.workers(), SizeIs(2));
  for (const int i : {0, 1}) EXPECT_GT(after.workers(i).packets(), before.workers(i).packets());
  EXPECT_EQ(CountsByCookie()[0].packets, Packets().Total());
}

INSTANTIATE_PLACEMENTS(WorkersTest, testing::Values(kUserAtXdp, kUserAtTc));

// Ports with the XDP hook have queues of their own.
using FloodTest = WorkersTest;

TEST_P(FloodTest, PortsThatFloodTheWorkersCostAnotherNoPacket) {
  constexpr uint32_t kQuiet = 8;
  AddHosts(10, {.mtu = 9000});
  SetRules("in_port=9 actions=output:10");
  for (const size_t bytes : {64, 9000}) {
    const uint64_t dropped = Drops()["queue_full"];
    const Frame flood = Sized({}, bytes);
    WhileTheDaemonIsPaused([&] {
      for (int port = 1; port <= 8; ++port) {
        for (int i = 0; i < (bytes == 64 ? 2100 : 500); ++i) host(port).Send(flood);
      }
      for (uint32_t i = 0; i < kQuiet; ++i) host(9).Send(Numbered({.padding = bytes - 64}, i));
    });
    for (uint32_t i = 0; i < kQuiet; ++i) ASSERT_EQ(NumberOf(host(10).Receive()), i) << bytes;
    EXPECT_GT(Drops()["queue_full"], dropped);
  }
}

INSTANTIATE_PLACEMENTS(FloodTest, testing::Values(kUserAtTc));

using QueueCountTest = WorkersTest;

TEST_P(QueueCountTest, EveryQueueIsServedAlsoAfterTheirNumberGrows) {
  const std::string& device = PlugHost({.queues = 4}).port();
  Ethtool(host(1).ns(), "-L eth0 tx 2");
  Ethtool(switch_ns(), "-L " + device + " rx 2");
  EXPECT_EQ(AddPort(device, {.number = 1, .hook = v1::HOOK_XDP}).queues(), 2);
  AddHosts(1);
  SetRules("in_port=1 actions=output:2");
  ExpectManyConnectionsAreForwarded();

  Ethtool(switch_ns(), "-L " + device + " rx 4");
  Ethtool(host(1).ns(), "-L eth0 tx 4");
  Eventually("the daemon has noticed", [&] { return StatusOf(device).queues() == 4; });
  ExpectManyConnectionsAreForwarded();
  EXPECT_THAT(Must(switch_ns().Output({"ethtool", "-S", device})),
              ContainsRegex("rx_queue_3_xdp_packets: [1-9]"));
  EXPECT_THAT(Drops(), IsEmpty());
}

INSTANTIATE_PLACEMENTS(QueueCountTest, testing::Values(kUserAtXdp));

}  // namespace
}  // namespace flowtier
