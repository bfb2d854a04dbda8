// Drives the real CLI against a real daemon.

#ifndef FLOWTIER_TOOLS_CLI_CLI_FIXTURE_H_
#define FLOWTIER_TOOLS_CLI_CLI_FIXTURE_H_

#include <gmock/gmock.h>
#include <google/protobuf/util/json_util.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "flowtier/v1/switch.pb.h"
#include "tests/lab/daemon.h"
#include "tests/lab/frame_socket.h"
#include "tests/lab/veth.h"
#include "tools/frames/frames.h"

namespace flowtier {

inline constexpr char kCli[] = "tools/cli/flowtier";

inline os::Argv Words(absl::string_view line) {
  return absl::StrSplit(line, ' ', absl::SkipEmpty());
}

inline os::CommandResult RunCli(os::Argv argv, const os::CommandOptions& options = {}) {
  argv.insert(argv.begin(), kCli);
  const absl::StatusOr<os::CommandResult> result = os::RunCommand(argv, options);
  EXPECT_TRUE(result.ok()) << result.status();
  return result.value_or(os::CommandResult{.exit_status = -1});
}

class CliTest : public testing::Test {
 protected:
  void SetUp() override {
    if (geteuid() != 0) GTEST_SKIP() << "needs root";
    switch_ = lab::Namespace::Create();
    hosts_ = lab::Namespace::Create();
    ASSERT_TRUE(switch_.ok() && hosts_.ok()) << switch_.status() << hosts_.status();
    ASSERT_EQ(lab::AddVeth(*switch_, *hosts_, {.port = "p1", .device = "h1"}), absl::OkStatus());
    ASSERT_EQ(lab::AddVeth(*switch_, *hosts_, {.port = "p2", .device = "h2"}), absl::OkStatus());
    daemon_ = lab::Daemon::Start(*switch_);
    ASSERT_TRUE(daemon_.ok()) << daemon_.status();
  }

  os::CommandResult Run(const os::Argv& argv, const std::string& input = "") {
    return RunCli(argv, {.input = input, .env = {"FLOWTIER_SERVER=" + daemon_->address()}});
  }

  // The output of a command that must succeed.
  std::string Ok(absl::string_view line, const std::string& input = "") {
    const os::CommandResult result = Run(Words(line), input);
    EXPECT_EQ(result.exit_status, 0) << line << ": " << result.err;
    return result.out;
  }

  template <typename Reply>
  Reply Json(absl::string_view line) {
    Reply reply;
    const std::string json = Ok(absl::StrCat(line, " --json"));
    EXPECT_TRUE(google::protobuf::util::JsonStringToMessage(json, &reply).ok()) << json;
    return reply;
  }

  uint64_t Revision() { return Json<v1::GetStatusResponse>("status").revision(); }

  // The message of a command that must fail and change nothing.
  std::string Refused(absl::string_view line, const std::string& input = "") {
    const uint64_t before = Revision();
    const os::CommandResult result = Run(Words(line), input);
    EXPECT_EQ(result.exit_status, 1) << line;
    EXPECT_EQ(result.out, "") << line;
    EXPECT_EQ(Revision(), before) << line;
    return result.err;
  }

  // Sends a 60-byte frame of type 0x88b5 in at p1, and waits for it to come out of p2.
  void Forward() {
    const auto from = lab::FrameSocket::Open(*hosts_, "h1");
    const auto to = lab::FrameSocket::Open(*hosts_, "h2");
    ASSERT_TRUE(from.ok() && to.ok());
    Frame frame = {2, 0, 0, 0, 0, 2, 2, 0, 0, 0, 0, 1, 0x88, 0xb5};
    frame.resize(60);
    ASSERT_EQ(from->Send(frame), absl::OkStatus());
    ASSERT_EQ(to->Receive().status(), absl::OkStatus());
  }

  absl::StatusOr<lab::Namespace> switch_;
  absl::StatusOr<lab::Namespace> hosts_;
  absl::StatusOr<lab::Daemon> daemon_;
};

}  // namespace flowtier

#endif  // FLOWTIER_TOOLS_CLI_CLI_FIXTURE_H_
