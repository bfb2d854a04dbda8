// The tc hook takes outer headers off by itself, unless that would hide something from the host.

#include <netinet/in.h>

#include "absl/strings/str_cat.h"
#include "tests/lab/tcp.h"
#include "tests/system/harness/tunnel_fixture.h"

namespace flowtier {
namespace {

class TcDecapsulationTest : public TunnelTest {
 protected:
  void SetUpTunnel(const HostOptions& host = {}) {
    AddHosts(1, host);
    AddUnderlay({.port_at_tc = true});
    Write(Batch({Insert(TunnelOf("t", {}))}));
    SetTunnelRules("cookie=1,in_port=1 actions=9\ncookie=2,in_port=9 actions=1");
    AwaitByDevice(false);
  }

  static FrameSpec Outer(const Frame& inner) {
    FrameSpec outer = FromPeer(inner, 100);
    outer.udp_checksum = false;
    return outer;
  }

  // The frame must arrive in either case.
  bool ArrivesByDevice(const FrameSpec& outer, const Frame& inner) const {
    const uint32_t before = TunnelDevice().received;
    peer().Send(BuildFrame(outer));
    while (host(1).Receive() != inner) {
    }
    return TunnelDevice().received != before;
  }

  void AwaitByDevice(bool wanted, Caller caller = Caller()) const {
    wanted |= !KernelCanDecapsulate();
    Eventually(
        wanted ? "the device receives" : "the tc hook receives",
        [&] { return ArrivesByDevice(Outer(plain_), plain_) == wanted; }, caller);
  }

  // With no UDP checksum, and with its offloads.
  void AddPeersDevice() {
    Ethtool(peer().ns(), "-K eth0 tx on tso on");
    Must(peer().ns().Ip(
        {"link add tun up type vxlan id 100 dstport 4789 remote 192.0.2.1 noudpcsum",
         "address add 10.0.0.2/24 dev tun", "address add fd00::2/64 dev tun nodad"}));
  }

  const Frame plain_ = BuildFrame({});
};

TEST_P(TcDecapsulationTest, TakesUntaggedIpFromItsFirstPacketOnAndLeavesTheRestToTheDevice) {
  SetUpTunnel();
  const uint64_t counted = CountsByCookie()[2].packets;
  const Frame ipv6 = BuildFrame({.src = "fd00::1", .dst = "fd00::2", .proto = IPPROTO_TCP});
  EXPECT_NE(ArrivesByDevice(Outer(ipv6), ipv6), KernelCanDecapsulate());
  for (const Frame& inner : {BuildFrame({.arp = 1}), BuildFrame({.vlans = {{.tci = 5}}})})
    EXPECT_TRUE(ArrivesByDevice(Outer(inner), inner));
  EXPECT_TRUE(ArrivesByDevice(FromPeer(plain_, 100), plain_)) << "with a checksum";
  FrameSpec congested = Outer(BuildFrame({.tos = 2}));
  congested.tos = 3;
  EXPECT_TRUE(ArrivesByDevice(congested, BuildFrame({.tos = 3})));
  EXPECT_EQ(CountsByCookie()[2].packets, counted + 5);
  EXPECT_THAT(Drops(), testing::IsEmpty());
}

TEST_P(TcDecapsulationTest, WorkersSeeTheOuterHeaders) {
  SetUpTunnel();
  Write(Batch({Upsert(TunnelOf("t", {.remote = "", .key = std::nullopt}))}));
  SetTunnelRules("in_port=9,tun_id=100,tun_src=192.0.2.2,tun_dst=192.0.2.1 actions=1");
  const uint64_t before = Packets().In("user");
  AwaitByDevice(false);
  EXPECT_GT(Packets().In("user"), before);
}

TEST_P(TcDecapsulationTest, StopsWhileTheHostHasAFirewallOrAFilterOnTheUnderlay) {
  SetUpTunnel();
  Must(switch_ns().Output({"nft",
                           "add table ip t; add chain ip t c { type filter hook input priority 0; "
                           "}; add rule ip t c counter"}));
  AwaitByDevice(true);
  Must(switch_ns().Output({"nft", "flush ruleset"}));
  AwaitByDevice(false);
  Tc("qdisc replace dev under clsact");
  Tc("filter add dev under ingress priority 9 u32 match u32 0 0 classid 1:1");
  AwaitByDevice(true);
  Tc("filter delete dev under ingress priority 9");
  AwaitByDevice(false);
}

TEST_P(TcDecapsulationTest, StopsWhileTheReversePathFilterMayRefuseAPacket) {
  SetUpTunnel();
  Write(Batch({Upsert(TunnelOf("t", {.remote = ""}))}));
  AwaitByDevice(false);
  Must(switch_ns().SetSysctl("ipv4/conf/under/rp_filter", "1"));
  AwaitByDevice(true);
}

TEST_P(TcDecapsulationTest, TheUnderlaysRulesComeFirst) {
  SetUpTunnel();
  SetRules(
      "cookie=3,in_port=8,udp actions=drop\npriority=1,in_port=8 actions=host\nin_port=9 "
      "actions=1");
  for (uint64_t sent = 1; sent <= 3; ++sent) {
    peer().Send(BuildFrame(Outer(plain_)));
    Eventually("it is dropped", [&] { return CountsByCookie()[3].packets == sent; });
    AwaitPlacement();
  }
  EXPECT_THAT(host(1).Drain(), testing::IsEmpty());
}

TEST_P(TcDecapsulationTest, BulkTcpCrossesInLargeBuffers) {
  SetUpTunnel({.ip = true});
  AddPeersDevice();
  for (const char* address : {"10.0.0.2", "fd00::2"}) {
    const uint32_t before = TunnelDevice().received;
    EXPECT_GT(Transfer(address).Percent("tc-bpf"), 95);
    EXPECT_EQ(TunnelDevice().received - before < 20, KernelCanDecapsulate());
  }
}

// The kernel lets no program encapsulate a buffer that it still takes for a tunnel's.
TEST_P(TcDecapsulationTest, WhatComesOutIsAnOrdinaryBuffer) {
  SetUpTunnel();
  AddPeersDevice();
  Must(peer().ns().Ip({"neighbour add 10.0.0.1 lladdr 02:00:00:00:00:01 dev tun"}));
  Write(Batch({Insert(TunnelOf("back", {.key = 200, .number = 10}))}));
  SetTunnelRules("cookie=4,in_port=9,udp actions=10");
  Eventually("the tc hook sends it on", [&] {
    const uint64_t counted = CountsByCookie()[4].packets;
    const uint32_t before = TunnelDevice().sent;
    Must(peer().ns().Output({"bash", "-c", "echo >/dev/udp/10.0.0.1/9"}));
    return CountsByCookie()[4].packets > counted && TunnelDevice().sent == before;
  });
}

TEST_P(TcDecapsulationTest, AFloodGoesToTheUnderlayAndNotBackIntoTheTunnel) {
  constexpr int kHosts = 7;
  AddHosts(kHosts);
  AddUnderlay({.port_at_tc = true});
  Write(Batch({Insert(TunnelOf("t", {}))}));
  SetTunnelRules("in_port=9 actions=1,2,3,4,5,6,7,7,8");  // Enough for a flood.
  AwaitByDevice(false);
  AwaitPlacement();
  peer().Drain();
  AwaitByDevice(false);
  EXPECT_EQ(ReceiveAtPeer(), plain_);
  EXPECT_EQ(TunnelDevice().sent, 0);
  EXPECT_THAT(Drops(), testing::IsEmpty());
}

INSTANTIATE_PLACEMENTS(TcDecapsulationTest, testing::Values(kTcBpf));

}  // namespace
}  // namespace flowtier
