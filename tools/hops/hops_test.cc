// `flowtier hops`, on plain Linux networks and on the switch.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <csignal>
#include <nlohmann/json.hpp>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "tests/lab/daemon.h"
#include "tests/lab/frame_socket.h"
#include "tests/lab/ping.h"
#include "tests/lab/socket_address.h"
#include "tests/lab/tcp.h"
#include "tests/lab/veth.h"

namespace flowtier {
namespace {

using Json = nlohmann::json;
using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::Each;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::SizeIs;

constexpr char kCli[] = "tools/cli/flowtier";

// Hosts a and b, on the devices pa and pb of a namespace between them.
class HopsTest : public testing::Test {
 protected:
  void SetUp() override {
    if (geteuid() != 0) GTEST_SKIP() << "needs root";
    for (auto* ns : {&middle_, &a_, &b_}) ns->emplace(lab::Namespace::Create().value());
  }

  static void Sh(const lab::Namespace& ns, const std::string& script) {
    ASSERT_EQ(ns.Output({"sh", "-ec", script}).status(), absl::OkStatus());
  }

  // Host b has 198.18.N.2 and fd18:N::2.
  void Wire(int n, lab::Offloads offloads = lab::Offloads::kDefault) {
    const std::vector<std::string> of_b = {absl::StrCat("198.18.", n, ".2/24"),
                                           absl::StrCat("fd18:", n, "::2/64")};
    ASSERT_TRUE(lab::AddVeth(*middle_, *a_,
                             {.port = "pa",
                              .device = "a0",
                              .addresses = {"198.18.1.1/24", "fd18:1::1/64"},
                              .offloads = offloads})
                    .ok());
    ASSERT_TRUE(
        lab::AddVeth(*middle_, *b_,
                     {.port = "pb", .device = "b0", .addresses = of_b, .offloads = offloads})
            .ok());
  }

  void Route() {
    Wire(2);
    ASSERT_TRUE(middle_->SetSysctl("ipv4/ip_forward", "1").ok());
    ASSERT_TRUE(middle_->SetSysctl("ipv6/conf/all/forwarding", "1").ok());
    Sh(*middle_,
       "ip address add 198.18.1.9/24 dev pa; ip address add fd18:1::9/64 dev pa nodad;"
       "ip address add 198.18.2.9/24 dev pb; ip address add fd18:2::9/64 dev pb nodad;"
       "ip address add fe80::9/64 dev pa nodad; ip address add fe80::9/64 dev pb nodad");
    // Without link-local addresses, the kernel fails to renew its neighbours.
    Sh(*a_, "ip address add fe80::1/64 dev a0 nodad");
    Sh(*b_, "ip address add fe80::2/64 dev b0 nodad");
    Sh(*a_, "ip route add default via 198.18.1.9; ip route add default via fd18:1::9");
    Sh(*b_, "ip route add default via 198.18.2.9; ip route add default via fd18:2::9");
    for (const char* address : {"198.18.2.2", "fd18:2::2"}) Ping(address, 1);
  }

  void Switch(const std::string& hook, const std::string& tiers) {
    Wire(1, hook == "xdp" ? lab::Offloads::kForXdp : lab::Offloads::kDefault);
    daemon_.emplace(lab::Daemon::Start(*middle_, {.flags = {"--tiers", tiers}}).value());
    server_ = daemon_->address();
    Sh(*middle_, absl::StrReplaceAll(
                     "ft port add pa --hook HOOK; ft port add pb --hook HOOK;"
                     "printf '%s\\n' 'in_port=pa actions=pb' 'in_port=pb actions=pa'"
                     " 'priority=40000,udp actions=drop' | ft rule load -",
                     {{"ft ", absl::StrCat(kCli, " --server ", server_, " ")}, {"HOOK", hook}}));
    Ping("198.18.1.2", 3);
  }

  void Ping(const std::string& address, int count, size_t bytes = 56) const {
    ASSERT_EQ(lab::Ping(*a_, address, {.count = count, .payload_bytes = bytes}).status(),
              absl::OkStatus());
  }

  void SendUdp(const std::string& address, int port, int count = 1) const {
    lab::SocketAddress to = lab::SocketAddress::Parse(address, port).value();
    const Descriptor socket = a_->Socket(to.family(), SOCK_DGRAM).value();
    for (int i = 0; i < count; ++i) sendto(socket.Get(), "x", 1, 0, to.get(), to.size());
  }

  std::string Trace(os::Argv arguments, absl::FunctionRef<void(os::Process&)> traffic) const {
    arguments.insert(arguments.begin(), {kCli, "--server", server_, "hops"});
    os::Process hops = middle_->Start(arguments).value();
    EXPECT_TRUE(os::WaitFor([&] { return !hops.Stderr().empty(); }));
    traffic(hops);
    hops.Signal(SIGINT);
    EXPECT_EQ(hops.Wait().value_or(-1), 0) << hops.Stderr();
    return hops.Stdout();
  }

  Json Trace(const std::string& match, absl::FunctionRef<void()> traffic) const {
    return Json::parse(Trace({match, "--json"}, [&](os::Process& /*hops*/) { traffic(); }));
  }

  // A line for each journey.
  static std::vector<std::string> Ways(const Json& report) {
    std::vector<std::string> ways;
    for (const Json& journey : report["journeys"]) {
      std::vector<std::string> stops;
      for (const Json& stop : journey) {
        std::string& text = stops.emplace_back(stop["device"].get<std::string>());
        for (const char* part : {"event", "tier", "reason"}) {
          if (stop[part] != "") text += " " + stop[part].get<std::string>();
        }
      }
      ways.push_back(absl::StrJoin(stops, ", "));
    }
    return ways;
  }

  static constexpr char kRouted[] = "a0 queue, a0 send, pa receive, pb queue, pb send, b0 receive";

  std::optional<lab::Namespace> middle_, a_, b_;
  std::optional<lab::Daemon> daemon_;
  std::string server_ = "unix:/nonexistent/api.sock";
};

TEST_F(HopsTest, FollowsEachProtocolAcrossNamespacesAndNothingElse) {
  Route();
  for (const bool ipv6 : {false, true}) {
    const std::string address = ipv6 ? "fd18:2::2" : "198.18.2.2";
    const std::string to = (ipv6 ? "6,ipv6_dst=" : ",nw_dst=") + address;
    const auto traffic = [&] {
      Ping(address, 3);
      SendUdp(address, 7, 2);
      SendUdp(address, 8);
      ASSERT_TRUE(lab::TransferTcp(*a_, *b_, address, 10).ok());
    };
    EXPECT_THAT(Ways(Trace("icmp" + to + (ipv6 ? ",icmp_type=128" : ",icmp_type=8"), traffic)),
                AllOf(SizeIs(3), Each(testing::StartsWith(kRouted))));
    EXPECT_THAT(Ways(Trace("udp" + to + ",tp_dst=7", traffic)),
                AllOf(SizeIs(2), Each(HasSubstr(absl::StrCat(kRouted, ", b0 drop NO_SOCKET in")))));
    const Json tcp = Trace("tcp" + to + ",tcp_flags=+syn", traffic);
    ASSERT_THAT(Ways(tcp), testing::ElementsAre(kRouted));
    EXPECT_THAT(Ways(Trace("tcp" + to + ",tcp_flags=+psh", traffic)),
                testing::ElementsAre(absl::StrCat(kRouted, ", hops_test read")));
    struct stat netns;
    stat(absl::StrCat("/proc/self/task/", b_->tid(), "/ns/net").c_str(), &netns);
    EXPECT_EQ(tcp["journeys"][0][2]["namespace"], "here");
    EXPECT_EQ(tcp["journeys"][0][5]["namespace"], absl::StrCat("net:", netns.st_ino));
  }
}

// At this rate, each ping waits 50 ms for its turn.
TEST_F(HopsTest, DelayShowsAtItsHop) {
  Route();
  Sh(*middle_, "tc qdisc add dev pb root tbf rate 230kbit burst 1500 limit 9000");
  const Json report = Trace("icmp,nw_dst=198.18.2.2", [&] { Ping("198.18.2.2", 11, 1400); });
  std::vector<std::string> slow;
  for (const Json& hop : report["hops"]) {
    EXPECT_EQ(hop["count"], 11) << hop;
    if (hop["median_ns"] > 20'000'000)
      slow.push_back(absl::StrCat(hop["from"].dump(), hop["to"].dump()));
  }
  EXPECT_THAT(slow, testing::ElementsAre(R"("here/pb queue""here/pb send")")) << report["hops"];
}

TEST_F(HopsTest, FollowsThroughNatAndVxlanWhereTheMatchNoLongerHolds) {
  Route();
  Sh(*middle_,
     "ip link add vx up type vxlan id 5 dstport 4789 remote 198.18.2.2;"
     "ip address add 198.18.3.9/24 dev vx;"
     "nft 'table ip nat {"
     "  chain pre { type nat hook prerouting priority 0; ip daddr 198.18.7.7 dnat to 198.18.3.2; };"
     "  chain post { type nat hook postrouting priority 0; oif vx masquerade; }; }'");
  Sh(*b_,
     "ip link add vx up type vxlan id 5 dstport 4789 remote 198.18.2.9;"
     "ip address add 198.18.3.2/24 dev vx");
  Ping("198.18.7.7", 1);
  const std::string text =
      Trace({"icmp,nw_dst=198.18.7.7"}, [&](os::Process& /*hops*/) { Ping("198.18.7.7", 1); });
  EXPECT_THAT(text, ContainsRegex("journey 1: icmp 198.18.1.1 > 198.18.7.7 type 8\n.*"
                                  " vx +queue +now icmp 198.18.3.9 > 198.18.3.2 type 8\n.*"
                                  " pb +queue +now [^\n]* in vxlan 198.18.2.9 > 198.18.2.2\n.*"
                                  " vx +receive +now icmp 198.18.3.9 > 198.18.3.2 type 8\n.*"
                                  "here/pa receive +here/vx queue +- +1 [ .0-9]+#.*"
                                  "journeys: 1, lost events: 0"));
}

TEST_F(HopsTest, FollowsAPacketWhoseFlowLabelChanges) {
  Route();
  Sh(*middle_,
     "nft 'table ip6 label { chain c { type filter hook forward priority 0; ip6 flowlabel set 7; "
     "}; }'");
  EXPECT_THAT(Ways(Trace("icmp6,ipv6_dst=fd18:2::2,icmp_type=128", [&] { Ping("fd18:2::2", 1); })),
              testing::ElementsAre(testing::StartsWith(kRouted)));
}

TEST_F(HopsTest, SaysHowManyEventsWereLost) {
  Route();
  const Json report =
      Json::parse(Trace({"udp,nw_dst=198.18.2.2", "--json"}, [&](os::Process& hops) {
        hops.Signal(SIGSTOP);
        SendUdp("198.18.2.2", 7, 10'000);
        hops.Signal(SIGCONT);
      }));
  uint64_t events = report["journey_count"].get<uint64_t>() + report["lost_events"].get<uint64_t>();
  for (const Json& hop : report["hops"]) events += hop["count"].get<uint64_t>();
  EXPECT_GT(report["lost_events"], 0);
  EXPECT_EQ(events, 7 * 10'000);
}

struct Tier {
  const char* hook;
  const char* name;
  const char* stop;
};

class HopsAtTheSwitchTest : public HopsTest, public testing::WithParamInterface<Tier> {};

TEST_P(HopsAtTheSwitchTest, NamesTheTierAndWhyItDrops) {
  Switch(GetParam().hook, GetParam().name);
  EXPECT_THAT(
      Ways(Trace("icmp,nw_dst=198.18.1.2", [&] { Ping("198.18.1.2", 3); })),
      AllOf(SizeIs(3), Each(HasSubstr(GetParam().stop)), Each(ContainsRegex("b0 (receive|done)"))));
  const Json drops = Trace("udp,nw_dst=198.18.1.2", [&] {
    SendUdp("198.18.1.2", 7);
    Ping("198.18.1.2", 1);
  });
  EXPECT_THAT(Ways(drops), testing::ElementsAre(EndsWith("pa drop flowtier: rule")));
}

TEST_F(HopsTest, AsksTheSwitchAboutATaggedPacketAsSuch) {
  Switch("tc", "tc-bpf");
  Sh(*middle_, absl::StrCat(kCli, " --server ", server_,
                            " rule add priority=50000,dl_vlan=5,ip actions=dec_ttl,2"));
  const auto wire = lab::FrameSocket::Open(*a_, "a0");
  const Json report = Trace("udp,nw_dst=198.18.1.2", [&] {
    ASSERT_TRUE(
        wire->Send(BuildFrame({.vlans = {{.tci = 5}}, .dst = "198.18.1.2", .ttl = 1})).ok());
    Ping("198.18.1.2", 1);
  });
  EXPECT_THAT(Ways(report), testing::ElementsAre(EndsWith("pa drop flowtier: ttl_expired")));
}

INSTANTIATE_TEST_SUITE_P(Tiers, HopsAtTheSwitchTest,
                         testing::Values(Tier{"tc", "tc-bpf", "pa receive tc-bpf"},
                                         Tier{"tc", "user", "pa receive user"},
                                         Tier{"xdp", "xdp", "pa xdp xdp"},
                                         Tier{"xdp", "user", "pa xdp user"}));

TEST(HopsAlone, RefusesWhatItCannotFollow) {
  for (const auto& [match, error] : std::vector<std::pair<std::string, std::string>>{
           {"in_port=1,tcp", "cannot follow packets by in_port"},
           {"dl_src=02:00:00:00:00:01", "by dl_src"},
           {"arp", "by that Ethernet type"},
           {"tcp,ct_state=+trk", "by ct_state"},
           {"table=1,tcp", "give a MATCH"},
           {"", "give a MATCH"},
           {"tp_dst=80", "tp_dst"}}) {
    const os::CommandResult result =
        os::RunCommand({kCli, "--server", "unix:/nonexistent/api.sock", "hops", match}).value();
    EXPECT_EQ(result.exit_status, 1) << match;
    EXPECT_THAT(result.err, HasSubstr(error));
  }
}

}  // namespace
}  // namespace flowtier
