#include "tests/system/harness/tunnel_fixture.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "tests/lab/tcp.h"

namespace flowtier {

v1::Entity TunnelOf(const std::string& name, const TunnelOptions& options) {
  v1::Entity entity;
  v1::Port& port = *entity.mutable_port();
  port.set_name(name);
  port.set_number(options.number);
  port.set_bridge(options.bridge);
  v1::Port::Tunnel& tunnel = *port.mutable_tunnel();
  tunnel.set_type(options.type == "vxlan" ? v1::Port::Tunnel::TYPE_VXLAN
                  : options.type == "gre" ? v1::Port::Tunnel::TYPE_GRE
                                          : v1::Port::Tunnel::TYPE_GENEVE);
  tunnel.set_remote(options.remote);
  tunnel.set_local(options.local);
  if (options.key) tunnel.set_key(*options.key);
  return entity;
}

void TunnelTest::TearDown() {
  if (peer_ != nullptr) Ip(switch_ns(), {absl::StrCat("link delete ", kUnderlay)});
  PlacementTest::TearDown();
}

// With every checksum finished and nothing merged, the peer sees frames as a wire would have them.
void TunnelTest::AddUnderlay(UnderlayOptions options) {
  peer_ = std::make_unique<Host>(switch_ns(),
                                 lab::VethOptions{.port = kUnderlay,
                                                  .port_mac = kOwnMac,
                                                  .mac = kPeerMac,
                                                  .addresses = {"192.0.2.2/24"},
                                                  .mtu = options.mtu,
                                                  .offloads = lab::Offloads::kForXdpUnmerged});
  Ethtool(switch_ns(), "-K under tx off");
  if (HookOf(1) == v1::HOOK_XDP) AddPort(kUnderlay, {.number = 8, .hook = v1::HOOK_XDP});
  if (options.port_at_tc && tier() == "tc-bpf")
    AddPort(kUnderlay, {.number = 8, .hook = v1::HOOK_TC});
  // An IPv6 address brings multicast reports for a second. They would count as drops while the
  // port is being added, or has no rule.
  SetTunnelRules("");
  Must(peer().ns().Ip({"address add 2001:db8::2/64 dev eth0 nodad"}));
  Ip(switch_ns(),
     {"address add 192.0.2.1/24 dev under", "address add 2001:db8::1/64 dev under nodad"});
}

void TunnelTest::SetTunnelRules(const std::string& rules) const {
  SetRules("priority=65000,in_port=8 actions=host\n" + rules);
}

void TunnelTest::SetPeersDevice(const std::string& type, bool ipv6, int mtu) const {
  const std::string ends = ipv6 ? "remote 2001:db8::1" : "remote 192.0.2.1";
  std::string kind = "geneve id 100 " + ends;
  if (type == "vxlan") kind = "vxlan id 100 dstport 4789 " + ends;
  if (type == "gre") kind = ipv6 ? "ip6gretap encaplimit none local 2001:db8::2" : "gretap";
  if (type == "gre") absl::StrAppend(&kind, " key 100 ", ends);
  if (peer().ns().Ifindex("tun").ok()) Must(peer().ns().Ip({"link delete tun"}));
  Must(peer().ns().Ip({absl::StrCat("link add tun address 02:00:00:00:00:02 type ", kind),
                       absl::StrCat("link set tun mtu ", mtu, " addrgenmode none"),
                       "link set tun up", "address add 10.0.0.2/24 dev tun",
                       "address add fd00::2/64 dev tun nodad"}));
}

lab::TierPackets TunnelTest::Transfer(const std::string& address) const {
  const std::string back = absl::StrContains(address, ':') ? "fd00::1" : "10.0.0.1";
  const auto both_ways = [&](uint64_t bytes) {
    EXPECT_EQ(Must(lab::TransferTcp(host(1).ns(), peer().ns(), address, bytes)).bytes, bytes);
    EXPECT_EQ(Must(lab::TransferTcp(peer().ns(), host(1).ns(), back, bytes)).bytes, bytes);
  };
  // So that the tiers' shares do not depend on how promptly the controller gets a processor.
  for (int i = 0; i < 2; ++i) {
    both_ways(10'000);
    AwaitPlacement();
  }
  UntilCarried([&] { both_ways(1); });  // XDP must wait for news of the peer's MAC address.
  const lab::TierPackets before = Packets();
  both_ways(Scaled(4 << 20, 300'000));
  return Packets() - before;
}

FrameSpec TunnelTest::FromPeer(const Frame& inner, uint32_t key, bool ipv6) {
  std::string payload = {
      8, 0, 0, 0, static_cast<char>(key >> 16), static_cast<char>(key >> 8), static_cast<char>(key),
      0};
  payload.append(inner.begin(), inner.end());
  return {.eth_dst = kOwnMac,
          .eth_src = kPeerMac,
          .src = ipv6 ? "2001:db8::2" : "192.0.2.2",
          .dst = ipv6 ? "2001:db8::1" : "192.0.2.1",
          .dst_port = 4789,
          .payload = payload};
}

Frame TunnelTest::ReceiveAtPeer() const {
  while (true) {
    Frame frame = peer().Receive();
    const bool ipv6 = frame[12] == 0x86;
    if (frame[13] != 6 && frame[ipv6 ? 20 : 23] == IPPROTO_UDP) return frame;
  }
}

lab::DeviceState TunnelTest::TunnelDevice() const {
  const std::string links = Must(switch_ns().Output({"ip", "link", "show"}));
  return Must(lab::ReadDevice(switch_ns(), links.substr(links.find("ftt-"), 15)));
}

bool TunnelTest::KernelCanDecapsulate() const {
  return switch_ns().Output({"grep", "-q", "DECAP_L4_UDP", "/sys/kernel/btf/vmlinux"}).ok();
}

void TunnelTest::UntilCarried(absl::FunctionRef<void()> send) const {
  const auto in_user = [&] { return Packets().In("user"); };
  Eventually(tier() + " carries the flow", [&] {
    const uint64_t before = in_user();
    send();
    return tier() == "user" || in_user() == before;
  });
}

}  // namespace flowtier
