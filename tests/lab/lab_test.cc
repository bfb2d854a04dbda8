#include <unistd.h>

#include <csignal>
#include <future>
#include <string>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/lab/daemon.h"
#include "tests/lab/frame_socket.h"
#include "tests/lab/namespace.h"
#include "tests/lab/ping.h"
#include "tests/lab/tcp.h"
#include "tests/lab/temp_dir.h"
#include "tests/lab/veth.h"
#include "tools/frames/frames.h"
#include "tools/os/process.h"

namespace flowtier::lab {
namespace {

using ::testing::HasSubstr;
using ::testing::SizeIs;

constexpr absl::Duration kBriefly = absl::Milliseconds(100);

TEST(ProcessTest, CommandGetsInputAndEnvironmentAndReportsItsEnd) {
  const os::CommandResult result = os::RunCommand({"sh", "-c", "cat; echo $HOME >&2; exit 3"},
                                                  {.input = "in", .env = {"HOME=h"}})
                                       .value();
  EXPECT_EQ(result.exit_status, 3);
  EXPECT_EQ(result.out, "in");
  EXPECT_EQ(result.err, "h\n");
}

TEST(ProcessTest, CommandThatIsMissingOrSlowIsAnError) {
  EXPECT_TRUE(absl::IsNotFound(os::RunCommand({"no-such-program"}).status()));
  EXPECT_TRUE(
      absl::IsDeadlineExceeded(os::RunCommand({"sleep", "60"}, {.timeout = kBriefly}).status()));
}

TEST(ProcessTest, OutlivesTheThreadThatStartedIt) {
  os::Process process =
      std::async(std::launch::async, [] { return os::Process::Start({"sleep", "60"}); })
          .get()
          .value();
  EXPECT_FALSE(process.Wait(kBriefly).ok());
  process.Signal(SIGTERM);
  EXPECT_EQ(process.Wait().value(), 128 + SIGTERM);
}

TEST(ProcessTest, DiesWithAnOwnerThatIsKilled) {
  const TempDir dir = TempDir::Create().value();
  const std::string pid_file = dir.path() + "/pid";
  const auto start_and_die = [&] {
    const os::Process child = os::Process::Start({"sh", "-c", "echo up; exec sleep 60"}).value();
    if (os::WaitFor([&] { return !child.Stdout().empty(); }) &&
        os::WriteFile(pid_file, absl::StrCat(child.pid())).ok()) {
      raise(SIGKILL);
    }
  };
  ASSERT_EXIT(start_and_die(), testing::KilledBySignal(SIGKILL), "");
  // A zombie has no command line.
  const std::string command_line = "/proc/" + os::ReadFile(pid_file).value() + "/cmdline";
  EXPECT_TRUE(os::WaitFor([&] { return os::ReadFile(command_line).value_or("").empty(); }));
}

class LabTest : public testing::Test {
 protected:
  void SetUp() override {
    if (geteuid() != 0) GTEST_SKIP() << "needs root";
    near_ = Namespace::Create();
    far_ = Namespace::Create();
    ASSERT_EQ(near_.status(), absl::OkStatus());
    ASSERT_EQ(far_.status(), absl::OkStatus());
  }

  // Gives the near end 10.0.0.1 and fd00::1, and the far end 10.0.0.2 and fd00::2.
  void ConnectHosts() {
    ASSERT_EQ(AddVeth(*near_, *far_, {.port = "p", .addresses = {"10.0.0.2/24", "fd00::2/64"}}),
              absl::OkStatus());
    ASSERT_EQ(near_->Ip({"address add 10.0.0.1/24 dev p", "address add fd00::1/64 dev p nodad"}),
              absl::OkStatus());
  }

  absl::StatusOr<Namespace> near_;
  absl::StatusOr<Namespace> far_;
};

TEST_F(LabTest, NamespaceTakesItsDevicesWithIt) {
  ASSERT_EQ(AddVeth(*near_, *far_, {.port = "p"}), absl::OkStatus());
  EXPECT_TRUE(near_->Ifindex("p").ok());
  far_ = Namespace::Create();
  EXPECT_TRUE(os::WaitFor([&] { return !near_->Ifindex("p").ok(); }));
}

TEST_F(LabTest, PingAndTcpCrossAVeth) {
  ASSERT_NO_FATAL_FAILURE(ConnectHosts());
  for (const char* address : {"10.0.0.2", "fd00::2"}) {
    EXPECT_THAT(Ping(*near_, address, {.count = 3, .payload_bytes = 2001}).value(), SizeIs(3));
    EXPECT_EQ(TransferTcp(*near_, *far_, address, 1'000'003).value().bytes, 1'000'003);
    EXPECT_GE(StreamTcp(*near_, *far_, address, kBriefly).value().elapsed, kBriefly);
  }
}

TEST_F(LabTest, PingAndTcpGiveUpOnASilentPeer) {
  ASSERT_NO_FATAL_FAILURE(ConnectHosts());
  ASSERT_EQ(far_->Ip({"link set eth0 arp off"}), absl::OkStatus());
  EXPECT_TRUE(absl::IsDeadlineExceeded(Ping(*near_, "10.0.0.2", {.timeout = kBriefly}).status()));
  EXPECT_TRUE(absl::IsDeadlineExceeded(
      TransferTcp(*near_, *far_, "10.0.0.2", 1, {.stall = kBriefly}).status()));
}

TEST_F(LabTest, FramesArriveAsSentAndNothingElseDoes) {
  ASSERT_EQ(AddVeth(*near_, *far_, {.port = "p", .offloads = Offloads::kForXdpUnmerged}),
            absl::OkStatus());
  EXPECT_THAT(far_->Output({"ethtool", "-k", "eth0"}).value(), HasSubstr("tx-checksumming: off"));
  const FrameSocket sender = FrameSocket::Open(*near_, "p").value();
  const FrameSocket receiver = FrameSocket::Open(*far_, "eth0").value();
  for (const Frame& frame : {BuildFrame({}), BuildFrame({.vlans = {{.tci = 0}}}),
                             BuildFrame({.vlans = {{.tpid = 0x88a8, .tci = 5}, {.tci = 6}}})}) {
    ASSERT_EQ(sender.Send(frame), absl::OkStatus());
    EXPECT_EQ(Hex(receiver.Receive().value()), Hex(frame));
  }
  EXPECT_FALSE(receiver.Receive(kBriefly).ok());
  EXPECT_FALSE(sender.Receive(absl::ZeroDuration()).ok());
}

TEST_F(LabTest, DaemonThatEndsAtOnceIsReportedWithItsLog) {
  const absl::Status status = Daemon::Start(*near_, {.binary = "echo", .flags = {"oops"}}).status();
  EXPECT_THAT(status.ToString(), HasSubstr("oops"));
}

}  // namespace
}  // namespace flowtier::lab
