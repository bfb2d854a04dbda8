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
#include "tests/system/fixture.h"
#include "tests/system/open_vswitch.h"
#include "tests/system/scenario.h"
#include "tests/system/suite_placements.h"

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

class ComparisonTest : public PlacementTest {
 protected:
  static void TearDownTestSuite() { shared_reference.reset(); }

  // Returns how many packets each tier carried once the flows had been placed.
  lab::TierPackets Compare(uint32_t seed) {
    const Scenario scenario = RandomScenario(seed);
    SCOPED_TRACE(absl::StrCat("seed ", seed, ", with the rules\n", scenario.rules));
    const Outcome& expected = Expected(seed, scenario);
    SetRules("");  // So that no rule brings counters from the last seed.
    SetRules(scenario.rules);

    RunPass(1, scenario, expected);  // Makes the flows.
    if (HasFailure()) return {};
    const lab::TierPackets listed_before = PacketsOfPlacedFlows();
    lab::TierPackets carried = RunPass(2, scenario, expected);
    const lab::TierPackets listed = PacketsOfPlacedFlows() - listed_before;
    for (const TierKind kind : kAllTiers) {
      const char* tier = TierName(kind);
      if (!GetParam().needs_flower) {
        EXPECT_EQ(carried.In(tier), listed.In(tier)) << tier << " did not carry its flows' packets";
      } else if (kind != TierKind::kUser) {
        // The flower tiers leave some of their flows' packets to `user`, such as fragments.
        EXPECT_LE(carried.In(tier), listed.In(tier)) << tier;
      }
    }
    return carried;
  }

 private:
  struct Reference {
    OpenVswitch ovs;
    std::map<uint32_t, Outcome> by_seed;
  };

  static const Outcome& Expected(uint32_t seed, const Scenario& scenario) {
    if (shared_reference == nullptr) shared_reference = std::make_unique<Reference>();
    if (!shared_reference->by_seed.contains(seed))
      shared_reference->by_seed[seed] = shared_reference->ovs.Run(scenario);
    return shared_reference->by_seed[seed];
  }

  lab::TierPackets RunPass(uint64_t pass, const Scenario& scenario, const Outcome& expected) const {
    SCOPED_TRACE(absl::StrCat("pass ", pass));
    const lab::TierPackets before = Packets();
    EXPECT_TRUE(SameOutputs(scenario, Exchange(scenario.frames, expected.outputs.size()),
                            expected.outputs));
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

  // Waits until every flow is placed, and sums their counters by the tier that they are in.
  lab::TierPackets PacketsOfPlacedFlows() const {
    AwaitPlacement();
    lab::TierPackets packets;
    for (const TierKind tier : kAllTiers) packets.by_tier[TierName(tier)] = 0;
    for (const v1::Flow& flow : Flows()) packets.by_tier[TierOf(flow)] += flow.counters().packets();
    return packets;
  }

  static inline std::unique_ptr<Reference> shared_reference;
};

TEST_P(ComparisonTest, RandomPipelinesGiveTheFramesAndCountersOfOpenVswitch) {
  AddHosts(kScenarioPorts);
  const int first = FromEnvironment("FLOWTIER_TEST_FIRST_SEED", 1);
  const int seeds = FromEnvironment("FLOWTIER_TEST_SEEDS", Scaled(40, 4));
  lab::TierPackets carried;
  for (int seed = first; seed < first + seeds; ++seed) {
    carried += Compare(seed);
    if (HasFailure()) return;
  }

  std::cout << carried.Total() << " packets of placed flows: " << carried.FormatShares() << "\n";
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

INSTANTIATE_PLACEMENTS(ComparisonTest, testing::ValuesIn(ComparedPlacements()));

}  // namespace
}  // namespace flowtier
