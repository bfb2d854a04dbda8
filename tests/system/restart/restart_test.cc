// Cached flows lose no packet and no count while daemons die, stop and give way to other releases.

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <future>
#include <random>
#include <string>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "offload/bpf/hooks.h"
#include "tests/lab/tcp.h"
#include "tests/system/harness/fixture.h"
#include "tests/system/harness/stream.h"
#include "tests/system/harness/suite_placements.h"

namespace flowtier {
namespace {

constexpr uint16_t kFlows = 24;

class RestartTest : public PlacementTest {
 protected:
  // Gives each of the placement's tiers its share of the flows. Returns the packets that it took.
  uint64_t PlaceFlows() {
    AddHosts(2);
    SpoilDaemon();
    const std::vector<std::string>& tiers = GetParam().tiers;
    std::string rules = "cookie=1,in_port=1 actions=goto_table:1\n";
    std::vector<PortFrame> inputs;
    for (uint16_t port = 0; port < kFlows; ++port) {
      absl::StrAppend(&rules, "table=1,cookie=2,pin=", tiers[port % tiers.size()],
                      ",udp,tp_dst=", port, " actions=output:2\n");
      inputs.push_back({1, BuildFrame({.dst_port = port})});
    }
    SetRules(rules);
    Exchange(inputs, kFlows);
    AwaitPlacement();
    return kFlows;
  }

  // The id of its tc program.
  std::string ProgramOf(const std::string& device) const {
    const int ifindex = Must(switch_ns().Ifindex(device));
    uint32_t id = 0;
    Must(switch_ns().Enter([&] {
      id = ProgramId(FindSwitchProgram(ifindex).Get());
      return absl::OkStatus();
    }));
    return absl::StrCat(id);
  }

  void ExpectExactCounts(uint64_t sent, uint64_t in_user) {
    Eventually("all are counted", [&] { return CountsByCookie()[1].packets >= sent; });
    EXPECT_EQ(CountsByCookie()[1].packets, sent);
    EXPECT_EQ(CountsByCookie()[2], CountsByCookie()[1]);
    EXPECT_EQ(Packets().Total(), sent);
    EXPECT_EQ(StatusOf(host(2).port()).sent_packets(), sent);
    EXPECT_EQ(Packets().In("user"), in_user) << "a cached flow missed";
    for (const std::string& tier : GetParam().tiers) {
      EXPECT_EQ(TierStatus(tier).flows(), kFlows / GetParam().tiers.size()) << tier;
    }
  }
};

TEST_P(RestartTest, KillsStopsAndUpgradesLoseNoCachedPacketAndNoCount) {
  const uint64_t first = PlaceFlows();
  const uint64_t in_user = Packets().In("user");
  const std::string own_release = Must(lab::FindDaemon());
  Stream stream(host(1), host(2), kFlows);
  uint64_t counted = 0;
  for (int round = 0; round < Scaled(9, 3); ++round) {
    Must(testbed().daemon().Stop(round % 3 == 1 ? SIGTERM : SIGKILL));
    const uint32_t stopped_at = stream.next();
    Eventually("frames pass without a daemon", [&] { return stream.next() > stopped_at + 100; });
    testbed().daemon().SetBinary(round % 2 == 0 ? kOtherRelease : own_release);
    testbed().Restart();
    const uint64_t now = CountsByCookie()[1].packets;
    EXPECT_GT(now, std::exchange(counted, now));
  }
  const std::vector<Frame> arrived = stream.Stop();
  EXPECT_EQ(arrived.size(), stream.next());
  ExpectExactCounts(first + stream.next(), in_user);
}

TEST_P(RestartTest, KillInTheMiddleOfAnUpgradeLosesNoPacketAndNoCount) {
  const uint64_t first = PlaceFlows();
  const uint64_t in_user = Packets().In("user");
  lab::Daemon& daemon = testbed().daemon();
  const std::string own_release = Must(lab::FindDaemon());
  const auto punt_device = [&] {
    const std::string links =
        Must(switch_ns().Output({"ip", "-oneline", "link", "show", "type", "veth"}));
    const size_t name = links.find(": ftp-");
    return name == std::string::npos ? "" : links.substr(links.rfind('\n', name) + 1, 4);
  };
  std::mt19937 random(1);
  Stream stream(host(1), host(2), kFlows);
  Must(daemon.Stop(SIGKILL));
  for (int round = 0; round < Scaled(12, 3); ++round) {
    // The takeover begins with a new punt device, and ends soon after the programs are replaced.
    const auto landmark = [&] { return round % 4 < 2 ? ProgramOf(host(1).port()) : punt_device(); };
    const std::string before = landmark();
    daemon.SetBinary(round % 2 == 0 ? kOtherRelease : own_release);
    Must(daemon.Spawn());
    ASSERT_TRUE(os::WaitFor([&] { return landmark() != before; }, 4 * os::kPatience));
    absl::SleepFor(absl::Milliseconds(random() % (round % 4 < 2 ? 5 : Scaled(120, 1200))));
    Must(daemon.Stop(SIGKILL));
  }
  testbed().Restart();
  const std::vector<Frame> arrived = stream.Stop();
  EXPECT_EQ(arrived.size(), stream.next());
  ExpectExactCounts(first + stream.next(), in_user);
}

TEST_P(RestartTest, TcpTransferInEachTierSurvivesAKillAStopAndAnUpgrade) {
  AddHosts(2);
  SpoilDaemon();
  for (const int number : {1, 2}) {
    const std::string device = " dev " + host(number).device();
    Ip(host(number).ns(), {absl::StrCat("link set", device, " address ", HostMac(number)),
                           absl::StrCat("address add 10.0.0.", number, "/24", device),
                           absl::StrCat("neighbour add 10.0.0.", 3 - number, device, " lladdr ",
                                        HostMac(3 - number))});
  }
  const std::vector<std::string>& tiers = GetParam().tiers;
  std::string rules;
  for (size_t i = 0; i < tiers.size(); ++i) {
    absl::StrAppendFormat(&rules,
                          "pin=%1$s,in_port=1,tcp,tp_dst=%2$d actions=output:2\n"
                          "pin=%1$s,in_port=2,tcp,tp_src=%2$d actions=output:1\n",
                          tiers[i], 5000 + i);
  }
  SetRules(rules);
  std::vector<std::future<absl::StatusOr<lab::TcpResult>>> transfers;
  std::stop_source finish;
  const absl::Cleanup in_any_case = [&] { finish.request_stop(); };
  for (uint16_t port = 5000; transfers.size() < tiers.size(); ++port) {
    const lab::TcpOptions options = {
        .port = port, .pause = absl::Milliseconds(Scaled(5, 500)), .stop = finish.get_token()};
    transfers.push_back(std::async(std::launch::async, [this, options] {
      return lab::TransferTcp(host(1).ns(), host(2).ns(), "10.0.0.2", uint64_t{1} << 34, options);
    }));
  }
  const auto await_progress = [&] {
    const lab::TierPackets before = Packets();
    for (const std::string& tier : tiers) {
      Eventually(tier + " carries TCP", [&] { return (Packets() - before).In(tier) > 200; });
    }
  };
  await_progress();
  const std::string own_release = Must(lab::FindDaemon());
  for (const int signal : {SIGKILL, SIGTERM}) {
    Must(testbed().daemon().Stop(signal));
    testbed().daemon().SetBinary(signal == SIGKILL ? kOtherRelease : own_release);
    testbed().Restart();
    await_progress();
  }
  finish.request_stop();
  for (auto& transfer : transfers) EXPECT_GT(Must(transfer.get()).bytes, 0);
  EXPECT_EQ(Drops()["no_daemon"], 0);
}

// As if the daemon had been killed just after storing a write.
TEST_P(RestartTest, FlowsThatTheStoredRulesContradictAreGoneWhenTheDaemonAnswers) {
  PlaceFlows();
  Must(testbed().daemon().Stop());
  const std::string database = testbed().daemon().state_dir() + "/state.db";
  const auto overwrite = std::filesystem::copy_options::overwrite_existing;
  {
    Testbed elsewhere({"--tiers=user"});
    const std::string copy = elsewhere.daemon().state_dir() + "/state.db";
    Must(elsewhere.daemon().Stop());
    std::filesystem::copy_file(database, copy, overwrite);
    elsewhere.Restart();
    Must(elsewhere.api().Write(
        Batch({Insert(RuleOf("table=1,priority=65535,udp,tp_dst=0/0xfff8 actions=in_port"))})));
    Must(elsewhere.daemon().Stop());
    std::filesystem::copy_file(copy, database, overwrite);
  }
  testbed().Restart();
  std::vector<PortFrame> inputs;
  std::vector<PortFrame> outputs;
  for (uint16_t port = 0; port < kFlows; ++port) {
    inputs.push_back({1, BuildFrame({.dst_port = port})});
    outputs.push_back({port < 8 ? 1 : 2, inputs.back().frame});
  }
  std::ranges::sort(outputs);
  EXPECT_EQ(Exchange(inputs, kFlows), outputs);
  EXPECT_EQ(CountsByCookie()[1].packets, 2 * kFlows);
}

INSTANTIATE_PLACEMENTS(RestartTest, testing::ValuesIn(RestartPlacements()));

}  // namespace
}  // namespace flowtier
