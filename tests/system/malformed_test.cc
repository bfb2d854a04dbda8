// Frames that are cut short or lie about their lengths.

#include <algorithm>
#include <string>
#include <vector>

#include "tests/system/fixture.h"

namespace flowtier {
namespace {

using ::testing::ElementsAre;
using ::testing::Pair;

// Every frame leaves by port 2, with a source address that tells how far it was understood.
constexpr const char* kRules = R"(
    priority=3,tcp,tp_dst=2000 actions=mod_dl_src:02:00:00:00:03:01,mod_tp_dst:1,goto_table:1
    priority=3,udp,tp_dst=2000 actions=mod_dl_src:02:00:00:00:03:02,mod_tp_dst:1,goto_table:1
    priority=3,tcp6,tp_dst=2000 actions=mod_dl_src:02:00:00:00:03:03,mod_tp_dst:1,goto_table:1
    priority=3,udp6,tp_dst=2000 actions=mod_dl_src:02:00:00:00:03:04,mod_tp_dst:1,goto_table:1
    priority=2,ip,nw_dst=10.0.0.2 actions=mod_dl_src:02:00:00:00:02:01,mod_tp_dst:1,goto_table:1
    priority=2,ipv6,ipv6_dst=fd00::2 actions=mod_dl_src:02:00:00:00:02:02,goto_table:1
    priority=2,arp,arp_tpa=10.0.0.2 actions=mod_dl_src:02:00:00:00:02:03,goto_table:1
    priority=1 actions=mod_dl_src:02:00:00:00:01:01,goto_table:1
    table=1,priority=2,ip actions=mod_nw_src:10.7.7.7,mod_nw_ttl:9,output:2
    table=1,priority=2,ipv6 actions=set_field:fd00::7->ipv6_src,mod_nw_ttl:9,output:2
    table=1,priority=1 actions=output:2)";

// The kernel drops a shorter tagged frame before the tc hook.
constexpr size_t kShortestTagged = 20;
constexpr size_t kEthernetHeader = 14;

std::vector<PortFrame> DamagedFrames() {
  const std::vector<FrameSpec> specs = {
      {.option_words = 1, .proto = IPPROTO_TCP, .payload = "ab"},
      {.vlans = {{.tpid = 0x88a8, .tci = 5}, {.tci = 6}}, .payload = "ab"},
      {.src = "fd00::1", .dst = "fd00::2", .proto = IPPROTO_TCP, .payload = "ab"},
      {.src = "fd00::1",
       .dst = "fd00::2",
       .extensions = {IPPROTO_DSTOPTS},
       .fragment = Fragment::kFirst,
       .payload = "ab"},
      {.arp = 1, .payload = ""},
  };
  std::vector<PortFrame> frames;
  for (const FrameSpec& spec : specs) {
    const Frame whole = BuildFrame(spec);
    const size_t shortest = spec.vlans.empty() ? kEthernetHeader : kShortestTagged;
    for (size_t at = shortest; at < whole.size(); at += Scaled(1, 3)) {
      frames.push_back({1, Frame(whole.begin(), whole.begin() + at)});
      for (const uint8_t wrong : {0x00, 0x14, 0x44, 0xff}) {
        frames.push_back({1, whole});
        frames.back().frame[at] = wrong;
      }
    }
  }
  return frames;
}

using MalformedTest = SwitchTest;

TEST_F(MalformedTest, DamagedFramesFareAlikeInEveryTier) {
  const std::vector<PortFrame> inputs = DamagedFrames();
  std::vector<PortFrame> first;
  for (const Placement& placement : kEveryTier) {
    SCOPED_TRACE(placement.name);
    Start(placement);
    AddHosts(2);
    SetRules(kRules);
    // The damaged frames then meet flows that would take them if they were parsed carelessly.
    Eventually("the tier carries the less damaged half", [&] {
      const lab::TierPackets before = Packets();
      const std::vector<PortFrame> outputs = Exchange(inputs, inputs.size());
      if (first.empty()) first = outputs;
      std::vector<PortFrame> odd;
      std::ranges::set_symmetric_difference(outputs, first, std::back_inserter(odd));
      EXPECT_EQ(outputs.size(), inputs.size());
      EXPECT_THAT(odd, testing::IsEmpty());
      return HasFailure() || (Packets() - before).Percent(placement.tiers[0]) > 50;
    });
  }
}

TEST_F(MalformedTest, ImpossibleIpLengthHidesAddressesAndPortsAndIsNotEdited) {
  Start(kXdp);
  AddHosts(2);
  SetRules(kRules);
  const Frame good = BuildFrame({});
  ExpectCarried(
      "xdp", {1, good},
      {{2,
        BuildFrame({.eth_src = "02:00:00:00:03:02", .src = "10.7.7.7", .ttl = 9, .dst_port = 1})}});

  const auto cut = [](Frame frame) {
    frame.pop_back();
    return frame;
  };
  ExpectCarried("user", {1, cut(good)}, {{2, cut(BuildFrame({.eth_src = "02:00:00:00:01:01"}))}});
}

TEST_F(MalformedTest, FrameThatEndsInsideItsTagIsACountedDrop) {
  Start(kXdp);
  AddHosts(2);
  SetRules(kRules);
  Frame frame = BuildFrame({.vlans = {{.tci = 5}}});
  frame.resize(kShortestTagged - 1);
  const uint64_t sent = ExpectCarried("user", {1, frame}, {});
  EXPECT_THAT(Drops(), ElementsAre(Pair("truncated", sent)));
}

}  // namespace
}  // namespace flowtier
