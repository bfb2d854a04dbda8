// A daemon that cannot start says why.

#include <fstream>
#include <string>
#include <utility>
#include <vector>

#include "tests/lab/daemon.h"
#include "tests/lab/temp_dir.h"
#include "tests/system/harness/fixture.h"

namespace flowtier {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

class StartupTest : public SwitchTest {
 protected:
  // Runs a daemon that must fail, after `prefix` if there is one, and returns its standard error.
  static std::string Complaint(const Flags& flags, os::Argv prefix = {}) {
    const lab::TempDir dir = Must(lab::TempDir::Create());
    os::Argv argv = std::move(prefix);
    argv.insert(argv.end(),
                {Must(lab::FindDaemon()), "--listen", "unix:" + dir.path() + "/api.sock",
                 "--state-dir", dir.path() + "/state"});
    argv.insert(argv.end(), flags.begin(), flags.end());
    return ComplaintOf(argv);
  }

  static std::string ComplaintOf(const os::Argv& argv) {
    const os::CommandResult result = Must(Must(lab::Namespace::Create()).Run(argv));
    EXPECT_GT(result.exit_status, 0);
    EXPECT_LT(result.exit_status, 128) << "it crashed";
    return result.err;
  }
};

TEST_F(StartupTest, BadFlagIsNamed) {
  EXPECT_THAT(Complaint({"--frobnicate"}), HasSubstr("--frobnicate"));
  EXPECT_THAT(Complaint({"--tiers", "xdp,warp"}), AllOf(HasSubstr("warp"), HasSubstr("tc-bpf")));
  EXPECT_THAT(Complaint({"--bpf-flows", "many"}), HasSubstr("--bpf-flows"));
  EXPECT_THAT(Complaint({"--worker-cpus", "0,9999"}), HasSubstr("9999"));
}

TEST_F(StartupTest, BadConfigIsNamedByFileAndLine) {
  const lab::TempDir dir = Must(lab::TempDir::Create());
  const std::string path = dir.path() + "/conf";
  for (const auto& [text, error] : std::vector<std::pair<std::string, std::string>>{
           {"# A comment.\rbpf-flows = 1000\rbpf-masks = 99\r", ":3: --bpf-masks"},
           {"\xef\xbb\xbf"
            "bpf-flows = 1000\r\n\r\nbpf-mask = 3\r\n",
            ":3: unknown option 'bpf-mask'; did you mean 'bpf-masks'?"},
           {"tiers = [\n\"xdp\", # Fast.\n\"warp\"]\n", ":1: --tiers: there is no tier 'warp'"},
           {"\ninsecure = perhaps\n", ":2: "},
           {"\ntls-key = key.pem\n", ":2: --tls-key requires"},
           {"bpf-masks =\u00a03\n", ":1: it has a no-break space"},
           {"bpf-masks = 3\nmetrics\n", ":2: metrics needs a value"},
           {"bpf-masks = 3\n\nbpf-masks = 4\n", ":3: bpf-masks is already set on line 1"},
           {"worker-cpus = 0\nworker-cpus = 0\n", ":2: --worker-cpus: CPU 0 is listed twice"},
           {"[flowtierd]\nbpf-masks = 3\n", ":1: '[flowtierd]' is not `name = value`"},
           {"tiers = [\"xdp\"\n", ":1: a '[' is never closed"},
       }) {
    std::ofstream(path) << text;
    EXPECT_THAT(Complaint({"--config", path}), HasSubstr(path + error));
  }
}

TEST_F(StartupTest, MissingPrivilegeIsNamedWithTheRemedy) {
  EXPECT_THAT(Complaint({}, {"setpriv", "--bounding-set=-all", "--inh-caps=-all"}),
              AllOf(HasSubstr("CAP_NET_ADMIN"), HasSubstr("root")));
}

TEST_F(StartupTest, SecondDaemonTakesNeitherTheSocketNorTheStateOfTheFirst) {
  Start(kDefaults);
  const std::string boot_id = Must(api().GetStatus()).boot_id();
  const lab::Daemon& first = testbed().daemon();
  const lab::TempDir dir = Must(lab::TempDir::Create());
  const std::string program = Must(lab::FindDaemon());
  EXPECT_THAT(ComplaintOf({program, "--listen", first.address(), "--state-dir", dir.path()}),
              HasSubstr(first.socket_path()));
  EXPECT_THAT(ComplaintOf({program, "--listen", "unix:" + dir.path() + "/api.sock", "--state-dir",
                           first.state_dir()}),
              HasSubstr(first.state_dir()));
  EXPECT_EQ(Must(Must(Client::Connect(first.address())).GetStatus()).boot_id(), boot_id);
}

}  // namespace
}  // namespace flowtier
