#include "datapath/packet/packet.h"

#include <gtest/gtest.h>

#include "absl/strings/str_cat.h"
#include "datapath/text/rule_text.h"
#include "datapath/translate/test_pipeline.h"

namespace flowtier {
namespace {

testing::AssertionResult Matches(const Frame& frame, const std::string& match) {
  const FlowKey key = KeyOf(frame);
  if (Spec(match + " actions=drop").match.Matches(key)) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "its key is " << FormatMatch({key, ~FlowKey()});
}

Frame Edited(const Frame& frame, const std::string& rule) {
  return RunSteps(Translate(*MakePipeline({rule + ",output:2"}), KeyOf(frame)).verdict, frame)
      .at(0);
}

const FrameSpec kIpv6 = {.src = "fd00::1", .dst = "fd00::2"};

TEST(ParserTest, ReadsEveryLayer) {
  EXPECT_TRUE(
      Matches(BuildFrame({.vlans = {{0x88a8, 0x6005}, {0x8100, 7}},
                          .tos = 0x2b,
                          .ttl = 9,
                          .option_words = 2,
                          .proto = IPPROTO_TCP,
                          .tcp_flags = 0x112}),
              "dl_src=02:00:00:00:00:01,dl_dst=02:00:00:00:00:02,dl_vlan=5,dl_vlan_pcp=3,tcp,"
              "nw_src=10.0.0.1,nw_dst=10.0.0.2,ip_dscp=10,nw_ecn=3,nw_ttl=9,ip_frag=no,"
              "tp_src=1000,tp_dst=2000,tcp_flags=0x112"));
  EXPECT_TRUE(Matches(BuildFrame({.arp = 2}),
                      "arp,arp_op=2,arp_spa=10.0.0.1,arp_tpa=10.0.0.2,"
                      "arp_sha=02:00:00:00:00:01,arp_tha=02:00:00:00:00:02,dl_vlan=0xffff"));
  EXPECT_TRUE(Matches(BuildFrame({.proto = IPPROTO_ICMP, .src_port = 3, .dst_port = 4}),
                      "icmp,icmp_type=3,icmp_code=4"));
}

TEST(ParserTest, LooksPastIpv6ExtensionHeaders) {
  FrameSpec spec = kIpv6;
  spec.tos = 0x2b;
  spec.extensions = {IPPROTO_HOPOPTS, IPPROTO_ROUTING, IPPROTO_FRAGMENT, IPPROTO_AH,
                     IPPROTO_DSTOPTS};
  EXPECT_TRUE(
      Matches(BuildFrame(spec),
              "udp6,ipv6_src=fd00::1,ipv6_dst=fd00::2,ip_dscp=10,nw_ecn=3,ip_frag=no,tp_dst=2000"));
}

TEST(ParserTest, AThirdTagHidesWhatFollows) {
  EXPECT_TRUE(Matches(BuildFrame({.vlans = {{.tci = 1}, {.tci = 2}, {.tci = 3}}}),
                      "dl_vlan=1,dl_type=0x8100"));
}

TEST(ParserTest, OnlyTheFirstFragmentHasPortsAndFlags) {
  EXPECT_TRUE(
      Matches(BuildFrame({.fragment = Fragment::kFirst, .proto = IPPROTO_TCP, .tcp_flags = 2}),
              "tcp,ip_frag=first,tp_src=1000,tp_dst=2000,tcp_flags=syn"));
  const Frame later = BuildFrame({.fragment = Fragment::kLater});
  EXPECT_TRUE(Matches(later, "udp,ip_frag=later"));
  EXPECT_TRUE(Matches(later, "udp,tp_dst=0"));
  FrameSpec ipv6 = kIpv6;
  ipv6.fragment = Fragment::kLater;
  EXPECT_TRUE(Matches(BuildFrame(ipv6), "ipv6,nw_proto=44,ip_frag=later"));
  ipv6.fragment = Fragment::kFirst;
  EXPECT_TRUE(Matches(BuildFrame(ipv6), "udp6,ip_frag=first,tp_src=1000,tp_dst=2000"));
}

TEST(ParserTest, AnLlcFrameHasATypeOnlyThroughSnap) {
  EXPECT_TRUE(
      Matches(BuildFrame({.eth_type = 46, .payload = "\x42\x42\x03 spanning"}), "dl_type=0x05ff"));
  EXPECT_TRUE(Matches(BuildFrame({.eth_type = 46, .payload = {"\xaa\xaa\x03\0\0\0\x80\x9b", 8}}),
                      "dl_type=0x809b"));
}

TEST(ParserTest, AHeaderThatIsCutShortIsAbsent) {
  Frame frame = BuildFrame({.proto = IPPROTO_TCP, .payload = ""});
  frame[14 + 20 + 12] = 0x60;  // A TCP header longer than the packet.
  EXPECT_TRUE(Matches(frame, "tcp,nw_dst=10.0.0.2,tp_dst=0,tcp_flags=0"));
  frame.pop_back();
  EXPECT_TRUE(Matches(frame, "ip,nw_proto=0,nw_dst=0.0.0.0"));
  EXPECT_EQ(Edited(frame, "ip actions=mod_nw_dst:1.2.3.4"), frame);

  frame.resize(13);
  FlowKey key;
  EXPECT_FALSE((Packet{frame.data(), 13}.Parse(key)));
}

TEST(ParserTest, NeverLooksBeyondTheFrame) {
  std::mt19937 random(1);
  for (int i = 0; i < 50000; ++i) {
    Frame frame = BuildFrame(RandomFrameSpec(random));
    frame[12 + random() % (frame.size() - 12)] = random();
    const uint32_t length = random() % 2 == 0 ? frame.size() : random() % frame.size();
    std::array<FlowKey, 2> keys;
    for (const int filler : {0, 1}) {
      Frame buffer(frame.begin(), frame.begin() + length);
      buffer.resize(length + 4096, filler * 0xff);
      Packet packet = {buffer.data(), length};
      packet.Parse(keys[filler]);
      ASSERT_LE(packet.l4 + packet.l4_length, length);
    }
    ASSERT_EQ(keys[0], keys[1]) << Hex(frame) << " cut to " << length;
  }
}

// The builder computes every checksum from scratch.
TEST(EditTest, GivesTheFrameThatWouldHaveBeenBuiltWithTheNewValues) {
  std::mt19937 random(2);
  for (int i = 0; i < 3000; ++i) {
    FrameSpec before = RandomFrameSpec(random);
    before.arp.reset();
    const bool ipv6 = before.src.find(':') != std::string::npos;
    FrameSpec after = before;
    after.eth_src = "02:aa:bb:cc:dd:ee";
    after.src = ipv6 ? "2001:db8:ffff::ff00" : "255.254.0.3";
    after.dst = ipv6 ? "::1" : "0.0.0.1";
    after.tos = 0xfd;
    after.ttl = 200;
    std::string rule = absl::StrCat(" actions=mod_dl_src:", after.eth_src,
                                    ",mod_nw_tos:252,mod_nw_ecn:1,mod_nw_ttl:200",
                                    ",set_field:", after.src, ipv6 ? "->ipv6_src" : "->nw_src",
                                    ",set_field:", after.dst, ipv6 ? "->ipv6_dst" : "->nw_dst");
    if (before.proto != IPPROTO_ICMP && before.proto != IPPROTO_ICMPV6) {
      after.src_port = random();
      after.dst_port = random();
      absl::StrAppend(&rule, ",mod_tp_src:", after.src_port, ",mod_tp_dst:", after.dst_port);
    }
    ASSERT_EQ(Hex(Edited(BuildFrame(before), (ipv6 ? "ipv6" : "ip") + rule)),
              Hex(BuildFrame(after)))
        << rule;
  }
}

// flower's edits come from these places, and the parser and Edit are written by hand.
TEST(EditTest, EachFieldIsReadAndWrittenWhereTheFieldTableSays) {
  using Header = WirePlace::Header;
  std::vector<FrameSpec> specs = {{.arp = 1}};
  for (const int proto :
       std::initializer_list<int>{IPPROTO_TCP, IPPROTO_UDP, IPPROTO_SCTP, IPPROTO_ICMP}) {
    specs.push_back({.proto = static_cast<uint8_t>(proto)});
    specs.push_back(kIpv6);
    specs.back().proto = proto == IPPROTO_ICMP ? IPPROTO_ICMPV6 : proto;
  }
  for (const FieldInfo& field : HeaderFields()) {
    if (field.wire[0].header == Header::kNone) continue;
    SCOPED_TRACE(field.name);
    int checked = 0;
    for (const FrameSpec& spec : specs) {
      Frame frame = BuildFrame(spec);
      Packet packet = {frame.data(), static_cast<uint32_t>(frame.size())};
      FlowKey key;
      ASSERT_TRUE(packet.Parse(key));
      if (!Meets(key, field.prerequisite)) continue;
      const bool second = Meets(key, Prerequisite::kIpv6) && field.wire[1].header == Header::kIpv6;
      const WirePlace place = field.wire[second ? 1 : 0];
      const int start = place.header == Header::kEthernet    ? 0
                        : place.header == Header::kTransport ? packet.l4
                                                             : packet.l3;
      const auto on_the_wire = [&] {
        FieldValue value = 0;
        for (int bit = place.first_bit; bit < place.first_bit + field.bits; ++bit)
          value = value << 1 | (frame[start + bit / 8] >> (7 - bit % 8) & 1);
        return value;
      };
      EXPECT_EQ(field.Get(key), on_the_wire());

      const FieldValue flipped = ~field.Get(key) & field.AllOnes();
      Edit{.value = field.Place(flipped), .mask = field.Mask()}.Apply(packet);
      EXPECT_EQ(on_the_wire(), flipped);
      FlowKey after;
      ASSERT_TRUE((Packet{frame.data(), packet.length}.Parse(after)));
      EXPECT_EQ(after ^ key, field.Mask());
      ++checked;
    }
    EXPECT_GT(checked, 0);
  }
}

TEST(EditTest, RewritesIcmpAndArp) {
  EXPECT_EQ(Edited(BuildFrame({.proto = IPPROTO_ICMP, .src_port = 8, .dst_port = 0}),
                   "icmp actions=set_field:3->icmp_type,set_field:1->icmp_code"),
            BuildFrame({.proto = IPPROTO_ICMP, .src_port = 3, .dst_port = 1}));
  EXPECT_EQ(Edited(BuildFrame({.arp = 1}),
                   "arp actions=set_field:2->arp_op,set_field:10.9.9.9->arp_tpa,"
                   "mod_dl_src:02:00:00:00:00:09,set_field:02:00:00:00:00:09->arp_sha"),
            BuildFrame({.eth_src = "02:00:00:00:00:09", .arp = 2, .dst = "10.9.9.9"}));
}

TEST(EditTest, AUdpChecksumThatComesOutAsZeroIsSentAsAllOnes) {
  const Frame frame = BuildFrame({.dst_port = 0});
  const uint16_t port = frame[40] << 8 | frame[41];  // Adds just what the checksum made up.
  const Frame edited = Edited(frame, absl::StrCat("udp actions=mod_tp_dst:", port));
  EXPECT_EQ(Load<uint16_t>(&edited[40]), 0xffff);
}

TEST(EditTest, PushesPopsAndChangesTags) {
  const Frame one = BuildFrame({.vlans = {{0x8100, 0x2005}}});
  const Frame two = BuildFrame({.vlans = {{0x88a8, 7}, {0x8100, 0x2005}}});
  EXPECT_EQ(Edited(BuildFrame({}), "actions=mod_vlan_vid:5,mod_vlan_pcp:1"), one);
  EXPECT_EQ(Edited(one, "actions=push_vlan:0x88a8,mod_vlan_vid:7"), two);
  EXPECT_EQ(Edited(two, "actions=pop_vlan"), one);
  EXPECT_EQ(Edited(two, "actions=pop_vlan,pop_vlan,pop_vlan"), BuildFrame({}));
  EXPECT_EQ(Edited(two, "actions=mod_vlan_vid:9"),
            BuildFrame({.vlans = {{0x88a8, 9}, {0x8100, 0x2005}}}));
}

}  // namespace
}  // namespace flowtier
