// Connections between real sockets, above all while the daemon is dead.

#include "tests/system/conntrack/sockets.h"

#include <sys/socket.h>

#include <atomic>
#include <future>
#include <set>
#include <string>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "absl/time/clock.h"
#include "tests/lab/ping.h"
#include "tests/system/conntrack/fixture.h"
#include "tests/system/harness/dice.h"
#include "tools/os/posix.h"

namespace flowtier {
namespace {

lab::SocketAddress At(const std::string& address, uint16_t port = 80) {
  return Must(lab::SocketAddress::Parse(address, port));
}

class SocketsTest : public ConntrackPlacementTest {
 protected:
  void SetUp() override {
    ConntrackPlacementTest::SetUp();
    if (IsSkipped()) return;
    AddHosts(2, {.ip = true});
    // The hosts need no ARP or neighbour discovery, and find the NAT's addresses by way of host 1.
    for (const auto& [own, other] : {std::pair(1, 2), std::pair(2, 1)}) {
      Ip(host(own).ns(),
         {absl::StrCat("neighbour replace 10.0.0.", other, " dev eth0 lladdr ", HostMac(other)),
          absl::StrCat("neighbour replace fd00::", other, " dev eth0 lladdr ", HostMac(other)),
          absl::StrCat("route add default via 10.0.0.", other),
          absl::StrCat("route add ::/0 via fd00::", other)});
    }
  }

  const lab::Namespace& client() const { return host(1).ns(); }

  void Ping(const std::string& address, Caller caller = Caller()) const {
    Must(lab::Ping(client(), address, {.count = 2, .timeout = FramePatience()}), caller);
  }
};

TEST_P(SocketsTest, NewConnectionsOpenWithNoDaemon) {
  SetRules(FirewallRules());
  const EchoServer server(host(2).ns(), 80);
  const auto connect = [&] {
    for (const auto& [address, nat] :
         {std::pair("10.0.0.2", "192.0.2.1"), std::pair("fd00::2", "2001:db8::1")}) {
      EXPECT_EQ(Must(server.AskByTcp(client(), At(address))), nat);
      EXPECT_EQ(Must(server.AskByUdp(client(), At(address))), nat);
      Ping(address);
    }
  };
  Warm(connect);
  StopDaemon();
  for (int i = 0; i < 20; ++i) connect();
}

TEST_P(SocketsTest, NewConnectionsOpenThroughASelectGroupWithNoDaemon) {
  // Host 2 stands for every back end. The mark shows which bucket a connection took.
  constexpr int kBackEnds = 3;
  std::string group = "group_id=1,type=select";
  for (int n = 0; n < kBackEnds; ++n) {
    absl::SubstituteAndAppend(&group,
                              ",bucket=ct(commit,table=2,zone=1,nat(dst=10.0.0.2),"
                              "exec(load:$0->ct_mark[]))",
                              n + 1);
  }
  Write(ReplaceAll({.rules = "ip actions=ct(table=1,zone=1,nat)\n"
                             "table=1,ct_state=+new,ip,nw_dst=198.51.100.1 actions=group:1\n"
                             "table=1,ct_state=+est-rpl+dnat actions=resubmit(,2)\n"
                             "table=1,ct_state=+est+rpl+snat actions=output:1\n"
                             "table=2,ct_mark=1 actions=output:2\n"
                             "table=2,ct_mark=2 actions=output:2\n"
                             "table=2,ct_mark=3 actions=output:2\n",
                    .groups = group}));
  const EchoServer server(host(2).ns(), 80);
  // So many that TCP and UDP are all but sure to meet each bucket.
  constexpr int kEach = 60;
  const auto connect = [&] {
    for (int i = 0; i < kEach; ++i) {
      Must(server.AskByTcp(client(), At("198.51.100.1")));
      Must(server.AskByUdp(client(), At("198.51.100.1")));
      Ping("198.51.100.1");
    }
  };
  Warm(connect);
  StopDaemon();
  connect();
  testbed().Restart();

  std::map<uint32_t, std::set<uint32_t>> buckets;
  for (const v1::Connection& connection : Connections()) {
    buckets[connection.protocol()].insert(connection.mark());
    EXPECT_EQ(Ends::Outside(connection).server, "10.0.0.2");
  }
  EXPECT_THAT(buckets[IPPROTO_TCP], testing::ElementsAre(1, 2, 3));
  EXPECT_THAT(buckets[IPPROTO_UDP], testing::ElementsAre(1, 2, 3));
  EXPECT_THAT(buckets[IPPROTO_ICMP], testing::Not(testing::IsEmpty()));
}

// Whole datagrams come first, so that the fragments meet cached flows.
TEST_P(SocketsTest, AfterCtARuleOnAPortHoldsForEveryFragment) {
  std::string rules;
  for (const auto& [ip, udp] : {std::pair("ip", "udp"), std::pair("ipv6", "udp6")}) {
    absl::SubstituteAndAppend(&rules, R"(
$0 actions=ct(commit,table=1)
table=1,cookie=1,priority=9,$1,tp_dst=5060 actions=drop
table=1,priority=5,$1,tp_dst=80 actions=output:2
table=1,priority=5,$1,tp_src=80 actions=output:1
)",
                              ip, udp);
  }
  SetRules(rules);
  const EchoServer server(host(2).ns(), 80);
  uint64_t forbidden = 0;
  for (const char* address : {"10.0.0.2", "fd00::2"}) {
    lab::SocketAddress sip = At(address, 5060);
    const Descriptor socket = Must(client().Socket(sip.family(), SOCK_DGRAM));
    for (const size_t bytes : {40, 40, 40, 2900, 2900, 2900}) {
      Must(server.AskByUdp(client(), At(address), bytes));
      const std::string datagram(bytes, 'x');
      Must(os::Check(sendto(socket.Get(), datagram.data(), bytes, 0, sip.get(), sip.size()),
                     "send"));
      // IPv6's headers leave room for less.
      forbidden += bytes < 1400 ? 1 : sip.family() == AF_INET ? 2 : 3;
      Eventually("the rule has dropped each fragment",
                 [&] { return CountsByCookie()[1].packets == forbidden; });
    }
  }
}

INSTANTIATE_PLACEMENTS(SocketsTest, testing::ValuesIn(kKernelPlacements));

class ShortConnectionsTest : public SocketsTest {};

TEST_P(ShortConnectionsTest, NoneFailsWhileTheDaemonIsKilledAgainAndAgain) {
  const int connections = Scaled(100'000, 2'000);
  const int kills = Scaled(10, 3);
  // With fewer ports than connections, the NAT and the client both have to use theirs again.
  // The hosts' router solicitations would count as invalid, so they go to an empty table.
  SetRules(FirewallRules(absl::StrCat("10000-", 10000 + connections / 5)) +
           "priority=60000,icmp6 actions=goto_table:9");
  Must(client().SetSysctl("ipv4/tcp_max_tw_buckets", "0"));
  const EchoServer server(host(2).ns(), 80);
  const lab::SocketAddress address = At("10.0.0.2");
  Warm([&] { Must(server.AskByTcp(client(), address)); });
  SpoilDaemon();
  const lab::TierPackets before = Packets();
  const uint64_t invalid_before = Drops()[kAsInvalid];

  std::atomic<int> done = 0;
  std::atomic<bool> stopping = false;
  std::future<absl::Status> traffic = std::async(std::launch::async, [&] {
    for (; !stopping; ++done) {
      const absl::StatusOr<std::string> seen = server.AskByTcp(client(), address);
      if (!seen.ok()) return WithContext(seen.status(), absl::StrCat("connection ", done.load()));
      if (*seen != "192.0.2.1") return absl::InternalError("the server saw " + *seen);
    }
    return absl::OkStatus();
  });
  const absl::Cleanup stop = [&] { stopping = true; };
  const auto failed = [&] {
    return traffic.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  };

  Dice dice(1);
  const auto pause = [&] {
    absl::SleepFor(absl::Milliseconds(dice.Between(1, Scaled(300, 3000))));
  };
  lab::Daemon& daemon = testbed().daemon();
  int with_no_daemon = 0;
  for (int kill = 0; (kill < kills || done < connections) && !failed(); ++kill) {
    StopDaemon();
    const int at_kill = done;
    pause();
    with_no_daemon += done - at_kill;
    // Every other one is killed as it takes over.
    Must(kill % 2 == 0 ? daemon.Spawn() : daemon.Restart());
    pause();
  }
  stopping = true;
  Must(traffic.get());
  StopDaemon();
  testbed().Restart();

  EXPECT_GT(with_no_daemon, connections / 100);
  EXPECT_EQ(Drops()[kAsInvalid], invalid_before);
  const lab::TierPackets carried = Packets() - before;
  EXPECT_GT(carried.In("tc-bpf"), 7 * connections);
  EXPECT_LT(carried.Percent("user"), 0.1) << carried.FormatShares();
}

// A killed daemon loses its last counts of `user`, so this is measured with a live one too.
TEST_P(ShortConnectionsTest, OnceWarmTheyDoNotReachTheDaemon) {
  SetRules(FirewallRules());
  const EchoServer server(host(2).ns(), 80);
  const auto connect = [&] {
    Must(server.AskByTcp(client(), At("10.0.0.2")));
    Must(server.AskByUdp(client(), At("10.0.0.2")));
  };
  Warm(connect);
  const lab::TierPackets before = Packets();
  for (int i = 0; i < Scaled(3000, 1000); ++i) connect();
  const lab::TierPackets carried = Packets() - before;
  EXPECT_GT(carried.Total(), 9000);
  EXPECT_LT(carried.Percent("user"), 0.1) << carried.FormatShares();
}

INSTANTIATE_PLACEMENTS(ShortConnectionsTest, testing::Values(kDefaults));

}  // namespace
}  // namespace flowtier
