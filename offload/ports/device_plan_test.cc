// The facts here are as each driver's source reports them. No device is involved.

#include "offload/ports/device_plan.h"

#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace flowtier {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

const PortOptions kAuto;
const PortOptions kXdp = {.hook = Hook::kXdp};
const PortOptions kTc = {.hook = Hook::kTc};
const PortOptions kZeroCopy = {.zero_copy = true};

// It has 8 of 16 channels on a machine with 8 CPUs, and is no port yet.
DeviceFacts Nic(const std::string& driver) {
  return {.name = "eth1",
          .driver = driver,
          .channels = {.receive = 8, .send = 8, .most = 16, .combined = true},
          .active = {"rx-vlan-hw-parse"},
          .changeable = {"rx-vlan-hw-parse", "rx-lro", "rx-gro-hw"},
          .xdp = XdpFeatures{.redirect = true, .zero_copy = true},
          .kernel = {7, 3, 8},
          .online_cpus = 8,
          .possible_cpus = 8};
}

DeviceFacts Attached(DeviceFacts facts) {
  facts.xdp_owner = XdpOwner::kSwitch;
  facts.xdp->egress = true;
  return facts;
}

// `auto` falls back with these words, and `xdp` is refused with them.
void ExpectNoXdp(const DeviceFacts& facts, const testing::Matcher<std::string>& reason) {
  const DevicePlan automatic = PlanDevice(facts, kAuto);
  EXPECT_EQ(automatic.hook, Hook::kTc);
  EXPECT_THAT(automatic.refusal, IsEmpty());
  EXPECT_THAT(automatic.notices, ElementsAre(reason));
  const DevicePlan asked = PlanDevice(facts, kXdp);
  EXPECT_EQ(asked.hook, Hook::kTc);
  EXPECT_THAT(asked.refusal, reason);
  EXPECT_THAT(PlanDevice(facts, kTc).notices, IsEmpty());
}

TEST(DevicePlanTest, EveryDriverGetsXdpInCopyModeByDefault) {
  for (const char* driver :
       {"ena", "gve", "hv_netvsc", "i40e", "ice", "igb", "mlx5_core", "virtio_net", "unheard_of"}) {
    SCOPED_TRACE(driver);
    const DevicePlan plan = PlanDevice(Nic(driver), kAuto);
    EXPECT_EQ(plan.hook, Hook::kXdp);
    EXPECT_EQ(plan.sockets, (SocketPlan{.receiving = 8, .sending = 8, .zero_copy = 0}));
    EXPECT_THAT(plan.no_xdp_egress, IsEmpty());
    EXPECT_THAT(plan.notices, IsEmpty());
  }
}

TEST(DevicePlanTest, LinkResetIsForetoldJustWhenTheHookChanges) {
  DeviceFacts igb = Nic("igb");
  EXPECT_THAT(PlanDevice(igb, kAuto).forecasts, ElementsAre(HasSubstr("igb resets the link")));
  EXPECT_THAT(PlanDevice(igb, kTc).forecasts, IsEmpty());
  EXPECT_THAT(PlanDevice(Attached(igb), kXdp).forecasts, IsEmpty());
  EXPECT_THAT(PlanDevice(Attached(igb), kTc).forecasts, ElementsAre(HasSubstr("resets")));
  igb.running = false;
  EXPECT_THAT(PlanDevice(igb, kAuto).forecasts, IsEmpty());
  EXPECT_THAT(PlanDevice(Nic("virtio_net"), kAuto).forecasts, IsEmpty());
  EXPECT_THAT(PlanDevice(Nic("unheard_of"), kAuto).forecasts, ElementsAre(HasSubstr("may reset")));
}

TEST(DevicePlanTest, Mlx5AndI40eAreAnXdpEgressOnlyIfChannelsCoverTheCpus) {
  for (const char* driver : {"mlx5_core", "i40e"}) {
    DeviceFacts facts = Attached(Nic(driver));
    facts.online_cpus = 9;
    const DevicePlan plan = PlanDevice(facts, kAuto);
    EXPECT_EQ(plan.hook, Hook::kXdp);
    EXPECT_THAT(plan.no_xdp_egress, EndsWith("run `ethtool -L eth1 combined 9`"));
    facts.online_cpus = 17;
    EXPECT_THAT(PlanDevice(facts, kAuto).no_xdp_egress,
                AllOf(HasSubstr("17 CPUs"), Not(HasSubstr("ethtool"))));
  }
  DeviceFacts ice = Attached(Nic("ice"));
  ice.online_cpus = 17;
  EXPECT_THAT(PlanDevice(ice, kAuto).no_xdp_egress, IsEmpty());
}

TEST(DevicePlanTest, Mlx5GetsXdpThoughLroHidesIt) {
  DeviceFacts facts = Nic("mlx5_core");
  facts.xdp = XdpFeatures();
  EXPECT_EQ(PlanDevice(facts, kAuto).hook, Hook::kTc);
  for (const char* feature : {"rx-lro", "rx-gro-hw"}) {
    facts.active = {feature};
    EXPECT_EQ(PlanDevice(facts, kAuto).hook, Hook::kXdp);
    EXPECT_TRUE(MustBeOff(feature, Hook::kXdp));
  }
  EXPECT_FALSE(MustBeOff("rx-gro-hw", Hook::kTc));
  EXPECT_FALSE(MustBeOff("rx-gro", Hook::kXdp));
}

TEST(DevicePlanTest, IceHasNoZeroCopyAndNoXdpInSwitchdevMode) {
  DeviceFacts facts = Nic("ice");
  const DevicePlan plan = PlanDevice(facts, kZeroCopy);
  EXPECT_THAT(plan.refusal, HasSubstr("leaks buffers"));
  EXPECT_EQ(plan.sockets.zero_copy, 0);
  facts.switchdev = true;
  ExpectNoXdp(facts, HasSubstr("switchdev"));
}

TEST(DevicePlanTest, EnaAndGveNameEverySettingThatKeepsXdpOff) {
  DeviceFacts ena = Nic("ena");
  ena.mtu = 9001;
  ena.channels.most = 8;
  ExpectNoXdp(ena, EndsWith("run `ip link set eth1 mtu 3498 && ethtool -L eth1 combined 4`"));
  ena.channels = {.combined = true};
  ExpectNoXdp(ena, EndsWith("1 of 1 are in use"));

  DeviceFacts gve = Nic("gve");
  gve.channels = {.receive = 16, .send = 16, .most = 16};
  ExpectNoXdp(gve, EndsWith("run `ethtool -L eth1 rx 8 tx 8`"));
}

TEST(DevicePlanTest, VlanStrippingThatIsFixedOnMeansTheTcHook) {
  DeviceFacts netvsc = Nic("hv_netvsc");
  netvsc.changeable.erase("rx-vlan-hw-parse");
  const DevicePlan plan = PlanDevice(netvsc, kAuto);
  EXPECT_EQ(plan.hook, Hook::kTc);
  EXPECT_THAT(plan.notices, ElementsAre(HasSubstr("stripping VLAN tags")));
  EXPECT_THAT(PlanDevice(netvsc, kXdp).warnings, ElementsAre(HasSubstr("stripping VLAN tags")));
}

TEST(DevicePlanTest, DriversOwnRefusalIsPassedOn) {
  DeviceFacts facts = Nic("gve");
  EXPECT_FALSE(PlanDevice(facts, kXdp).generic_allowed);
  facts.xdp_error = "XDP is not supported when header-data split is enabled";
  ExpectNoXdp(facts, EndsWith(facts.xdp_error));
}

TEST(DevicePlanTest, JumboMtuTakesMultiBufferXdp) {
  DeviceFacts facts = Nic("virtio_net");
  facts.mtu = 9000;
  ExpectNoXdp(facts, EndsWith("run `ip link set eth1 mtu 3482`"));
  facts.xdp->multi_buffer = true;
  EXPECT_EQ(PlanDevice(facts, kAuto).hook, Hook::kXdp);
  EXPECT_EQ(PlanDevice(facts, kAuto).sockets.sending, 0);
  EXPECT_THAT(PlanDevice(facts, kZeroCopy).refusal, EndsWith("mtu 1766`"));
}

TEST(DevicePlanTest, IgbSplitsFramesOnceItAcceptsJumboOnes) {
  DeviceFacts facts = Nic("igb");
  EXPECT_FALSE(PlanDevice(facts, kAuto).splits_frames);
  facts.mtu = 1600;
  EXPECT_TRUE(PlanDevice(facts, kAuto).splits_frames);
  EXPECT_TRUE(PlanDevice(facts, kAuto).xdp_on_each_buffer);
  facts.kernel = {6, 12, 100};
  EXPECT_TRUE(PlanDevice(facts, kAuto).splits_frames);
  EXPECT_FALSE(PlanDevice(facts, kAuto).xdp_on_each_buffer);
}

TEST(DevicePlanTest, VirtioQueuesThatAreAddedForXdpOnlyReceiveAndInCopyMode) {
  DeviceFacts facts = Attached(Nic("virtio_net"));
  facts.channels.receive = facts.channels.send = 16;
  EXPECT_EQ(PlanDevice(facts, kZeroCopy).sockets,
            (SocketPlan{.receiving = 16, .sending = 8, .zero_copy = 8}));
}

TEST(DevicePlanTest, VirtioWithMoreChannelsThanCpusNeedsRoomForXdpsOwn) {
  DeviceFacts facts = Nic("virtio_net");
  facts.channels.most = 8;
  EXPECT_EQ(PlanDevice(facts, kAuto).hook, Hook::kXdp);
  facts.possible_cpus = 6;
  ExpectNoXdp(facts, EndsWith("run `ethtool -L eth1 combined 6`"));
  facts.channels.most = 14;
  EXPECT_EQ(PlanDevice(facts, kAuto).hook, Hook::kXdp);
}

TEST(DevicePlanTest, VirtioTakesNoXdpFramesThatMayLackHeadroom) {
  DeviceFacts facts = Attached(Nic("virtio_net"));
  facts.zero_copy_in_use = true;
  EXPECT_THAT(PlanDevice(facts, kAuto).no_xdp_egress, IsEmpty());
  facts.xdp_metadata = false;
  EXPECT_THAT(PlanDevice(facts, kAuto).no_xdp_egress, HasSubstr("headroom"));
  facts.xdp_metadata = true;
  facts.kernel = {6, 16, 0};
  EXPECT_THAT(PlanDevice(facts, kAuto).no_xdp_egress, HasSubstr("headroom"));
}

TEST(DevicePlanTest, ZeroCopyIsRefusedWithItsReason) {
  DeviceFacts facts = Nic("virtio_net");
  EXPECT_THAT(PlanDevice(facts, kZeroCopy).refusal, IsEmpty());
  EXPECT_THAT(PlanDevice(facts, {.hook = Hook::kTc, .zero_copy = true}).refusal,
              HasSubstr("takes the xdp hook"));
  facts.zero_copy_error = "cannot bind";
  EXPECT_THAT(PlanDevice(facts, kZeroCopy).refusal,
              AllOf(HasSubstr("cannot bind"), HasSubstr("queue_reset=on")));
  facts.xdp->zero_copy = false;
  EXPECT_THAT(PlanDevice(facts, kZeroCopy).refusal, HasSubstr("driver has none"));
  facts.xdp.reset();
  EXPECT_THAT(PlanDevice(facts, kZeroCopy).refusal, HasSubstr("Linux 6.3"));
}

}  // namespace
}  // namespace flowtier
