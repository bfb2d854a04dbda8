// What has been written outlives the daemon, and what has not leaves no trace.

#include <sys/socket.h>
#include <sys/un.h>

#include <atomic>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <future>
#include <random>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "tests/lab/tcp.h"
#include "tests/lab/temp_dir.h"
#include "tests/system/harness/fixture.h"

namespace flowtier {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;

class DurabilityTest : public StartedTest<kDefaults> {
 protected:
  void Crash() {
    Must(testbed().daemon().Stop(SIGKILL));
    testbed().Restart();
  }

  std::string LinkOf(const std::string& device) const {
    return Must(switch_ns().Output({"ip", "-details", "link", "show", "dev", device}));
  }
};

Frame ToPort(uint16_t port, uint8_t ttl = 64) { return BuildFrame({.ttl = ttl, .dst_port = port}); }

// Each version's rules put its number in the TTL.
TEST_F(DurabilityTest, KillAmidWritesLeavesTheLastConfirmedOrTheNextWholeAndNoFlowAgainstIt) {
  constexpr uint16_t kRules = 50;
  AddHosts(2);
  const auto version = [&](uint64_t number) {
    std::string rules;
    for (int port = 0; port < kRules; ++port) {
      absl::StrAppend(&rules, "cookie=", number, ",in_port=1,udp,tp_dst=", port,
                      " actions=mod_nw_ttl:", number % 256, ",output:2\n");
    }
    return ReplaceRules(rules);
  };
  std::mt19937 random(1);
  uint64_t confirmed = 1;
  Write(version(confirmed));
  for (int round = 0; round < 12; ++round) {
    const uint64_t before = confirmed;
    auto writer = std::async(std::launch::async, [&] {
      while (api().Write(version(confirmed + 1)).ok()) ++std::atomic_ref(confirmed);
    });
    EXPECT_TRUE(os::WaitFor([&] { return std::atomic_ref(confirmed).load() > before; }));
    absl::SleepFor(absl::Microseconds(random() % 50'000));
    Must(testbed().daemon().Stop(SIGKILL));
    writer.get();
    testbed().Restart();

    const std::map<uint64_t, Counts> cookies = CountsByCookie();
    ASSERT_EQ(cookies.size(), 1);
    ASSERT_THAT(cookies.begin()->first, testing::AnyOf(confirmed, confirmed + 1));
    confirmed = cookies.begin()->first;
    ASSERT_EQ(Must(api().GetStatus()).rules(), kRules);
    std::vector<PortFrame> inputs;
    std::vector<PortFrame> outputs;
    for (uint16_t port = 0; port < kRules; ++port) {
      inputs.push_back({1, ToPort(port)});
      outputs.push_back({2, ToPort(port, confirmed)});
    }
    std::ranges::sort(outputs);
    ASSERT_EQ(Exchange(inputs, kRules), outputs);
  }
  EXPECT_GT(confirmed, 12);
}

TEST_F(DurabilityTest, RepeatedRequestAppliesOnceEvenAcrossARestart) {
  v1::WriteRequest request = Batch({Insert(RuleOf("arp actions=drop"))}, "agent");
  request.set_request_id("once");
  const v1::WriteResponse first = Write(request);
  Write(Batch({DeleteRules("arp")}, "agent"));
  Crash();
  EXPECT_EQ(Write(request).DebugString(), first.DebugString());
  EXPECT_EQ(Must(api().GetStatus()).rules(), 0);
  EXPECT_EQ(Must(api().GetStatus()).owner_revisions().at("agent"), first.revision() + 1);
}

TEST_F(DurabilityTest, ClientThatFoundNoDaemonFindsTheNextWithItsFirstCall) {
  Must(testbed().daemon().Stop(SIGKILL));
  for (int call = 0; call < 2; ++call) EXPECT_TRUE(absl::IsUnavailable(api().GetStatus().status()));
  Must(testbed().daemon().Restart());
  Must(api().GetStatus());
}

TEST_F(DurabilityTest, UserTiersCountsAreExactOverAStopAndNeverGoBackOverAKill) {
  AddHosts(2);
  SetRules("pin=user actions=output:2");
  for (int i = 0; i < 20; ++i) {
    host(1).Send(ToPort(1));
    host(2).Receive();
  }
  Must(testbed().daemon().Stop(SIGTERM));
  testbed().Restart();
  Exchange({{1, ToPort(1)}}, 1);
  EXPECT_EQ(CountsByCookie()[0].packets, 21);
  Crash();
  EXPECT_EQ(CountsByCookie()[0].packets, 21);
  EXPECT_EQ(Packets().In("user"), 21);
}

TEST_F(DurabilityTest, HardTimeoutRunsOnWhileNoDaemonDoes) {
  AddHosts(2);
  SetRules("hard_timeout=1 actions=output:2");
  Must(testbed().daemon().Stop(SIGKILL));
  absl::SleepFor(absl::Seconds(1));
  testbed().Restart();
  EXPECT_EQ(Must(api().GetStatus()).rules(), 0);
  EXPECT_THAT(Exchange({{1, ToPort(1)}}, 0), IsEmpty());
}

TEST_F(DurabilityTest, TcpTransferSurvivesKillsAndStops) {
  AddHosts(2, {.ip = true});
  SetRules("in_port=1 actions=output:2\nin_port=2 actions=output:1");
  // The hosts announce their IPv6 addresses before there are rules.
  const auto missed = Packets().In("user");
  const auto dropped = Drops();
  auto transfer = std::async(std::launch::async, [&] {
    return lab::StreamTcp(host(1).ns(), host(2).ns(), "10.0.0.2", absl::Seconds(4), {});
  });
  for (int round = 0;
       transfer.wait_for(std::chrono::milliseconds(100)) != std::future_status::ready; ++round) {
    Must(testbed().daemon().Stop(round % 2 == 0 ? SIGKILL : SIGTERM));
    testbed().Restart();
  }
  Must(transfer.get());
  EXPECT_GT(Packets().In("tc-bpf"), 1000);
  EXPECT_EQ(Packets().In("user"), missed);
  EXPECT_EQ(Drops(), dropped);
}

// A new namespace has nothing of the old daemon's in it, as after a reboot.
TEST_F(DurabilityTest, EverythingIsRebuiltFromDiskAndAMissingDeviceHoldsNothingUp) {
  SpoilDaemon();
  AddHosts(3);
  SetRules("in_port=1 actions=output:2,output:3");
  Exchange({{1, ToPort(1)}}, 2);
  Must(testbed().daemon().Stop(SIGKILL));

  const lab::Namespace rebooted = Must(lab::Namespace::Create());
  const Host first(rebooted, {.port = host(1).port()});
  const Host second(rebooted, {.port = host(2).port()});
  const lab::TempDir dir = Must(lab::TempDir::Create());
  const std::string address = "unix:" + dir.path() + "/api.sock";
  const os::Process daemon = Must(rebooted.Start({Must(lab::FindDaemon()), "--listen", address,
                                                  "--state-dir", testbed().daemon().state_dir()}));
  Eventually("it answers", [&] { return Client::Connect(address).ok(); });
  first.Send(ToPort(1));
  EXPECT_EQ(second.Receive(), ToPort(1));
  const Client client = Must(Client::Connect(address));
  EXPECT_EQ(Must(client.ListRules()).rules(0).counters().packets(), 2);
  EXPECT_THAT(Must(client.ListPorts()).ports(2).status().warnings(0), HasSubstr("no such device"));

  const Host third(rebooted, {.port = host(3).port()});
  Eventually("its port has the device",
             [&] { return Must(client.ListPorts()).ports(2).status().up(); });
  first.Send(ToPort(1));
  EXPECT_EQ(third.Receive(), ToPort(1));
}

TEST_F(DurabilityTest, DeviceThatIsRenamedStaysItsPortAcrossARestart) {
  AddHosts(2);
  SetRules("in_port=1 actions=output:2");
  const std::string name = host(2).port();
  Ip(switch_ns(),
     {"link set " + name + " down", "link set " + name + " name other", "link set other up"});
  SpoilDaemon();
  Crash();
  Eventually("it is up", [&] { return StatusOf(name).up(); });
  ExpectCarried("tc-bpf", {1, ToPort(1)}, {{2, ToPort(1)}});
}

TEST_F(DurabilityTest, PortWhoseRecordIsLostOrDamagedGoesOnWorking) {
  AddHosts(2);
  SetRules("in_port=1 actions=output:2");
  SpoilDaemon();
  Must(testbed().daemon().Stop(SIGKILL));
  const std::vector<std::filesystem::path> records(
      std::filesystem::directory_iterator(testbed().daemon().state_dir() + "/devices"), {});
  ASSERT_EQ(records.size(), 2);
  std::filesystem::remove(records[0]);
  std::filesystem::resize_file(records[1], 3);
  testbed().Restart();
  EXPECT_TRUE(StatusOf(host(1).port()).up() && StatusOf(host(2).port()).up());
  SetRules("in_port=1 actions=output:2\nin_port=2 actions=output:1");
  ExpectCarried("tc-bpf", {1, ToPort(1)}, {{2, ToPort(1)}});
  ExpectCarried("tc-bpf", {2, ToPort(1)}, {{1, ToPort(1)}});
}

TEST_F(DurabilityTest, DamagedDatabaseStopsTheDaemonButNotTheFlows) {
  SpoilDaemon();
  AddHosts(2);
  SetRules("in_port=1 actions=output:2");
  Must(testbed().daemon().Stop());
  const std::string path = testbed().daemon().state_dir() + "/state.db";
  std::filesystem::resize_file(path, 5000);
  EXPECT_THAT(std::string(testbed().daemon().Restart().message()), HasSubstr(path + " is damaged"));
  EXPECT_EQ(std::filesystem::file_size(path), 5000);
  host(1).Send(ToPort(1));
  EXPECT_EQ(host(2).Receive(), ToPort(1));

  // Without it, the daemon starts empty and gives the devices back.
  std::filesystem::remove(path);
  testbed().Restart();
  EXPECT_THAT(LinkOf(host(1).port()), HasSubstr("promiscuity 0"));
}

TEST_F(DurabilityTest, DamagedLogDoesNotSilentlyUndoAConfirmedWrite) {
  SpoilDaemon();
  SetRules("arp actions=drop");
  Must(testbed().daemon().Stop(SIGKILL));
  const std::string state = testbed().daemon().state_dir();
  std::filesystem::resize_file(state + "/state.db-wal", 100);
  EXPECT_THAT(std::string(testbed().daemon().Restart().message()), HasSubstr("was confirmed"));
  std::filesystem::remove(state + "/counts");
  testbed().Restart();
}

TEST_F(DurabilityTest, FullDiskFailsTheWriteAndChangesNothing) {
  SpoilDaemon();
  const lab::Namespace ns = Must(lab::Namespace::Create());
  const Host one(ns, {.port = "one"});
  const Host two(ns, {.port = "two"});
  const Host three(ns, {.port = "three"});
  const lab::TempDir dir = Must(lab::TempDir::Create());
  const std::string address = "unix:" + dir.path() + "/api.sock";
  const std::string disk = dir.path() + "/disk";
  const os::Process daemon = Must(ns.Start(
      {"unshare", "--mount", "sh", "-c",
       R"(mkdir "$1" && mount -t tmpfs -o size=1m none "$1" && exec "$0" --state-dir "$1" --listen "$2")",
       Must(lab::FindDaemon()), disk, address}));
  Eventually("it answers", [&] { return Client::Connect(address).ok(); });
  const Client client = Must(Client::Connect(address));
  Must(client.Write(Batch({Insert(PortOf("one")), Insert(PortOf("two")),
                           Insert(RuleOf("in_port=1 actions=output:2"))})));

  const std::string ballast = absl::StrCat("/proc/", daemon.pid(), "/root", disk, "/ballast");
  std::ofstream(ballast) << std::string(1 << 20, 'x');
  const v1::WriteRequest drop = Batch({Upsert(RuleOf("in_port=1 actions=drop"))});
  EXPECT_EQ(ErrorReason(client.Write(drop).status()), "DISK_FULL");
  // There is room to note the device, so it is taken, and must be given back.
  std::filesystem::resize_file(ballast, std::filesystem::file_size(ballast) - 8192);
  EXPECT_EQ(ErrorReason(client.Write(Batch({Insert(PortOf("three"))})).status()), "DISK_FULL");
  EXPECT_THAT(Must(ns.Output({"ip", "-details", "link", "show", "three"})),
              HasSubstr("promiscuity 0"));
  EXPECT_EQ(Must(client.GetStatus()).revision(), 1);
  one.Send(ToPort(1));
  EXPECT_EQ(two.Receive(), ToPort(1));

  std::filesystem::remove(ballast);
  EXPECT_EQ(Must(client.Write(drop)).changed(), 1);
}

TEST_F(DurabilityTest, TellsSystemdThatItIsReadyAliveAndStopping) {
  const lab::TempDir dir = Must(lab::TempDir::Create());
  const lab::Namespace ns = Must(lab::Namespace::Create());
  const Descriptor manager = Must(ns.Socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK));
  sockaddr_un name = {.sun_family = AF_UNIX};
  (dir.path() + "/notify").copy(name.sun_path, sizeof(name.sun_path) - 1);
  ASSERT_EQ(bind(manager.Get(), reinterpret_cast<sockaddr*>(&name), sizeof(name)), 0);
  const std::string address = "unix:" + dir.path() + "/api.sock";
  os::Process daemon = Must(
      ns.Start({Must(lab::FindDaemon()), "--listen", address, "--state-dir", dir.path()},
               {.env = {absl::StrCat("NOTIFY_SOCKET=", name.sun_path), "WATCHDOG_USEC=200000"}}));
  const auto await = [&](const std::string& wanted) {
    Eventually(wanted, [&] {
      char text[64] = {};
      return recv(manager.Get(), text, sizeof(text) - 1, 0) > 0 && text == wanted;
    });
  };
  await("READY=1");
  Must(Must(Client::Connect(address)).GetStatus());
  await("WATCHDOG=1");
  await("WATCHDOG=1");
  daemon.Signal(SIGTERM);
  await("STOPPING=1");
}

}  // namespace
}  // namespace flowtier
