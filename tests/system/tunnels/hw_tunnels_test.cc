// VXLAN and Geneve in the `hw` tier, with Linux at the far end of the simulated NIC's uplink.

#include <algorithm>
#include <csignal>
#include <future>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/functional/function_ref.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "tests/lab/tcp.h"
#include "tests/system/harness/hw_fixture.h"
#include "tests/system/harness/tunnel_fixture.h"

namespace flowtier {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

constexpr char kOwnMac[] = "02:00:00:00:aa:01";
constexpr char kPeerMac[] = "02:00:00:00:aa:02";

enum Cookie : uint8_t { kSent = 1, kReceived, kOuter };

constexpr char kRules[] = R"(cookie=1,in_port=1 actions=9
                             cookie=2,in_port=9 actions=1
                             cookie=3,priority=2,in_port=4,udp actions=host
                             cookie=3,priority=2,in_port=4,udp6 actions=host
                             priority=1,in_port=4 actions=host)";

struct Kind {
  std::string type = "vxlan";
  bool ipv6 = false;

  std::string Address(int end) const { return absl::StrCat(ipv6 ? "2001:db8::" : "192.0.2.", end); }
};

const Kind kKinds[] = {{"vxlan", false}, {"geneve", false}, {"geneve", true}, {"vxlan", true}};

// Host 1 is on nic1, and the tunnel is port 9. The uplink is port 4, and has the addresses that end
// in 1. Its peer's end in 2.
class HwTunnelsTest : public HwTest {
 protected:
  void SetUp() override {
    HwTest::SetUp();
    if (IsSkipped()) return;
    AddHosts(1);
    peer_ = std::make_unique<Host>(switch_ns(), "nic4", "nic4far");
    AddPort("nic4", {.number = 4});
    SetRules(kRules);
    Address(peer_->ns(), "nic4far", kPeerMac, 2);
    Address(switch_ns(), "nic4", kOwnMac, 1);
  }

  // The underlay takes just the frames of host 1, as a NIC needs.
  void Use(const Kind& kind) {
    kind_ = kind;
    const uint32_t mtu = kind.ipv6 ? 1570 : 1550;
    Ip(switch_ns(), {absl::StrCat("link set nic4 mtu ", mtu)});
    Eventually("the MTU is noticed", [&] { return StatusOf("nic4").mtu() == mtu; });
    Write(Batch({Upsert(
        TunnelOf("t", {.type = kind.type, .remote = kind.Address(2), .local = kind.Address(1)}))}));
  }

  // Returns the outer frame that reaches the peer.
  Frame Send(const Frame& inner) {
    host(1).Send(inner);
    Count(kSent, inner);
    while (true) {
      const Frame frame = peer_->Receive();
      if (frame.size() == inner.size() + (kind_.ipv6 ? 70 : 50) &&
          std::equal(inner.rbegin(), inner.rend(), frame.rbegin())) {
        return frame;
      }
    }
  }

  Frame FromPeer(const Frame& inner, uint8_t outer_tos = 0) const {
    const bool vxlan = kind_.type == "vxlan";
    std::string payload(vxlan ? "\x08\0\0\0\0\0\x64\0" : "\0\0\x65\x58\0\0\x64\0", 8);
    payload.append(inner.begin(), inner.end());
    return BuildFrame({.eth_dst = kOwnMac,
                       .eth_src = kPeerMac,
                       .src = kind_.Address(2),
                       .dst = kind_.Address(1),
                       .tos = outer_tos,
                       .dst_port = static_cast<uint16_t>(vxlan ? 4789 : 6081),
                       .payload = payload});
  }

  // Returns what reaches host 1.
  Frame Receive(const Frame& inner, uint8_t outer_tos = 0) {
    const Frame outer = FromPeer(inner, outer_tos);
    peer_->Send(outer);
    Count(kOuter, outer);
    Count(kReceived, inner);
    return host(1).Receive();
  }

  void BothWays() {
    Send(plain_);
    EXPECT_EQ(Receive(plain_), plain_);
  }

  // How many frames the NIC handles meanwhile.
  static uint64_t InNic(absl::FunctionRef<void()> traffic) {
    const uint64_t before = GetNic("frames_handled");
    traffic();
    return GetNic("frames_handled") - before;
  }

  void AwaitInNic(uint64_t directions, Caller caller = Caller()) {
    Eventually(
        absl::StrCat("the NIC carries ", directions, " directions"),
        [&] { return InNic([&] { BothWays(); }) == directions; }, caller);
  }

  void ExpectExactCounts() {
    std::map<uint64_t, Counts> counts;
    (void)os::WaitFor([&] {
      counts = CountsByCookie();
      counts.erase(0);
      return counts == expected_;
    });
    EXPECT_EQ(counts, expected_);
  }

  std::string WhyNot(int in_port) const {
    return RefusalOf(Explain(absl::StrCat("in_port=", in_port, ",udp")).flow(), "hw");
  }

  std::string TunnelFilters() const {
    return Tc(absl::StrCat("filter show dev if", StatusOf("t").ifindex(), " ingress pref 9"));
  }

  const Frame plain_ = BuildFrame({});
  std::unique_ptr<Host> peer_;

 private:
  void Address(const lab::Namespace& ns, const std::string& device, const char* mac, int end) {
    Must(ns.SetSysctl("ipv6/conf/" + device + "/addr_gen_mode", "1"));
    Must(ns.SetSysctl("ipv6/conf/" + device + "/disable_ipv6", "0"));
    Ip(ns, {absl::StrCat("link set ", device, " mtu 1570 address ", mac),
            absl::StrCat("address add 192.0.2.", end, "/24 dev ", device),
            absl::StrCat("address add 2001:db8::", end, "/64 dev ", device, " nodad")});
  }

  void Count(Cookie cookie, const Frame& frame) { expected_[cookie] += {1, frame.size()}; }

  Kind kind_;
  std::map<uint64_t, Counts> expected_;
};

// Each sender chooses its own source port and IPv4 id, and the checksums follow from those.
std::string WithoutFreeFields(Frame outer, bool ipv6) {
  const int udp = ipv6 ? 54 : 34;
  const bool has_checksum = (outer[udp + 6] | outer[udp + 7]) != 0;
  for (const int at : {udp, udp + 6}) outer[at] = outer[at + 1] = 0;
  for (const int at : {18, 24}) {
    if (!ipv6) outer[at] = outer[at + 1] = 0;
  }
  return Hex(outer) + (has_checksum ? " with a checksum" : "");
}

TEST_F(HwTunnelsTest, FramesAndCountsAreThoseOfSoftware) {
  for (const Kind& kind : kKinds) {
    SCOPED_TRACE(kind.type + " to " + kind.Address(2));
    Use(kind);
    // Each makes a flow, whose first packet goes by the kernel's device.
    for (const Frame& inner : {Sized({.tos = 0xb9}, 1514), BuildFrame({.arp = 1}),
                               BuildFrame({.src = "fd00::1", .dst = "fd00::2", .tos = 3})}) {
      std::string in_software;
      ASSERT_EQ(InNic([&] { in_software = WithoutFreeFields(Send(inner), kind.ipv6); }), 0);
      const auto both_ways = [&] {
        EXPECT_EQ(WithoutFreeFields(Send(inner), kind.ipv6), in_software);
        EXPECT_EQ(Hex(Receive(inner)), Hex(inner));
      };
      Eventually("the NIC carries both ways", [&] { return InNic(both_ways) == 2; });
    }
    const Frame marked = BuildFrame({.tos = 3});
    EXPECT_EQ(InNic([&] { EXPECT_EQ(Receive(BuildFrame({.tos = 2}), 3), marked); }), 1);
    EXPECT_THAT(TunnelFilters(), testing::AllOf(HasSubstr(" in_hw"), Not(HasSubstr("not_in_hw"))));
  }
  ExpectExactCounts();
  EXPECT_THAT(Drops(), IsEmpty());
}

TEST_F(HwTunnelsTest, TcpCrossesEachTypeToLinuxOverBothVersionsOfIp) {
  const lab::Namespace& near = host(1).ns();
  const lab::Namespace& far = peer_->ns();
  Ip(near, {"address add 10.0.0.1/24 dev nic1far"});
  const auto both_ways = [&](uint64_t bytes) {
    EXPECT_EQ(Must(lab::TransferTcp(near, far, "10.0.0.2", bytes)).bytes, bytes);
    EXPECT_EQ(Must(lab::TransferTcp(far, near, "10.0.0.1", bytes)).bytes, bytes);
  };
  for (const Kind& kind : kKinds) {
    SCOPED_TRACE(kind.type + " to " + kind.Address(2));
    Use(kind);
    Ip(far, {absl::StrCat("link add tun address 02:00:00:00:00:02 mtu 1500 up type ", kind.type,
                          " id 100 remote ", kind.Address(1),
                          kind.type == "vxlan" ? " dstport 4789" : ""),
             "address add 10.0.0.2/24 dev tun"});
    for (int i = 0; i < 2; ++i) {
      both_ways(10'000);
      AwaitPlacement();
    }
    const lab::TierPackets before = Packets();
    both_ways(300'000);
    const lab::TierPackets packets = Packets() - before;
    EXPECT_GT(packets.Percent("hw"), 95) << packets.FormatShares();
    Ip(far, {"link delete tun"});
  }
}

TEST_F(HwTunnelsTest, FlowsFollowANeighbourAndOutliveTheDaemon) {
  SpoilDaemon();
  Use({});
  AwaitInNic(2);
  const uint64_t attempts = GetNic("insert_attempts");
  Ip(switch_ns(), {"neighbour replace 192.0.2.2 lladdr 02:00:00:00:aa:07 dev nic4"});
  Eventually("the flow is made again", [&] {
    EXPECT_EQ(Send(plain_)[5], 7);
    return GetNic("insert_attempts") > attempts;
  });
  AwaitInNic(2);
  AwaitPlacement();

  const uint64_t settled = GetNic("insert_attempts");
  Must(testbed().daemon().Stop(SIGKILL));
  EXPECT_EQ(InNic([&] { BothWays(); }), 2);
  testbed().Restart();
  EXPECT_EQ(InNic([&] { BothWays(); }), 2);
  EXPECT_EQ(Send(plain_)[5], 7);
  ExpectExactCounts();
  EXPECT_EQ(TierStatus("hw").flows(), 2);
  EXPECT_EQ(GetNic("insert_attempts"), settled);
  Write(Batch({Delete(TunnelOf("t", {}))}));
  EXPECT_EQ(GetNic("rules_held"), 0);
}

TEST_F(HwTunnelsTest, UnderlaysRulesAndTheHostsFirewallAndIpsecPolicyStillApply) {
  Use({});
  AwaitInNic(2);
  Write(Batch({Insert(RuleOf("priority=3,in_port=4,udp,nw_src=192.0.2.2 actions=drop"))}));
  EXPECT_EQ(InNic([&] { peer_->Send(FromPeer(plain_)); }), 0) << "once the write has returned";
  Eventually("the underlay's rule drops it", [&] { return Drops()["rule"] == 1; });
  EXPECT_THAT(host(1).Drain(), IsEmpty());
  EXPECT_THAT(WhyNot(9), HasSubstr("skip the rules of port nic4"));
  Write(Batch({DeleteRules("in_port=4,udp,nw_src=192.0.2.2")}));
  AwaitInNic(2);
  Write(Batch({Insert(RuleOf("priority=3,pin=user,in_port=4,udp,nw_src=192.0.2.2 actions=host"))}));
  EXPECT_THAT(WhyNot(9), HasSubstr("pins its outer packets to user"));
  Write(Batch({DeleteRules("in_port=4,udp,nw_src=192.0.2.2")}));
  AwaitInNic(2);

  const Frame secret = BuildFrame({.payload = "not for the wire"});
  const auto expect_kept_out = [&](const os::Argv& add, const os::Argv& remove,
                                   const std::string& words) {
    Must(switch_ns().Output(add));
    Eventually("the NIC is empty", [&] { return GetNic("rules_held") == 0; });
    for (const int in_port : {1, 9}) EXPECT_THAT(WhyNot(in_port), HasSubstr(words));
    peer_->Drain();
    const uint64_t sent = CountsByCookie()[kSent].packets;
    host(1).Send(secret);
    Eventually("it is switched", [&] { return CountsByCookie()[kSent].packets > sent; });
    for (const Frame& frame : peer_->Drain()) EXPECT_THAT(Hex(frame), Not(HasSubstr(Hex(secret))));
    Must(switch_ns().Output(remove));
    AwaitInNic(2);
  };
  expect_kept_out({"nft",
                   "add table ip host; add chain ip host out { type filter hook output priority 0; "
                   "}; add rule ip host out udp dport 4789 drop"},
                  {"nft", "delete table ip host"}, "firewall");
  expect_kept_out(
      {"ip", "xfrm", "policy", "add", "dst", "192.0.2.2", "dir", "out", "action", "block"},
      {"ip", "xfrm", "policy", "flush"}, "IPsec");
}

TEST_F(HwTunnelsTest, FirstPacketToARemoteDoesNotWaitForADriverThatHoldsTheKernelsLock) {
  Use({});
  SetNic("unlocked", "N");
  Tc("qdisc add dev nic2 clsact");
  SetNic("stalled", "Y");
  const auto insert = std::async(std::launch::async, [&] {
    Tc("filter add dev nic2 ingress flower skip_sw dst_mac 02:00:00:00:00:99 action drop");
  });
  const absl::Cleanup resume = [] { SetNic("stalled", "N"); };
  Eventually("the driver has the lock", [&] { return GetNic("inserts_waiting") > 0; });
  Send(plain_);
  Write(Batch({Insert(RuleOf("table=1 actions=drop"))}));
  EXPECT_GT(GetNic("inserts_waiting"), 0);
}

TEST_F(HwTunnelsTest, FilterOnTheTunnelDeviceNeverRunsInSoftware) {
  // The kernel reports this refusal as a success, and keeps the filter.
  Use({});
  SetNic("match_words", "8");
  AwaitInNic(1);
  Eventually("the flow says why", [&] {
    return std::ranges::any_of(Flows(), [](const v1::Flow& flow) {
      return absl::StrContains(RefusalOf(flow, "hw"), "too wide");
    });
  });
  Eventually("the filter is gone", [&] { return !absl::StrContains(TunnelFilters(), "handle"); });

  // The NIC leaves this frame to the host, where the filter would match it.
  SetNic("match_words", "0");
  Use({.type = "geneve"});
  AwaitInNic(2);
  const Frame cut_short(plain_.begin(), plain_.end() - 1);
  const lab::TierPackets before = Packets();
  EXPECT_EQ(Receive(cut_short), cut_short);
  ExpectExactCounts();
  EXPECT_EQ((Packets() - before).In("hw"), 0);
}

}  // namespace
}  // namespace flowtier
