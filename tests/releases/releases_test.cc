// What users stored with a release opens whole. Each folder here is a format, as the scripts here
// had its release write it, and is never changed.

#include <google/protobuf/util/json_util.h>

#include <array>
#include <filesystem>
#include <fstream>
#include <string>

#include "absl/strings/str_cat.h"
#include "datapath/base/mapped_file.h"
#include "datapath/base/status_macros.h"
#include "tests/system/conntrack/fixture.h"

namespace flowtier {
namespace {

using ::testing::HasSubstr;

class ReleaseTest : public ConntrackTest, public testing::WithParamInterface<int> {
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

  static v1::GetStatusResponse StoredStatus() {
    v1::GetStatusResponse status;
    EXPECT_TRUE(
        google::protobuf::util::JsonStringToMessage(ReadSource(Stored("status.json")), &status)
            .ok());
    return status;
  }

  // Stops the daemon, and gives it the release's state directory.
  void UnpackState() const {
    const std::string directory = testbed().daemon().state_dir();
    Must(testbed().daemon().Stop());
    std::filesystem::remove_all(directory);
    std::filesystem::create_directory(directory);
    Must(switch_ns().Output({"tar", "-xf", Stored("state.tar.xz"), "-C", directory}));
  }

  // A file of connections is good only for the boot and the namespace that its header names. This
  // puts the release's file in the state directory as if it had been written here.
  void PlantConnections(const std::string& content) const {
    constexpr size_t kTagOffset = 8;
    uint64_t tag = 0;
    Must(switch_ns().Enter([&]() -> absl::Status {
      ASSIGN_OR_RETURN(tag, BootStamp());
      return absl::OkStatus();
    }));
    tag ^= StableHash(StoredStatus().store_id());
    std::ofstream file(testbed().daemon().state_dir() + "/connections");
    file << content;
    file.seekp(kTagOffset).write(reinterpret_cast<const char*>(&tag), sizeof(tag));
  }

  void ExpectForwarding() const {
    const Frame frame = BuildFrame({});
    ExpectCarried("tc-bpf", {1, frame}, {{2, frame}});
    EXPECT_THAT(Exchange({{3, frame}}, 1), testing::ElementsAre(PortFrame{4, frame}));
  }
};

TEST_P(ReleaseTest, StateDirectoryOpensWithEveryEntityCounterAndRequest) {
  UnpackState();
  testbed().Restart();

  EXPECT_EQ(Flowtier({"state", "export"}), ReadSource(Stored("export.txt")));
  const std::string rules = ReadSource(Stored("rules.txt"));
  ASSERT_THAT(rules, HasSubstr("table=9")) << "no learned rule";
  ASSERT_THAT(rules, HasSubstr("n_packets=3")) << "no counts";
  EXPECT_EQ(Flowtier({"rule", "list"}) + Flowtier({"rule", "list", "--bridge", "edge"}), rules);

  const v1::GetStatusResponse then = StoredStatus();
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

TEST_P(ReleaseTest, StateDirectoryKeepsItsConnection) {
  UnpackState();
  PlantConnections(ReadSource(testbed().daemon().state_dir() + "/connections"));
  testbed().Restart();
  const std::vector<v1::Connection> connections = Connections();
  ASSERT_EQ(connections.size(), StoredStatus().connections());
  const v1::Connection& ping = connections.at(0);
  EXPECT_EQ(ping.zone(), 1);
  EXPECT_EQ(ping.phase(), v1::PHASE_ICMP);
  EXPECT_EQ(Ends::Inside(ping).client, "10.0.0.1");
  EXPECT_EQ(Ends::Inside(ping).server, "10.0.0.2");

  // Its zone's timeout is short, so the reply comes before anything slow.
  const Frame reply = BuildFrame({.src = "10.0.0.2",
                                  .dst = "10.0.0.1",
                                  .proto = IPPROTO_ICMP,
                                  .src_port = 0,
                                  .dst_port = 0,
                                  .icmp_id = 422});
  Write(Batch({Insert(RuleOf("priority=99,in_port=2,ip actions=ct(table=20,zone=1)")),
               Insert(RuleOf("table=20,ct_state=+est+rpl actions=output:1"))}));
  Carry({{2, reply}, {1, reply}});
}

TEST_P(ReleaseTest, StateDirectoryOfAnotherBootHasNoConnections) {
  UnpackState();
  testbed().Restart();
  EXPECT_THAT(Connections(), testing::IsEmpty());
}

// write_connections.sh has the connections. The release knew no sequence numbers, so any must do.
TEST_P(ReleaseTest, StateDirectoryKeepsBindingsAndMarks) {
  UnpackState();
  PlantConnections(Must(switch_ns().Output({"xz", "-dc", Stored("connections.xz")})));
  testbed().Restart();
  EXPECT_EQ(Connections().size(), 4);
  for (const std::string family : {"ip", "ipv6"}) {
    Write(Batch({Insert(RuleOf("priority=99," + family + " actions=ct(table=20,zone=3,nat)"))}));
  }
  const std::string known = "table=20,ct_mark=7,ct_label=0x10000000000000000000000000000009,";
  Write(Batch({Insert(RuleOf(known + "ct_state=+est-rpl actions=output:2")),
               Insert(RuleOf(known + "ct_state=+est+rpl actions=output:1"))}));

  for (const uint8_t protocol : {IPPROTO_TCP, IPPROTO_UDP}) {
    for (Conversation it :
         {Conversation{
              protocol, {"10.0.0.1", 1000, "10.0.0.2", 80}, {"192.0.2.1", 4000, "10.0.0.2", 80}},
          Conversation{
              protocol, {"fd00::1", 1000, "fd00::100", 80}, {"fd00::1", 1000, "fd00::2", 8080}}}) {
      EXPECT_EQ(Ends::Outside(Listed(it)), it.outside);
      EXPECT_EQ(Listed(it).phase(),
                protocol == IPPROTO_TCP ? v1::PHASE_TCP_ESTABLISHED : v1::PHASE_UDP_REPLIED);
      Carry(it.FromServer());
      for (int i = 0; i < 20; ++i) Talk(it);
    }
  }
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
