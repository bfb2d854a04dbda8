#include "controller/stats/statistics.h"

#include <gtest/gtest.h>

#include "datapath/translate/test_pipeline.h"

namespace flowtier {
namespace {

TEST(StatisticsTest, TheNextDaemonStartsFromWhatWasSaved) {
  const std::filesystem::path directory = testing::TempDir() + "statistics";
  std::filesystem::create_directories(directory);
  // Each daemon has its own copy of the stored rule.
  const auto start = [&](const Flow& flow) {
    flow.verdict.rules.at(0)->id = 7;
    std::unique_ptr<Statistics> stats = Statistics::Open(directory, 1).value();
    stats->Restore({}, {flow.verdict.rules.at(0)});
    return stats;
  };
  const auto dropping = [] {
    return MakeFlow(*MakePipeline({"actions=drop"}), KeyOf(BuildFrame({})));
  };
  {
    const Flow flow = dropping();
    const auto first = start(flow);
    first->GetCounters().Credit(flow.InPort(), flow.verdict, {3, 180});
    first->GetCounters().Decided(TierKind::kXdp, 3);
    first->GetCounters().MissedToHost(2);
    first->Save({});
    first->GetCounters().Credit(flow.InPort(), flow.verdict, {1, 60});
  }
  const Flow flow = dropping();
  const auto second = start(flow);
  second->Save({});
  EXPECT_EQ(flow.verdict.rules.at(0)->counts.Read(), (Counts{3, 180}));
  EXPECT_EQ(second->Saved().drops[flow.verdict.drop_reason], 3);
  EXPECT_EQ(second->Saved().decided[TierKind::kXdp], 3);
  EXPECT_EQ(second->Saved().misses_to_host, 2);
}

}  // namespace
}  // namespace flowtier
