// Tunnel ports talk to Linux's own tunnel devices, and send the same frames from every tier.

#include <netinet/in.h>
#include <sys/socket.h>

#include <csignal>
#include <numeric>
#include <thread>

#include "absl/strings/str_cat.h"
#include "tests/lab/tcp.h"
#include "tests/system/harness/suite_placements.h"
#include "tests/system/harness/tunnel_fixture.h"

namespace flowtier {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;

constexpr char kPatch[] = "cookie=1,in_port=1 actions=9\ncookie=2,in_port=9 actions=1";

class TunnelsTest : public TunnelTest {
 protected:
  void SetUpTunnel(const TunnelOptions& options = {}, const HostOptions& host = {},
                   UnderlayOptions underlay = {}) {
    AddHosts(1, host);
    AddUnderlay(underlay);
    Write(Batch({Insert(TunnelOf("t", options))}));
    SetTunnelRules(kPatch);
  }

  // What the peer should get for `inner`, with the source port and IP id that it did get.
  static Frame Outer(const Frame& inner, uint32_t key, const Frame& got, uint8_t ecn = 0,
                     const char* mac = kPeerMac) {
    const bool ipv6 = got[12] == 0x86;
    FrameSpec spec = FromPeer(inner, key, ipv6);
    std::swap(spec.src, spec.dst);
    spec.eth_src = kOwnMac;
    spec.eth_dst = mac;
    spec.tos = ecn;
    spec.udp_checksum = ipv6;
    spec.src_port = got[ipv6 ? 54 : 34] << 8 | got[ipv6 ? 55 : 35];
    Frame frame = BuildFrame(spec);
    if (ipv6) {
      frame[15] &= 0xf0;  // No flow label.
      frame[16] = frame[17] = 0;
      return frame;
    }
    uint32_t sum = 0;
    std::copy_n(&got[18], 2, &frame[18]);
    frame[24] = frame[25] = 0;
    for (int at = 14; at < 34; at += 2) sum += frame[at] << 8 | frame[at + 1];
    sum = (sum >> 16) + (sum & 0xffff);
    sum = ~(sum + (sum >> 16));
    frame[24] = sum >> 8;
    frame[25] = sum;
    return frame;
  }

  void ExpectSent(const Frame& inner, uint32_t key = 100, uint8_t ecn = 0) const {
    UntilCarried([&] {
      host(1).Send(inner);
      const Frame got = ReceiveAtPeer();
      EXPECT_EQ(Hex(got), Hex(Outer(inner, key, got, ecn)));
    });
  }

  void ExpectReceived(const FrameSpec& outer, const Frame& inner) const {
    UntilCarried([&] {
      peer().Send(BuildFrame(outer));
      EXPECT_EQ(Hex(host(1).Receive()), Hex(inner));
    });
  }

  void AwaitDrop(const std::string& reason, const Frame& frame) const {
    const uint64_t before = Drops()[reason];
    Eventually("it is dropped as " + reason, [&] {
      host(1).Send(frame);
      return Drops()[reason] > before;
    });
  }
};

TEST_P(TunnelsTest, TcpCrossesEachTypeToLinuxOverBothVersionsOfIp) {
  SetUpTunnel({}, {.ip = true}, {.port_at_tc = true});
  // It then sees the outer packets too, merged as a NIC would have them.
  if (tier() == "tc-bpf") Ethtool(peer().ns(), "-K eth0 tx on tso on");
  for (const std::string& type : TunnelTypes()) {
    for (const bool ipv6 : {false, true}) {
      SCOPED_TRACE(absl::StrCat(type, ipv6 ? " over IPv6" : " over IPv4"));
      Write(Batch({Upsert(TunnelOf("t", {type, ipv6 ? "2001:db8::2" : "192.0.2.2"}))}));
      SetPeersDevice(type, ipv6);
      const lab::TierPackets packets = Transfer(ipv6 ? "10.0.0.2" : "fd00::2");
      EXPECT_GT(packets.Percent(tier()), 95) << packets.FormatShares();
      EXPECT_THAT(Tc(absl::StrCat("qdisc show root dev if", StatusOf("t").ifindex())),
                  HasSubstr("noqueue"));
    }
  }
}

TEST_P(TunnelsTest, ProbesForDuplicateAddressesCrossEachType) {
  SetUpTunnel();
  const Frame probe = BuildFrame({.src = "::", .dst = "ff02::1:ff00:1"});
  for (const std::string& type : TunnelTypes()) {
    Write(Batch({Upsert(TunnelOf("t", {type, "2001:db8::2"}))}));
    peer().Drain();
    host(1).Send(probe);
    for (Frame outer; std::ranges::search(outer, probe).empty();) outer = peer().Receive();
  }
}

TEST_P(TunnelsTest, OtherKeysPacketsNeverMeetAChangingPortsOldFlows) {
  SetUpTunnel();
  SetTunnelRules("in_port=9,tun_id=100 actions=1");
  const Frame inner = BuildFrame({});
  for (int round = 0; round < Scaled(10, 2); ++round) {
    ExpectReceived(FromPeer(inner, 100), inner);
    AwaitPlacement();
    const std::jthread intruder([&](const std::stop_token& stop) {
      const Frame other = BuildFrame(FromPeer(BuildFrame({.ttl = 1}), 200));
      for (; !stop.stop_requested(); absl::SleepFor(absl::Microseconds(Scaled(50, 5000))))
        peer().Send(other);
    });
    Write(Batch({Upsert(TunnelOf("t", {.key = 200}))}));
    Write(Batch({Upsert(TunnelOf("t", {.key = 100}))}));
    ASSERT_THAT(host(1).Drain(), testing::IsEmpty());
  }
}

TEST_P(TunnelsTest, FramesAreTheSameBothWays) {
  SetUpTunnel();
  for (const bool ipv6 : {false, true}) {
    Write(Batch({Upsert(TunnelOf("t", {.remote = ipv6 ? "2001:db8::2" : "192.0.2.2"}))}));
    for (const auto& [spec, ecn] : std::vector<std::pair<FrameSpec, uint8_t>>{
             {{.tos = 0xb9}, 1},
             {{.vlans = {{.tci = 5}}, .src = "fd00::1", .dst = "fd00::2", .tos = 3}, 2},
             {{.arp = 1}, 0},
             {{.proto = IPPROTO_TCP, .payload = std::string(1401, 'x')}, 0}}) {
      const Frame inner = BuildFrame(spec);
      ExpectSent(inner, 100, ecn);
      ExpectReceived(FromPeer(inner, 100, ipv6), inner);
    }
    // Congestion on the way is passed on.
    FrameSpec congested = FromPeer(BuildFrame({.tos = 2}), 100, ipv6);
    congested.tos = 3;
    peer().Send(BuildFrame(congested));
    EXPECT_EQ(host(1).Receive(), BuildFrame({.tos = 3}));
  }
  EXPECT_EQ(CountsByCookie()[1].packets, StatusOf("t").sent_packets());
  EXPECT_EQ(CountsByCookie()[2].packets, StatusOf("t").received().packets());
  EXPECT_THAT(Drops(), testing::IsEmpty());
}

TEST_P(TunnelsTest, BpfDoesWithoutTheDeviceUntilTheHostHasAFirewall) {
  SetUpTunnel({}, {}, {.port_at_tc = true});
  // Returns how many of some frames the device has sent.
  const auto exchange = [&] {
    const std::vector<std::pair<Frame, uint8_t>> frames = {
        {BuildFrame({.tos = 0xb9}), 1},
        {BuildFrame({.src = "fd00::1", .dst = "fd00::2", .tos = 3, .proto = IPPROTO_TCP}), 2}};
    for (const auto& [inner, ecn] : frames) ExpectSent(inner, 100, ecn);
    const uint64_t before = TunnelDevice().sent;
    for (const auto& [inner, ecn] : frames) ExpectSent(inner, 100, ecn);
    return TunnelDevice().sent - before;
  };
  // At the tc hook a flow uses the device until the daemon has heard of the peer's MAC address.
  const uint64_t by_device = tier() == "xdp" || tier() == "tc-bpf" ? 0 : 2;
  Eventually("the device sends only what BPF cannot", [&] { return exchange() == by_device; });
  if (tier() != "tc-bpf") return;
  SpoilDaemon();  // Its namespace keeps the firewall.
  Must(switch_ns().Output({"nft",
                           "add table ip t; add chain ip t c { type filter hook output "
                           "priority 0; }; add rule ip t c counter"}));
  Eventually("the device sends them", [&] { return exchange() == 2; });
}

TEST_P(TunnelsTest, RulesChooseAndSeeTheKeyAndRemoteUntilANarrowerPortTakesThem) {
  SetUpTunnel({.remote = "", .key = std::nullopt});
  SetTunnelRules(
      "in_port=1,udp,tp_dst=4 actions=set_tunnel:7,set_field:192.0.2.2->tun_dst,9\n"
      "in_port=1,udp,tp_dst=6 actions=load:8->tun_id[],set_field:2001:db8::2->tun_ipv6_dst,9\n"
      "in_port=1,udp,tp_dst=0 actions=9\n"
      "in_port=1,udp,tp_dst=1 actions=set_tunnel:0x1000007,set_field:192.0.2.2->tun_dst,9\n"
      "in_port=9,tun_src=192.0.2.2,tun_id=0x10/0xf0,ip actions=move:tun_id[0..7]->nw_ttl[],1\n"
      "in_port=9,tun_id=0x20,tun_ipv6_src=2001:db8::2 actions=1\n"
      "in_port=10,ip actions=mod_nw_ttl:99,1");
  ExpectSent(BuildFrame({.dst_port = 4}), 7);
  ExpectSent(BuildFrame({.dst_port = 6}), 8);
  AwaitDrop("unreachable", BuildFrame({.dst_port = 0}));
  AwaitDrop("unreachable", BuildFrame({.dst_port = 1}));
  for (const uint8_t key : {0x11, 0x12})
    ExpectReceived(FromPeer(BuildFrame({}), key), BuildFrame({.ttl = key}));
  EXPECT_EQ(TierOf(Explain("in_port=9,tun_id=0x11,tun_src=192.0.2.2,udp").flow()), tier());

  // No flow can tell these two apart, so neither gets one.
  FrameSpec outer = FromPeer(BuildFrame({}), 0x20, true);
  peer().Send(BuildFrame(outer));
  EXPECT_EQ(host(1).Receive(), BuildFrame({}));
  outer.src = "2001:db8::3";
  peer().Send(BuildFrame(outer));
  Eventually("the other sender's is dropped", [&] { return Drops()["no_match"] == 1; });

  Write(Batch({Insert(TunnelOf("narrower", {.key = 0x11, .number = 10}))}));
  ExpectReceived(FromPeer(BuildFrame({}), 0x11), BuildFrame({.ttl = 99}));
  ExpectReceived(FromPeer(BuildFrame({}), 0x12), BuildFrame({.ttl = 0x12}));
}

TEST_P(TunnelsTest, BadPacketsAreCountedByReason) {
  SetUpTunnel();
  const Frame inner = BuildFrame({});
  ExpectReceived(FromPeer(inner, 100), inner);
  FrameSpec stranger = FromPeer(inner, 100), no_key = stranger, cut_short = stranger;
  stranger.src = "192.0.2.3";
  no_key.payload[0] = 0;
  cut_short.payload.resize(5);
  for (const FrameSpec& spec : {FromPeer(inner, 101), stranger, no_key, cut_short})
    peer().Send(BuildFrame(spec));
  Frame damaged = BuildFrame(FromPeer(inner, 100));
  ++damaged.back();
  peer().Send(damaged);
  Eventually("all are counted", [&] { return Drops()["bad_tunnel_header"] >= 3; });
  EXPECT_THAT(Drops(), ElementsAre(Pair("bad_tunnel_header", 3), Pair("unknown_tunnel", 2)));
  EXPECT_THAT(host(1).Drain(), testing::IsEmpty());
}

TEST_P(TunnelsTest, RefusedWriteLeavesTheDeviceAndItsFlows) {
  SetUpTunnel();
  const Frame inner = BuildFrame({});
  ExpectSent(inner);
  const uint32_t ifindex = StatusOf("t").ifindex();
  v1::Entity moved = TunnelOf("t", {});
  moved.mutable_port()->mutable_tunnel()->set_dst_port(4790);
  v1::Entity clash = TunnelOf("u", {.type = "geneve", .number = 10});
  clash.mutable_port()->mutable_tunnel()->set_dst_port(4790);
  EXPECT_FALSE(api().Write(Batch({Upsert(moved), Insert(clash)})).ok());
  EXPECT_EQ(StatusOf("t").ifindex(), ifindex);
  ExpectSent(inner);
  ExpectReceived(FromPeer(inner, 100), inner);
}

TEST_P(TunnelsTest, SenderOfAPacketThatIsTooBigIsToldSoAndTcpAdapts) {
  SetUpTunnel({}, {.ip = true}, {.mtu = 1500});
  SetPeersDevice("vxlan", false);
  for (const std::string address : {"10.0.0.2", "fd00::2"}) {
    const uint64_t before = Drops()["too_big"];
    Must(lab::TransferTcp(host(1).ns(), peer().ns(), address, 200'000));
    EXPECT_GT(Drops()["too_big"], before);
    EXPECT_THAT(Must(host(1).ns().Output({"ip", "route", "get", address})), HasSubstr("mtu 1450"));
  }
}

TEST_P(TunnelsTest, FullSizedPacketThatMayBeFragmentedCrossesEachType) {
  SetUpTunnel({}, {.ip = true}, {.mtu = 1500});
  const Descriptor receiver = Must(peer().ns().Socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK));
  const sockaddr_in any = {.sin_family = AF_INET, .sin_port = htons(FrameSpec().dst_port)};
  ASSERT_EQ(bind(receiver.Get(), reinterpret_cast<const sockaddr*>(&any), sizeof(any)), 0);
  std::string payload(1500 - 32, 0);
  std::iota(payload.begin(), payload.end(), 0);
  const Frame inner = BuildFrame({.option_words = 1, .payload = payload});
  ASSERT_EQ(inner[20] & 0x40, 0) << "it must not say \"don't fragment\"";
  const auto crosses = [&] {
    host(1).Send(inner);
    std::string got(2000, 0);
    ssize_t length = 0;
    Eventually("it arrives",
               [&] { return (length = recv(receiver.Get(), got.data(), got.size(), 0)) > 0; });
    EXPECT_EQ(got.substr(0, length), payload);
  };
  for (const std::string& type : TunnelTypes()) {
    for (const bool ipv6 : {false, true}) {
      SCOPED_TRACE(absl::StrCat(type, ipv6 ? " over IPv6" : " over IPv4"));
      Write(Batch({Upsert(TunnelOf("t", {type, ipv6 ? "2001:db8::2" : "192.0.2.2"}))}));
      SetPeersDevice(type, ipv6);
      crosses();
      AwaitPlacement();
      tier() == "tc-bpf" && !ipv6 ? UntilCarried(crosses) : crosses();
    }
  }
  EXPECT_EQ(Drops()["too_big"], 0);
}

TEST_P(TunnelsTest, FullSizedFramesWhoseSendersCannotBeToldCrossOverIpv4) {
  SetUpTunnel({}, {}, {.mtu = 1500});
  SetPeersDevice("vxlan", false);
  const lab::FrameSocket far_end = Must(lab::FrameSocket::Open(peer().ns(), "tun"));
  for (const FrameSpec& spec :
       {FrameSpec{.eth_type = 0x88b6},
        {.eth_dst = "33:33:00:00:00:07", .src = "fd00::1", .dst = "ff02::7"}}) {
    const Frame inner = Sized(spec, 1514);
    for (int i = 0; i < 2; ++i) {
      host(1).Send(inner);
      EXPECT_EQ(Must(far_end.Receive()), inner);
      AwaitPlacement();
    }
  }
}

TEST_P(TunnelsTest, FlowsFollowRoutesAndNeighbours) {
  SetUpTunnel({.remote = "198.51.100.2"});
  const Frame inner = BuildFrame({});
  const auto arrives_for = [&](uint8_t mac) {
    // Frames that have waited in the kernel for the neighbour arrive before the daemon has heard.
    Eventually("it goes to the new next hop", [&] {
      peer().Drain();
      const uint64_t unreachable = Drops()["unreachable"];
      host(1).Send(inner);
      return Drops()["unreachable"] == unreachable &&
             std::ranges::any_of(peer().Drain(), [&](const Frame& frame) {
               return frame[5] == mac && frame.size() == inner.size() + 50;
             });
    });
    UntilCarried([&] {
      host(1).Send(inner);
      EXPECT_EQ(ReceiveAtPeer()[5], mac);
    });
  };
  AwaitDrop("unreachable", inner);
  EXPECT_THAT(Explain("in_port=1,udp").tables(0).notes(0),
              HasSubstr("198.51.100.2 is unreachable"));
  Ip(switch_ns(), {"route add 198.51.100.0/24 via 192.0.2.2"});
  arrives_for(2);
  Ip(switch_ns(), {"neighbour replace 192.0.2.2 lladdr 02:00:00:00:aa:07 dev under"});
  arrives_for(7);

  // Nobody has this address, at first.
  Must(switch_ns().SetSysctl("ipv4/neigh/under/retrans_time_ms", "100"));
  Ip(switch_ns(), {"route replace 198.51.100.0/24 via 192.0.2.3"});
  AwaitDrop("unreachable", inner);
  Must(peer().ns().Ip({"address add 192.0.2.3/24 dev eth0"}));
  arrives_for(2);
}

// The underlay has no link-local address.
TEST_P(TunnelsTest, SilentIpv6NextHopIsFoundWhenItAnswers) {
  SetUpTunnel({.remote = "2001:db8::3"});
  Must(switch_ns().SetSysctl("ipv6/neigh/under/retrans_time_ms", "100"));
  const Frame inner = BuildFrame({});
  AwaitDrop("unreachable", inner);
  Must(peer().ns().Ip({"address add 2001:db8::3/64 dev eth0 nodad"}));
  Eventually("it arrives", [&] {
    host(1).Send(inner);
    return std::ranges::any_of(
        peer().Drain(), [&](const Frame& frame) { return frame.size() == inner.size() + 70; });
  });
}

TEST_P(TunnelsTest, FlowsOutliveTheDaemon) {
  SetUpTunnel();
  SpoilDaemon();
  const Frame inner = BuildFrame({});
  const auto both_ways = [&] {
    host(1).Send(inner);
    EXPECT_EQ(ReceiveAtPeer().size(), inner.size() + 50);
    peer().Send(BuildFrame(FromPeer(inner, 100)));
    EXPECT_EQ(host(1).Receive(), inner);
  };
  for (int i = 0; i < 2; ++i) UntilCarried(both_ways);
  // A flow that was made before the next hop was known runs at tc, and no daemon would keep it.
  Eventually("the flows are those for the resolved path", [&] {
    const lab::TierPackets earlier = Packets();
    both_ways();
    return tier() != "xdp" || (Packets() - earlier).In("xdp") >= 2;
  });
  const uint64_t before = CountsByCookie()[2].packets;
  const uint64_t in_user = Packets().In("user");
  const bool cached = tier() != "user";
  Must(testbed().daemon().Stop(SIGKILL));
  if (cached) both_ways();
  testbed().Restart();
  both_ways();
  EXPECT_EQ(CountsByCookie()[2].packets, before + cached + 1);
  if (cached) {
    EXPECT_EQ(Packets().In("user"), in_user);
  }
  Write(Batch({Delete(TunnelOf("t", {}))}));
  EXPECT_THAT(Must(switch_ns().Output({"ip", "link"})), testing::Not(HasSubstr("ftt-")));
}

INSTANTIATE_PLACEMENTS(TunnelsTest, testing::ValuesIn(TunnelPlacements()));

}  // namespace
}  // namespace flowtier
