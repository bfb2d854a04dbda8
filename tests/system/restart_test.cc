// Cached flows lose no packet and no count while daemons die, stop and give way to other releases.

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "tests/system/fixture.h"
#include "tests/system/stream.h"
#include "tests/system/suite_placements.h"

namespace flowtier {
namespace {

constexpr char kOtherRelease[] = "tests/upgrade/other_flowtierd";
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
  for (int round = 0; round < Scaled(10, 2); ++round) {
    // The takeover begins with a new punt device.
    const std::string old_device = punt_device();
    daemon.SetBinary(round % 2 == 0 ? kOtherRelease : own_release);
    Must(daemon.Spawn());
    ASSERT_TRUE(lab::WaitFor([&] { return punt_device() != old_device; }, 4 * lab::kPatience));
    absl::SleepFor(absl::Milliseconds(random() % Scaled(60, 600)));
    Must(daemon.Stop(SIGKILL));
  }
  testbed().Restart();
  const std::vector<Frame> arrived = stream.Stop();
  EXPECT_EQ(arrived.size(), stream.next());
  ExpectExactCounts(first + stream.next(), in_user);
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
