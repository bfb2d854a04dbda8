// An address is where its latest packet came from, however late the daemon is.

#include <csignal>

#include "absl/time/clock.h"
#include "tests/system/harness/fixture.h"

namespace flowtier {
namespace {

constexpr char kRoamer[] = "02:00:00:00:00:aa";

class MovesTest : public PlacementTest {
 protected:
  static Frame FromRoamer() { return BuildFrame({.eth_dst = HostMac(3), .eth_src = kRoamer}); }

  // Where port 3's frames for the address go.
  std::vector<int> PortsOfRoamer() const {
    std::vector<int> ports;
    const Frame probe = BuildFrame({.eth_dst = kRoamer, .eth_src = HostMac(3)});
    for (const PortFrame& out : Exchange({{3, probe}}, 1)) ports.push_back(out.port);
    return ports;
  }

  // The daemon is stopped meanwhile, so the packets that miss wait for it, and the rest do not.
  void ExpectLastOfEachToWin() {
    SpoilDaemon();
    Exchange({{3, BuildFrame({.eth_dst = "ff:ff:ff:ff:ff:ff", .eth_src = HostMac(3)})}}, 2);
    for (const std::vector<int>& route : {std::vector{2, 1}, {1, 2}, {2, 1, 2}, {2, 1, 2, 1}}) {
      SCOPED_TRACE(testing::PrintToString(route));
      Exchange({{1, FromRoamer()}}, 1);
      Eventually("it is at port 1", [&] { return PortsOfRoamer() == std::vector{1}; });
      for (int i = 0; i < 2; ++i) ExpectCarried(tier(), {1, FromRoamer()}, {{3, FromRoamer()}});

      testbed().daemon().process().Signal(SIGSTOP);
      for (const int port : route) {
        absl::SleepFor(absl::Milliseconds(Scaled(2, 20)));
        host(port).Send(FromRoamer());
      }
      testbed().daemon().process().Signal(SIGCONT);
      for (size_t i = 0; i < route.size(); ++i) host(3).Receive();
      // Each listing has the daemon deal with all that it has been told so far.
      for (int i = 0; i < 3; ++i) Must(api().ListRules());
      EXPECT_EQ(PortsOfRoamer(), std::vector{route.back()});
    }
  }
};

TEST_P(MovesTest, NormalKnowsTheLatestPlace) {
  AddHosts(3);
  SetRules("actions=normal");
  ExpectLastOfEachToWin();
}

TEST_P(MovesTest, LearnKnowsTheLatestPlace) {
  AddHosts(3);
  SetRules(
      "actions=learn(table=1,NXM_OF_ETH_DST[]=NXM_OF_ETH_SRC[],output:NXM_OF_IN_PORT[]),resubmit(,"
      "1)\n"
      "table=1,priority=0 actions=flood");
  ExpectLastOfEachToWin();
}

INSTANTIATE_PLACEMENTS(MovesTest, testing::Values(kTcBpf, kUserAtTc));

}  // namespace
}  // namespace flowtier
