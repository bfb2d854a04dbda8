// Frames that are cut short or lie about their lengths.

#include <algorithm>
#include <string>
#include <vector>

#include "datapath/packet/packet.h"
#include "tests/system/harness/fixture.h"

namespace flowtier {
namespace {

using ::testing::ElementsAre;
using ::testing::Pair;

// Every frame but a bad fragment leaves by port 2, with a source address that tells how far it was
// understood.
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
  const size_t bad_fragments = std::ranges::count_if(inputs, [](PortFrame input) {
    Packet packet = {input.frame.data(), static_cast<uint32_t>(input.frame.size())};
    FlowKey key;
    return packet.Parse(key) && packet.bad_fragment;
  });
  ASSERT_LT(bad_fragments, inputs.size() / 20);
  std::vector<PortFrame> first;
  for (const Placement& placement : kEveryTier) {
    SCOPED_TRACE(placement.name);
    Start(placement);
    AddHosts(2);
    SetRules(kRules);
    // The damaged frames then meet flows that would take them if they were parsed carelessly.
    Eventually("the tier carries the less damaged half", [&] {
      const lab::TierPackets before = Packets();
      const std::vector<PortFrame> outputs = Exchange(inputs, inputs.size() - bad_fragments);
      if (first.empty()) first = outputs;
      std::vector<PortFrame> odd;
      std::ranges::set_symmetric_difference(outputs, first, std::back_inserter(odd));
      EXPECT_EQ(outputs.size(), inputs.size() - bad_fragments);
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

// The part of a TCP SYN that starts `offset` bytes into its datagram and has `bytes` bytes. Over
// IPv6, `options` destination options headers of 8 bytes come first.
Frame Piece(bool ipv6, uint16_t offset, uint16_t bytes, uint16_t port = 80, int options = 0) {
  FrameSpec spec = {.proto = IPPROTO_TCP, .dst_port = port, .tcp_flags = 2};
  if (ipv6) {
    spec.src = "fd00::1";
    spec.dst = "fd00::2";
    spec.extensions = {IPPROTO_FRAGMENT};
    spec.extensions.resize(1 + options, IPPROTO_DSTOPTS);
  }
  Frame frame = BuildFrame(spec);
  frame.resize(kEthernetHeader + (ipv6 ? 48 : 20) + bytes);
  uint8_t* ip = &frame[kEthernetHeader];
  Store(ip + (ipv6 ? 4 : 2), htons((ipv6 ? 8 : 20) + bytes));
  Store(ip + (ipv6 ? 42 : 6), htons(ipv6 ? offset | 1 : offset / 8 | 0x2000));
  return frame;
}

class FragmentTest : public PlacementTest {
 protected:
  void SetUp() override {
    PlacementTest::SetUp();
    if (IsSkipped()) return;
    AddHosts(2);
    SetRules(
        "tcp,tp_dst=22 actions=drop\ntcp6,tp_dst=22 actions=drop\npriority=0 actions=output:2");
  }
};

TEST_P(FragmentTest, TheFirstMatchesItsPortsAndTheRestPass) {
  for (const bool ipv6 : {false, true}) {
    for (const Frame& allowed : {Piece(ipv6, 0, 24), Piece(ipv6, ipv6 ? 152 : 24, 24, 22)})
      ExpectCarried(tier(), {1, allowed}, {{2, allowed}});
    ExpectCarried(tier(), {1, Piece(ipv6, 0, 24, 22)}, {});
  }
  ExpectCarried(tier(), {1, Piece(true, 0, 32, 22, 1)}, {});
  EXPECT_THAT(Drops(), ElementsAre(testing::Key("rule")));
}

TEST_P(FragmentTest, OneThatHidesOrOverwritesTheHeadersIsACountedDrop) {
  // The bad ones then meet flows that would take them.
  for (const Frame& good : {Piece(false, 0, 24), Piece(false, 24, 24), Piece(true, 0, 24),
                            Piece(true, 152, 24, 80, 1)}) {
    ExpectCarried(tier(), {1, good}, {{2, good}});
  }
  std::vector<PortFrame> bad = {{1, Piece(true, 0, 8, 80, 2)},
                                {1, Piece(true, 0, 16, 80, 2)},
                                {1, Piece(true, 0, 160, 80, 17)},
                                {1, Piece(true, 144, 24, 80, 1)}};
  bad.push_back({1, Piece(true, 8, 24)});
  bad.back().frame[14 + 40] = IPPROTO_UDP;  // The receiver would still take it for TCP's.
  for (const bool ipv6 : {false, true}) {
    for (const uint16_t bytes : {0, 8, 16}) bad.push_back({1, Piece(ipv6, 0, bytes)});
    for (const uint16_t offset : {8, 16}) bad.push_back({1, Piece(ipv6, offset, 24)});
  }
  EXPECT_THAT(Exchange(bad, 0), testing::IsEmpty());
  EXPECT_THAT(Drops(), ElementsAre(Pair("fragment", bad.size())));
}

INSTANTIATE_PLACEMENTS(FragmentTest, testing::ValuesIn(kEveryTier));

}  // namespace
}  // namespace flowtier
