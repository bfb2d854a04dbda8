// The `hw` tier, on a simulated NIC that is made as awkward as real ones.

#include <future>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "tests/system/harness/hw_fixture.h"
#include "tests/system/harness/stream.h"

namespace flowtier {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

class HwTierTest : public HwTest {
 protected:
  // The NIC must handle each frame. Returns how many there were.
  uint64_t KeepBusyPastIdleTimeout(const Frame& frame) {
    uint64_t sent = 0;
    for (const absl::Time end = absl::Now() + absl::Seconds(11.5); absl::Now() < end; ++sent) {
      host(1).Send(frame);
      host(2).Receive();
      absl::SleepFor(absl::Milliseconds(200));
    }
    EXPECT_EQ(GetNic("frames_handled"), sent);
    EXPECT_EQ(GetNic("insert_attempts"), 1);
    return sent;
  }
};

TEST_F(HwTierTest, StatusSaysWhyItIsMissingAndARepresentorIsAPort) {
  EXPECT_THAT(TierStatus("hw").reason(), HasSubstr("no port's device offers hw-tc-offload"));
  const std::string device = PlugHost().port();
  Ethtool(switch_ns(), "-K " + device + " hw-tc-offload off");
  EXPECT_EQ(AddPort(device, {.number = 1}).hook(), v1::HOOK_TC);
  EXPECT_THAT(TierStatus("hw").reason(), HasSubstr("ethtool -K nic1 hw-tc-offload on"));
  Ethtool(switch_ns(), "-K " + device + " hw-tc-offload on");
  Eventually("hw is available", [&] { return TierStatus("hw").available(); });

  SetRules("actions=in_port");
  ExpectCarried("hw", {1, ToPort(1)}, {{1, ToPort(1)}});
  EXPECT_GT(GetNic("frames_handled"), 0);
  EXPECT_THAT(Tc("filter show dev nic1 ingress"), AllOf(HasSubstr("skip_sw"), HasSubstr(" in_hw")));
  Must(api().Teardown());
  EXPECT_EQ(GetNic("rules_held"), 0);
  EXPECT_THAT(Tc("filter show dev nic1 ingress"), IsEmpty());
}

// Before Linux 6.3, only trying shows that a driver has no XDP.
TEST_F(HwTierTest, PortThatCouldNotHaveXdpIsNotAdvisedToAfterARestart) {
  const std::string device = PlugHost().port();
  AddPort(device, {.number = 1});
  Must(testbed().daemon().Stop());
  testbed().Restart();
  EXPECT_THAT(StatusOf(device).notices(),
              testing::ElementsAre(
                  AllOf(HasSubstr("it gets the tc hook"), testing::Not(HasSubstr("--hook xdp")))));
}

TEST_F(HwTierTest, FullTableIsLearntAndItsOverflowRunsInSoftware) {
  AddHosts(2);
  SetNic("rules", "3");
  RulePerPort(6);
  for (uint16_t port = 0; port < 6; ++port) Offer(ToPort(port));
  for (uint16_t port = 0; port < 6; ++port)
    ExpectCarried(port < 3 ? "hw" : "tc-bpf", {1, ToPort(port)}, {{2, ToPort(port)}});
  EXPECT_EQ(GetNic("insert_attempts"), 4);
  for (const v1::Flow& flow : Flows()) {
    if (TierOf(flow) == "hw") continue;
    EXPECT_THAT(RefusalOf(flow, "hw"), HasSubstr("table is full, with 3 flows ("));
  }

  Write(Batch({DeleteRules("udp,tp_dst=0")}));
  Eventually("another flow takes the place", [&] {
    Offer(ToPort(5));
    return TierStatus("hw").flows() == 3;
  });
}

TEST_F(HwTierTest, NoSpaceForAWideMatchOrManyEditsIsNotAFullTable) {
  AddHosts(2);
  SetNic("match_words", "12");
  SetNic("rewrites", "1");
  SetRules(R"(ipv6,ipv6_src=fd00::1,ipv6_dst=fd00::2 actions=output:2
              udp,tp_dst=9 actions=mod_dl_src:02:00:00:00:00:01,mod_nw_ttl:64,output:2
              udp,tp_dst=1 actions=output:2
              udp,tp_dst=2 actions=output:2)");
  const std::pair<Frame, std::string> too_large[] = {
      {BuildFrame({.src = "fd00::1", .dst = "fd00::2"}), "too wide"}, {ToPort(9), "many rewrites"}};
  uint16_t port = 0;
  for (const auto& [frame, words] : too_large) {
    Offer(frame);
    ExpectCarried("tc-bpf", {1, frame}, {{2, frame}});
    EXPECT_THAT(RefusalOf(Must(api().Explain(ExplainFrame(1, frame))).flow(), "hw"),
                AllOf(HasSubstr("the driver refuses it"), HasSubstr(words)));
    Offer(ToPort(++port));
    EXPECT_EQ(GetNic("rules_held"), port);
  }
  EXPECT_EQ(GetNic("insert_attempts"), 4);
}

TEST_F(HwTierTest, FragmentsFareAsInSoftwareAlsoWithADriverThatCannotMatchOnThem) {
  // The second one's offset is 8 bytes, which is within the TCP header.
  const Frame first = BuildFrame({.fragment = Fragment::kFirst, .dst_port = 22});
  Frame overlapping = BuildFrame({.fragment = Fragment::kLater, .proto = IPPROTO_TCP});
  overlapping[20] = 0;
  overlapping[21] = 1;
  const auto expect_dropped = [&](const Frame& frame, const std::string& reason) {
    const uint64_t before = Drops()[reason];
    host(1).Send(frame);
    Eventually("it is dropped as " + reason, [&] { return Drops()[reason] == before + 1; });
    EXPECT_THAT(host(2).Drain(), IsEmpty());
  };

  AddHosts(2);
  SetRules("actions=output:2");
  ExpectCarried("hw", {1, ToPort(0)}, {{2, ToPort(0)}});
  expect_dropped(overlapping, "fragment");
  Write(Batch({Insert(RuleOf("priority=40000,udp,tp_dst=22 actions=drop"))}));
  ExpectCarried("hw", {1, ToPort(0)}, {{2, ToPort(0)}});
  expect_dropped(first, "rule");

  SetNic("ice", "1");
  SetRules("udp,tp_dst=22 actions=output:2\npriority=1,ip actions=output:2");
  Eventually("the driver is noticed", [&] {
    return absl::StrContains(RefusalOf(Explain("in_port=1,tcp").flow(), "hw"), "ice");
  });
  ExpectCarried("hw", {1, ToPort(22)}, {{2, ToPort(22)}});
  ExpectCarried("tc-bpf", {1, first}, {{2, first}});
  SetRules("actions=output:2");
  ExpectCarried("tc-bpf", {1, ToPort(0)}, {{2, ToPort(0)}});
  EXPECT_THAT(RefusalOf(Explain("in_port=1,udp").flow(), "hw"), HasSubstr("malformed fragments"));
  expect_dropped(overlapping, "fragment");
}

TEST_F(HwTierTest, FlowMovesBetweenTcAndHwWithoutLosingOrDoublingAPacket) {
  Start({"HwAndTc", {"hw", "tc"}, {v1::HOOK_TC}, 4, true});
  AddHosts(2);
  SetRules("actions=output:2");
  Stream stream(host(1), host(2), 1);
  for (const std::string tier : {"hw", "tc", "hw", "tc"}) {
    SetRules("pin=" + tier + " actions=output:2");
    const uint64_t before = Packets().In(tier);
    Eventually(tier + " carries the flow", [&] { return Packets().In(tier) > before + 10; });
  }
  const std::vector<Frame> arrived = stream.Stop();
  EXPECT_EQ(arrived.size(), stream.next());
  EXPECT_THAT(host(2).Drain(), IsEmpty());
}

TEST_F(HwTierTest, WhatTheDriverRefusesIsNotOfferedAgain) {
  AddHosts(2);
  SetNic("basic", "Y");
  SetRules(
      "udp,tp_dst=1 actions=mod_nw_ttl:64,output:2\nudp,tp_dst=2 actions=mod_nw_ttl:64,output:2");
  for (const uint16_t port : {1, 2}) {
    Offer(ToPort(port));
    ExpectCarried("tc-bpf", {1, ToPort(port)}, {{2, ToPort(port)}});
  }
  EXPECT_EQ(GetNic("insert_attempts"), 1);
  for (const v1::Flow& flow : Flows())
    EXPECT_THAT(RefusalOf(flow, "hw"), testing::ContainsRegex("the driver refuses it: .*redirect"));
}

TEST_F(HwTierTest, DropIsNeverBypassedEvenByADriverThatIgnoresZeroAddresses) {
  AddHosts(2);
  SetNic("basic", "Y");
  SetRules("priority=2,ip,nw_dst=192.168.0.1 actions=drop\npriority=1 actions=output:2");
  Offer(BuildFrame({.dst = "10.0.0.2"}));  // It would do for 0.0.0.0/1.
  Offer(BuildFrame({.dst = "0.0.0.0"}));
  EXPECT_EQ(GetNic("rules_held"), 1);
  SetNic("rules", "1");  // So that the drop stays in software.
  host(1).Send(BuildFrame({.dst = "192.168.0.1"}));
  host(1).Send(BuildFrame({.dst = "10.0.0.2"}));
  EXPECT_EQ(host(2).Receive(), BuildFrame({.dst = "10.0.0.2"}));
  Eventually("the drop is counted", [&] { return Drops()["rule"] == 1; });
  EXPECT_EQ(GetNic("frames_handled"), 1);
}

TEST_F(HwTierTest, WriteWaitsForASlowDeletionAndOtherCallsDoNot) {
  AddHosts(2);
  RulePerPort(1);
  ExpectCarried("hw", {1, ToPort(0)}, {{2, ToPort(0)}});
  SetNic("delete_delay_ms", "3000");
  auto write = std::async(std::launch::async, [&] {
    return api().Write(Batch({Insert(RuleOf("priority=65535,udp actions=drop"))}));
  });
  Eventually("the new rule is listed", [&] { return Must(api().ListRules()).rules_size() == 2; });
  EXPECT_EQ(write.wait_for(std::chrono::seconds(0)), std::future_status::timeout);
  Must(write.get());
  EXPECT_EQ(GetNic("rules_held"), 0);
  SetNic("delete_delay_ms", "0");
  EXPECT_THAT(Exchange({{1, ToPort(0)}}, 0), IsEmpty());
}

TEST_F(HwTierTest, SlowInsertStallsNeitherForwardingNorCallsThoughItHoldsTheKernelsLock) {
  PlugHost();
  SetNic("unlocked", "N");
  AddPort("nic1", {.number = 1});
  AddHosts(1);
  SetNic("insert_delay_ms", "4000");
  RulePerPort(1);
  ExpectCarried("tc-bpf", {1, ToPort(0)}, {{2, ToPort(0)}});
  Write(Batch({Insert(RuleOf("arp actions=drop"))}));
  EXPECT_EQ(RefusalOf(Flows().at(0), "hw"), "it is being installed");
  EXPECT_EQ(GetNic("rules_held"), 0);
  ExpectCarried("hw", {1, ToPort(0)}, {{2, ToPort(0)}});
}

TEST_F(HwTierTest, DeletingAPortOfASlowNicStallsNoOtherWrite) {
  PlugHost();
  SetNic("unlocked", "N");
  AddPort("nic1", {.number = 1});
  // It looks like a flow, but the daemon first meets it as it gives the device back.
  Tc("filter add dev nic1 ingress pref 9 handle 0x40001234 protocol all flower skip_sw "
     "dst_mac 02:00:00:00:00:99 action drop");
  SetNic("delete_delay_ms", "4000");
  auto deletion =
      std::async(std::launch::async, [&] { return api().Write(Batch({Delete(PortOf("nic1"))})); });
  Eventually("the port has gone",
             [&] { return Must(api().ListBridges()).bridges(0).ports() == 0; });
  for (int cookie = 1; cookie <= 10; ++cookie)
    Write(Batch({Upsert(RuleOf(absl::StrCat("table=1,cookie=", cookie, " actions=drop")))}));
  EXPECT_EQ(GetNic("rules_held"), 1);
  Must(deletion.get());
  EXPECT_EQ(GetNic("rules_held"), 0);
  SetNic("delete_delay_ms", "0");
}

TEST_F(HwTierTest, BusyFlowStaysThoughTheNicHasNoCounters) {
  AddHosts(2);
  SetNic("basic", "Y");
  SetRules("udp,tp_dst=0 actions=output:2\nidle_timeout=60,udp,tp_dst=1 actions=output:2");
  Offer(ToPort(0));
  Offer(ToPort(1));
  EXPECT_THAT(Flows(), testing::Contains(testing::ResultOf(
                           [](const v1::Flow& flow) { return RefusalOf(flow, "hw"); },
                           HasSubstr("idle_timeout"))));
  KeepBusyPastIdleTimeout(ToPort(0));
}

TEST_F(HwTierTest, BusyFlowStaysThoughItsCountersLag) {
  AddHosts(2);
  SetNic("counter_lag_ms", "2000");
  RulePerPort(1);
  Offer(ToPort(0));
  const uint64_t sent = KeepBusyPastIdleTimeout(ToPort(0));
  Eventually("all are counted", [&] { return CountsByCookie()[0].packets == sent + 1; });
}

TEST_F(HwTierTest, NewRuleGetsNoneOfTheLaggingCountsOfTheOld) {
  AddHosts(2);
  SetRules("cookie=1,priority=1,udp actions=output:2");
  const uint64_t before = ExpectCarried("hw", {1, ToPort(0)}, {{2, ToPort(0)}});
  SetNic("counter_lag_ms", "2000");
  for (int i = 0; i < 10; ++i) host(1).Send(ToPort(0));
  for (int i = 0; i < 10; ++i) host(2).Receive();
  Write(Batch({Insert(RuleOf("cookie=2,priority=2,udp actions=output:2"))}));
  SetNic("counter_lag_ms", "0");
  const uint64_t after = ExpectCarried("hw", {1, ToPort(0)}, {{2, ToPort(0)}});
  std::map<uint64_t, Counts> counts = CountsByCookie();
  EXPECT_GE(counts[1].packets, before);
  EXPECT_EQ(counts[2].packets, after);
}

TEST_F(HwTierTest, FilterRemovedFromOutsideIsNoticedAndPutBack) {
  AddHosts(2);
  RulePerPort(1);
  ExpectCarried("hw", {1, ToPort(0)}, {{2, ToPort(0)}});
  Tc("filter del dev nic1 ingress pref 9");
  Eventually("the flow says why it has left", [&] {
    return absl::StrContains(RefusalOf(Flows().at(0), "hw"), "removed from outside");
  });
  ExpectCarried("hw", {1, ToPort(0)}, {{2, ToPort(0)}});
}

TEST_F(HwTierTest, RefusesWhatNicsWouldAcceptAndGetWrong) {
  AddHosts(3);
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"mod_nw_ttl:1,output:2,mod_nw_ttl:2,output:3", "one set of edits"},
      {"pop_vlan,push_vlan:0x88a8,output:2", "802.1Q"},
      {"host", "host"},
  };
  for (const auto& [actions, words] : cases) {
    SetRules("actions=" + actions);
    Exchange({{1, BuildFrame({.vlans = {{.tci = 5}}})}}, 0);
    EXPECT_THAT(RefusalOf(Flows().at(0), "hw"), HasSubstr(words));
  }
  EXPECT_EQ(GetNic("insert_attempts"), 0);
}

}  // namespace
}  // namespace flowtier
