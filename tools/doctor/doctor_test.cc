// `flowtier doctor` finds what is wrong, and its commands mend it.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "tests/lab/daemon.h"
#include "tests/lab/tcp.h"
#include "tests/lab/veth.h"

namespace flowtier {
namespace {

using Json = nlohmann::json;
using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::IsSupersetOf;

class DoctorTest : public testing::Test {
 protected:
  void SetUp() override {
    if (geteuid() != 0) GTEST_SKIP() << "needs root";
    for (auto* ns : {&here_, &a_, &b_}) ns->emplace(lab::Namespace::Create().value());
    ASSERT_TRUE(lab::AddVeth(*here_, *a_, {.port = "pa", .addresses = {"10.0.0.1/24"}}).ok());
    ASSERT_TRUE(lab::AddVeth(*here_, *b_, {.port = "pb", .addresses = {"10.0.0.2/24"}}).ok());
  }

  void StartDaemon() {
    daemon_.emplace(lab::Daemon::Start(*here_).value());
    server_ = daemon_->address();
  }

  os::CommandResult Sh(const std::string& script) const {
    const std::string path = absl::StrCat("PATH=", std::filesystem::absolute("tools/cli").string(),
                                          ":", std::getenv("PATH"));
    return here_->Run({"sh", "-ec", script}, {.env = {path, "FLOWTIER_SERVER=" + server_}}).value();
  }

  Json Doctor(const std::string& arguments = "") const {
    return Json::parse(Sh("flowtier doctor --json " + arguments).out);
  }

  // Runs each remedy until none is left, and returns what they were for.
  std::vector<std::string> Mend(const std::string& arguments = "") const {
    std::vector<std::string> mended;
    for (int round = 0; round < 3; ++round) {
      const Json report = Doctor(arguments);
      for (const Json& finding : report["findings"]) {
        const os::CommandResult result = Sh(finding["remedy"]);
        EXPECT_EQ(result.exit_status, 0) << finding << result.err;
        mended.push_back(finding["subject"].get<std::string>() + ": " +
                         finding["text"].get<std::string>());
      }
    }
    const os::CommandResult after = Sh("flowtier doctor " + arguments);
    EXPECT_THAT(after.out, HasSubstr("nothing to mend"));
    EXPECT_EQ(after.exit_status, 0);
    return mended;
  }

  std::optional<lab::Namespace> here_, a_, b_;
  std::optional<lab::Daemon> daemon_;
  std::string server_ = "unix:/nonexistent/api.sock";
};

TEST_F(DoctorTest, ForetellsTheDaemonsTiers) {
  const Json alone = Doctor("pa pb");
  EXPECT_THAT(alone["daemon"].get<std::string>(), HasSubstr("start flowtierd"));
  EXPECT_EQ(alone["devices"][1]["driver"], "veth");
  EXPECT_EQ(alone["devices"][1]["tiers"][0], "tc-bpf");
  EXPECT_EQ(Doctor("pa --hook xdp")["devices"][0]["tiers"][0], "xdp");
  StartDaemon();
  Json foretold = alone["tiers"], found = Doctor()["tiers"];
  for (Json* tiers : {&foretold, &found}) tiers->erase(0);  // For hw, a daemon also wants a port.
  EXPECT_EQ(found, foretold);
}

TEST_F(DoctorTest, ItsCommandsMakeTcpWorkThroughXdp) {
  const os::CommandResult before = Sh("flowtier doctor --hook xdp");
  EXPECT_EQ(before.exit_status, 1);
  EXPECT_THAT(before.out,
              ContainsRegex("problem: pa: veth peer eth0 has tx checksum offload on[^\n]*"
                            "\n  . nsenter --net=[^ ]+ ethtool -K eth0 tx off\n"));
  EXPECT_THAT(Mend("--hook xdp"), testing::Contains(HasSubstr("pb: XDP cannot send to it")));
  StartDaemon();
  EXPECT_EQ(Sh("flowtier port add pa --hook xdp; flowtier port add pb --hook xdp;"
               "flowtier rule add in_port=pa actions=pb; flowtier rule add in_port=pb actions=pa")
                .err,
            "");
  EXPECT_TRUE(lab::TransferTcp(*a_, *b_, "10.0.0.2", 100'000).ok());
}

TEST_F(DoctorTest, MendsPortsThatAreDownGoneOrOfAnotherMtu) {
  StartDaemon();
  ASSERT_EQ(Sh("ip link add gone type veth peer other; ip link add \"o';d\" type veth peer far;"
               "ip link set pa mtu 9000;"
               "for port in pa pb gone \"o';d\"; do flowtier port add $port; done;"
               "ip link delete gone; ip link set pb down")
                .exit_status,
            0);
  ASSERT_TRUE(os::WaitFor([&] { return Doctor("gone")["findings"].size() == 1; }));
  EXPECT_THAT(Mend(), IsSupersetOf({HasSubstr("pa: its MTU is 9000, and its veth peer's 1500"),
                                    HasSubstr("pb: its MTU is 1500, so it drops large frames"),
                                    HasSubstr("pb: it is down"),
                                    HasSubstr("o';d: its veth peer far is down"),
                                    HasSubstr("gone: the port's device is gone")}));
}

TEST_F(DoctorTest, APortThatIsMeantToWaitIsNoProblem) {
  StartDaemon();
  ASSERT_EQ(Sh("flowtier port add vm1 --if-absent wait").exit_status, 0);
  const os::CommandResult result = Sh("flowtier doctor vm1");
  EXPECT_EQ(result.exit_status, 0);
  EXPECT_THAT(result.out, HasSubstr("advice: vm1: the port waits for its device"));
  EXPECT_THAT(result.out, testing::Not(HasSubstr("port del")));
}

TEST_F(DoctorTest, ForetellsWhatPortAddRefuses) {
  StartDaemon();
  ASSERT_EQ(Sh("ip link add upper link pa type macvlan; ip address add 10.1.0.1/24 dev upper").err,
            "");
  const std::string note = Doctor("pa")["devices"][0]["notes"][0];
  EXPECT_THAT(note, HasSubstr("10.1.0.1 on upper"));
  EXPECT_THAT(Sh("flowtier port add pa").err, HasSubstr(note.substr(note.find(": ") + 2)));

  const Json report = Doctor("pb --zero-copy");
  EXPECT_EQ(report["devices"][0]["hook"], "refused");
  EXPECT_EQ(report["findings"][0]["problem"], true);
  EXPECT_THAT(Sh("flowtier port add pb --zero-copy").err,
              HasSubstr(report["findings"][0]["text"].get<std::string>()));
  EXPECT_EQ(Sh("flowtier port add pb --no-zero-copy").exit_status, 0);
}

TEST_F(DoctorTest, NamesMissingPrivilegesAndDevices) {
  EXPECT_THAT(Sh("setpriv --bounding-set=-bpf,-net_raw flowtier doctor").out,
              AllOf(HasSubstr("need CAP_BPF, CAP_NET_RAW\n"), HasSubstr("$ sudo flowtier doctor")));
  EXPECT_THAT(Sh("flowtier doctor nothing").err, HasSubstr("nothing: "));
  EXPECT_THAT(Sh("flowtier doctor lo").err, HasSubstr("not an Ethernet device"));
}

}  // namespace
}  // namespace flowtier
