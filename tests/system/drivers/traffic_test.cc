// Real hosts' traffic crosses real drivers, on the fast path.

#include <iostream>
#include <string>

#include "absl/strings/str_cat.h"
#include "tests/lab/ping.h"
#include "tests/lab/tcp.h"
#include "tests/system/drivers/fixture.h"
#include "tests/system/harness/tunnel_fixture.h"
#include "tests/system/harness/wires.h"

namespace flowtier {
namespace {

constexpr size_t kEchoHeaders = 20 + 8;

class DriverTrafficTest : public DriverTest {
 protected:
  // Runs `traffic` with little to send, which finds its neighbours and makes its flows, and then in
  // earnest.
  void ExpectCarriedFast(const std::string& what, absl::FunctionRef<void(bool earnest)> traffic) {
    SCOPED_TRACE(what);
    for (int i = 0; i < 2; ++i) {
      traffic(false);
      AwaitPlacement();
    }
    const lab::TierPackets before = Packets();
    traffic(true);
    const lab::TierPackets carried = Packets() - before;
    std::cout << what << ": " << carried.Total() << " packets, " << carried.FormatShares() << "\n";
    EXPECT_GT(carried.Percent(GetParam().tiers.empty() ? "xdp" : tier()), 95);
  }

  void ExpectTcp(const std::string& what, const lab::Namespace& a, const std::string& a_address,
                 const lab::Namespace& b, const std::string& b_address) {
    ExpectCarriedFast(what, [&](bool earnest) {
      Transfer(a, b, b_address, earnest);
      Transfer(b, a, a_address, earnest);
    });
  }

  static void Transfer(const lab::Namespace& from, const lab::Namespace& to,
                       const std::string& address, bool earnest) {
    const uint64_t bytes = earnest ? 1 << 20 : 1;
    EXPECT_EQ(Must(lab::TransferTcp(from, to, address, bytes)).bytes, bytes);
  }

  void PingSizes(size_t mtu, size_t step) const {
    for (size_t bytes = (mtu - kEchoHeaders) % step; bytes + kEchoHeaders <= mtu; bytes += step) {
      SCOPED_TRACE(absl::StrCat("ping -s ", bytes));
      Must(lab::Ping(host(1).ns(), "10.0.0.2", {.payload_bytes = bytes}));
    }
  }

  // Host 1 is on VLAN 5, and host 2 is untagged and then on VLAN 6.
  void CrossVlans() {
    const auto join = [&](int number, int vlan) {
      Ip(host(number).ns(),
         {absl::StrCat("link add tagged link ", host(number).device(), " type vlan id ", vlan),
          "link set tagged addrgenmode none", "link set tagged up",
          absl::StrCat("address add 10.5.0.", number, "/24 dev tagged")});
    };
    join(1, 5);
    Ip(host(2).ns(), {"address add 10.5.0.2/24 dev far2"});
    SetRules(R"(
        in_port=1,dl_vlan=5 actions=pop_vlan,output:2
        in_port=2,vlan_tci=0 actions=push_vlan:0x8100,mod_vlan_vid:5,output:1)");
    ExpectTcp("a VLAN and none", host(1).ns(), "10.5.0.1", host(2).ns(), "10.5.0.2");

    Ip(host(2).ns(), {"address delete 10.5.0.2/24 dev far2"});
    join(2, 6);
    SetRules(R"(
        in_port=1,dl_vlan=5 actions=mod_vlan_vid:6,output:2
        in_port=2,dl_vlan=6 actions=mod_vlan_vid:5,output:1)");
    ExpectTcp("two VLANs", host(1).ns(), "10.5.0.1", host(2).ns(), "10.5.0.2");
    for (const int number : {1, 2}) Ip(host(number).ns(), {"link delete tagged"});
  }

  void ReachTheHost() {
    SetRules("in_port=1 actions=host");
    Ip(switch_ns(), {"address add 10.0.0.100/24 dev eth1"});
    ExpectTcp("the host", host(1).ns(), "10.0.0.1", switch_ns(), "10.0.0.100");
    Ip(switch_ns(), {"address delete 10.0.0.100/24 dev eth1"});
  }

  // Host 2 can answer only the translated address, and host 1 takes only its own.
  void CrossNat() {
    Ip(host(2).ns(), {"neighbour add 10.0.0.77 dev far2 lladdr " + HostMac(1)});
    SetRules(R"(
        arp,in_port=1 actions=output:2
        arp,in_port=2 actions=output:1
        tcp,in_port=1 actions=ct(commit,nat(src=10.0.0.77)),output:2
        tcp,in_port=2,nw_dst=10.0.0.77 actions=ct(nat,table=1)
        table=1,tcp,ct_state=+est actions=output:1)");
    ExpectCarriedFast("NAT", [&](bool earnest) {
      // A connection's packets are in `user` until its flows are placed, so it sends at a pace.
      const uint64_t bytes = earnest ? 4 << 20 : 1;
      EXPECT_EQ(Must(lab::TransferTcp(host(1).ns(), host(2).ns(), "10.0.0.2", bytes,
                                      {.pause = absl::Milliseconds(20)}))
                    .bytes,
                bytes);
    });
  }

  // The second wire becomes the underlay, with Linux's own VXLAN device at its far end.
  void CrossVxlan() {
    SetRules(R"(
        in_port=2 actions=host
        in_port=1 actions=output:9
        in_port=9 actions=output:1)");
    Ip(switch_ns(), {"address add 192.0.2.1/24 dev eth2"});
    Ip(host(2).ns(),
       {"address flush dev far2", "address add 192.0.2.2/24 dev far2",
        "link add tun address " + HostMac(2) +
            " type vxlan id 100 dstport 4789 remote 192.0.2.1 dev far2",
        "link set tun addrgenmode none", "link set tun up", "address add 10.0.0.2/24 dev tun"});
    Ip(host(1).ns(), {"link set far1 mtu 1450"});
    Write(Batch({Insert(TunnelOf("overlay", {}))}));
    AwaitPing();
    ExpectTcp("VXLAN", host(1).ns(), "10.0.0.1", host(2).ns(), "10.0.0.2");
  }
};

// One test, since the wires take long to set up.
TEST_P(DriverTrafficTest, PingTcpVlansHostNatAndVxlanPassOnTheFastPath) {
  Connect({.ip = true});
  AwaitPing();
  ExpectCarriedFast("ping", [&](bool earnest) { PingSizes(1500, earnest ? 1 : 1500); });
  ExpectTcp("TCP", host(1).ns(), "10.0.0.1", host(2).ns(), "10.0.0.2");
  ExpectTcp("TCP over IPv6", host(1).ns(), "fd00::1", host(2).ns(), "fd00::2");
  CrossVlans();
  ReachTheHost();
  CrossNat();
  CrossVxlan();
  ExpectXdpHooks();
}

INSTANTIATE_PLACEMENTS(DriverTrafficTest, testing::Values(kDefaults, kZeroCopy, kZeroCopyInUser));

using JumboFrameTest = DriverTrafficTest;

// igb refuses such an MTU while it has an XDP program, so there it comes first.
TEST_P(JumboFrameTest, FramesOfEverySizePassOnceTheMtuIsRaised) {
  Connect({.ip = true});
  for (const int number : {1, 2}) {
    const std::string& nic = host(number).port();
    const bool igb = WireKinds()[number - 1] == "igb";
    if (igb) Write(Batch({Delete(PortOf(nic))}));
    Ip(switch_ns(), {"link set " + nic + " mtu 9000"});
    Ip(host(number).ns(), {"link set " + host(number).device() + " mtu 9000"});
    if (igb) Write(PortWithHook(number, v1::HOOK_AUTO));
    Eventually("the port has the MTU", [&] { return StatusOf(nic).mtu() == 9000; });
  }
  AwaitPing();
  const lab::TierPackets before = Packets();
  PingSizes(9000, 61);
  // Where XDP receives frames of several buffers it sends them too, so none is overtaken.
  if (StatusOf("eth1").hook() == v1::HOOK_XDP && StatusOf("eth2").hook() == v1::HOOK_XDP) {
    EXPECT_GT((Packets() - before).Percent("xdp"), 95);
  }
  Transfer(host(1).ns(), host(2).ns(), "10.0.0.2", true);
  Transfer(host(2).ns(), host(1).ns(), "10.0.0.1", true);
}

// After Linux 6.12, igb gives XDP such a frame in pieces. The second piece here would pass for a
// frame itself.
TEST_P(JumboFrameTest, PayloadOfAnOversizedFrameIsNeverSwitched) {
  if (WireKinds()[0] != "igb") GTEST_SKIP() << "is about igb";
  AddPort(PlugHost({.mtu = 1600}).port(), {.number = 1});
  AddHosts(1);
  SetRules(kCrossed);
  Ip(host(1).ns(), {"link set far1 mtu 9000"});
  const Frame inner = Sized({}, 100);
  ExpectCarried("xdp", {1, inner}, {{2, inner}});

  Frame oversized = Sized({}, 3072);
  oversized.insert(oversized.end(), inner.begin(), inner.end());
  host(1).Send(oversized);
  host(1).Send(Sized({}, 200));
  EXPECT_EQ(host(2).Receive(), Sized({}, 200));
  Eventually("the drop is counted", [&] { return Drops()["too_big"] > 0; });
  EXPECT_EQ(Drops()["too_big"], 1);

  // With no IP length to give it away, its first piece would follow a cached flow.
  const Frame plain = Sized({.eth_type = 0x88b5}, 100);
  SetRules("in_port=1 actions=drop");
  ExpectCarried("xdp", {1, plain}, {});
  host(1).Send(Sized({.eth_type = 0x88b5}, 4000));
  Eventually("it is too big for its own port", [&] { return Drops()["too_big"] == 2; });
}

INSTANTIATE_PLACEMENTS(JumboFrameTest, testing::Values(kDefaults));

}  // namespace
}  // namespace flowtier
