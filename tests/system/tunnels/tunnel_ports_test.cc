// Tunnel ports as orchestrators set them up.

#include "tests/system/harness/tunnel_fixture.h"

namespace flowtier {
namespace {

using ::testing::HasSubstr;

// As `ovs-ofctl -O OpenFlow13 dump-flows` prints a tunnel bridge of Neutron's layout, with local
// VLAN 1 for network 100, a patch port 1, and a tunnel 9.
constexpr char kTunnelBridge[] = R"(OFPST_FLOW reply (OF1.3) (xid=0x2):
 cookie=0x9d1f, duration=61.2s, table=0, n_packets=9, n_bytes=742, priority=1,in_port=1 actions=goto_table:2
 cookie=0x9d1f, duration=50.1s, table=0, n_packets=4, n_bytes=280, priority=1,in_port=9 actions=goto_table:4
 cookie=0x9d1f, duration=61.2s, table=0, n_packets=0, n_bytes=0, priority=0 actions=drop
 cookie=0x9d1f, duration=61.2s, table=2, n_packets=1, n_bytes=42, priority=1,arp,dl_dst=ff:ff:ff:ff:ff:ff actions=goto_table:21
 cookie=0x9d1f, duration=61.2s, table=2, n_packets=5, n_bytes=434, priority=0,dl_dst=00:00:00:00:00:00/01:00:00:00:00:00 actions=goto_table:20
 cookie=0x9d1f, duration=61.2s, table=2, n_packets=3, n_bytes=266, priority=0,dl_dst=01:00:00:00:00:00/01:00:00:00:00:00 actions=goto_table:22
 cookie=0x9d1f, duration=61.2s, table=3, n_packets=0, n_bytes=0, priority=0 actions=drop
 cookie=0x9d1f, duration=50.3s, table=4, n_packets=4, n_bytes=280, priority=1,tun_id=0x64 actions=push_vlan:0x8100,set_field:4097->vlan_vid,goto_table:10
 cookie=0x9d1f, duration=61.2s, table=4, n_packets=0, n_bytes=0, priority=0 actions=drop
 cookie=0x9d1f, duration=61.2s, table=10, n_packets=4, n_bytes=280, priority=1 actions=learn(table=20,hard_timeout=300,priority=1,cookie=0x9d1f,OXM_OF_VLAN_VID[],NXM_OF_ETH_DST[]=NXM_OF_ETH_SRC[],load:0->NXM_OF_VLAN_TCI[],load:NXM_NX_TUN_ID[]->NXM_NX_TUN_ID[],output:OXM_OF_IN_PORT[]),output:1
 cookie=0x9d1f, duration=61.2s, table=20, n_packets=0, n_bytes=0, priority=0 actions=goto_table:22
 cookie=0x9d1f, duration=49.0s, table=21, n_packets=0, n_bytes=0, priority=1,arp,dl_vlan=1,arp_tpa=10.0.0.7 actions=load:0x2->NXM_OF_ARP_OP[],move:NXM_NX_ARP_SHA[]->NXM_NX_ARP_THA[],move:NXM_OF_ARP_SPA[]->NXM_OF_ARP_TPA[],load:0x20000000007->NXM_NX_ARP_SHA[],load:0xa000007->NXM_OF_ARP_SPA[],move:NXM_OF_ETH_SRC[]->NXM_OF_ETH_DST[],set_field:02:00:00:00:00:07->eth_src,IN_PORT
 cookie=0x9d1f, duration=61.2s, table=21, n_packets=1, n_bytes=42, priority=0 actions=goto_table:22
 cookie=0x9d1f, duration=50.0s, table=22, n_packets=4, n_bytes=308, priority=1,dl_vlan=1 actions=pop_vlan,set_field:0x64->tun_id,output:9,output:10
 cookie=0x9d1f, duration=61.2s, table=22, n_packets=0, n_bytes=0, priority=0 actions=drop
)";

class TunnelPortsTest : public TunnelTest {
 protected:
  std::string Refusal(const v1::Entity& port) const {
    return std::string(api().Write(Batch({Upsert(port)})).status().message());
  }
};

TEST_P(TunnelPortsTest, OpenStacksTunnelBridgeFloodsLearnsAndCarriesTcp) {
  AddHosts(1, {.ip = true});
  SetVlans(1, "tag=1");
  AddUnderlay();
  SetPeersDevice("vxlan", false);
  TunnelOptions tunnel = {.key = std::nullopt, .local = "192.0.2.1", .bridge = "br-tun"};
  Write(Batch({Insert(BridgeOf("br-tun")), Insert(PatchOf("patch-tun", "patch-int", "", 2)),
               Insert(PatchOf("patch-int", "patch-tun", "br-tun", 1)),
               Insert(TunnelOf("vxlan-a", tunnel))}));
  tunnel.remote = "192.0.2.3";
  tunnel.number = 10;
  Write(Batch({Insert(TunnelOf("vxlan-b", tunnel))}));
  Write(ReplaceAll(
      {.rules = "priority=0 actions=NORMAL", .other_bridges = {{"br-tun", kTunnelBridge}}}));

  EXPECT_GT(Transfer("10.0.0.2").Percent("tc-bpf"), 95);
  std::vector<std::string> learned;
  const v1::ListRulesResponse rules = Must(api().ListRules());
  for (const v1::RuleState& state : rules.rules()) {
    if (state.learned()) learned.push_back(TextOf(state.rule()));
  }
  EXPECT_THAT(learned, testing::ElementsAre(testing::AllOf(HasSubstr("dl_dst=02:00:00:00:00:02"),
                                                           HasSubstr("0x64->tun_id,output:9"))));
  EXPECT_GT(StatusOf("vxlan-b").sent_packets() + Drops()["unreachable"], 0);
  EXPECT_LT(StatusOf("vxlan-b").sent_packets(), 20) << "only floods should go there";
}

TEST_P(TunnelPortsTest, BadTunnelsAreRefusedAndChangeNothing) {
  Write(Batch({Insert(TunnelOf("t", {}))}));
  EXPECT_THAT(Refusal(TunnelOf("u", {.number = 1})), HasSubstr("ports t and u have the same"));
  EXPECT_THAT(Refusal(TunnelOf("t", {.remote = "192.0.2.256"})),
              HasSubstr("neither IPv4 nor IPv6"));
  EXPECT_THAT(Refusal(TunnelOf("t", {.remote = "ff02::1"})), HasSubstr("not unicast"));
  EXPECT_THAT(Refusal(TunnelOf("t", {.key = 1 << 24})), HasSubstr("largest is 16777215"));
  EXPECT_THAT(Refusal(TunnelOf("t", {.local = "::1"})), HasSubstr("the other IPv6"));

  Ip(switch_ns(), {"link add other up type vxlan id 1 dstport 4790"});
  v1::Entity busy = TunnelOf("t", {});
  busy.mutable_port()->mutable_tunnel()->set_dst_port(4790);
  EXPECT_THAT(Refusal(busy), HasSubstr("UDP port 4790 is in use"));
  Ip(switch_ns(), {"link delete other"});
  EXPECT_TRUE(StatusOf("t").up());
  EXPECT_EQ(
      std::ranges::count(
          Must(switch_ns().Output({"ip", "-oneline", "link", "show", "type", "vxlan"})), '\n'),
      1);
}

TEST_P(TunnelPortsTest, DeviceThatSomebodyDeletesIsMadeAgain) {
  AddHosts(1, {.ip = true});
  AddUnderlay();
  SetPeersDevice("vxlan", false);
  Write(Batch({Insert(TunnelOf("t", {}))}));
  SetRules("in_port=1 actions=9\nin_port=9 actions=1");
  Transfer("10.0.0.2");
  const uint32_t ifindex = StatusOf("t").ifindex();
  const std::string line =
      Must(switch_ns().Output({"ip", "-brief", "link", "show", "type", "vxlan"}));
  Ip(switch_ns(), {"link delete " + line.substr(0, line.find(' '))});
  Eventually("it has a new device", [&] { return StatusOf("t").ifindex() > ifindex; });
  EXPECT_GT(Transfer("10.0.0.2").Percent("tc-bpf"), 95);
}

INSTANTIATE_PLACEMENTS(TunnelPortsTest, testing::Values(kTcBpf));

}  // namespace
}  // namespace flowtier
