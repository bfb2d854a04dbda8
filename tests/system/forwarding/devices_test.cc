// The habits of devices that break a switch built on XDP, and what flowtier does about each.

#include <optional>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "tests/system/forwarding/tap.h"
#include "tests/system/harness/fixture.h"
#include "tests/system/harness/stack_listener.h"

namespace flowtier {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Pair;

constexpr const char* kOneToTwo = "in_port=1 actions=output:2";

std::string LinkOf(const lab::Namespace& ns, const std::string& device) {
  return Must(ns.Output({"ip", "-details", "link", "show", "dev", device}));
}

using DeviceTest = StartedTest<kXdpHooks>;

TEST_F(DeviceTest, SenderWithChecksumOffloadGetsTheTcHookOrAWarning) {
  const std::string& device = PlugHost({.offloads = lab::Offloads::kDefault}).port();
  const v1::PortStatus automatic = AddPort(device, {});
  EXPECT_EQ(automatic.hook(), v1::HOOK_TC);
  EXPECT_THAT(automatic.warnings(), IsEmpty());

  const v1::WriteResponse changed = Write(Batch({Upsert(PortOf(device, {.hook = v1::HOOK_XDP}))}));
  EXPECT_EQ(changed.ports().at(0).status().hook(), v1::HOOK_XDP);
  EXPECT_THAT(changed.ports().at(0).status().warnings(),
              Contains(AllOf(HasSubstr("checksum"), HasSubstr("ethtool -K"))));

  EXPECT_THAT(AddPort(PlugHost().port(), {.hook = v1::HOOK_XDP}).warnings(), IsEmpty());
}

TEST_F(DeviceTest, TcTierIsAvailableJustIfTheKernelHasFlower) {
  const lab::Namespace scratch = Must(lab::Namespace::Create());
  const bool has_flower =
      Must(scratch.Run(
               {"sh", "-c", "tc qdisc add dev lo clsact && tc filter add dev lo ingress flower"}))
          .exit_status == 0;
  const v1::TierStatus tc = Must(api().GetStatus()).tiers(3);
  EXPECT_EQ(tc.available(), has_flower);
  EXPECT_EQ(absl::StrContains(tc.reason(), "CONFIG_NET_CLS_FLOWER"), !has_flower) << tc.reason();
}

TEST_F(DeviceTest, VethWhosePeerHasNoGroIsReachedFromAnotherTier) {
  AddHosts(1);
  AddHosts(1, {.offloads = lab::Offloads::kDefault});
  EXPECT_THAT(StatusOf(host(1).port()).no_xdp_egress_reason(), IsEmpty());
  EXPECT_THAT(StatusOf(host(2).port()).no_xdp_egress_reason(), HasSubstr("GRO"));
  SetRules(kOneToTwo);
  const Frame frame = BuildFrame({});
  ExpectCarried("tc-bpf", {1, frame}, {{2, frame}});
  EXPECT_THAT(RefusalOf(Flows().at(0), "xdp"), HasSubstr("GRO"));
}

TEST_F(DeviceTest, RedirectIntoAFullRingIsACountedDrop) {
  constexpr int kRing = 16;
  AddHosts(1);
  const Tap tap(switch_ns(), "tap0", kRing);
  AddPort("tap0", {.number = 2, .hook = v1::HOOK_XDP});
  SetRules(kOneToTwo);
  const PortFrame input = {1, BuildFrame({})};
  Eventually("xdp carries the flow", [&] {
    Exchange({input}, 0);
    Must(tap.Receive());
    return Packets().In("xdp") > 0;
  });

  Exchange(std::vector(3 * kRing, input), 0);
  Eventually("the drops are counted", [&] { return Drops()["send_failed"] >= 2 * kRing; });
  for (int i = 0; i < kRing; ++i) Must(tap.Receive());
  EXPECT_THAT(Drops(), ElementsAre(Pair("send_failed", 2 * kRing)));
}

TEST_F(DeviceTest, WhatAVethFailsToSendIsCountedOnceInEveryTier) {
  AddHosts(3);
  // Its peer refuses what is longer than its own MTU, which the switch does not go by.
  Ip(host(2).ns(), {"link set eth0 mtu 1000"});
  const Frame frame = Sized({}, 1400);
  uint64_t sent = 0;
  for (const auto& [tier, actions] : {std::pair("user", "output:2"),
                                      {"tc-bpf", "output:2"},
                                      {"tc-bpf", "output:2,output:9,output:2"}}) {
    SetRules(absl::StrCat("pin=", tier, " actions=", actions));
    sent += ExpectCarried(tier, {1, frame}, {}) * (absl::StrContains(actions, ",") ? 2 : 1);
    Eventually("the drops are counted", [&] { return Drops()["send_failed"] >= sent; });
  }
  EXPECT_THAT(Drops(), ElementsAre(Pair("send_failed", sent)));
}

TEST_F(DeviceTest, PortsInDifferentModesForwardToEachOther) {
  Start(kUserAtXdp);
  AddHosts(1);
  AddHosts(1, {.hook = v1::HOOK_TC});
  Ip(switch_ns(), {"link add mv0 link " + PlugHost().port() + " type macvlan mode passthru",
                   "link set dev mv0 addrgenmode none"});
  EXPECT_EQ(AddPort("mv0", {.number = 3, .hook = v1::HOOK_XDP}).mode(), "generic");
  EXPECT_EQ(StatusOf(host(1).port()).mode(), "driver");
  EXPECT_EQ(StatusOf(host(2).port()).mode(), "punt");

  SetRules("actions=all,in_port");
  const Frame frame = BuildFrame({.eth_dst = "02:00:00:00:00:99"});
  for (const int port : {1, 2, 3}) {
    ExpectCarried("user", {port, frame}, {{1, frame}, {2, frame}, {3, frame}});
  }
}

TEST_F(DeviceTest, RuleWritesNeverReattachTheProgram) {
  AddHosts(2);
  const std::string before = LinkOf(switch_ns(), host(1).port());
  ASSERT_THAT(before, ContainsRegex("prog/xdp id [0-9]+"));
  const Frame frame = BuildFrame({});
  SetRules(kOneToTwo);
  ExpectCarried("xdp", {1, frame}, {{2, frame}});
  SetRules("actions=in_port");
  ExpectCarried("xdp", {1, frame}, {{1, frame}});
  SetRules("");
  EXPECT_EQ(LinkOf(switch_ns(), host(1).port()), before);
}

TEST_F(DeviceTest, MtuBeyondTheLargestIsRefusedByNumber) {
  const std::string& device = PlugHost({.hook = v1::HOOK_TC, .mtu = 16001}).port();
  EXPECT_THAT(api().Write(Batch({Insert(PortOf(device))})).status().message(), HasSubstr("16000"));
}

TEST_F(DeviceTest, ZeroCopyIsRefusedOnADriverWithoutItAndChangesNothing) {
  AddHosts(1);
  const std::string& device = host(1).port();
  const std::string before = LinkOf(switch_ns(), device);
  v1::WriteRequest request =
      Batch({Upsert(PortOf(device, {.hook = v1::HOOK_XDP, .zero_copy = true}))});
  for (const bool validate_only : {true, false}) {
    request.set_validate_only(validate_only);
    const absl::Status status = api().Write(request).status();
    EXPECT_EQ(status.code(), absl::StatusCode::kFailedPrecondition);
    EXPECT_THAT(status.message(), HasSubstr("cannot have zero-copy"));
  }
  EXPECT_EQ(StatusOf(device).mode(), "driver");
  EXPECT_EQ(LinkOf(switch_ns(), device), before);
}

TEST_F(DeviceTest, JumboFramesStayInTheKernelBehindTheXdpHook) {
  AddHosts(2, {.mtu = 9000});
  SetRules(kOneToTwo);
  const Frame jumbo = Sized({}, 9014);
  ExpectCarried("tc-bpf", {1, jumbo}, {{2, jumbo}});
}

class HookTest : public PlacementTest {
 protected:
  std::string SettingsOf(const std::string& device) const {
    return LinkOf(switch_ns(), device) + Must(switch_ns().Output({"ethtool", "-k", device})) +
           Must(switch_ns().Output({"tc", "qdisc", "show", "dev", device}));
  }
};

TEST_P(HookTest, PortIsUpAndPromiscuousUntilItsSettingsAreRestored) {
  const std::string& device = PlugHost().port();
  Ip(switch_ns(), {"link set dev " + device + " down"});
  const std::string before = SettingsOf(device);

  AddPort(device, {.hook = HookOf(1)});
  const std::string during = SettingsOf(device);
  EXPECT_THAT(during, AllOf(HasSubstr(",UP"), HasSubstr("promiscuity 1")));
  EXPECT_EQ(absl::StrContains(during, "rx-vlan-offload: off"), HookOf(1) == v1::HOOK_XDP);

  Write(Batch({Delete(PortOf(device))}));
  EXPECT_EQ(SettingsOf(device), before);
}

TEST_P(HookTest, TeardownLeavesDevicesAsTheyWereFound) {
  const std::string& device = PlugHost().port();
  const std::string before = SettingsOf(device);
  AddPort(device, {.hook = HookOf(1)});
  SetRules("actions=drop");
  ExpectCarried(tier(), {1, StackListener::Datagram(1, 1)}, {});

  EXPECT_EQ(Must(api().Teardown()).removed(), 2);
  EXPECT_EQ(SettingsOf(device), before);
  EXPECT_THAT(Flows(), IsEmpty());
  const StackListener stack(switch_ns());
  host(1).Send(StackListener::Datagram(1, 2));
  EXPECT_EQ(stack.Receive(), 2);
}

TEST_P(HookTest, PortCanBeAddedAgainTheMomentItIsRemoved) {
  AddHosts(2);
  SetRules(kOneToTwo);
  const v1::Entity port = PortOf(host(1).port(), {.number = 1, .hook = HookOf(1)});
  const Frame frame = BuildFrame({});
  for (int i = 0; i < Scaled(8, 2); ++i) {
    Write(Batch({Delete(port)}));
    Write(Batch({Insert(port)}));
    ExpectCarried(tier(), {1, frame}, {{2, frame}});
  }
}

TEST_P(HookTest, DeviceThatIsDeletedAndMadeAgainIsAPortAgain) {
  AddHosts(1);
  std::optional<Tap> tap(std::in_place, switch_ns(), "tap0");
  AddPort("tap0", {.number = 2, .hook = HookOf(2)});
  SetRules("in_port=2 actions=output:1");

  tap.reset();
  Eventually("the port has no device", [&] { return StatusOf("tap0").ifindex() == 0; });
  tap.emplace(switch_ns(), "tap0");
  Eventually("the port is up", [&] { return StatusOf("tap0").up(); });
  tap->Send(BuildFrame({}));
  EXPECT_EQ(host(1).Receive(), BuildFrame({}));
}

INSTANTIATE_PLACEMENTS(HookTest, testing::Values(kXdp, kTcBpf));

using FrameSizeTest = PlacementTest;

TEST_P(FrameSizeTest, FullFramesKeepTheirTagsAndMatchOnTheOuterOne) {
  AddHosts(2);
  SetRules(R"(
      dl_vlan=0xffff,udp actions=mod_tp_dst:1,output:2
      dl_vlan=5,udp actions=mod_tp_dst:5,output:2
      dl_vlan=0,dl_vlan_pcp=0,udp actions=mod_tp_dst:2,output:2
      dl_vlan=6,udp actions=pop_vlan,output:2)");
  const auto expect = [&](const std::vector<VlanTag>& tags, size_t bytes, uint16_t port) {
    ExpectCarried(tier(), {1, Sized({.vlans = tags}, bytes)},
                  {{2, Sized({.vlans = tags, .dst_port = port}, bytes)}});
  };
  expect({}, 1514, 1);
  expect({{.tci = 5}}, 1518, 5);
  expect({{.tci = 0}}, 1518, 2);
  expect({{.tci = 0xf005}}, 1518, 5);  // With a priority, and drop eligible.
  expect({{.tci = 5}, {.tci = 6}}, 1518, 5);
  expect({{.tpid = 0x88a8, .tci = 5}, {.tci = 6}}, 1514, 5);
  ExpectCarried(tier(), {1, Sized({.vlans = {{.tci = 6}, {.tci = 5}}}, 1518)},
                {{2, Sized({.vlans = {{.tci = 5}}}, 1514)}});
}

TEST_P(FrameSizeTest, JumboFramesPass) {
  AddHosts(2, {.mtu = 9000});
  for (const uint16_t bytes : {1784, 1785, 4100, 9014}) {
    SCOPED_TRACE(bytes);
    SetRules(absl::StrCat("udp actions=mod_tp_dst:", bytes, ",output:2"));
    // XDP leaves a frame of more than one page to the next tier.
    ExpectCarried(tier() == "xdp" && bytes > 4096 ? "user" : tier(), {1, Sized({}, bytes)},
                  {{2, Sized({.dst_port = bytes}, bytes)}});
  }
}

TEST_P(FrameSizeTest, FrameTooBigForItsPortIsACountedDrop) {
  AddHosts(1, {.mtu = 9000});
  AddHosts(1);
  SetRules(kOneToTwo);
  const FrameSpec tagged = {.vlans = {{.tci = 5}}};
  uint64_t too_big = ExpectCarried(tier(), {1, Sized({}, 1515)}, {});
  too_big += ExpectCarried(tier(), {1, Sized(tagged, 1519)}, {});
  ExpectCarried(tier(), {1, Sized(tagged, 1518)}, {{2, Sized(tagged, 1518)}});
  EXPECT_THAT(Drops(), ElementsAre(Pair("too_big", too_big)));
}

INSTANTIATE_PLACEMENTS(FrameSizeTest, testing::ValuesIn(kEveryTier));

using LinkStateTest = PlacementTest;

TEST_P(LinkStateTest, OutputToAPortThatIsDownIsACountedDropUntilItIsUp) {
  AddHosts(2);
  SetRules(kOneToTwo);
  const Frame frame = BuildFrame({});
  ExpectCarried(tier(), {1, frame}, {{2, frame}});

  const auto set = [&](bool up) {
    Ip(switch_ns(), {"link set dev " + host(2).port() + (up ? " up" : " down")});
    Eventually("the daemon has noticed", [&] { return StatusOf(host(2).port()).up() == up; });
  };
  set(false);
  const uint64_t sent = ExpectCarried(tier(), {1, frame}, {});
  EXPECT_THAT(Drops(), ElementsAre(Pair("port_down", sent)));
  set(true);
  ExpectCarried(tier(), {1, frame}, {{2, frame}});
}

INSTANTIATE_PLACEMENTS(LinkStateTest, testing::ValuesIn(kEveryTier));

}  // namespace
}  // namespace flowtier
