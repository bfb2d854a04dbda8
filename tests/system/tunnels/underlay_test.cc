// Tunnels get past none of the host's own protection, and only the underlay can send into them.

#include <netinet/in.h>
#include <linux/netfilter_ipv4/ip_tables.h>

#include <csignal>
#include <cstring>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "tests/system/harness/tunnel_fixture.h"

namespace flowtier {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr char kPatch[] = "in_port=1 actions=9\nin_port=9 actions=1";

// What the host does, and what that does to a tunnel.
struct Protection {
  std::string add;
  std::string remove;
  std::string reason;
  bool stops_sending = false;
  bool stops_receiving = false;
};

Protection Policy(const std::string& selector, const std::string& action) {
  return {absl::StrCat("ip xfrm policy add ", selector, " ", action), "ip xfrm policy flush",
          "IPsec policy", absl::StrContains(selector, "dir out"),
          absl::StrContains(selector, "dir in")};
}

Protection Chain(const std::string& family, const std::string& hook, const std::string& body) {
  const bool out = hook == "output" || hook == "postrouting" || absl::StartsWith(hook, "egress");
  return {absl::StrCat("nft 'table ", family, " t { chain c { type filter hook ", hook,
                       " priority 0; ", body, "; }; }'"),
          "nft flush ruleset", "nftables chain c of table t", out, !out};
}

class HostPolicyTest : public TunnelTest {
 protected:
  void SetUpTunnel(bool ipv6 = false) {
    AddHosts(1);
    AddUnderlay();
    SetTunnelRules(kPatch);
    RunOver(ipv6);
  }

  void RunOver(bool ipv6) {
    ipv6_ = ipv6;
    Write(Batch({Upsert(TunnelOf("t", {.remote = ipv6 ? "2001:db8::2" : "192.0.2.2"}))}));
    ExpectInXdp();
  }

  void Shell(const std::string& command) const { Must(switch_ns().Output({"sh", "-c", command})); }

  void Send() const { host(1).Send(inner_); }
  void SendFromPeer() const { peer().Send(BuildFrame(FromPeer(inner_, 100, ipv6_))); }
  void ExpectSends() const {
    Send();
    EXPECT_THAT(Hex(ReceiveAtPeer()), testing::EndsWith(Hex(inner_).substr(40)));
  }
  void ExpectReceives() const {
    SendFromPeer();
    EXPECT_EQ(host(1).Receive(), inner_);
  }

  v1::Flow FlowFrom(int port) const {
    return Explain(absl::StrCat("in_port=", port, ",udp")).flow();
  }

  void ExpectInXdp() const {
    Eventually("xdp alone carries both directions", [&] {
      const lab::TierPackets before = Packets();
      ExpectSends();
      ExpectReceives();
      const lab::TierPackets packets = Packets() - before;
      return packets.In("tc-bpf") + packets.In("user") == 0;
    });
  }

  void AwaitRefusal(int port, const std::string& reason) const {
    Eventually("explain gives the reason: " + reason, [&] {
      const v1::Flow flow = FlowFrom(port);
      return TierOf(flow) == "tc-bpf" && absl::StrContains(RefusalOf(flow, "xdp"), reason);
    });
  }

  void UntilSwitched(absl::FunctionRef<void()> send) const {
    const uint64_t before = Packets().Total();
    send();
    Eventually("the switch has had it", [&] { return Packets().Total() > before; });
  }

  // A packet that is stopped would come out ahead of the one that follows the removal.
  void ExpectStops(const Protection& protection) {
    ++inner_.back();
    protection.stops_sending ? UntilSwitched([&] { Send(); }) : ExpectSends();
    protection.stops_receiving ? UntilSwitched([&] { SendFromPeer(); }) : ExpectReceives();
    Shell(protection.remove);
    ++inner_.back();
  }

  // The flows are cached in xdp before and after.
  void ExpectApplies(const Protection& protection) {
    SCOPED_TRACE(protection.add);
    Shell(protection.add);
    for (const int port : {1, 9}) AwaitRefusal(port, protection.reason);
    ExpectStops(protection);
    ExpectInXdp();
  }

  // By the time that a write returns, the daemon has looked at the host again.
  void ExpectIgnored(const Protection& protection) {
    SCOPED_TRACE(protection.add);
    Shell(protection.add);
    Write(Batch({Insert(TunnelOf("other", {.key = 7, .number = 10}))}));
    Write(Batch({Delete(TunnelOf("other", {}))}));
    for (const int port : {1, 9}) EXPECT_EQ(TierOf(FlowFrom(port)), "xdp");
    ExpectInXdp();
    Shell(protection.remove);
  }

  // As `iptables-legacy -P INPUT`, for a table with no rules.
  void SetLegacyInputPolicy(int verdict) const {
    const Descriptor fd = Must(switch_ns().Socket(AF_INET, SOCK_DGRAM));
    ipt_getinfo info = {.name = "filter"};
    socklen_t size = sizeof(info);
    ASSERT_EQ(getsockopt(fd.Get(), IPPROTO_IP, IPT_SO_GET_INFO, &info, &size), 0);
    std::vector<char> table(size = sizeof(ipt_get_entries) + info.size);
    const ipt_get_entries get = {.name = "filter", .size = info.size};
    std::memcpy(table.data(), &get, sizeof(get));
    ASSERT_EQ(getsockopt(fd.Get(), IPPROTO_IP, IPT_SO_GET_ENTRIES, table.data(), &size), 0);
    table.erase(table.begin(), table.begin() + sizeof(get));
    const int encoded = -verdict - 1;
    std::memcpy(
        &table[info.underflow[NF_INET_LOCAL_IN] + sizeof(ipt_entry) + sizeof(xt_entry_target)],
        &encoded, sizeof(encoded));

    std::vector<xt_counters> counters(info.num_entries);
    ipt_replace replace = {.name = "filter",
                           .valid_hooks = info.valid_hooks,
                           .num_entries = info.num_entries,
                           .size = info.size,
                           .num_counters = info.num_entries,
                           .counters = counters.data()};
    std::memcpy(replace.hook_entry, info.hook_entry, sizeof(info.hook_entry));
    std::memcpy(replace.underflow, info.underflow, sizeof(info.underflow));
    const auto* header = reinterpret_cast<const char*>(&replace);
    table.insert(table.begin(), header, header + sizeof(replace));
    ASSERT_EQ(setsockopt(fd.Get(), IPPROTO_IP, IPT_SO_SET_REPLACE, table.data(), table.size()), 0);
  }

  Frame inner_ = BuildFrame({});
  bool ipv6_ = false;
};

// There is no key for these templates, so the kernel lets nothing through.
TEST_P(HostPolicyTest, IpsecPoliciesApplyToCachedFlows) {
  constexpr char kEsp[] = "tmpl proto esp mode transport";
  SetUpTunnel();
  ExpectApplies(Policy("dst 192.0.2.2 dir out", kEsp));
  ExpectApplies(Policy("src 192.0.2.0/24 proto udp dport 4789 dir in", kEsp));
  ExpectApplies(Policy("dst 192.0.2.2 dir out", "action block"));
  ExpectApplies({"ip xfrm policy setdefault out block", "ip xfrm policy setdefault out accept",
                 "default IPsec policy", true});
  for (const char* other :
       {"dst 192.0.2.3 dir out", "src 192.0.3.0/24 dir in", "dst 192.0.2.2 proto tcp dir out",
        "dst 192.0.2.2 proto udp dport 500 dir out", "dst 192.0.2.2 dir fwd", "dst ::/0 dir out"}) {
    ExpectIgnored(Policy(other, kEsp));
  }
  RunOver(/*ipv6=*/true);
  ExpectApplies(Policy("dst 2001:db8::2 proto udp dir out", kEsp));
  ExpectApplies(Policy("src 2001:db8::/64 proto udp dir in", kEsp));
  ExpectIgnored(Policy("dst 2001:db8::3 dir out", kEsp));
}

TEST_P(HostPolicyTest, NftablesApplyToCachedFlows) {
  constexpr char kDrop[] = "udp dport 4789 drop";
  SetUpTunnel();
  ExpectApplies(Chain("inet", "input", kDrop));
  ExpectApplies(Chain("ip", "postrouting", kDrop));
  ExpectApplies(Chain("ip", "prerouting", "policy drop"));
  ExpectApplies(Chain("netdev", "ingress device under", kDrop));
  ExpectApplies(Chain("netdev", "egress device under", kDrop));
  ExpectIgnored(Chain("inet", "input", "policy accept"));
  ExpectIgnored(Chain("inet", "forward", kDrop));
  ExpectIgnored(Chain("ip6", "input", kDrop));
  ExpectIgnored(Chain("netdev", "ingress device lo", kDrop));
  RunOver(/*ipv6=*/true);
  ExpectApplies(Chain("ip6", "output", kDrop));
}

TEST_P(HostPolicyTest, ChainOnAnyPortThatXdpCouldSendByCountsUnderTheDevicesNewName) {
  SetUpTunnel();
  SpoilDaemon();
  const std::string& port = host(1).port();
  Shell(absl::StrCat("ip link set ", port, " down && ip link set ", port, " name renamed up && ",
                     "nft 'add table netdev t; add chain netdev t c { type filter hook egress ",
                     "device renamed priority 0; }; add rule netdev t c udp dport 4789 drop'"));
  AwaitRefusal(1, "nftables chain c");
}

TEST_P(HostPolicyTest, LegacyIptablesApplyToCachedFlows) {
  SetUpTunnel();
  SetLegacyInputPolicy(NF_DROP);
  AwaitRefusal(9, "legacy iptables table filter");
  ExpectStops({.remove = "true", .stops_receiving = true});
  SetLegacyInputPolicy(NF_ACCEPT);
  ExpectInXdp();
}

TEST_P(HostPolicyTest, RoutingRulesOnPortsAndTheReversePathFilterApply) {
  SetUpTunnel();
  SpoilDaemon();
  Shell(
      "ip neighbour add 192.0.2.7 lladdr 02:00:00:00:aa:07 dev under &&"
      "ip route add default via 192.0.2.7 table 7 &&"
      "ip rule add priority 70 ipproto udp dport 4789 table 7");
  Eventually("it takes the rule's route", [&] {
    Send();
    return ReceiveAtPeer()[5] == 7 && TierOf(FlowFrom(1)) == "tc-bpf";
  });
  AwaitRefusal(1, "routing rule 70");
  Shell("ip rule delete priority 70");
  ExpectInXdp();

  const std::string filter = "/proc/sys/net/ipv4/conf/under/rp_filter";
  ExpectIgnored({"echo 1 >" + filter, "true"});
  // The way back to the peer is now by another device.
  Shell(
      "ip link add away up type veth peer far && ip link set far up &&"
      "ip route add 192.0.2.2 dev away");
  AwaitRefusal(9, "reverse-path filter on under");
  ++inner_.back();
  UntilSwitched([&] { SendFromPeer(); });
  ++inner_.back();
  Shell("echo 2 >" + filter);
  Eventually("a loose one lets xdp receive", [&] { return TierOf(FlowFrom(9)) == "xdp"; });
  ExpectReceives();
}

TEST_P(HostPolicyTest, FlagBypassesTheFirewallAndNotIpsec) {
  Start(GetParam(), {"--bypass-host-firewall"});
  SetUpTunnel();
  ExpectIgnored(Chain("inet", "input", "udp dport 4789 drop"));
  ExpectApplies(Policy("dst 192.0.2.2 dir out", "action block"));
}

TEST_P(HostPolicyTest, PolicyAppliesWhileNoDaemonRunsAndAfterItsStart) {
  SetUpTunnel();
  SpoilDaemon();
  Must(testbed().daemon().Stop(SIGKILL));
  ExpectSends();
  ExpectReceives();
  Shell("ip xfrm policy add dst 192.0.2.2 dir out action block &&" +
        Chain("inet", "input", "udp dport 4789 drop").add);
  Send();
  SendFromPeer();
  testbed().Restart();
  for (const int port : {1, 9}) AwaitRefusal(port, "IPsec policy");
  ExpectStops({.remove = "ip xfrm policy flush && nft flush ruleset",
               .stops_sending = true,
               .stops_receiving = true});
  ExpectInXdp();
}

const Placement kBothBpfTiers = {"Bpf", {"xdp", "tc-bpf"}, {v1::HOOK_XDP}};
INSTANTIATE_PLACEMENTS(HostPolicyTest, testing::Values(kBothBpfTiers));

// Host 1 is a container, and host 2 gets what comes out of the tunnel.
class ForgedTunnelTest : public TunnelTest {
 protected:
  static constexpr char kGatewayMac[] = "02:00:00:00:bb:01";

  void AddInternalPort(const std::string& name, const std::string& mac,
                       const std::string& address) {
    v1::Entity port;
    port.mutable_port()->set_name(name);
    port.mutable_port()->set_number(7);
    port.mutable_port()->mutable_internal();
    Write(Batch({Insert(port)}));
    Ip(switch_ns(), {absl::StrCat("link set ", name, " address ", mac, " addrgenmode none"),
                     absl::StrCat("link set ", name, " up"),
                     absl::StrCat("address add ", address, " dev ", name)});
  }

  // From the container's own address.
  FrameSpec Forged(const std::string& mac, const std::string& address) const {
    FrameSpec spec = FromPeer(inner_, 100);
    spec.eth_dst = mac;
    spec.src = "10.0.0.1";
    spec.dst = address;
    return spec;
  }

  // Also once it is cached.
  void ExpectRefused(const FrameSpec& spec) const { ExpectRefused(BuildFrame(spec)); }
  void ExpectRefused(const Frame& frame) const {
    for (int i = 0; i < 2; ++i) {
      const uint64_t before = Drops()["forged_tunnel"];
      host(1).Send(frame);
      Eventually("it is counted", [&] { return Drops()["forged_tunnel"] == before + 1; });
      AwaitPlacement();
    }
    EXPECT_THAT(host(2).Drain(), IsEmpty());
  }

  void ExpectUnderlayWorks() const {
    peer().Send(BuildFrame(FromPeer(inner_, 100)));
    EXPECT_EQ(host(2).Receive(), inner_);
  }

  const Frame inner_ = BuildFrame({});
};

TEST_P(ForgedTunnelTest, HostTakesOuterPacketsOnlyFromPortsWhereItHasAnAddress) {
  AddHosts(2);
  AddUnderlay();
  SetTunnelRules("in_port=1 actions=host\nin_port=9 actions=2");
  FrameSpec forged = Forged(PortMac(1), "192.0.2.1");
  host(1).Send(BuildFrame(forged));
  Eventually("it has a flow from before the tunnel",
             [&] { return TierOf(Explain("in_port=1,udp").flow()) == tier(); });
  Write(Batch({Insert(TunnelOf("t", {.remote = ""}))}));
  ExpectRefused(forged);
  forged.vlans = {{.tci = 0}};
  ExpectRefused(forged);
  forged.vlans.resize(3);
  ExpectRefused(forged);
  FrameSpec over_ipv6 = FromPeer(inner_, 100, /*ipv6=*/true);
  over_ipv6.extensions = {IPPROTO_HOPOPTS};
  Frame jumbogram = BuildFrame(over_ipv6);
  jumbogram[18] = jumbogram[19] = 0;  // Its payload length.
  ExpectRefused(jumbogram);
  ExpectUnderlayWorks();
  EXPECT_THAT(Explain("in_port=1,udp,tp_dst=4789").tables(0).notes(0), HasSubstr("outer packet"));
  EXPECT_THAT(Explain("in_port=1,udp,tp_dst=4788").tables(0).notes(), IsEmpty());

  Ip(switch_ns(), {"address add 10.0.0.254/24 dev " + host(1).port()});
  Eventually("the port has become an underlay", [&] {
    host(1).Send(BuildFrame(Forged(PortMac(1), "10.0.0.254")));
    return !host(2).Drain().empty();
  });
}

TEST_P(ForgedTunnelTest, GatewayOfTheOverlayTakesNone) {
  AddHosts(2);
  AddUnderlay();
  AddInternalPort("gateway", kGatewayMac, "10.0.0.254/24");
  SetTunnelRules("in_port=1 actions=7\nin_port=9 actions=2");
  Write(Batch({Insert(TunnelOf("t", {.remote = ""}))}));
  FrameSpec forged = Forged(kGatewayMac, "10.0.0.254");
  ExpectRefused(forged);
  ExpectUnderlayWorks();

  Write(Batch({Upsert(TunnelOf("t", {}))}));
  forged.src = "192.0.2.2";
  ExpectRefused(forged);
  forged.fragment = Fragment::kFirst;
  ExpectRefused(forged);
  ExpectUnderlayWorks();
}

TEST_P(ForgedTunnelTest, InternalPortCanBeTheUnderlay) {
  AddHosts(2);
  AddInternalPort("uplink", kOwnMac, "192.0.2.1/24");
  SetRules("in_port=1 actions=7\nin_port=9 actions=2");
  for (const TunnelOptions& options :
       {TunnelOptions{}, {.remote = ""}, {.remote = "", .local = "192.0.2.1"}}) {
    Write(Batch({Upsert(TunnelOf("t", options))}));
    host(1).Send(BuildFrame(FromPeer(inner_, 100)));
    EXPECT_EQ(host(2).Receive(), inner_);
  }
}

INSTANTIATE_PLACEMENTS(ForgedTunnelTest, testing::Values(kXdp, kTcBpf));

}  // namespace
}  // namespace flowtier
