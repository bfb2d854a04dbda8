// Plans, workloads and ClassBench files.

#include "tools/bench/plan/plan.h"

#include <arpa/inet.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>
#include <set>

#include "datapath/text/rule_text.h"
#include "datapath/translate/test_pipeline.h"
#include "tools/bench/flows.h"
#include "tools/bench/plan/classbench.h"
#include "tools/bench/plan/workload.h"

namespace flowtier::bench {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

Frame FrameOf(const ft_wire_packet& packet, Layer layer = Layer::kL3) {
  Frame frame = FrameFrom(0, 64, FramingOf(layer));
  ft_wire_stamp(frame.data(), &packet, FT_MAC_SINK, FramingOf(layer));
  return frame;
}

std::string Refusal(const Sweep& sweep) { return std::string(Plan(sweep, 2).status().message()); }

TEST(PlanTest, SweepsEachSettingOnlyWhereItMeansSomething) {
  std::vector<std::string> titles;
  const Sweep sweep = {.measures = {Measure::kCpu, Measure::kTcp}, .flows = {1, 9}, .offered = {5}};
  for (const Scenario& scenario : std::vector(Plan(sweep, 2).value()))
    titles.push_back(scenario.Title());
  EXPECT_THAT(titles, ElementsAre("cpu: port, l3, 1 flow, 64 bytes, 5 pkt/s",
                                  "cpu: port, l3, 9 flows, 64 bytes, 5 pkt/s",
                                  "tcp: between two containers"));
}

TEST(PlanTest, SettingsThatDoNotGoTogetherAreNamed) {
  EXPECT_THAT(Refusal({.cores = {3}}), HasSubstr("only 2 processors"));
  EXPECT_THAT(Refusal({.queues = {1}, .cores = {2}}), HasSubstr("2 cores need as many queues"));
  EXPECT_THAT(Refusal({.measures = {Measure::kTcp}, .topologies = {Topology::kPvp}}),
              HasSubstr("only from port to port"));
  EXPECT_THAT(Refusal({.measures = {Measure::kLatency}, .cores = {2}}), HasSubstr("one sender"));
  EXPECT_THAT(Refusal({.actions = {Action::kTenant}}), HasSubstr("only they take tenant"));
  EXPECT_THAT(Refusal({.actions = {Action::kSnat}}), HasSubstr("or between containers"));
  EXPECT_THAT(Refusal({.actions = {Action::kBalance}}), HasSubstr("only by new-flows"));
  EXPECT_THAT(Refusal({.offered = {5}}), HasSubstr("--offered would change nothing"));
  EXPECT_THAT(Refusal({.tap_offloads = {true}}), HasSubstr("--tap-offloads would change nothing"));
  EXPECT_EQ(Plan({.queues = {1, 2}, .cores = {1, 2}}, 2)->at(0).widths.size(), 3);
}

TEST(WorkloadTest, EachFlowHasARuleOfItsOwnAtEveryLayer) {
  for (const Layer layer :
       {Layer::kL2, Layer::kL3, Layer::kL4, Layer::kIpv6, Layer::kTagged, Layer::kMasks}) {
    const Workload workload = MakeWorkload({.flows = 50, .layer = layer}).value();
    Tables tables;
    for (const RuleLine& line : std::vector(ParseRuleFile(workload.rules, "rules").value())) {
      tables[0].Mutable().Insert(MakeRule(line.rule));
    }
    std::set<RulePtr> met;
    for (size_t i = 0; i < 50; ++i) {
      const FlowKey key = KeyOf(FrameOf(workload.trace[i], layer), kIn);
      met.insert(Translate(*PipelineOf(tables), key).verdict.rules.at(0));
    }
    EXPECT_EQ(met.size(), 50) << NameOf(layer);
  }
}

TEST(WorkloadTest, NewConnectionsNeverRepeatAndLeaveMostNatPortsFree) {
  const Scenario scenario =
      Plan({.measures = {Measure::kNewFlows}, .actions = {Action::kSnat}}, 2).value().at(0);
  const Workload workload = MakeWorkload(scenario).value();
  ASSERT_EQ(workload.connections, 100'000 + kWarmUpConnections);
  std::set<uint32_t> clients;
  std::map<uint32_t, int> by_server;
  for (uint32_t i = 0; i < workload.connections; ++i) {
    clients.insert(workload.trace.at(i).source);
    ASSERT_LT(++by_server[workload.trace[i].destination], 1000);
  }
  EXPECT_EQ(clients.size(), workload.connections);
}

TEST(WorkloadTest, FramesHaveTheRightChecksum) {
  const ft_wire_packet packet = MakeWorkload({.flows = 999}).value().trace[7];
  EXPECT_EQ(FrameOf(packet), FrameFrom(ntohl(packet.source) - kFirstSource));
}

TEST(WorkloadTest, TrafficHasItsShape) {
  const auto counts = [](Traffic traffic, double part) {
    const auto trace = MakeWorkload({.flows = 1000, .traffic = traffic}).value().trace;
    std::map<uint32_t, double> shares;
    for (size_t i = 0; i < trace.size() * part; ++i) shares[trace[i].source] += 1.0 / trace.size();
    return shares;
  };
  double busiest = 0;
  for (const auto& [flow, share] : counts(Traffic::kZipf, 1)) busiest = std::max(busiest, share);
  EXPECT_NEAR(busiest, 1 / 7.485, 0.02);  // The thousandth harmonic number.
  EXPECT_LT(counts(Traffic::kChurn, 0.1).size(), 210);
  EXPECT_GT(counts(Traffic::kChurn, 1).size(), 990);
}

TEST(ClassBenchTest, MatchesCoverEachPacketOfAFilterOnceAndNoPortBeyondIt) {
  const std::vector<Filter> filters = ParseClassBench(
                                          "\xef\xbb\xbf@10.1.2.3/16\t0.0.0.0/0\t1024 : 65535\t7 : "
                                          "21\t0x06/0xFF\t0x0000/0x0200\t\r\n\n"
                                          "@1.2.3.4/32 5.0.0.0/8 0:65535 80:81 0x00/0x00\n"
                                          "@1.2.3.4/32 5.0.0.0/8 0:65535 0:65535 0x2f/0xff\n",
                                          "file")
                                          .value();
  ASSERT_EQ(filters.size(), 3);
  EXPECT_THAT(filters[2].Matches(),
              ElementsAre("ip,nw_proto=47,nw_src=1.2.3.4/32,nw_dst=5.0.0.0/8"));
  std::mt19937 random(1);
  for (const Filter& filter : absl::MakeSpan(filters).first(2)) {
    const auto hits = [&](const ft_wire_packet& packet) {
      return std::ranges::count_if(filter.Matches(), [&](const std::string& match) {
        return Spec(match + " actions=drop").match.Matches(KeyOf(FrameOf(packet)));
      });
    };
    for (int i = 0; i < 50; ++i) {
      ft_wire_packet packet = filter.RandomPacket(random);
      ASSERT_EQ(hits(packet), 1);
      const Filter::Range ports = filter.destination_port;
      packet.destination_port = htons(i % 2 == 0 ? ports.first - 1 : ports.last + 1);
      ASSERT_EQ(hits(packet), 0);
    }
  }
}

TEST(ClassBenchTest, BadLineIsNamed) {
  for (const char* line :
       {"@1.2.3.256/8 0.0.0.0/0 0:1 0:1 0x06/0xff", "@1.2.3.4/33 0.0.0.0/0 0:1 0:1 0x06/0xff",
        "@1.2.3.4/8 0.0.0.0/0 2:1 0:1 0x06/0xff", "@1.2.3.4/8 0.0.0.0/0 0:65536 0:1 0x06/0xff",
        "tcp actions=drop"}) {
    EXPECT_THAT(ParseClassBench(std::string("\n") + line, "file").status().ToString(),
                HasSubstr("file:2: "))
        << line;
  }
  EXPECT_THAT(ParseClassBench("", "file").status().ToString(), HasSubstr("has 0 filters"));
}

}  // namespace
}  // namespace flowtier::bench
