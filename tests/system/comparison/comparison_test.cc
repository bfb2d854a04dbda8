// Random pipelines mean the same in every tier as they do in Open vSwitch.
//
// FLOWTIER_TEST_SEEDS=N runs N seeds, and FLOWTIER_TEST_FIRST_SEED=N starts with that one.

#include <algorithm>
#include <iostream>
#include <iterator>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tests/system/comparison/conversations.h"
#include "tests/system/comparison/open_vswitch.h"
#include "tests/system/comparison/scenario.h"
#include "tests/system/harness/fixture.h"
#include "tests/system/harness/suite_placements.h"
#include "tests/system/harness/wires.h"

namespace flowtier {
namespace {

std::vector<PortFrame> WithNumber(const std::vector<PortFrame>& frames, uint32_t number) {
  std::vector<PortFrame> found;
  std::ranges::copy_if(frames, std::back_inserter(found),
                       [&](const PortFrame& output) { return NumberOf(output.frame) == number; });
  return found;
}

testing::AssertionResult SameOutputs(const Scenario& scenario, const std::vector<PortFrame>& ours,
                                     const std::vector<PortFrame>& theirs) {
  if (ours == theirs) return testing::AssertionSuccess();
  std::vector<PortFrame> odd;
  std::ranges::set_symmetric_difference(ours, theirs, std::back_inserter(odd));
  const uint32_t number = NumberOf(odd[0].frame);
  if (number >= scenario.frames.size()) {
    return testing::AssertionFailure() << "nobody sent\n" << FormatFrames({odd[0]});
  }
  return testing::AssertionFailure()
         << odd.size() << " outputs differ. The first comes from frame " << number << ":\n"
         << FormatFrames({scenario.frames[number]}) << "flowtier sent:\n"
         << FormatFrames(WithNumber(ours, number)) << "Open vSwitch sent:\n"
         << FormatFrames(WithNumber(theirs, number));
}

// On a real NIC, short frames arrive padded. So both switches get them that way.
Scenario ForTheWires(Scenario scenario) {
  if (WireKinds().empty()) return scenario;
  for (PortFrame& input : scenario.frames) input.frame = PaddedForWire(std::move(input.frame));
  return scenario;
}

class ComparisonTest : public PlacementTest {
 protected:
  static void TearDownTestSuite() { shared_reference.reset(); }

  // Returns how many packets each tier carried once the flows had been placed.
  lab::TierPackets Compare(const std::string& name, const Scenario& scenario) {
    SCOPED_TRACE(
        absl::StrCat(name, ", with the rules\n", scenario.rules, "\n", scenario.second_rules));
    const Outcome& expected = Expected(name, scenario);
    Pipelines pipelines = {scenario.rules, scenario.groups};
    if (!scenario.second_rules.empty())
      pipelines.other_bridges[kSecondBridge] = scenario.second_rules;
    SetRules("");  // So that no rule brings counters from the last seed.
    Write(ReplaceAll(pipelines));
    RunPass(1, scenario, expected);  // Makes the flows.
    if (HasFailure()) return {};
    const lab::TierPackets listed_before = PacketsOfPlacedFlows();
    lab::TierPackets carried = RunPass(2, scenario, expected);
    const lab::TierPackets listed = PacketsOfPlacedFlows() - listed_before;
    for (const TierKind kind : kAllTiers) {
      const char* tier = TierName(kind);
      if (kind == TierKind::kUser) continue;  // It has the rest, and some of those have no flow.
      if (GetParam().needs_flower) {
        // The flower tiers leave some of their flows' packets to `user`, such as fragments.
        EXPECT_LE(carried.In(tier), listed.In(tier)) << tier;
      } else {
        EXPECT_EQ(carried.In(tier), listed.In(tier)) << tier << " did not carry its flows' packets";
      }
    }
    return carried;
  }

  // Of every seed that is asked for.
  lab::TierPackets CompareSeeds(const char* kind, Scenario (*make)(uint32_t), int usual_seeds) {
    const int first = FromEnvironment("FLOWTIER_TEST_FIRST_SEED", 1);
    const int seeds = FromEnvironment("FLOWTIER_TEST_SEEDS", usual_seeds);
    lab::TierPackets carried;
    for (int seed = first; seed < first + seeds && !HasFailure(); ++seed) {
      carried += Compare(absl::StrCat(kind, " of seed ", seed), ForTheWires(make(seed)));
    }
    std::cout << carried.Total() << " packets of placed flows: " << carried.FormatShares() << "\n";
    return carried;
  }

  // It loads what Open vSwitch has dumped. Each frame waits until the flows before it are placed.
  lab::TierPackets Converse(const std::string& name, const Scenario& scenario) {
    SCOPED_TRACE(name);
    const Outcome& expected = Expected(name, scenario);
    for (int port = 1; port <= kScenarioPorts; ++port)
      SetVlans(port, scenario.vlans.contains(port) ? scenario.vlans.at(port) : "");
    Write(Batch({DeleteRules("")}));
    Write(ReplaceAll({expected.dumped_rules, expected.dumped_groups, expected.dumped_meters}));
    Must(api().FlushConnections());
    Must(api().FlushStations());

    const lab::TierPackets before = Packets();
    std::vector<PortFrame> outputs;
    for (const PortFrame& frame : scenario.frames) {
      const size_t due = WithNumber(expected.outputs, NumberOf(frame.frame)).size();
      std::ranges::move(Exchange({frame}, due), std::back_inserter(outputs));
      Explain("in_port=1");  // Which first brings the rules that have been learned into force.
      AwaitPlacement();
    }
    std::ranges::sort(outputs);
    EXPECT_TRUE(SameOutputs(scenario, outputs, expected.outputs));
    // So that agreeing is not just dropping everything, or nothing.
    size_t dropped = 0;
    for (size_t i = 0; i < scenario.frames.size(); ++i) dropped += WithNumber(outputs, i).empty();
    EXPECT_GT(dropped, 0);
    EXPECT_LT(dropped, scenario.frames.size() / 2);
    return Packets() - before;
  }

 private:
  struct Reference {
    OpenVswitch ovs;
    std::map<std::string, Outcome> by_name;
  };

  static const Outcome& Expected(const std::string& name, const Scenario& scenario) {
    if (shared_reference == nullptr) shared_reference = std::make_unique<Reference>();
    auto& [ovs, by_name] = *shared_reference;
    if (!by_name.contains(name)) by_name[name] = ovs.Run(scenario);
    return by_name[name];
  }

  // A frame may have dozens of outputs, and a worker's send ring has room for 512.
  std::vector<PortFrame> ExchangeInParts(const Scenario& scenario, const Outcome& expected) const {
    constexpr size_t kMostOutputs = 256;
    const absl::Span<const PortFrame> frames = scenario.frames;
    std::vector<PortFrame> outputs;
    for (size_t start = 0, end = 0; start < frames.size(); start = end) {
      size_t due = 0;
      while (end < frames.size() && due < kMostOutputs)
        due += WithNumber(expected.outputs, end++).size();
      std::ranges::move(Exchange(frames.subspan(start, end - start), due),
                        std::back_inserter(outputs));
    }
    std::ranges::sort(outputs);
    return outputs;
  }

  lab::TierPackets RunPass(uint64_t pass, const Scenario& scenario, const Outcome& expected) const {
    SCOPED_TRACE(absl::StrCat("pass ", pass));
    const lab::TierPackets before = Packets();
    EXPECT_TRUE(SameOutputs(scenario, ExchangeInParts(scenario, expected), expected.outputs));
    ExpectCounts(expected, pass);
    lab::TierPackets carried = Packets() - before;
    EXPECT_EQ(carried.Total(), scenario.frames.size());
    return carried;
  }

  void ExpectCounts(const Outcome& expected, uint64_t passes) const {
    const std::map<uint64_t, Counts> ours = CountsByCookie();
    ASSERT_EQ(ours.size(), expected.counts.size());
    for (const auto& [cookie, once] : expected.counts) {
      ASSERT_EQ(ours.at(cookie), (Counts{once.packets * passes, once.bytes * passes}))
          << "for cookie " << cookie;
    }
  }

  // Waits until every flow is placed, and sums the counters of last stages by the tier that they
  // are in.
  lab::TierPackets PacketsOfPlacedFlows() const {
    AwaitPlacement();
    lab::TierPackets packets;
    for (const TierKind tier : kAllTiers) packets.by_tier[TierName(tier)] = 0;
    for (const v1::Flow& flow : Flows()) {
      if (flow.next_recirc_id() == 0) packets.by_tier[TierOf(flow)] += flow.counters().packets();
    }
    return packets;
  }

  static inline std::unique_ptr<Reference> shared_reference;
};

TEST_P(ComparisonTest, RandomPipelinesGiveTheFramesAndCountersOfOpenVswitch) {
  AddHosts(kScenarioPorts);
  const lab::TierPackets carried = CompareSeeds("the pipeline", RandomScenario, Scaled(40, 4));
  if (HasFailure()) return;
  const std::vector<std::string>& tiers = GetParam().tiers;
  if (GetParam().needs_flower && tiers.size() > 1) {
    for (const std::string& tier : tiers) EXPECT_GT(carried.In(tier), 0) << tier;
    EXPECT_LT(carried.Percent("user"), 25);
    return;
  }
  for (const std::string& tier : tiers) {
    EXPECT_GT(carried.Percent(tier), (tier == "hw" ? 33.0 : 50.0) / tiers.size()) << tier;
  }
}

TEST_P(ComparisonTest, RandomServicesGiveTheFramesAndCountersOfOpenVswitch) {
  AddHosts(kScenarioPorts);
  Write(Batch({Insert(BridgeOf(kSecondBridge)), Insert(PatchOf("near1", "far1", "", 5)),
               Insert(PatchOf("near2", "far2", "", 6)),
               Insert(PatchOf("far1", "near1", kSecondBridge, 1)),
               Insert(PatchOf("far2", "near2", kSecondBridge, 2))}));
  const lab::TierPackets carried = CompareSeeds("the services", RandomServices, Scaled(20, 2));
  for (const std::string& tier : GetParam().tiers) {
    if (GetParam().tiers.size() == 1) {
      EXPECT_GT(carried.Percent(tier), 10) << tier;
    }
  }
}

TEST_P(ComparisonTest, ConversationsFareAsUnderOpenVswitch) {
  AddHosts(kScenarioPorts);
  for (const auto& [name, scenario] : Conversations()) {
    const lab::TierPackets carried = Converse(name, ForTheWires(scenario));
    // flower takes no meter, and of packets that meet `ct` only those of heavy connections.
    const bool all_tracked = name == "a firewall" || name == "NAT";
    const bool refused = (!scenario.meters.empty() || all_tracked) && GetParam().needs_flower &&
                         GetParam().tiers.size() == 1;
    EXPECT_EQ(carried.In("user") < carried.Total(), tier() != "user" && !refused)
        << name << ": " << carried.FormatShares();
  }
}

INSTANTIATE_PLACEMENTS(ComparisonTest, testing::ValuesIn(ComparedPlacements()));

}  // namespace
}  // namespace flowtier
