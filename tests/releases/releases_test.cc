// What users stored with a release opens whole. Each folder here is a format, as write_state.sh had
// its release write it, and is never changed.

#include <google/protobuf/util/json_util.h>

#include <filesystem>
#include <string>

#include "absl/strings/str_cat.h"
#include "tests/system/harness/fixture.h"

namespace flowtier {
namespace {

using ::testing::HasSubstr;

class ReleaseTest : public SwitchTest, public testing::WithParamInterface<int> {
 protected:
  void SetUp() override {
    SwitchTest::SetUp();
    if (IsSkipped()) return;
    // A daemon of its own, whose hosts are on p1 to p4.
    Start(kDefaults, {absl::StrCat("--max-connections=", 1000 + GetParam())});
    SpoilDaemon();
    for (int i = 0; i < 4; ++i) PlugHost({.offloads = lab::Offloads::kForXdpUnmerged});
  }

  static std::string Stored(const std::string& name) {
    return absl::StrCat("tests/releases/", GetParam(), "/", name);
  }

  std::string Flowtier(os::Argv arguments) const {
    arguments.insert(arguments.begin(), {"tools/cli/flowtier", "--server", address()});
    return Must(switch_ns().Output(arguments));
  }

  void ExpectForwarding() const {
    const Frame frame = BuildFrame({});
    ExpectCarried("tc-bpf", {1, frame}, {{2, frame}});
    EXPECT_THAT(Exchange({{3, frame}}, 1), testing::ElementsAre(PortFrame{4, frame}));
  }
};

TEST_P(ReleaseTest, StateDirectoryOpensWithEveryEntityCounterAndRequest) {
  const std::string directory = testbed().daemon().state_dir();
  Must(testbed().daemon().Stop());
  std::filesystem::remove_all(directory);
  std::filesystem::create_directory(directory);
  Must(switch_ns().Output({"tar", "-xf", Stored("state.tar.xz"), "-C", directory}));
  testbed().Restart();

  EXPECT_EQ(Flowtier({"state", "export"}), ReadSource(Stored("export.txt")));
  const std::string rules = ReadSource(Stored("rules.txt"));
  ASSERT_THAT(rules, HasSubstr("table=9")) << "no learned rule";
  ASSERT_THAT(rules, HasSubstr("n_packets=3")) << "no counts";
  EXPECT_EQ(Flowtier({"rule", "list"}) + Flowtier({"rule", "list", "--bridge", "edge"}), rules);

  v1::GetStatusResponse then;
  ASSERT_TRUE(
      google::protobuf::util::JsonStringToMessage(ReadSource(Stored("status.json")), &then).ok());
  const v1::GetStatusResponse now = Must(api().GetStatus());
  EXPECT_EQ(now.store_id(), then.store_id());
  EXPECT_EQ(now.owner_revisions().at("agent"), then.owner_revisions().at("agent"));
  for (int tier = 0; tier < then.tiers_size(); ++tier) {
    EXPECT_EQ(now.tiers(tier).packets(), then.tiers(tier).packets()) << then.tiers(tier).name();
  }
  for (const auto& [reason, packets] : then.drops()) {
    EXPECT_EQ(now.drops().at(reason), packets) << reason;
  }

  v1::WriteRequest repeated = Batch({Insert(BridgeOf("spare"))}, "agent");
  repeated.set_request_id("first");
  EXPECT_EQ(Write(repeated).revision(), then.owner_revisions().at("agent"));
  ExpectForwarding();
}

TEST_P(ReleaseTest, ExportImportsWhole) {
  Flowtier({"state", "import", Stored("export.txt")});
  EXPECT_EQ(Flowtier({"state", "export"}), ReadSource(Stored("export.txt")));
  ExpectForwarding();
}

INSTANTIATE_TEST_SUITE_P(Format, ReleaseTest, testing::Values(1),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace flowtier
