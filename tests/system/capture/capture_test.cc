// A capture has each frame that crosses its port exactly once, in whichever tier.

#include "tests/system/capture/capture.h"

#include "absl/time/clock.h"
#include "tests/system/harness/suite_placements.h"
#include "tests/system/harness/tunnel_fixture.h"

namespace flowtier {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::SizeIs;

using CaptureTest = PlacementTest;

TEST_P(CaptureTest, HasEachFrameOnceAsItWasAtThePort) {
  AddHosts(2, {.mtu = 3000});
  SetRules("in_port=1,udp actions=mod_vlan_vid:5,output:2\nin_port=2,udp actions=strip_vlan,1");
  Capture first(api(), host(1).port());
  Capture second(api(), host(2).port(), "dl_vlan=5");
  for (const size_t bytes : {60, 1000, 2500}) {
    const Frame plain = Sized({}, bytes);
    const Frame tagged = Sized({.vlans = {{.tci = 5}}}, bytes + 4);
    uint64_t sent = ExpectCarried(tier(), {1, plain}, {{2, tagged}});
    EXPECT_EQ(first.Take(), std::vector(sent, In(plain)));
    EXPECT_EQ(second.Take(), std::vector(sent, Out(tagged)));
    sent = ExpectCarried(tier(), {2, tagged}, {{1, plain}});
    EXPECT_EQ(first.Take(), std::vector(sent, Out(plain)));
    EXPECT_EQ(second.Take(), std::vector(sent, In(tagged)));
  }
}

TEST_P(CaptureTest, HasWhatIsDroppedOrForTheHostOrMadeForTheVethsPeer) {
  AddHosts(2);
  SetRules(
      "tp_dst=1,udp actions=drop\ntp_dst=2,udp actions=mod_nw_tos:4,host\ntp_dst=3,udp actions=2");
  Capture ingress(api(), host(1).port());
  Capture egress(api(), host(2).port());
  const auto to = [](uint16_t port) {
    return BuildFrame({.eth_dst = HostMac(2), .dst_port = port});
  };
  for (int round = 0; round < 2; ++round) {
    Exchange({{1, to(1)}, {1, to(2)}, {1, to(3)}}, 1);
    AwaitPlacement();
    EXPECT_THAT(ingress.Take(), ElementsAre(In(to(1)), In(to(2)), In(to(3))));
    EXPECT_THAT(egress.Take(), ElementsAre(Out(to(3))));
  }
}

TEST_P(CaptureTest, FiltersAFirstFragmentByItsPorts) {
  AddHosts(2);
  SetRules("actions=output:2");
  Capture capture(api(), host(1).port(), "udp,tp_dst=53");
  const auto to = [](uint16_t port) {
    return BuildFrame({.fragment = Fragment::kFirst, .dst_port = port});
  };
  Exchange({{1, to(53)}, {1, to(54)}}, 2);
  EXPECT_THAT(capture.Take(), ElementsAre(In(to(53))));
}

TEST_P(CaptureTest, FiltersByMatchAndDirectionAndCuts) {
  AddHosts(1);
  SetRules("actions=in_port");
  v1::CaptureRequest cut;
  cut.set_direction(v1::DIRECTION_OUT);
  cut.set_max_length(20);
  Capture web(api(), host(1).port(), "tcp6,ipv6_dst=fd00::/16,tp_dst=80", cut);
  Capture arp(api(), host(1).port(), "arp");

  FrameSpec spec = {.src = "fd00::1", .dst = "fd00::2", .proto = IPPROTO_TCP, .dst_port = 80};
  const Frame wanted = BuildFrame(spec);
  spec.extensions.assign(6, IPPROTO_DSTOPTS);  // Too many for the kernel's parser.
  const Frame exotic = BuildFrame(spec);
  spec.dst_port = 81;
  const absl::Time before = absl::Now();
  for (const Frame& frame : {wanted, BuildFrame({}), exotic, BuildFrame(spec)}) {
    Exchange({{1, frame}}, 1);
  }
  const std::vector<v1::CapturedFrame> frames = web.TakeFrames();
  ASSERT_THAT(frames, SizeIs(2));
  EXPECT_EQ(frames[0].frame(), std::string(wanted.begin(), wanted.begin() + 20));
  EXPECT_EQ(frames[0].length(), wanted.size());
  EXPECT_THAT(frames[1].frame(), SizeIs(20));
  EXPECT_EQ(frames[1].length(), exotic.size());
  EXPECT_GT(absl::FromUnixNanos(frames[0].time_ns()), before - absl::Seconds(1));
  EXPECT_LT(absl::FromUnixNanos(frames[0].time_ns()), absl::Now());
  EXPECT_THAT(arp.Take(), IsEmpty());
}

INSTANTIATE_PLACEMENTS(CaptureTest, testing::ValuesIn(CapturePlacements()));

using TunnelCaptureTest = TunnelTest;

TEST_P(TunnelCaptureTest, HasTheInnerFramesOfItsOwnPortOnly) {
  AddHosts(1);
  AddUnderlay();
  Write(Batch({Insert(TunnelOf("t", {})), Insert(TunnelOf("other", {.key = 200, .number = 10}))}));
  SetTunnelRules("in_port=1 actions=9\nin_port=9 actions=1");
  const Frame inner = BuildFrame({});
  size_t sent = 0;
  const auto out = [&] {
    host(1).Send(inner);
    ReceiveAtPeer();
    ++sent;
  };
  const auto in = [&] {
    peer().Send(BuildFrame(FromPeer(inner, 100)));
    host(1).Receive();
    ++sent;
  };
  UntilCarried(out);

  Capture tunnel(api(), "t");
  Capture other(api(), "other");
  sent = 0;
  UntilCarried(in);
  EXPECT_EQ(tunnel.Take(), std::vector(std::exchange(sent, 0), In(inner)));
  if (tier() == "tc") {
    out();
    EXPECT_THAT(RefusalOf(Explain("in_port=1,udp").flow(), "tc"), testing::HasSubstr("capture"));
  } else {
    UntilCarried(out);
  }
  EXPECT_EQ(tunnel.Take(), std::vector(sent, Out(inner)));
  EXPECT_THAT(other.Take(), IsEmpty());
  if (HookOf(1) != v1::HOOK_XDP) return;

  Capture underlay(api(), kUnderlay, "udp");
  host(1).Send(inner);
  const Frame outer = ReceiveAtPeer();
  EXPECT_THAT(underlay.Take(), ElementsAre(Out(outer)));
}

INSTANTIATE_PLACEMENTS(TunnelCaptureTest, testing::ValuesIn(TunnelPlacements()));

}  // namespace
}  // namespace flowtier
