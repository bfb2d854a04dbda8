// What can be checked of the flower tiers without a kernel. tests/system has the rest.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <linux/gen_stats.h>
#include <linux/pkt_cls.h>
#include <linux/rtnetlink.h>
#include <linux/tc_act/tc_pedit.h>

#include "datapath/translate/test_pipeline.h"
#include "offload/flower/encode.h"
#include "offload/flower/fit.h"
#include "offload/flower/nic_table.h"
#include "offload/flower/requests.h"

namespace flowtier {
namespace {

using ::testing::HasSubstr;

class HwFitTest : public testing::Test {
 protected:
  HwFitTest() {
    for (int number = 1; number <= kTestPorts; ++number) {
      ports_[TestPortId(number)] = {
          .up = true, .mtu = 1500, .nic = {.unusable = "", .switch_id = "a", .port_name = "p0"}};
    }
  }

  PortState& Port(int number) { return ports_[TestPortId(number)]; }

  std::string Refusal(const std::vector<std::string>& rules, const FrameSpec& frame = {}) {
    Flow flow = MakeFlow(*MakePipeline(rules), KeyOf(BuildFrame(frame)));
    flow.mask = std::make_shared<FlowKey>(RefineForHw(flow.key, flow.verdict));
    return std::string(FitsHw(flow, ports_).message());
  }

  PortStates ports_;
};

TEST(TcMessageTest, PaddingIsZeroWhateverWasInTheBuffer) {
  alignas(TcMessage) unsigned char memory[sizeof(TcMessage)];
  std::ranges::fill(memory, 0xff);
  asm volatile("" : : "r"(memory) : "memory");
  auto* message = new (memory) TcMessage(RTM_NEWTFILTER, 0, tcmsg{});
  message->Put(1, uint8_t{7});
  message->PutText(2, "gact");
  EXPECT_EQ(message->Bytes().find('\xff'), std::string::npos);
}

TEST_F(HwFitTest, OutputsMustBeOnTheSameSwitchAndTakeEveryFrame) {
  Port(3).nic.switch_id = "b";
  Port(4).mtu = 1400;
  EXPECT_EQ(Refusal({"actions=output:2"}), "");
  EXPECT_THAT(Refusal({"actions=output:3"}), HasSubstr("one embedded switch"));
  EXPECT_THAT(Refusal({"actions=output:4"}), HasSubstr("MTU"));
  EXPECT_THAT(Refusal({"actions=push_vlan:0x88a8,output:2"}, {.vlans = {{}}}), HasSubstr("MTU"));
}

TEST_F(HwFitTest, ThePacketMarkAsksNothingOfAFilter) {
  EXPECT_EQ(Refusal({"actions=set_field:7->pkt_mark,goto_table:1",
                     "table=1,pkt_mark=7 actions=output:2"}),
            "");
}

const FrameSpec kLabelled = {.src = "fd00::1", .dst = "fd00::2", .flow_label = 5};

TEST_F(HwFitTest, AFlowThatDependsOnTheFlowLabelIsRefused) {
  const std::string refusal = "flower cannot match on ipv6_label";
  EXPECT_EQ(Refusal({"ipv6,ipv6_label=5 actions=output:2"}, kLabelled), refusal);
  EXPECT_EQ(Refusal({"ipv6,ipv6_label=6 actions=output:2"}, kLabelled), refusal);
  EXPECT_EQ(Refusal({"ipv6,ipv6_label=5 actions=output:2", "ip,nw_src=10.0.0.1 actions=output:3"}),
            "");

  Flow flow =
      MakeFlow(*MakePipeline({"ipv6,ipv6_label=5 actions=output:2"}), KeyOf(BuildFrame(kLabelled)));
  flow.mask = std::make_shared<FlowKey>(RefineForTc(flow.key, flow.verdict));
  EXPECT_EQ(FitsTc(flow, ports_).message(), refusal);
}

TEST_F(HwFitTest, AFlowLabelThatIsOnlyInASharedMaskIsLeftOutOfTheFilter) {
  Flow flow = MakeFlow(*MakePipeline({"actions=output:2"}), KeyOf(BuildFrame(kLabelled)));
  flow.mask = std::make_shared<FlowKey>(~FlowKey());
  EXPECT_EQ(FitsHw(flow, ports_), absl::OkStatus());
  const auto match = [&] {
    TcMessage message(RTM_NEWTFILTER, 0, tcmsg{});
    PutMatch(flow, ports_, true, message);
    return message.Bytes();
  };
  const std::string with_label = match();
  flow.key.ipv6_label = 0;
  EXPECT_EQ(match(), with_label);

  Port(1).captured = {Spec("ipv6,ipv6_label=6 actions=drop").match};
  EXPECT_THAT(FitsHw(flow, ports_).ToString(), HasSubstr("capture"));
}

TEST_F(HwFitTest, TheFlowLabelIsSetByOnePeditKeyWithoutCsum) {
  const std::string rule = "udp6 actions=set_field:0xa0000/0xf000f->ipv6_label,output:2";
  EXPECT_EQ(Refusal({rule}, kLabelled), "");
  const Flow flow = MakeFlow(*MakePipeline({rule}), KeyOf(BuildFrame(kLabelled)));
  EXPECT_EQ(ClassOf(flow), FT_FLOWER_NETWORK);

  TcMessage message(RTM_NEWTFILTER, 0, tcmsg{});
  PutActions(flow, ports_, 0, message);
  const std::string bytes = message.Bytes();
  const Attributes actions =
      Attributes(reinterpret_cast<const nlmsghdr*>(bytes.data()), sizeof(tcmsg))[TCA_FLOWER_ACT];
  const absl::string_view pedit = actions[1][TCA_ACT_OPTIONS][TCA_PEDIT_PARMS_EX].Bytes();
  ASSERT_EQ(pedit.size(), sizeof(tc_pedit_sel) + sizeof(tc_pedit_key));
  const auto key =
      Load<tc_pedit_key>(reinterpret_cast<const uint8_t*>(pedit.data()) + sizeof(tc_pedit_sel));
  EXPECT_EQ(key.off, 0);
  EXPECT_EQ(ntohl(~key.mask), 0xf000f);
  EXPECT_EQ(ntohl(key.val), 0xa0000);
  EXPECT_STREQ(actions[2][TCA_ACT_KIND].Bytes().data(), "mirred");
}

TEST_F(HwFitTest, FlowsThatACaptureMayWantAreRefused) {
  Port(2).captured = {Spec("udp,nw_dst=10.0.0.9 actions=drop").match};
  EXPECT_EQ(Refusal({"udp,nw_dst=10.0.0.2 actions=output:2"}), "");
  EXPECT_EQ(Refusal({"udp actions=output:3"}), "");
  EXPECT_THAT(Refusal({"udp actions=output:2"}), HasSubstr("capture"));
  EXPECT_THAT(Refusal({"udp,nw_dst=10.0.0.2 actions=mod_nw_dst:10.0.0.9,output:2"}),
              HasSubstr("capture"));

  // Port 2 may be the underlay of a tunnel on the same NIC.
  Port(1).tunnel = {.remote = IpAddress::Ipv4(1), .local = IpAddress::Ipv4(2)};
  EXPECT_THAT(Refusal({"udp actions=output:3"}), HasSubstr("capture"));
  Port(2).nic.switch_id = "b";
  EXPECT_EQ(Refusal({"udp actions=output:3"}), "");
}

TEST_F(HwFitTest, IceGetsOnlyFlowsWhoseEveryNeededBitItHonours) {
  Port(1).nic.driver = "ice";
  EXPECT_EQ(Refusal({"udp,nw_dst=10.0.0.2,tp_dst=2000 actions=output:2"}), "");
  EXPECT_THAT(Refusal({"udp actions=output:2"}), HasSubstr("protocol without a port"));
  EXPECT_THAT(Refusal({"dl_dst=00:00:00:00:00:00/01:00:00:00:00:00 actions=output:2"}),
              HasSubstr("dl_dst"));
  EXPECT_THAT(Refusal({"dl_vlan=0xffff actions=output:2"}), HasSubstr("VLAN"));
  EXPECT_THAT(Refusal({"ip,ip_frag=no actions=output:2"}), HasSubstr("fragment"));
  EXPECT_THAT(Refusal({"actions=output:2,output:3"}), HasSubstr("all outputs but the last"));
  EXPECT_THAT(Refusal({"actions=output:2"}), HasSubstr("malformed fragments"));
  EXPECT_EQ(Refusal({"actions=output:2"}, {.arp = 1}), "");
  EXPECT_EQ(Refusal({"actions=drop"}), "");
  Port(1).nic.port_name = "pf0vf1";
  EXPECT_THAT(Refusal({"actions=drop"}), HasSubstr("VF"));
}

TEST_F(HwFitTest, TunnelsAreKeptFromDriversThatWouldGetThemWrong) {
  Flow flow = MakeFlow(*MakePipeline({"actions=output:2"}), KeyOf(BuildFrame({})));
  Port(2).tunnel = TunnelSpec{};
  const auto sending = [&](const char* remote, bool has_next_hop = true) {
    Encap encap = {.type = TunnelType::kVxlan,
                   .remote = *IpAddress::Parse(remote),
                   .max_frame = 1514,
                   .underlay = TestPortId(3)};
    if (has_next_hop) encap.macs.emplace();
    flow.verdict.steps[0].encap = Boxed(encap);
    flow.mask = std::make_shared<FlowKey>(RefineForHw(flow.key, flow.verdict));
    return std::string(FitsHw(flow, ports_).message());
  };
  EXPECT_EQ(sending("2001:db8::2"), "");
  EXPECT_THAT(sending("192.0.2.2", false), HasSubstr("no known next hop"));
  Port(3).nic.driver = "mlx5_core";
  EXPECT_EQ(sending("192.0.2.2"), "");
  EXPECT_THAT(sending("2001:db8::2"), HasSubstr("UDP checksum"));
  Port(2).nic.driver = "ice";
  EXPECT_THAT(sending("192.0.2.2"), HasSubstr("ice"));

  Port(1).tunnel = {.remote = IpAddress::Ipv4(1), .local = IpAddress::Ipv4(2)};
  Port(1).nic.port_name = "pf0vf1";
  EXPECT_THAT(Refusal({"actions=output:4"}), HasSubstr("uplink"));
}

TEST(NicTableTest, NoRoomIsBlamedOnTheTableOnlyForAShapeThatHasFitted) {
  const absl::Time now = absl::UnixEpoch();
  NicTable table;
  for (int i = 0; i < 2; ++i) {
    table.Offered();
    table.Added("narrow");
  }
  EXPECT_TRUE(absl::IsUnavailable(table.FoundNoRoom("wide", 2, "", now)));
  EXPECT_TRUE(table.HasRoom().ok());
  EXPECT_FALSE(table.WorthOffering("wide").ok());
  table.Age(now + absl::Seconds(30));
  EXPECT_TRUE(table.WorthOffering("wide").ok());
  EXPECT_TRUE(absl::IsUnimplemented(table.FoundNoRoom("wide", 1, "", now))) << "there was room";

  // A shape that merely met a full table gets its chance when there is room.
  EXPECT_TRUE(absl::IsUnavailable(table.FoundNoRoom("other", 2, "", now)));
  EXPECT_TRUE(absl::IsResourceExhausted(table.FoundNoRoom("narrow", 2, "", now)));
  EXPECT_EQ(table.Capacity(), 2);
  table.Withdrawn(true);
  EXPECT_TRUE(table.HasRoom().ok());
  EXPECT_TRUE(table.WorthOffering("other").ok());
}

TEST(RefineTest, AnAddressOfZeroBitsIsMatchedAsFarAsItsFirstOne) {
  const Flow flow =
      MakeFlow(*MakePipeline({"ip,nw_dst=192.168.0.1 actions=drop"}), KeyOf(BuildFrame({})));
  EXPECT_EQ(ntohl(flow.verdict.basis->consulted.ipv4_dst), 0x80000000);
  EXPECT_EQ(ntohl(RefineForHw(flow.key, flow.verdict).ipv4_dst), 0xf8000000);
}

TEST(CounterTest, PacketsBeyond32BitsComeFromTheWideAttribute) {
  constexpr uint64_t kPackets = (uint64_t{5} << 32) + 7;
  TcMessage message(RTM_GETACTION, 0, tcamsg{});
  message.Nest(TCA_ACT_TAB, [&] {
    message.Nest(1, [&] {
      message.Nest(TCA_ACT_STATS, [&] {
        message.Put(TCA_STATS_BASIC, gnet_stats_basic{.bytes = 64 * kPackets, .packets = 7});
        message.Put(TCA_STATS_PKT64, kPackets);
        message.Put(TCA_STATS_BASIC_HW, gnet_stats_basic{});
        message.Put(TCA_STATS_PKT64, uint64_t{1} << 32);
      });
    });
  });
  const std::string reply = message.Bytes();
  EXPECT_EQ(ParseCounter(reinterpret_cast<const nlmsghdr*>(reply.data())),
            (Counts{kPackets, 64 * kPackets}));
}

}  // namespace
}  // namespace flowtier
