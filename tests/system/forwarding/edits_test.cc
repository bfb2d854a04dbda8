// The edits for which Open vSwitch is no reference. The frame builder says what is right.

#include <linux/if_ether.h>

#include <string>

#include "tests/system/harness/fixture.h"
#include "tests/system/harness/wires.h"

namespace flowtier {
namespace {

class EditTest : public PlacementTest {
 protected:
  void ExpectEdit(const std::string& rule, const FrameSpec& before, const FrameSpec& after) {
    SetRules(rule + ",output:2");
    Frame in = BuildFrame(before);
    Frame out = BuildFrame(after);
    // A real wire pads a short frame, and the switch passes the padding on.
    if (!WireKinds().empty() && in.size() < ETH_ZLEN) {
      out.resize(out.size() + ETH_ZLEN - in.size());
      in.resize(ETH_ZLEN);
    }
    ExpectCarried(tier(), {1, in}, {{2, out}});
  }
};

TEST_P(EditTest, LaterFragmentKeepsItsPayload) {
  AddHosts(2);
  ExpectEdit("udp actions=mod_nw_src:10.7.7.7,mod_tp_dst:1", {.fragment = Fragment::kLater},
             {.src = "10.7.7.7", .fragment = Fragment::kLater});
  ExpectEdit("ipv6 actions=set_field:fd00::7->ipv6_src",
             {.src = "fd00::1", .dst = "fd00::2", .fragment = Fragment::kLater},
             {.src = "fd00::7", .dst = "fd00::2", .fragment = Fragment::kLater});
}

TEST_P(EditTest, ChecksumBehindARoutingHeaderFollowsTheSourceButNotTheNextHop) {
  AddHosts(2);
  ExpectEdit("ipv6 actions=set_field:fd00::7->ipv6_src,set_field:fd00::9->ipv6_dst",
             {.src = "fd00::1", .dst = "fd00::2", .extensions = {IPPROTO_ROUTING}},
             {.src = "fd00::7", .dst = "fd00::9", .extensions = {IPPROTO_ROUTING}});
}

// It shares its bits of the key with the IPv4 source, which checksums do cover.
TEST_P(EditTest, FlowLabelLeavesTheTrafficClassAndChecksumsAlone) {
  AddHosts(2);
  ExpectEdit("ipv6 actions=set_field:0xa0000/0xf000f->ipv6_label",
             {.src = "fd00::1", .dst = "fd00::2", .tos = 0xff, .flow_label = 0x12345},
             {.src = "fd00::1", .dst = "fd00::2", .tos = 0xff, .flow_label = 0xa2340});
  ExpectEdit("actions=set_field_if_present:7->ipv6_label", {}, {});
}

TEST_P(EditTest, ProtocolZeroIsEditedLikeAnyOther) {
  AddHosts(2);
  ExpectEdit("ip actions=mod_nw_dst:10.7.7.7,dec_ttl", {.proto = 0},
             {.dst = "10.7.7.7", .ttl = 63, .proto = 0});
}

TEST_P(EditTest, PortRewriteLeavesIcmpAlone) {
  AddHosts(2);
  const FrameSpec echo = {.proto = IPPROTO_ICMP, .src_port = 8, .dst_port = 0};
  ExpectEdit("ip actions=mod_tp_src:3,mod_tp_dst:1", echo, echo);
}

TEST_P(EditTest, ModVlanVidTagsOnlyAnUntaggedFrame) {
  AddHosts(2);
  ExpectEdit("actions=mod_vlan_vid:7", {}, {.vlans = {{.tci = 7}}});
  ExpectEdit("actions=mod_vlan_vid:7", {.vlans = {{.tci = 0x6005}}}, {.vlans = {{.tci = 0x6007}}});
}

INSTANTIATE_PLACEMENTS(EditTest, testing::ValuesIn(kEveryTier));

}  // namespace
}  // namespace flowtier
