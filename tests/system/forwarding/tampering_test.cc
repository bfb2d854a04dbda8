// Other programs change devices under the switch, and the rules stay in force.

#include <string>
#include <thread>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "offload/bpf/hooks.h"
#include "tests/system/harness/fixture.h"
#include "tests/system/harness/stack_listener.h"

namespace flowtier {
namespace {

using TamperingTest = StartedTest<kMixedHooks>;

TEST_F(TamperingTest, NoFrameSlipsPastTheRulesWhileTheHookChanges) {
  AddHosts(2);
  SetRules("in_port=1 actions=drop\nin_port=2 actions=host");
  const StackListener stack(switch_ns());
  {
    const std::jthread flood([&](const std::stop_token& stop) {
      const Frame frame = StackListener::Datagram(1, 1);
      for (int i = 0; i < 1'000'000 && !stop.stop_requested(); ++i) {
        host(1).socket().Send(frame).IgnoreError();  // A veth refuses frames while XDP attaches.
        std::this_thread::sleep_for(std::chrono::microseconds(Scaled(100, 2000)));
      }
    });
    for (const v1::Hook hook : {v1::HOOK_TC, v1::HOOK_XDP, v1::HOOK_TC, v1::HOOK_XDP}) {
      Write(Batch({Upsert(PortOf(host(1).port(), {.hook = hook}))}));
    }
  }
  host(2).Send(StackListener::Datagram(2, 2));
  EXPECT_EQ(stack.Receive(), 2);
  EXPECT_GT(Drops()["rule"], 0);
}

TEST_F(TamperingTest, XdpProgramThatIsRemovedIsPutBack) {
  AddHosts(2, {.hook = v1::HOOK_XDP});
  SetRules("in_port=1 actions=output:2");
  Ip(switch_ns(), {"link set " + host(1).port() + " xdp off"});
  Eventually("the program is back", [&] {
    return absl::StrContains(Must(switch_ns().Output({"ip", "link", "show", host(1).port()})),
                             "xdp");
  });
  ExpectCarried("xdp", {1, BuildFrame({})}, {{2, BuildFrame({})}});
}

TEST_F(TamperingTest, PuntDeviceThatIsDeletedIsMadeAgain) {
  AddHosts(2, {.hook = v1::HOOK_TC});
  SetRules("in_port=1 actions=output:2");
  const auto punt_device = [&]() -> std::string {
    const std::string links = Must(switch_ns().Output({"ip", "-brief", "link"}));
    const size_t start = links.find("ftp-");
    return start == std::string::npos ? "" : links.substr(start, links.find('@', start) - start);
  };
  Ip(switch_ns(), {"link del " + punt_device()});
  Eventually("it is back", [&] { return !punt_device().empty(); });
  ExpectCarried("tc-bpf", {1, BuildFrame({})}, {{2, BuildFrame({})}});
}

TEST_F(TamperingTest, DeviceThatVisitsAnotherNamespaceIsAPortAgain) {
  AddHosts(2, {.hook = v1::HOOK_XDP});
  SetRules("in_port=1 actions=output:2");
  const lab::Namespace elsewhere = Must(lab::Namespace::Create());
  const std::string& port = host(1).port();
  Ip(switch_ns(), {absl::StrCat("link set ", port, " netns ", elsewhere.tid())});
  Eventually("the port misses it", [&] { return StatusOf(port).ifindex() == 0; });
  Ip(elsewhere, {absl::StrCat("link set ", port, " netns ", switch_ns().tid())});
  Eventually("the port is up", [&] { return StatusOf(port).up(); });
  // The move has reset the device's IPv6 settings, so it is no longer silent towards host 1.
  Eventually("xdp carries the flow", [&] {
    host(1).Send(BuildFrame({}));
    EXPECT_EQ(host(2).Receive(), BuildFrame({}));
    return Packets().In("xdp") > 0;
  });
}

TEST_F(TamperingTest, DeviceThatLeavesForAnotherNamespaceTakesNothingOfTheSwitchAlong) {
  AddHosts(2);
  SetRules("actions=drop");
  for (const int number : {1, 2}) {
    const lab::Namespace elsewhere = Must(lab::Namespace::Create());
    // Its index is taken there, so it gets another.
    const std::string& port = host(number).port();
    Ip(elsewhere,
       {absl::StrCat("link add name a index ", StatusOf(port).ifindex(), " type bridge")});
    Ip(switch_ns(),
       {absl::StrCat("link set ", port, " netns ", elsewhere.tid(), " name moved up")});
    const auto show = [&] { return Must(elsewhere.Output({"ip", "-d", "link", "show", "moved"})); };
    Eventually("it is as it was found", [&] { return absl::StrContains(show(), "promiscuity 0"); });
    EXPECT_THAT(show(), testing::Not(testing::HasSubstr("xdp")));
    EXPECT_THAT(show(), testing::HasSubstr(",UP"));
    const int ifindex = Must(elsewhere.Ifindex("moved"));
    Must(elsewhere.Enter([&] {
      EXPECT_FALSE(FindSwitchProgram(ifindex));
      return absl::OkStatus();
    }));
  }
}

TEST_F(TamperingTest, MtuThatChangesIsFollowedByFlowsThatAreRunning) {
  AddHosts(2, {.hook = v1::HOOK_TC, .mtu = 3000});
  SetRules("in_port=1 actions=output:2");
  const Frame large = Sized({}, 2500);
  ExpectCarried("tc-bpf", {1, large}, {{2, large}});
  for (const uint32_t mtu : {1500, 3000}) {
    Ip(switch_ns(), {absl::StrCat("link set ", host(2).port(), " mtu ", mtu)});
    Eventually("the daemon has noticed", [&] { return StatusOf(host(2).port()).mtu() == mtu; });
    const size_t fits = mtu > large.size() ? 1 : 0;
    EXPECT_EQ(Exchange({{1, large}}, fits).size(), fits);
    EXPECT_EQ(Drops()["too_big"], 1);
  }
}

TEST_F(TamperingTest, AnotherProgramsEgressFilterSeesTheFramesForAContainer) {
  AddHosts(3, {.hook = v1::HOOK_TC});
  SetRules("in_port=1 actions=output:2");
  const std::string& port = host(2).port();
  Write(Batch({Delete(PortOf(port))}));
  Tc("qdisc add dev " + port + " clsact");
  Tc("filter add dev " + port + " egress u32 match u32 0 0 action mirred egress mirror dev " +
     host(3).port());
  Ip(switch_ns(), {"link set " + port + " up"});
  AddPort(port, {.number = 2, .hook = v1::HOOK_TC});
  const Frame frame = BuildFrame({.eth_dst = HostMac(2)});
  ExpectCarried("tc-bpf", {1, frame}, {{2, frame}, {3, frame}});
}

}  // namespace
}  // namespace flowtier
