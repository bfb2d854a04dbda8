// What only Geneve has. It needs a kernel with Geneve devices.

#include "absl/strings/str_format.h"
#include "tests/system/harness/tunnel_fixture.h"

namespace flowtier {
namespace {

using GeneveTest = TunnelTest;

TEST_P(GeneveTest, ControlMessagesAndCriticalOptionsAreNotForwarded) {
  AddHosts(1);
  AddUnderlay();
  Write(Batch({Insert(TunnelOf("t", {.type = "geneve"}))}));
  SetTunnelRules("in_port=9 actions=1");
  const Frame inner = BuildFrame({});
  const auto send_with_option = [&](char flags, char option_type) {
    FrameSpec spec = FromPeer(inner, 100);
    spec.dst_port = 6081;
    spec.payload.replace(0, 4, {1, flags, 0x65, 0x58});
    spec.payload.insert(8, {1, 2, option_type, 0});
    peer().Send(BuildFrame(spec));
  };
  UntilCarried([&] {
    send_with_option(0, 1);
    EXPECT_EQ(host(1).Receive(), inner);
  });
  send_with_option(0x40, '\x81');
  send_with_option('\x80', 1);
  Eventually("both are counted", [&] { return Drops()["bad_tunnel_header"] == 2; });
  EXPECT_THAT(host(1).Drain(), testing::IsEmpty());
}

TEST_P(GeneveTest, FramesAreTheSameBothWaysAndOptionsAreSkipped) {
  AddHosts(1);
  AddUnderlay({.port_at_tc = true});
  Write(Batch({Insert(TunnelOf("t", {.type = "geneve"}))}));
  SetTunnelRules("in_port=9 actions=1\nin_port=1 actions=9");
  const Frame inner = BuildFrame({.proto = IPPROTO_TCP});
  for (const char words : {0, 2, 63}) {
    FrameSpec spec = FromPeer(inner, 100);
    spec.dst_port = 6081;
    spec.payload.replace(0, 4, {words, 0, 0x65, 0x58});
    for (int i = 0; i < words; ++i) spec.payload.insert(8, {1, 2, 3, 0});
    UntilCarried([&] {
      peer().Send(BuildFrame(spec));
      EXPECT_EQ(host(1).Receive(), inner);
    });
  }
  UntilCarried([&] {
    host(1).Send(inner);
    Frame outer;
    while (std::ranges::search(outer, inner).empty()) outer = peer().Receive();
    EXPECT_EQ(Hex({outer.begin() + 36, outer.end()}),
              absl::StrFormat("17c1%04x00000000655800006400%s", 16 + inner.size(), Hex(inner)));
  });
}

TEST_P(GeneveTest, TheBridgesOptionIsMatchedAndSent) {
  AddHosts(2);
  AddUnderlay({.port_at_tc = true});
  v1::Entity bridge = BridgeOf("default");
  bridge.mutable_bridge()->mutable_geneve_option()->set_option_class(0x102);
  bridge.mutable_bridge()->mutable_geneve_option()->set_type(0x80);
  Write(Batch({Upsert(bridge), Insert(TunnelOf("t", {.type = "geneve"}))}));
  SetTunnelRules(
      "in_port=9,tun_metadata0=0x10001 actions=1\nin_port=9,tun_metadata0=0x10002 actions=2\n"
      "in_port=1 actions=set_field:0xabcdef01->tun_metadata0,9");
  const Frame inner = BuildFrame({.proto = IPPROTO_TCP});
  for (const char port : {1, 2}) {
    FrameSpec spec = FromPeer(inner, 100);
    spec.dst_port = 6081;
    spec.payload.replace(0, 4, {3, 0x40, 0x65, 0x58});
    spec.payload.insert(8, {9, 9, 9, 0, 1, 2, '\x80', 1, 0, 1, 0, port});
    const auto receive = [&] {
      peer().Send(BuildFrame(spec));
      EXPECT_EQ(host(port).Receive(), inner);
    };
    UntilCarried(receive);
    spec.udp_checksum = false;
    Eventually("the switch takes the headers off where it can", [&] {
      const uint32_t before = TunnelDevice().received;
      receive();
      return (TunnelDevice().received == before) == (tier() == "xdp" || KernelCanDecapsulate());
    });
  }
  UntilCarried([&] {
    host(1).Send(inner);
    Frame outer;
    while (std::ranges::search(outer, inner).empty()) outer = peer().Receive();
    EXPECT_EQ(Hex({outer.begin() + 36, outer.end()}),
              absl::StrFormat("17c1%04x0000020065580000640001028001abcdef01%s", 24 + inner.size(),
                              Hex(inner)));
  });
}

INSTANTIATE_PLACEMENTS(GeneveTest, testing::Values(kXdp, kTcBpf));

}  // namespace
}  // namespace flowtier
