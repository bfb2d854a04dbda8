// Real hosts exchange ping and TCP through the switch.

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tests/lab/ping.h"
#include "tests/lab/tcp.h"
#include "tests/system/harness/fixture.h"

namespace flowtier {
namespace {

using ::testing::Contains;
using ::testing::Gt;
using ::testing::SizeIs;

constexpr const char* kCrossConnect = R"(
    in_port=1 actions=output:2
    in_port=2 actions=output:1)";
constexpr size_t kFullFrame = 1514;

class IpTrafficTest : public SwitchTest {
 protected:
  // Pings host 2 from host 1, and sends it bulk TCP, over IPv4 and IPv6.
  void PingAndTransfer() const {
    for (const char* address : {"10.0.0.2", "fd00::2"}) {
      Must(lab::Ping(host(1).ns(), address, {.count = 3}));
      Must(lab::Ping(host(1).ns(), address, {.payload_bytes = 4000}));  // In fragments.
      // So that the tiers' shares do not depend on how promptly the controller gets a processor.
      Transfer(address, 1);
      Eventually("the flows have been placed", [&] {
        return std::ranges::all_of(Flows(), [](const v1::Flow& flow) {
          return flow.tier() != v1::TIER_USER || !RefusalOf(flow, "tc-bpf").empty();
        });
      });
      Transfer(address, Scaled(8 << 20, 1 << 20));
    }
  }

  void Transfer(const std::string& address, uint64_t bytes) const {
    EXPECT_EQ(Must(lab::TransferTcp(host(1).ns(), host(2).ns(), address, bytes)).bytes, bytes);
  }

  // The rule with cookie 1 has counted the segments of the TCP buffers that host 2 has received.
  void ExpectWireCounts(uint8_t proto, size_t tunnel_bytes) const {
    Counts wire;
    uint64_t buffers = 0;
    const auto agree = [&] {
      for (const Frame& frame : host(2).Drain()) {
        if (frame[12] != 0x08 || frame[13] != 0 || frame[23] != proto) continue;
        const size_t headers = tunnel_bytes + 14 + 20 + 4 * (frame[tunnel_bytes + 46] >> 4);
        const size_t payload = frame.size() - headers;
        const size_t room = kFullFrame - headers;
        const size_t segments = std::max<size_t>(1, (payload + room - 1) / room);
        wire += {segments, payload + segments * headers};
        ++buffers;
      }
      return CountsByCookie()[1] == wire;
    };
    // The connection's last packets may still be under way.
    EXPECT_TRUE(os::WaitFor(agree))
        << testing::PrintToString(CountsByCookie()[1]) << ", not " << testing::PrintToString(wire);
    EXPECT_GT(wire.packets, buffers);
  }

  // Joins ports 11 and 12 with a veth. Without offloads the kernel segments and checksums on the
  // way, so the receiver finds out whether an edit kept the unfinished checksum right.
  void AddTrunk(bool offloads) {
    Must(lab::AddVeth(switch_ns(), switch_ns(), {.port = "trunk1", .device = "trunk2"}));
    has_trunk_ = true;
    if (!offloads) {
      for (const char* end : {"trunk1", "trunk2"}) {
        Must(switch_ns().Output({"ethtool", "-K", end, "tx", "off", "txvlan", "off"}));
      }
    }
    AddPort("trunk1", {.number = 11});
    AddPort("trunk2", {.number = 12});
  }

  void TearDown() override {
    if (has_trunk_) Must(switch_ns().Ip({"link delete dev trunk1"}));
    SwitchTest::TearDown();
  }

 private:
  bool has_trunk_ = false;
};

TEST_F(IpTrafficTest, XdpCarriesNearlyAllPackets) {
  Start(kXdpHooks);
  AddHosts(2, {.ip = true});
  SetRules(kCrossConnect);
  PingAndTransfer();
  EXPECT_GT(Packets().Percent("xdp"), 95) << Packets().FormatShares();
}

TEST_F(IpTrafficTest, TcBpfCarriesDefaultVethsWithoutSegmenting) {
  Start(kDefaults);
  AddHosts(2, {.ip = true});
  SetRules(kCrossConnect);
  PingAndTransfer();
  EXPECT_GT(Packets().Percent("tc-bpf"), 95) << Packets().FormatShares();
  EXPECT_THAT(host(2).Drain(), Contains(SizeIs(Gt(4 * kFullFrame))));
}

TEST_F(IpTrafficTest, UserAloneCarriesEverythingAtEitherHook) {
  for (const Placement& placement : {kUserAtXdp, kUserAtTc}) {
    SCOPED_TRACE(placement.name);
    Start(placement);
    AddHosts(2, {.ip = true});
    SetRules(kCrossConnect);
    PingAndTransfer();
    EXPECT_EQ(Packets().Percent("user"), 100);
  }
}

TEST_F(IpTrafficTest, PortsWithDifferentHooksForwardToEachOtherInTheKernel) {
  Start(kMixedHooks);
  AddHosts(2, {.ip = true});
  SetRules(kCrossConnect);
  PingAndTransfer();
  Must(lab::TransferTcp(host(2).ns(), host(1).ns(), "10.0.0.1", 1 << 20));
  EXPECT_LT(Packets().Percent("user"), 5) << Packets().FormatShares();
}

TEST_F(IpTrafficTest, RulesCountTheSegmentsOfALargeBuffer) {
  Start(kDefaults);
  AddHosts(2, {.ip = true});
  SetRules(absl::StrCat("cookie=1,priority=40000,in_port=1,tcp actions=output:2", kCrossConnect));
  Transfer("10.0.0.2", Scaled(8 << 20, 2 << 20));
  ExpectWireCounts(IPPROTO_TCP, 0);
}

TEST_F(IpTrafficTest, RulesCountTheSegmentsInsideAHostsOwnTunnel) {
  Start(kDefaults);
  AddHosts(2, {.ip = true});
  SetRules(absl::StrCat("cookie=1,priority=40000,in_port=1,udp actions=output:2", kCrossConnect));
  for (const int number : {1, 2}) {
    // With a fixed neighbour and no IPv6, all that is in the tunnel is the TCP.
    Ip(host(number).ns(),
       {absl::StrCat("link add vx0 address ", HostMac(number),
                     " type vxlan id 1 dstport 4789 dev eth0 remote 10.0.0.", 3 - number),
        "link set vx0 addrgenmode none multicast off",
        absl::StrCat("address add 10.9.0.", number, "/24 dev vx0"), "link set vx0 up",
        absl::StrCat("neighbour add 10.9.0.", 3 - number, " lladdr ", HostMac(3 - number),
                     " dev vx0")});
  }
  Transfer("10.9.0.2", Scaled(8 << 20, 2 << 20));
  ExpectWireCounts(IPPROTO_UDP, 50);
  EXPECT_GT(Packets().Percent("tc-bpf"), 90) << Packets().FormatShares();
}

class TrunkTest : public IpTrafficTest, public testing::WithParamInterface<bool> {
 protected:
  void SetUp() override {
    IpTrafficTest::SetUp();
    if (IsSkipped()) return;
    Start(kDefaults);
    AddHosts(2, {.ip = true});
    AddTrunk(/*offloads=*/GetParam());
  }
};

TEST_P(TrunkTest, TcpCrossesInsideVlanTags) {
  SetRules(R"(
      in_port=1 actions=push_vlan:0x8100,mod_vlan_vid:5,output:11
      in_port=12,dl_vlan=5 actions=pop_vlan,output:2
      in_port=2 actions=push_vlan:0x8100,mod_vlan_vid:6,output:12
      in_port=11,dl_vlan=6 actions=pop_vlan,output:1)");
  PingAndTransfer();
  EXPECT_GT(Packets().Percent("tc-bpf"), 95) << Packets().FormatShares();
}

TEST_P(TrunkTest, TcpSurvivesAddressAndPortTranslationBothWays) {
  // Host 1's ports all have the top bit, which the translation clears. Nothing else gets back.
  Must(host(1).ns().SetSysctl("ipv4/ip_local_port_range", "32768 60999"));
  Ip(host(2).ns(), {"neighbour add 10.0.0.77 dev eth0 lladdr " + HostMac(1),
                    "neighbour add fd00::77 dev eth0 lladdr " + HostMac(1)});
  SetRules(R"(
      in_port=1,tcp actions=mod_nw_src:10.0.0.77,set_field:0/0x8000->tcp_src,dec_ttl,output:11
      in_port=1,tcp6 actions=set_field:fd00::77->ipv6_src,set_field:0/0x8000->tcp_src,output:11
      in_port=2,tcp,nw_dst=10.0.0.77,tp_dst=0/0x8000 actions=mod_nw_dst:10.0.0.1,goto_table:1
      in_port=2,tcp6,ipv6_dst=fd00::77,tp_dst=0/0x8000 actions=set_field:fd00::1->ipv6_dst,goto_table:1
      table=1,tcp actions=set_field:0x8000/0x8000->tcp_dst,output:12
      table=1,tcp6 actions=set_field:0x8000/0x8000->tcp_dst,output:12
      in_port=11 actions=output:1
      in_port=12 actions=output:2
      priority=2,tcp actions=drop
      priority=2,tcp6 actions=drop
      priority=1,in_port=1 actions=output:2
      priority=1,in_port=2 actions=output:1)");
  PingAndTransfer();
  EXPECT_GT(Packets().Percent("tc-bpf"), 95) << Packets().FormatShares();
}

INSTANTIATE_TEST_SUITE_P(, TrunkTest, testing::Bool(), [](const auto& info) {
  return info.param ? "WithOffloads" : "WithoutOffloads";
});

}  // namespace
}  // namespace flowtier
