// Placement in `tc` and on the simulated NIC, and each reason that those tiers give.

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/time/clock.h"
#include "tests/system/harness/hw_fixture.h"
#include "tests/system/harness/load.h"

namespace flowtier {
namespace {

using ::testing::HasSubstr;

class HwPlacementTest : public HwTest {
 protected:
  std::string WhyNot(const std::string& packet) const {
    return RefusalOf(Explain(packet).flow(), "hw");
  }
};

TEST_F(HwPlacementTest, SlowNicsBacklogIsExplained) {
  AddHosts(2);
  RulePerPort(40);
  SetNic("insert_delay_ms", "500");
  for (uint16_t port = 0; port < 4; ++port) Offer(ToPort(port));  // Its speed is measured.
  std::vector<PortFrame> inputs;
  for (uint16_t port = 4; port < 40; ++port) inputs.push_back({1, ToPort(port)});
  Exchange(inputs, inputs.size());
  Eventually("a flow is waiting for its turn", [&] {
    return std::ranges::any_of(Flows(), [](const v1::Flow& flow) {
      return absl::StrContains(RefusalOf(flow, "hw"), "flows still to add, at ");
    });
  });
  SetNic("insert_delay_ms", "0");
}

TEST_F(HwPlacementTest, LaggingCounterDoesNotCostABusyFlowItsPlace) {
  AddHosts(2);
  SetNic("rules", "1");
  SetNic("counter_lag_ms", "2000");
  RulePerPort(2);
  Offer(ToPort(0));
  const uint64_t start = Must(api().GetStatus()).placement_rounds();
  Offer(ToPort(1));
  EXPECT_THAT(WhyNot("in_port=1,udp,tp_dst=1"), HasSubstr("have yet to be measured"));
  const Load load(host(1), {ToPort(0), ToPort(0), ToPort(0), ToPort(1)});
  Eventually("many reports have been late", [&] {
    absl::SleepFor(absl::Milliseconds(300));
    return Must(api().GetStatus()).placement_rounds() > start + 16;
  });
  EXPECT_EQ(TierOf(Explain("in_port=1,udp,tp_dst=0").flow()), "hw");
  EXPECT_EQ(GetNic("insert_attempts"), 2) << "one for each flow";
}

TEST_F(HwPlacementTest, RulesGoToTheNicAheadOfTraffic) {
  Start(Ahead(kHwAndBpf));
  AddHosts(2);
  SetRules("in_port=1 actions=output:2");
  AwaitPlacement();
  const std::vector<PortFrame> inputs = {{1, BuildFrame({})},
                                         {1, BuildFrame({.src = "fd00::1", .dst = "fd00::2"})},
                                         {1, BuildFrame({.arp = 1})}};
  EXPECT_EQ(Exchange(inputs, 3).size(), 3);
  EXPECT_EQ(GetNic("frames_handled"), 3);
}

TEST_F(HwPlacementTest, OnlyAWriteThatContradictsAnEvictedFlowWaitsForItsDeletion) {
  AddHosts(2);
  SetNic("rules", "1");
  RulePerPort(2);
  Offer(ToPort(0));
  Offer(ToPort(1));
  SetNic("delete_delay_ms", "4000");
  const Load load(host(1), {ToPort(1)});
  Eventually("the cold flow is evicted", [&] { return !WhyNot("in_port=1,udp,tp_dst=0").empty(); });
  Write(Batch({Insert(RuleOf("arp actions=drop"))}));
  EXPECT_THAT(GetNic("rules_held"), 1);
  EXPECT_EQ(GetNic("insert_attempts"), 2) << "the write waited for the swap";

  Write(Batch({DeleteRules("udp,tp_dst=0")}));
  SetNic("delete_delay_ms", "0");
  host(1).Send(ToPort(0));
  Eventually("the old filter did not take it", [&] { return Drops()["no_match"] == 1; });
}

TEST_F(HwPlacementTest, PinnedFlowThatFindsNoRoomSaysWhyItIsInNoFasterTier) {
  Start(kHwAndBpf, {"--bpf-flows=1"});
  AddHosts(2);
  SetRules("pin=tc-bpf,udp actions=output:2\npin=tc-bpf,tcp actions=output:2");
  Offer(BuildFrame({}));
  const Load load(host(1), {BuildFrame({.proto = IPPROTO_TCP})});
  Eventually("the busier one has displaced it",
             [&] { return absl::StrContains(WhyNot("in_port=1,udp"), "where it waits for room"); });
}

TEST_F(HwPlacementTest, FlowWithoutCountersIsCheckedInSoftwareEachMinuteAndComesBack) {
  AddHosts(2);
  SetNic("basic", "Y");
  RulePerPort(1);
  Offer(ToPort(0));
  EXPECT_TRUE(os::WaitFor(
      [&] {
        absl::SleepFor(absl::Seconds(1));
        return absl::StrContains(WhyNot("in_port=1,udp,tp_dst=0"), "software is checking");
      },
      absl::Minutes(2)));
  Eventually("it is back", [&] {
    host(1).Send(ToPort(0));
    host(2).Receive();
    return TierStatus("hw").flows() == 1;
  });
}

class FlowerReasonTest : public SwitchTest {
 protected:
  // Makes the frame's flow, which must be refused with these words.
  void ExpectReason(const std::string& tier, const std::string& rules, const FrameSpec& spec,
                    const std::string& words, int port = 1) {
    SetRules("");  // So that no earlier flow outlives the change.
    SetRules(rules);
    const Frame frame = BuildFrame(spec);
    Exchange({{port, frame}}, 0);
    AwaitPlacement();
    const v1::ExplainResponse reply = Must(api().Explain(ExplainFrame(port, frame)));
    EXPECT_TRUE(reply.cached()) << words;
    EXPECT_THAT(RefusalOf(reply.flow(), tier), HasSubstr(words));
  }
};

TEST_F(FlowerReasonTest, OfTc) {
  Start(kTc);
  if (IsSkipped()) return;
  AddHosts(3);
  ExpectReason("tc", "arp,arp_op=3 actions=output:2", {.arp = 3}, "only ARP requests");
  ExpectReason("tc", "tcp,tcp_flags=-psh actions=output:2",
               {.vlans = {{}, {}}, .proto = IPPROTO_TCP}, "GSO buffer");
  ExpectReason("tc", "ipv6,ip_frag=yes actions=output:2",
               {.src = "fd00::1", .dst = "fd00::2", .fragment = Fragment::kLater},
               "past IPv6 extension");
  ExpectReason("tc", "udp,ip_frag=yes actions=mod_nw_src:1.1.1.1,output:2",
               {.fragment = Fragment::kFirst}, "csum cannot mend");
  Ip(switch_ns(), {"link set " + host(2).port() + " down"});
  Eventually("it is down", [&] { return !StatusOf(host(2).port()).up(); });
  ExpectReason("tc", "actions=output:2", {}, "is down");
  Tc("filter add dev " + host(3).port() +
     " ingress chain 247 pref 1 protocol ip u32 match ip src 9.9.9.9");
  ExpectReason("tc", "actions=drop", {}, "cannot add its filter", 3);
}

TEST_F(FlowerReasonTest, OfHw) {
  Start({"Hw", {"hw"}, {v1::HOOK_TC}, 3, true});
  if (IsSkipped()) return;
  AddHosts(4);
  ExpectReason("hw", "actions=output:1", {}, "does not offer hw-tc-offload", 4);
  ExpectReason("hw", "actions=output:4", {}, "not on one embedded switch");
  ExpectReason("hw", "icmp actions=set_field:1->icmp_code,output:2", {.proto = IPPROTO_ICMP},
               "no transport header");
  ExpectReason("hw", "ip,ip_frag=yes actions=output:2", {.fragment = Fragment::kLater},
               "make of fragments");
  ExpectReason("hw", "ip,nw_dst=0.0.0.0 actions=output:2", {.dst = "0.0.0.0"}, "address 0.0.0.0");
  Ip(switch_ns(), {"link set nic3 mtu 1000"});
  Eventually("the MTU is noticed", [&] { return StatusOf("nic3").mtu() == 1000; });
  ExpectReason("hw", "actions=output:3", {}, "MTU is too small");

  const auto claim_ice = [&](const char* kind, const std::string& words) {
    SetNic("ice", kind);
    SetRules("actions=drop");
    Eventually(words, [&] {
      return absl::StrContains(RefusalOf(Explain("in_port=1,ip,dl_vlan=1").flow(), "hw"), words);
    });
  };
  claim_ice("3", "outside switchdev mode");
  claim_ice("2", "come from a VF");
  SetNic("ice", "1");
  Eventually("the ports are uplinks",
             [&] { return Explain("in_port=1,ip").flow().tier() == v1::TIER_HW; });
  ExpectReason("hw", "actions=output:2,in_port", {}, "all outputs but the last");
  ExpectReason("hw", "vlan_tci=0 actions=output:2", {}, "how many VLAN tags");
  ExpectReason("hw", "ip,ip_frag=no actions=output:2", {}, "the fragment bits");
  ExpectReason("hw", "udp actions=output:2", {}, "a protocol without a port");
  ExpectReason("hw", "dl_src=00:00:00:00:00:00/01:00:00:00:00:00 actions=output:2", {},
               "bits are all zero");
}

}  // namespace
}  // namespace flowtier
