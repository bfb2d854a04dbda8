// How captures begin and end, and what they leave.

#include <csignal>
#include <list>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "tests/lab/tcp.h"
#include "tests/lab/temp_dir.h"
#include "tests/system/capture/capture.h"
#include "tools/os/process.h"

namespace flowtier {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

class CaptureLimitsTest : public StartedTest<kMixedHooks> {
 protected:
  os::Process StartCommand(const std::string& arguments) const {
    os::Argv argv = absl::StrSplit(
        absl::StrCat("tools/cli/flowtier --server ", address(), " capture ", arguments), ' ');
    os::Process command = Must(os::Process::Start(argv));
    Eventually("it is capturing", [&] { return !command.Stderr().empty(); });
    return command;
  }

  static std::string Tcpdump(const std::string& contents) {
    const os::CommandResult result =
        Must(os::RunCommand({"tcpdump", "-Z", "root", "-tenr", "-"}, {.input = contents}));
    EXPECT_EQ(result.exit_status, 0) << result.err;
    return result.out;
  }

  std::string PacketSockets() const {
    return Must(switch_ns().Output({"cat", "/proc/net/packet"}));
  }
};

TEST_F(CaptureLimitsTest, TcpdumpReadsWhatTheCommandWrites) {
  AddHosts(2);
  SetRules("actions=output:2");
  const lab::TempDir directory = Must(lab::TempDir::Create());
  const std::string path = directory.path() + "/out.pcap";
  os::Process piped = StartCommand(host(1).port() + " udp,tp_dst=7 -w -");
  os::Process counted = StartCommand(host(2).port() + " -c 1 -s 42 -w " + path);
  for (const uint16_t port : {6, 7}) Exchange({{1, BuildFrame({.dst_port = port})}}, 1);
  piped.Signal(SIGINT);

  const auto line = [](int port) {
    return absl::StrCat(
        "02:00:00:00:00:01 > 02:00:00:00:00:02, ethertype IPv4 (0x0800), length 60: "
        "10.0.0.1.1000 > 10.0.0.2.",
        port, ": UDP, length 18\n");
  };
  EXPECT_EQ(Must(piped.Wait()), 0);
  EXPECT_EQ(Tcpdump(piped.Stdout()), line(7));
  EXPECT_EQ(piped.Stderr(), "flowtier: capturing; Ctrl-C ends it\nflowtier: frames: 1, lost: 0\n");
  EXPECT_EQ(Must(counted.Wait()), 0);

  os::Process mistyped = StartCommand("nowhere -w " + path);
  EXPECT_EQ(Must(mistyped.Wait()), 1);
  EXPECT_THAT(mistyped.Stderr(), HasSubstr("no port 'nowhere'"));
  EXPECT_EQ(Tcpdump(Must(os::RunCommand({"cat", path})).out), line(6));

  os::Process full = StartCommand(host(1).port() + " -w /dev/full");
  EXPECT_EQ(Must(full.Wait()), 1);
  EXPECT_THAT(full.Stderr(), HasSubstr("No space left"));
  EXPECT_EQ(Must(StartCommand(host(1).port() + " --duration 0.1 -w " + path).Wait()), 0);
}

TEST_F(CaptureLimitsTest, TheCommandEndsWithItsReaderAndDespiteAHungDaemon) {
  AddHosts(1);
  SetRules("actions=drop");
  os::Process pipeline =
      Must(os::Process::Start({"bash", "-o", "pipefail", "-c",
                               absl::StrCat("tools/cli/flowtier --server ", address(), " capture ",
                                            host(1).port(), " -w - | head -c 100")}));
  Eventually("the pipeline has ended", [&] {
    host(1).Send(BuildFrame({}));
    return !pipeline.Running();
  });
  EXPECT_EQ(Must(pipeline.Wait()), 0) << pipeline.Stderr();

  os::Process command = StartCommand(host(1).port() + " -w -");
  kill(testbed().daemon().pid(), SIGSTOP);
  command.Signal(SIGINT);
  const absl::StatusOr<int> exit_status = command.Wait();
  kill(testbed().daemon().pid(), SIGCONT);
  EXPECT_EQ(Must(exit_status), 1);
  EXPECT_THAT(command.Stderr(), HasSubstr("stuck"));
}

TEST_F(CaptureLimitsTest, GoesOnThroughChangesOfHookAndWithGenericXdp) {
  AddHosts(1, {.hook = v1::HOOK_XDP});
  const Host& other = PlugHost({.hook = v1::HOOK_XDP});
  Ip(switch_ns(), {"link add link " + other.port() + " name slow type macvlan mode passthru",
                   "link set dev slow addrgenmode none"});
  EXPECT_EQ(AddPort("slow", {.number = 2, .hook = v1::HOOK_XDP}).mode(), "generic");
  SetRules("actions=mod_nw_tos:4,host");
  const Frame frame = BuildFrame({});
  Capture generic(api(), "slow", "udp");
  other.Send(frame);
  EXPECT_THAT(generic.Take(), ElementsAre(In(frame)));

  Capture changing(api(), host(1).port(), "udp");
  for (const v1::Hook hook : {v1::HOOK_TC, v1::HOOK_XDP}) {
    Write(Batch({Upsert(PortOf(host(1).port(), {.number = 1, .hook = hook}))}));
    Exchange({{1, frame}}, 0);
    EXPECT_THAT(changing.Take(), ElementsAre(In(frame)));
  }
}

TEST_F(CaptureLimitsTest, HasTheHostsOwnFramesAndWholeGsoBuffers) {
  AddHosts(2, {.hook = v1::HOOK_TC, .ip = true});
  SetRules("in_port=1 actions=2\nin_port=2 actions=1");
  Must(lab::TransferTcp(host(1).ns(), host(2).ns(), "10.0.0.2", 1));
  AwaitPlacement();  // The workers get only segments.
  Capture capture(api(), host(2).port(), "tcp,nw_dst=10.0.0.2");
  Must(lab::TransferTcp(host(1).ns(), host(2).ns(), "10.0.0.2", 2 << 20));
  size_t bytes = 0;
  size_t longest = 0;
  for (const v1::CapturedFrame& frame : capture.TakeFrames()) {
    EXPECT_EQ(frame.frame().size(), frame.length());
    bytes += frame.length();
    longest = std::max<size_t>(longest, frame.length());
  }
  EXPECT_GT(bytes, 2 << 20);
  EXPECT_GT(longest, 16384);

  Capture arp(api(), host(1).port(), "arp,arp_tpa=192.0.2.2");
  Ip(switch_ns(), {"address add 192.0.2.1/24 dev " + host(1).port(),
                   "neighbour add 192.0.2.2 use dev " + host(1).port()});
  EXPECT_THAT(arp.Take(), Not(IsEmpty()));
}

TEST_F(CaptureLimitsTest, AStalledReaderLosesCountedFramesAndDelaysNone) {
  constexpr int kFrames = 10'000;
  AddHosts(2, {.hook = v1::HOOK_TC, .mtu = 9000});
  SetRules("actions=drop");
  const Frame frame = Sized({}, 9000);
  ExpectCarried("tc-bpf", {1, frame}, {});
  Capture capture(api(), host(1).port());
  {
    const auto stall = capture.Stall();
    Exchange(std::vector<PortFrame>(kFrames, {1, frame}), 0);
  }
  const size_t read = capture.TakeFrames().size();
  EXPECT_GT(capture.Lost(), 0);
  EXPECT_EQ(read + capture.Lost(), kFrames);
}

TEST_F(CaptureLimitsTest, EightCanRunAndLeaveNothing) {
  AddHosts(2);
  const std::string before = PacketSockets();
  std::list<Capture> captures;
  for (int i = 0; i < 8; ++i) captures.emplace_back(api(), host(1 + i % 2).port());
  EXPECT_NE(PacketSockets(), before);
  EXPECT_EQ(ErrorReason(Capture(api(), host(1).port()).Failure()), "LIMIT");
  captures.clear();
  Eventually("the sockets have gone", [&] { return PacketSockets() == before; });

  Capture again(api(), host(1).port());
  Exchange({{1, BuildFrame({})}}, 0);
  EXPECT_THAT(again.Take(), ElementsAre(In(BuildFrame({}))));
}

TEST_F(CaptureLimitsTest, EndsWithItsPortOrDeviceAndRefusesWhatCannotBeCaptured) {
  AddHosts(2);
  Write(Batch({Insert(PatchOf("patch", "none", "", 7))}));
  const auto failure = [&](const std::string& port, const std::string& match = "") {
    return std::string(Capture(api(), port, match).Failure().message());
  };
  EXPECT_THAT(failure("patch"), HasSubstr("patch port"));
  EXPECT_THAT(failure(host(1).port(), "reg0=1"), HasSubstr("own headers"));
  EXPECT_THAT(failure(host(1).port(), "in_port=1"), HasSubstr("own headers"));

  Capture deleted(api(), host(1).port());
  Capture unplugged(api(), host(2).port());
  Exchange({{1, BuildFrame({})}}, 0);
  Write(Batch({Delete(PortOf(host(1).port()))}));
  Ip(switch_ns(), {"link delete " + host(2).port()});
  EXPECT_EQ(ErrorReason(unplugged.Failure()), "PORT_GONE");
  EXPECT_THAT(deleted.Take(), ElementsAre(In(BuildFrame({}))));
  EXPECT_EQ(ErrorReason(deleted.Failure()), "PORT_GONE");
  EXPECT_THAT(failure(host(2).port()), HasSubstr("no device"));
}

TEST_F(CaptureLimitsTest, ForwardingOutlivesADaemonThatIsKilledMeanwhile) {
  AddHosts(2);
  SetRules("actions=output:2");
  const Frame frame = BuildFrame({});
  ExpectCarried("tc-bpf", {1, frame}, {{2, frame}});
  os::Process command = StartCommand(host(1).port() + " -w -");
  SpoilDaemon();
  Must(testbed().daemon().Stop(SIGKILL));
  EXPECT_EQ(Must(command.Wait()), 1);
  host(1).Send(frame);
  EXPECT_EQ(host(2).Receive(), frame);
  testbed().Restart();
  ExpectCarried("tc-bpf", {1, frame}, {{2, frame}});
}

}  // namespace
}  // namespace flowtier
