// Bridges and ports, as the API presents them.

#include <string>
#include <vector>

#include "tests/system/harness/fixture.h"

namespace flowtier {
namespace {

using ::absl::StatusCode;
using ::testing::AllOf;
using ::testing::HasSubstr;

using PortsTest = StartedTest<kDefaults>;

TEST_F(PortsTest, BridgesKeepTheirPortsAndRulesApart) {
  AddHosts(2);
  Write(Batch({Insert(BridgeOf("other")),
               Insert(PortOf(PlugHost().port(), {.number = 1, .bridge = "other"})),
               Insert(PortOf(PlugHost().port(), {.number = 2, .bridge = "other"})),
               Insert(RuleOf("in_port=1 actions=flood")),
               Insert(RuleOf("in_port=1 actions=mod_tp_dst:7,output:2", "other"))}));
  const Frame frame = BuildFrame({});
  ExpectCarried("tc-bpf", {1, frame}, {{2, frame}});
  ExpectCarried("tc-bpf", {3, frame}, {{4, BuildFrame({.dst_port = 7})}});

  EXPECT_EQ(Write(Batch({Delete(BridgeOf("other"))})).removed(), 4);
  ExpectCarried("tc-bpf", {1, frame}, {{2, frame}});
  EXPECT_EQ(Must(api().GetStatus()).ports(), 2);
}

TEST_F(PortsTest, DefaultBridgeStaysAndAMissingOneIsNamed) {
  EXPECT_FALSE(api().Write(Batch({Delete(BridgeOf("default"))})).ok());
  const absl::Status status = api().Write(Batch({Insert(RuleOf("actions=1", "absent"))})).status();
  EXPECT_EQ(status.code(), StatusCode::kNotFound);
  EXPECT_THAT(status.message(), HasSubstr("absent"));
}

TEST_F(PortsTest, AutomaticNumberIsTheLowestThatNoPortHasAndNoRuleNames) {
  const std::string& first = PlugHost().port();
  const std::string& second = PlugHost().port();
  EXPECT_EQ(AddPort(first, {}).number(), 1);
  SetRules("in_port=1 actions=output:2");
  Write(Batch({Delete(PortOf(first))}));
  EXPECT_EQ(AddPort(second, {}).number(), 3);
  SetRules("");
  EXPECT_EQ(Write(Batch({Upsert(PortOf(second))})).ports().at(0).status().number(), 3);
  EXPECT_EQ(api().Write(Batch({Insert(PortOf(first, {.number = 3}))})).status().code(),
            StatusCode::kAlreadyExists);
  EXPECT_EQ(AddPort(first, {}).number(), 1);
}

TEST_F(PortsTest, RuleCanNameAPortOfItsOwnBatchAndOutlivesIt) {
  AddHosts(1);
  const std::string& device = PlugHost().port();
  v1::Entity rule = RuleOf("actions=drop");
  rule.mutable_rule()->add_actions()->mutable_output()->mutable_port()->set_name(device);
  EXPECT_EQ(api().Write(Batch({Insert(rule)})).status().code(), StatusCode::kNotFound);

  Write(Batch({Insert(PortOf(device, {.number = 7})), Insert(rule)}));
  const Frame frame = BuildFrame({});
  ExpectCarried("tc-bpf", {1, frame}, {{2, frame}});
  Write(Batch({Delete(PortOf(device))}));
  ExpectCarried("tc-bpf", {1, frame}, {});
  EXPECT_EQ(TextOf(Must(api().ListRules()).rules().at(0).rule()), Canonical("actions=output:7"));
}

TEST_F(PortsTest, PortCountsWhatItReceivesAndIsSent) {
  AddHosts(2);
  SetRules("actions=output:2");
  const Frame frame = BuildFrame({});
  const uint64_t sent = ExpectCarried("tc-bpf", {1, frame}, {{2, frame}});
  EXPECT_EQ(StatusOf(host(1).port()).received().packets(), sent);
  EXPECT_EQ(StatusOf(host(1).port()).received().bytes(), sent * frame.size());
  EXPECT_EQ(StatusOf(host(1).port()).sent_packets(), 0);
  EXPECT_EQ(StatusOf(host(2).port()).sent_packets(), sent);
}

TEST_F(PortsTest, AListOfSomePortsHasTheirLatestCountsUnlessItAsksForNone) {
  AddHosts(2);
  Write(Batch({Insert(BridgeOf("b")), Insert(PatchOf("to-b", "to-default", "", 7)),
               Insert(PatchOf("to-default", "to-b", "b", 8)),
               Insert(RuleOf("in_port=1 actions=output:2,output:7"))}));
  const Frame frame = BuildFrame({});
  uint64_t sent = ExpectCarried("tc-bpf", {1, frame}, {{2, frame}});

  v1::ListPortsRequest request;
  request.mutable_selector()->set_bridge("b");
  const auto received = [&] {
    return Must(api().ListPorts(request)).ports().at(0).status().received().packets();
  };
  for (int i = 0; i < 10; ++i) {
    host(1).Send(frame);
    EXPECT_EQ(received(), ++sent);
  }
  request.set_without_counters(true);
  EXPECT_EQ(received(), 0);
}

TEST_F(PortsTest, DeviceWithTheHostsAddressIsTakenOnlyByForce) {
  const std::string& device = PlugHost().port();
  Ip(switch_ns(), {"address add 10.0.0.100/24 dev " + device});
  v1::WriteRequest request = Batch({Insert(PortOf(device))});
  const absl::Status status = api().Write(request).status();
  EXPECT_EQ(status.code(), StatusCode::kFailedPrecondition);
  EXPECT_THAT(status.message(), HasSubstr("force"));
  request.set_force(true);
  EXPECT_EQ(Write(request).added(), 1);
}

TEST_F(PortsTest, DeviceThatCarriesTheHostsTrafficIsTakenOnlyByForce) {
  struct Case {
    std::vector<std::string> commands;
    std::string reason;
  };
  const std::string& device = PlugHost().port();
  const std::string macvlan = "link add upper link " + device + " type macvlan";
  for (const auto& [commands, reason] :
       std::vector<Case>{{{macvlan, "address add 10.0.0.100/24 dev upper"}, "10.0.0.100 on upper"},
                         {{"link add upper type bridge", "link set " + device + " master upper"},
                          "member of upper"},
                         {{macvlan, "link add top type bridge", "link set upper master top",
                           "address add fd00::100/64 dev top"},
                          "fd00::100 on top"}}) {
    Ip(switch_ns(), commands);
    v1::WriteRequest request = Batch({Insert(PortOf(device))});
    const absl::Status status = api().Write(request).status();
    EXPECT_EQ(status.code(), StatusCode::kFailedPrecondition);
    EXPECT_THAT(status.message(), AllOf(HasSubstr(reason), HasSubstr("force")));
    request.set_force(true);
    EXPECT_EQ(Write(request).added(), 1);
    Write(Batch({Delete(PortOf(device))}));
    Ip(switch_ns(), {"link delete upper"});
  }
  Ip(switch_ns(), {"link delete top", macvlan});
  EXPECT_EQ(Write(Batch({Insert(PortOf(device))})).added(), 1);
}

}  // namespace
}  // namespace flowtier
