#include "controller/placement/policy.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>
#include <random>

#include "controller/placement/simulation/contest.h"

namespace flowtier {
namespace {

using enum TierKind;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

Observation Flow(TierKind tier, float rate, std::initializer_list<TierKind> open = {kXdp}) {
  Observation flow = {.rate = {rate, rate, rate}, .tier = tier};
  for (const TierKind kind : open) flow.open.Add(kind);
  return flow;
}

Observation Pinned(TierKind pin, Observation flow) {
  flow.pin = pin;
  return flow;
}

Room Full(size_t flows) { return {.capacity = flows, .used = flows}; }

struct Rooms {
  std::vector<Room> nics;
  Room bpf;
  Room tc;
};

Plan PlanFor(const Rooms& rooms, const std::vector<Observation>& flows) {
  Places places;
  places[kHw] = rooms.nics;
  places[kXdp] = {rooms.bpf};
  places[kTc] = {rooms.tc};
  return PlanMoves(places, flows);
}

std::vector<Move> Moves(const Rooms& rooms, const std::vector<Observation>& flows) {
  return PlanFor(rooms, flows).moves;
}

TEST(PolicyTest, FreeRoomGoesToTheBusiest) {
  EXPECT_THAT(Moves({.bpf = {.capacity = 2}}, {Flow(kUser, 1), Flow(kUser, 9), Flow(kUser, 5)}),
              ElementsAre(Move{1, kXdp}, Move{2, kXdp}));
}

TEST(PolicyTest, OnlyAClearlyBusierFlowDisplacesTheColdest) {
  EXPECT_THAT(Moves({.bpf = Full(2)}, {Flow(kXdp, 500), Flow(kXdp, 100), Flow(kUser, 101)}),
              IsEmpty());
  const Plan plan = PlanFor({.bpf = Full(2)}, {Flow(kXdp, 500), Flow(kXdp, 100), Flow(kUser, 200)});
  EXPECT_THAT(plan.moves, ElementsAre(Move{1, kUser}, Move{2, kXdp}));
  EXPECT_EQ(plan.standings[kXdp].at(0).coldest, 500);
}

TEST(PolicyTest, AFlowWithNoGoodAlternativeIsWorthMore) {
  EXPECT_THAT(Moves({.bpf = Full(1), .tc = {.capacity = Room::kUnlimited}},
                    {Flow(kXdp, 200, {kXdp, kTc}), Flow(kUser, 100)}),
              ElementsAre(Move{0, kTc}, Move{1, kXdp}));
}

TEST(PolicyTest, AnEvictedFlowCompetesForTheNextPlace) {
  EXPECT_THAT(Moves({.nics = {Full(1)}, .bpf = Full(1)},
                    {Flow(kHw, 100, {kHw, kXdp}), Flow(kXdp, 1), Flow(kUser, 900, {kHw, kXdp})}),
              ElementsAre(Move{1, kUser}, Move{0, kXdp}, Move{2, kHw}));
}

TEST(PolicyTest, EachNicIsFilledWithItsOwnFlows) {
  std::vector flows = {Flow(kHw, 1, {kHw}), Flow(kHw, 900, {kHw}), Flow(kUser, 100, {kHw})};
  flows[1].nic = flows[2].nic = 1;
  EXPECT_THAT(Moves({.nics = {Full(1), Full(1)}}, flows), IsEmpty());
}

TEST(PolicyTest, APinBeatsAnyRateAndKeepsAFlowFromFasterTiers) {
  EXPECT_THAT(Moves({.bpf = Full(1)}, {Flow(kXdp, 1e6), Pinned(kXdp, Flow(kUser, 0))}),
              ElementsAre(Move{0, kUser}, Move{1, kXdp}));
  EXPECT_THAT(Moves({.bpf = Full(1)}, {Pinned(kXdp, Flow(kXdp, 0)), Flow(kUser, 1e6)}), IsEmpty());
  EXPECT_THAT(Moves({.bpf = {.capacity = 1}}, {Pinned(kTc, Flow(kTc, 1e6, {kXdp, kTc}))}),
              IsEmpty());
}

TEST(PolicyTest, ASlowPlaceIsAskedForASecondsWorkAtMost) {
  const std::vector flows(100, Flow(kUser, 10, {kHw}));
  Room nic = {.capacity = 1000, .used = 3, .backlog = 3, .insertion_seconds = 0.125};
  EXPECT_EQ(Moves({.nics = {nic}}, flows).size(), 5);
  EXPECT_TRUE(AdmitsAtOnce(nic));
  nic.backlog = 4;
  EXPECT_FALSE(AdmitsAtOnce(nic));
}

TEST(PolicyTest, ASlowSwapMustGainMore) {
  const std::vector flows = {Flow(kHw, 100, {kHw}), Flow(kUser, 150, {kHw})};
  Room nic = Full(1);
  EXPECT_EQ(Moves({.nics = {nic}}, flows).size(), 2);
  nic.insertion_seconds = 4;
  EXPECT_THAT(Moves({.nics = {nic}}, flows), IsEmpty());
}

TEST(PolicyTest, MasksCompeteByTheSumOfTheirFlows) {
  const std::array<int, 2> masks{};
  std::vector flows = {Flow(kXdp, 100), Flow(kUser, 60), Flow(kUser, 0)};
  flows[0].mask = &masks[0];
  flows[1].mask = flows[2].mask = &masks[1];
  const Rooms places = {.bpf = {.capacity = 9, .used = 1, .masks_per_port = 1}};
  EXPECT_THAT(Moves(places, flows), IsEmpty());
  flows[2].rate = {50, 50, 50};
  EXPECT_THAT(Moves(places, flows), ElementsAre(Move{0, kUser}, Move{1, kXdp}, Move{2, kXdp}));
}

TEST(PolicyTest, RandomPlansNeverOverfillAPlaceNorUseAClosedTier) {
  size_t moved = 0;
  for (int seed = 0; seed < 500; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    std::vector<Observation> flows(40);
    std::map<TierKind, size_t> used;
    for (Observation& flow : flows) {
      flow = Flow(kAllTiers[random() % 5], random() % 1000, {});
      for (const TierKind tier : {kHw, kXdp, kTcBpf, kTc}) {
        if (tier == flow.tier || random() % 2 == 0) flow.open.Add(tier);
      }
      if (random() % 8 == 0) flow.pin = kAllTiers[random() % 4];
      flow.moving = random() % 8 == 0;
      ++used[PlaceOf(flow.tier)];
    }
    std::map<TierKind, Room> rooms;
    for (const TierKind place : {kHw, kXdp, kTc}) {
      rooms[place] = {.capacity = used[place] + random() % 3, .used = used[place]};
    }
    std::vector<bool> seen(flows.size());
    for (const auto [index, to] : Moves({{rooms[kHw]}, rooms[kXdp], rooms[kTc]}, flows)) {
      const Observation& flow = flows[index];
      ASSERT_FALSE(flow.moving || seen[index]);
      ASSERT_TRUE(to == kUser || flow.open.Has(to));
      seen[index] = true;
      --used[PlaceOf(flow.tier)];
      ++used[PlaceOf(to)];
      ++moved;
    }
    for (const auto& [place, room] : rooms) ASSERT_LE(used[place], room.capacity);
  }
  EXPECT_GT(moved, 3000);
}

TEST(RateMeterTest, OnePacketProvesNothingAndTwoOnlyThatTheFlowIsUsed) {
  RateMeter meter;
  meter.Add(1, kRoundSeconds);
  EXPECT_EQ(meter.Read().least, 0);
  meter.Add(1, kRoundSeconds);
  EXPECT_GT(meter.Read().least, 0);
  EXPECT_LT(meter.Read().least, 0.01);
}

TEST(RateMeterTest, LaggingCountersDoNotLowerABusyFlowsRate) {
  RateMeter meter;
  meter.Add(500, kRoundSeconds);
  meter.ExpectLag();
  for (int round = 1; round < 100; ++round) {
    meter.AddLate(round % 4 == 0 ? 2000 : 0, kRoundSeconds);
    ASSERT_GE(meter.Read().most, 999) << round;
  }
  EXPECT_NEAR(meter.Read().likely, 1000, 10);
  for (int round = 0; round < 100; ++round) meter.AddLate(0, kRoundSeconds);
  EXPECT_LT(meter.Read().most, 1);
}

TEST(RateMeterTest, AFlowThatStartsInANicIsNotJudgedBeforeItsFirstReport) {
  RateMeter meter;
  meter.ExpectLag();
  for (const int packets : {1, 0, 0}) meter.AddLate(packets, kRoundSeconds);
  EXPECT_TRUE(meter.Settling());
  for (const int packets : {0, 2000, 0}) meter.AddLate(packets, kRoundSeconds);
  EXPECT_FALSE(meter.Settling());
  EXPECT_GT(meter.Read().most, 750);
}

TEST(RateMeterTest, FlowsOfSimilarWeightDoNotTradePlaces) {
  std::mt19937 random(1);
  std::array<RateMeter, 2> meters;
  std::vector flows = {Flow(kXdp, 0), Flow(kUser, 0)};
  for (int round = 0; round < 1000; ++round) {
    for (size_t i = 0; i < meters.size(); ++i) {
      meters[i].Add(9000 + random() % 2000, kRoundSeconds);
      flows[i].rate = meters[i].Read();
    }
    if (round >= 10) {
      ASSERT_THAT(Moves({.bpf = Full(1)}, flows), IsEmpty()) << round;
    }
  }
}

// The clock is simulated and the traffic seeded, so this times nothing.
TEST(SimulationTest, ThePolicyIsNearHindsightAndNeverBehindItsRivals) {
  using simulation::Pattern;
  for (const Pattern pattern : simulation::kPatterns) {
    SCOPED_TRACE(PatternName(pattern));
    const simulation::Results results = simulation::RunContest({.pattern = pattern});
    EXPECT_GE(results.flowtier.hw, results.first_come.hw);
    EXPECT_GE(results.flowtier.hw, results.periodic_swap.hw);
    EXPECT_EQ(results.flowtier.Total(), results.hindsight.Total());
    const double share = results.flowtier.hw / results.hindsight.hw;
    if (pattern == Pattern::kSteady) {
      EXPECT_GE(share, 0.95);
      EXPECT_LT(results.flowtier.moves, 10);
    } else if (pattern == Pattern::kShifting) {
      EXPECT_GE(share, 0.85);
    }
  }
}

}  // namespace
}  // namespace flowtier
