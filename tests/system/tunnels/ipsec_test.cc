// Tunnels inside real ESP, which only the guests' kernels have.

#include <string>

#include "absl/strings/str_format.h"
#include "tests/lab/tcp.h"
#include "tests/system/harness/tunnel_fixture.h"

namespace flowtier {
namespace {

class IpsecTest : public TunnelTest {
 protected:
  // Both ends then take the tunnel's packets only encrypted.
  void Protect(const std::string& from, const std::string& to, const lab::Namespace& sender,
               const lab::Namespace& receiver) {
    const std::string ends = absl::StrFormat("src %s dst %s", from, to);
    const std::string state = absl::StrFormat(
        "xfrm state add %s proto esp spi 1 aead rfc4106(gcm(aes)) 0x%040d 128", ends, 7);
    const auto policy = [&](const char* direction) {
      return absl::StrFormat("xfrm policy add %s proto udp dport 4789 dir %s tmpl proto esp", ends,
                             direction);
    };
    Ip(sender, {state, policy("out")});
    Ip(receiver, {state, policy("in")});
  }
};

TEST_P(IpsecTest, FullSizedTcpCrossesEncryptedOverBothVersionsOfIp) {
  SpoilDaemon();
  AddHosts(1, {.ip = true});
  AddUnderlay({.mtu = 1500});
  SetTunnelRules("in_port=1 actions=9\nin_port=9 actions=1");
  for (const bool ipv6 : {false, true}) {
    const std::string network = ipv6 ? "2001:db8::" : "192.0.2.";
    Protect(network + "1", network + "2", switch_ns(), peer().ns());
    Protect(network + "2", network + "1", peer().ns(), switch_ns());
    SetPeersDevice("vxlan", ipv6);
    Write(Batch({Upsert(TunnelOf("t", {.remote = network + "2"}))}));
    EXPECT_EQ(Must(lab::TransferTcp(host(1).ns(), peer().ns(), "10.0.0.2", 100'000)).bytes,
              100'000);
  }
}

INSTANTIATE_PLACEMENTS(IpsecTest, testing::Values(kXdpHooks));

}  // namespace
}  // namespace flowtier
