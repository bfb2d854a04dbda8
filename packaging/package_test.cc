// The Debian package, unpacked away from the checkout.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "absl/strings/str_cat.h"
#include "tests/lab/namespace.h"
#include "tests/lab/temp_dir.h"

namespace flowtier {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

class PackageTest : public testing::Test {
 protected:
  void SetUp() override {
    if (geteuid() != 0) GTEST_SKIP() << "needs root";
    machine_.emplace(lab::Namespace::Create().value());
    ASSERT_TRUE(machine_->Output({"dpkg-deb", "-R", "packaging/flowtier.deb", root_.path()}).ok());
  }

  // In the package's root, with none of this process's environment.
  std::string Sh(const std::string& script) const {
    const std::string& root = root_.path();
    const os::CommandResult result =
        machine_
            ->Run({"env", "--ignore-environment", "--chdir", root,
                   absl::StrCat("PATH=", root, "/usr/bin:", root, "/usr/sbin:/usr/bin:/usr/sbin"),
                   "bash", "-ec", script},
                  {.timeout = 2 * os::kPatience})
            .value();
    EXPECT_EQ(result.exit_status, 0) << script << result.err;
    return result.out;
  }

  const lab::TempDir root_ = lab::TempDir::Create().value();
  std::optional<lab::Namespace> machine_;
};

TEST_F(PackageTest, RunsTheDemoAndHasThePluginAndApi) {
  EXPECT_THAT(Sh("flowtier demo"), HasSubstr("Gbit/s"));
  EXPECT_THAT(Sh("CNI_COMMAND=VERSION usr/lib/cni/flowtier"), HasSubstr("1.1.0"));
  Sh("protoc -I usr/include -o /dev/null flowtier/v1/switch.proto; md5sum -c DEBIAN/md5sums");
  EXPECT_THAT(Sh("cat DEBIAN/control"), testing::ContainsRegex("Depends: [^\n]*libgrpc"));
}

TEST_F(PackageTest, HasTheExamplesThatTheManualLinksToAndTheyRun) {
  EXPECT_THAT(Sh("cd usr/share/doc/flowtier/docs; ls $(grep -ohP '\\(\\K../examples/[^)#]+' *.md)"),
              HasSubstr("../examples/tenants/README.md"));
  EXPECT_THAT(Sh("usr/share/doc/flowtier/examples/load-balancer/run.sh"),
              HasSubstr("10.0.0.1:20000 > 10.0.0.100:80"));
}

TEST_F(PackageTest, ConfigFileHasEveryOptionInAFormThatTheDaemonTakes) {
  EXPECT_EQ(Sh("for flag in $(flowtierd --help | grep -oP '^  --\\K[\\w-]+'); do"
               "  grep -q \"^#$flag = \" etc/flowtier/flowtierd.conf || echo $flag; done"),
            "version\nconfig\ninsecure\nstate-dir\n");
  EXPECT_THAT(Sh("sed -E \"/^#tls/d; s/^#(\\w)/\\1/; s|/run/flowtier|$PWD|\" etc/flowtier/* >conf;"
                 "flowtierd --config conf --state-dir state & trap 'kill $!' EXIT;"
                 "until flowtier --server unix:$PWD/flowtier.sock status 2>/dev/null;"
                 "do kill -0 $!; sleep 0.1; done"),
              HasSubstr("workers: 1"));
}

TEST_F(PackageTest, ManualPagesRenderWithoutWarnings) {
  const auto page = [&](const std::string& name) {
    return Sh("zcat usr/share/man/*/" + name +
              ".gz | groff -man -ww -Tascii -P-cbou 2>warnings;"
              "! grep . warnings >&2");
  };
  EXPECT_THAT(page("flowtier.1"), AllOf(HasSubstr("flowtier port add eth1 --number 1 --hook xdp"),
                                        HasSubstr("--duration SECONDS"), HasSubstr("--topology"),
                                        HasSubstr("--simulated-nic")));
  EXPECT_THAT(page("flowtierd.8"), HasSubstr("--worker-cpus"));
}

TEST_F(PackageTest, CompletesCommandsFlagsAndTheirValues) {
  for (const auto& [words, choices] : std::vector<std::pair<std::string, std::string>>{
           {"flowtier d", "doctor demo"},
           {"flowtier --json rule l", "list load"},
           {"flowtier port add eth1 --ho", "--hook"},
           {"flowtier port add eth1 --hook ''", "auto xdp tc"},
           {"flowtier bench --top", "--topology"},
           {"flowtier bench --layer ''", "l2 l3 l4 ipv6 tagged masks"},
           {"flowtierd --bpf-f", "--bpf-flows"}}) {
    EXPECT_EQ(
        Sh("set +e; . usr/share/bash-completion/completions/flowtier; COMP_WORDS=(" + words +
           "); COMP_CWORD=$((${#COMP_WORDS[@]} - 1));"
           "_flowtier $COMP_WORDS \"${COMP_WORDS[-1]}\" ${COMP_WORDS[-2]}; echo ${COMPREPLY[*]}"),
        choices + "\n");
  }
}

}  // namespace
}  // namespace flowtier
