// What the CLI does without a daemon.

#include "tools/cli/cli_fixture.h"

namespace flowtier {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;

TEST(CliAlone, EveryCommandHasAnExample) {
  for (const char* command :
       {"status",       "bridge add",   "bridge del", "bridge list", "port add",   "port set",
        "port del",     "port list",    "rule add",   "rule del",    "rule list",  "rule load",
        "flow list",    "teardown",     "demo",       "explain",     "top",        "watch",
        "state export", "state import", "group add",  "group del",   "group list", "group load",
        "meter add",    "zone add",     "conn list",  "conn flush",  "fdb list",   "hops",
        "doctor",       "capture",      "bench",      "port show",   "apply",      "talkers",
        "mirror add",   "export add",   "mdb list"}) {
    const os::CommandResult help = RunCli(Words(absl::StrCat(command, " --help")));
    EXPECT_EQ(help.exit_status, 0) << command;
    EXPECT_THAT(help.out, HasSubstr(absl::StrCat("Example:\n  flowtier ", command)));
  }
  EXPECT_THAT(RunCli({"--version"}).out, ContainsRegex("^flowtier [0-9]+\\."));
}

TEST(CliAlone, AWrongCommandLineIsNamed) {
  for (const auto& [line, error] : std::initializer_list<std::pair<const char*, const char*>>{
           {"", "Usage: flowtier"},
           {"rule", "Usage: flowtier rule"},
           {"sttus", "unexpected 'sttus'; did you mean 'status'?"},
           {"port ad p1", "unexpected 'ad'; did you mean 'add'?"},
           {"rule load --replce -", "did you mean '--replace'?"},
           {"port add", "DEVICE is required (see 'flowtier port add --help')"},
           {"port add p1 --hook fast", "fast"},
           {"port add p1 --type team", "team"},
           {"port add p\xff", "not UTF-8"},
           {"rule del --all tcp", "excludes"},
           {"flow list --tier slow", "slow"},
           {"explain", "PACKET is required"},
           {"explain in_port=1 --ct-next", "--ct-next"},
           {"top --interval 0", "--interval"},
           {"bench --rounds 0", "(see 'flowtier bench --help')"},
           {"bench --jsn", "did you mean '--json'?"},
           {"--owner p\xff demo", "not UTF-8"},
       }) {
    const os::CommandResult result = RunCli(Words(line), {.env = {"FLOWTIER_SERVER=unix:"}});
    EXPECT_EQ(result.exit_status, 2) << line;
    EXPECT_THAT(result.err, HasSubstr(error));
  }
}

TEST(CliAlone, TheLabProgramGetsTheWholeCommandLine) {
  for (const char* line : {"--help bench", "--json bench --bridge b -h"}) {
    const os::CommandResult help = RunCli(Words(line));
    EXPECT_EQ(help.exit_status, 0) << line;
    EXPECT_THAT(help.out, AllOf(HasSubstr("Usage: flowtier bench"), HasSubstr("--topology")));
  }
}

TEST(CliAlone, AMissingLabProgramIsNamed) {
  const lab::TempDir dir = lab::TempDir::Create().value();
  const std::string copy = dir.path() + "/bin/flowtier";
  ASSERT_EQ(os::RunCommand({"install", "-D", kCli, copy}).value().exit_status, 0);
  const os::CommandResult demo = os::RunCommand({copy, "demo"}).value();
  EXPECT_EQ(demo.exit_status, 1);
  EXPECT_THAT(demo.err, AllOf(HasSubstr("flowtier-lab"), HasSubstr(dir.path() + "/libexec")));
  EXPECT_THAT(os::RunCommand({copy, "--help"}).value().out, HasSubstr("  demo  "));
}

TEST(CliAlone, OnlyACommandOverTlsNeedsOpenSslAndTheProgramThatHasIt) {
  EXPECT_THAT(os::RunCommand({"ldd", kCli}).value().out,
              AllOf(HasSubstr("libc.so"), testing::Not(testing::ContainsRegex("ssl|grpc"))));
  const lab::TempDir dir = lab::TempDir::Create().value();
  const std::string copy = dir.path() + "/bin/flowtier";
  ASSERT_EQ(os::RunCommand({"install", "-D", kCli, copy}).value().exit_status, 0);
  const std::string pem = dir.path() + "/missing.pem";
  const auto status = [&](const std::string& cli) {
    return os::RunCommand({cli, "--server", "127.0.0.1:1", "--tls-ca", pem, "--tls-cert", pem,
                           "--tls-key", pem, "status"})
        .value();
  };
  EXPECT_THAT(status(kCli).err, HasSubstr("cannot read " + pem));
  EXPECT_THAT(status(copy).err, HasSubstr("needs the program flowtier-tls"));
}

TEST(CliAlone, AMissingDaemonIsNamedWithTheRemedy) {
  const absl::StatusOr<lab::TempDir> dir = lab::TempDir::Create();
  ASSERT_TRUE(dir.ok());
  const std::string path = dir->path() + "/api.sock";
  const os::CommandResult result = RunCli({"status", "--server", "unix:" + path});
  EXPECT_EQ(result.exit_status, 1);
  EXPECT_THAT(result.err, AllOf(HasSubstr(path), HasSubstr("start flowtierd")));
  EXPECT_THAT(RunCli(Words("--server api.sock status")).err, HasSubstr("unix:PATH or HOST:PORT"));
}

// A daemon with the devices p1 and p2, which are not yet ports.
}  // namespace
}  // namespace flowtier
