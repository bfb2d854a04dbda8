// `doctor` and `port add` say what a real driver will do, and the commands that they advise work.

#include <cstdlib>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "tests/system/drivers/fixture.h"
#include "tests/system/harness/wires.h"

namespace flowtier {
namespace {

using ::testing::HasSubstr;

class DriverAdviceTest : public DriverTest {
 protected:
  os::CommandResult Sh(const std::string& script) const {
    const std::string path = absl::StrCat("PATH=", std::filesystem::absolute("tools/cli").string(),
                                          ":", std::getenv("PATH"));
    return Must(
        switch_ns().Run({"sh", "-ec", script}, {.env = {path, "FLOWTIER_SERVER=" + address()}}));
  }

  nlohmann::json Doctor(const std::string& arguments) const {
    return nlohmann::json::parse(Sh("flowtier doctor --json " + arguments).out);
  }

  // Returns what `port add` said on standard error. The port stays only if it was accepted.
  std::string ExpectAddedAsForetold(const std::string& nic, const std::string& flags) const {
    SCOPED_TRACE(absl::StrCat(nic, " ", flags));
    const nlohmann::json report = Doctor(absl::StrCat(nic, " ", flags));
    const os::CommandResult added = Sh(absl::StrCat("flowtier port add ", nic, " ", flags));
    const std::string hook = report["devices"][0]["hook"];
    EXPECT_EQ(added.exit_status != 0, hook == "refused") << report << added.err;
    if (hook == "refused") {
      EXPECT_THAT(added.err, HasSubstr(report["findings"][0]["text"].get<std::string>()));
      return added.err;
    }
    EXPECT_THAT(added.out, HasSubstr("on the " + hook + " hook"));
    for (const std::string note : report["devices"][0]["notes"]) {
      EXPECT_THAT(added.err, HasSubstr(note));
    }
    return added.err;
  }

  void FollowAdvice(const std::string& nic, const std::string& about) const {
    const nlohmann::json report = Doctor(nic);
    int followed = 0;
    for (const nlohmann::json& finding : report["findings"]) {
      if (!absl::StrContains(finding["text"].get<std::string>(), about)) continue;
      const os::CommandResult result = Sh(finding["remedy"]);
      EXPECT_EQ(result.exit_status, 0) << finding << result.err;
      ++followed;
    }
    EXPECT_EQ(followed, 1) << report;
  }

  void ExpectHookSoon(const std::string& nic, v1::Hook hook, uint32_t mtu) const {
    Eventually(nic + " has its hook", [&] {
      const v1::PortStatus status = StatusOf(nic);
      return status.hook() == hook && status.mtu() == mtu;
    });
  }
};

TEST_P(DriverAdviceTest, DoctorForetellsPortAddAndItsCommandsWork) {
  for (const std::string& kind : WireKinds()) {
    const std::string& nic = PlugHost().port();
    Ethtool(switch_ns(), "-L " + nic + " combined 1");
    const std::string said = ExpectAddedAsForetold(nic, "");
    EXPECT_EQ(absl::StrContains(said, "resets the link"), kind == "igb") << said;
    FollowAdvice(nic, "possible queues");
    EXPECT_GE(StatusOf(nic).queues(), 2);
    ExpectHookSoon(nic, v1::HOOK_XDP, 1500);
  }

  AddHosts(1, {.hook = v1::HOOK_TC, .mtu = 9000});
  for (const int number : {1, 2}) {
    const std::string& nic = host(number).port();
    FollowAdvice(nic, "drops large frames");
    EXPECT_EQ(StatusOf(nic).mtu(), 9000);

    ASSERT_EQ(Sh("flowtier port del " + nic).err, "");
    EXPECT_THAT(ExpectAddedAsForetold(nic, "--zero-copy"), HasSubstr("cannot have zero-copy"));
    const std::string said = ExpectAddedAsForetold(nic, "");
    if (StatusOf(nic).hook() == v1::HOOK_XDP) {
      EXPECT_EQ(WireKinds()[number - 1], "virtio");
      continue;
    }
    const size_t start = said.find('`') + 1;
    ASSERT_EQ(Sh(said.substr(start, said.rfind('`') - start)).err, "") << said;
    ExpectHookSoon(nic, v1::HOOK_XDP, WireKinds()[number - 1] == "igb" ? 3046 : 3482);
  }
}

INSTANTIATE_PLACEMENTS(DriverAdviceTest, testing::Values(kDefaults));

}  // namespace
}  // namespace flowtier
