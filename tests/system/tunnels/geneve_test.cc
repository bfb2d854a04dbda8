// What only Geneve has. It needs a kernel with Geneve devices.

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

INSTANTIATE_PLACEMENTS(GeneveTest, testing::Values(kTcBpf));

}  // namespace
}  // namespace flowtier
