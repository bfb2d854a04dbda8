// Each kind of output reaches the right place: ports, taps, and the host's own stack.

#include <map>
#include <string>
#include <vector>

#include "tests/lab/ping.h"
#include "tests/lab/tcp.h"
#include "tests/system/forwarding/tap.h"
#include "tests/system/harness/fixture.h"
#include "tests/system/harness/stack_listener.h"

namespace flowtier {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::Pair;

class OutputTest : public PlacementTest {
 protected:
  // XDP can send a frame to only one place.
  std::string TierForSeveralOutputs() const { return tier() == "xdp" ? "user" : tier(); }
};

TEST_P(OutputTest, OnlyInPortSendsAFrameBack) {
  AddHosts(1);
  SetRules("udp actions=mod_dl_dst:02:00:00:00:00:01,in_port\ntcp actions=output:1");
  ExpectCarried(tier(), {1, BuildFrame({})}, {{1, BuildFrame({.eth_dst = HostMac(1)})}});
  const uint64_t sent = ExpectCarried(tier(), {1, BuildFrame({.proto = IPPROTO_TCP})}, {});
  EXPECT_THAT(Drops(), ElementsAre(Pair("ingress_port", sent)));
}

TEST_P(OutputTest, FloodReachesEveryOtherPortAsPortsComeAndGo) {
  AddHosts(3);
  SetRules("actions=flood");
  const Frame frame = BuildFrame({});
  ExpectCarried(TierForSeveralOutputs(), {1, frame}, {{2, frame}, {3, frame}});
  AddHosts(1);
  ExpectCarried(TierForSeveralOutputs(), {1, frame}, {{2, frame}, {3, frame}, {4, frame}});
  Write(Batch({Delete(PortOf(host(2).port())), Delete(PortOf(host(3).port()))}));
  ExpectCarried(tier(), {1, frame}, {{4, frame}});
}

TEST_P(OutputTest, EachOutputGetsTheEditsBeforeIt) {
  AddHosts(3);
  SetRules(
      "udp actions=output:2,mod_nw_dst:10.9.9.9,push_vlan:0x8100,mod_vlan_vid:7,output:3,"
      "pop_vlan,mod_tp_dst:53,dec_ttl,output:2,mod_nw_src:1.1.1.1");
  ExpectCarried(TierForSeveralOutputs(), {1, BuildFrame({})},
                {{2, BuildFrame({})},
                 {3, BuildFrame({.vlans = {{.tci = 7}}, .dst = "10.9.9.9"})},
                 {2, BuildFrame({.dst = "10.9.9.9", .ttl = 63, .dst_port = 53})}});
  if (tier() == "xdp") {
    EXPECT_THAT(RefusalOf(Flows().at(0), "xdp"), Not(IsEmpty()));
  }
}

TEST_P(OutputTest, EachDropIsCountedUnderItsReason) {
  AddHosts(2);
  SetRules(R"(
      udp,tp_dst=1 actions=drop
      udp,tp_dst=2 actions=output:9
      udp,tp_dst=3 actions=dec_ttl,output:2)");
  const auto drop = [&](uint16_t port) {
    return ExpectCarried(tier(), {1, BuildFrame({.ttl = 1, .dst_port = port})}, {});
  };
  const std::map<std::string, uint64_t> sent = {{"rule", drop(1)},
                                                {"no_such_port", drop(2)},
                                                {"ttl_expired", drop(3)},
                                                {"no_match", drop(4)}};
  EXPECT_EQ(Drops(), sent);
}

TEST_P(OutputTest, TapSendsAndReceives) {
  AddHosts(1);
  const Tap tap(switch_ns(), "tap0");
  AddPort("tap0", {.number = 2, .hook = HookOf(2)});
  SetRules("in_port=1 actions=output:2\nin_port=2 actions=output:1");
  const Frame frame = Sized({.vlans = {{.tci = 5}}}, 1518);
  Eventually("the tier carries both directions", [&] {
    const lab::TierPackets before = Packets();
    host(1).Send(frame);
    EXPECT_EQ(Must(tap.Receive()), frame);
    tap.Send(frame);
    EXPECT_EQ(host(1).Receive(), frame);
    return (Packets() - before).In(tier()) == 2;
  });
}

// The XDP program marks the frames that it leaves to the tc program with these tags.
const std::vector<VlanTag> kHandoverTags = {{0x88a8, 0xefff}, {0x88a8, 0xcfff}};

TEST_P(OutputTest, FrameThatLooksHandedOverIsSwitchedLikeAnyOther) {
  AddHosts(2);
  SetRules("dl_vlan=4095 actions=output:2");
  for (const VlanTag& tag : kHandoverTags) {
    for (const Frame& frame : {BuildFrame({.vlans = {tag}}), BuildFrame({.vlans = {tag, tag}})}) {
      ExpectCarried(tier(), {1, frame}, {{2, frame}});
    }
  }
}

INSTANTIATE_PLACEMENTS(OutputTest, testing::ValuesIn(kEveryTier));

class HostActionTest : public PlacementTest {
 protected:
  void ExpectEachDatagramIsDeliveredAndCountedOnce() const {
    const StackListener stack(switch_ns());
    const uint32_t sent = ExpectCarried(tier(), {1, StackListener::Datagram(1, 1)}, {});
    host(1).Send(StackListener::Datagram(1, 2));
    for (uint32_t i = 0; i < sent; ++i) EXPECT_EQ(stack.Receive(), 1);
    EXPECT_EQ(stack.Receive(), 2);
    EXPECT_EQ(CountsByCookie()[0].packets, sent + 1);
    EXPECT_EQ(Packets().Total(), sent + 1);
  }
};

TEST_P(HostActionTest, StackGetsEachPacketOnce) {
  AddHosts(1);
  SetRules("in_port=1 actions=host");
  ExpectEachDatagramIsDeliveredAndCountedOnce();
}

TEST_P(HostActionTest, StackGetsTagsAsTheRulesLeaveThem) {
  AddHosts(1);
  const StackListener stack(switch_ns());
  // Having no device for this VLAN, the stack takes the frame only if it has lost its tag.
  SetRules("dl_vlan=4095,udp actions=pop_vlan,host");
  for (const VlanTag& tag : kHandoverTags) {
    const uint64_t sent =
        ExpectCarried(tier(), {1, StackListener::Datagram(1, tag.tci, {tag})}, {});
    for (uint64_t i = 0; i < sent; ++i) EXPECT_EQ(stack.Receive(), tag.tci);
  }

  SetRules("actions=host");
  for (const VlanTag& tag : kHandoverTags) {
    ExpectCarried(tier(), {1, StackListener::Datagram(1, 1, {tag})}, {});
  }
  host(1).Send(StackListener::Datagram(1, 2));
  EXPECT_EQ(stack.Receive(), 2);
}

TEST_P(HostActionTest, SwitchKeepsAnsweringOnItsAddress) {
  const std::string& device = PlugHost({.ip = true}).port();
  Must(switch_ns().SetSysctl("ipv6/conf/" + device + "/disable_ipv6", "0"));
  Ip(switch_ns(),
     {"address add 10.0.0.100/24 dev " + device, "address add fd00::100/64 nodad dev " + device});
  SetRules("in_port=1 actions=host");
  AddPort(device, {.number = 1, .hook = HookOf(1)});
  for (const char* address : {"10.0.0.100", "fd00::100"}) {
    Must(lab::Ping(host(1).ns(), address));
    AwaitPlacement();
    Must(lab::TransferTcp(host(1).ns(), switch_ns(), address, Scaled(2 << 20, 200 << 10)));
  }
  EXPECT_GT(Packets().In(tier()), 0);
}

INSTANTIATE_PLACEMENTS(HostActionTest, testing::ValuesIn(kEveryTier));

// Generic XDP also sees what the tc hook and the workers hand to the stack.
using GenericModeTest = HostActionTest;

TEST_P(GenericModeTest, StackGetsEachPacketOnce) {
  Ip(switch_ns(), {"link add mv0 link " + PlugHost().port() + " type macvlan mode passthru",
                   "link set dev mv0 addrgenmode none"});
  ASSERT_EQ(AddPort("mv0", {.number = 1, .hook = v1::HOOK_XDP}).mode(), "generic");
  SetRules("in_port=1 actions=host");
  ExpectEachDatagramIsDeliveredAndCountedOnce();
}

INSTANTIATE_PLACEMENTS(GenericModeTest, testing::Values(kUserAtXdp, kXdp, kTcBpf));

}  // namespace
}  // namespace flowtier
