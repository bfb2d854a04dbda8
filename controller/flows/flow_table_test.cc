// The controller's handling of flows, against fake tiers. It needs no kernel and no root.

#include "controller/flows/flow_table.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "controller/flows/fake_tier.h"
#include "datapath/translate/test_pipeline.h"

namespace flowtier {
namespace {

using enum TierKind;
using ::testing::IsEmpty;
using ::testing::SizeIs;

FlowKey KeyTo(uint16_t port) { return KeyOf(BuildFrame({.dst_port = port})); }

// Without tc-bpf, which would have to share its room with xdp.
TierList FakeTiers() {
  std::vector<TierSlot> slots;
  for (const TierKind kind : {kHw, kXdp, kTcBpf, kTc}) {
    slots.push_back({kind, kind == kTcBpf ? nullptr : std::make_unique<FakeTier>(kind)});
  }
  return TierList(std::move(slots));
}

class FlowTableTest : public testing::Test {
 protected:
  FlowTableTest() { Allow({kXdp}); }

  FakeTier& Fake(TierKind kind) const { return static_cast<FakeTier&>(*tiers_.Find(kind)); }

  void Allow(std::initializer_list<TierKind> kinds) const {
    tiers_.ForEach([](Tier& tier) {
      static_cast<FakeTier&>(tier).refusal = absl::UnimplementedError("not this one");
    });
    for (const TierKind kind : kinds) Fake(kind).refusal = absl::OkStatus();
  }

  // Replaces all rules, and has every flow checked against them.
  void Write(const std::vector<std::string>& rules) {
    const auto before = std::exchange(pipeline_, MakePipeline(rules));
    flows_.Publish(pipeline_, Impact(no_rules_, {TestPortId(1)}, *before, *pipeline_), [] {}, now_);
  }

  // Does what a worker does on a miss. Returns the rule that the packet has met.
  RulePtr Miss(uint16_t port) {
    Flow flow = MakeFlow(*pipeline_, KeyTo(port));
    flow.mask = workers_->Masks().Of(flow.InPort()).Fit(*flow.mask);
    RulePtr rule = flow.verdict.rules.back();
    workers_->Inbox().Offer(std::make_unique<CachedFlow>(std::make_shared<Flow>(std::move(flow)),
                                                         pipeline_->Generation(), 0));
    flows_.Adopt(now_);
    return rule;
  }

  void Round(absl::Duration after = absl::Seconds(kRoundSeconds)) {
    flows_.Maintain(now_ += after);
  }

  TierKind TierOf(uint16_t port) const { return flows_.Find(KeyTo(port))->tier; }

  FakeTier::Resident& ResidentFor(TierKind kind, uint16_t port) const {
    const std::vector<FakeTier::Resident*> held = Fake(kind).Held();
    const auto found =
        std::ranges::find(held, KeyTo(port), [](const auto* each) { return each->flow->key; });
    return *held.at(found - held.begin());
  }

  absl::Time now_ = absl::UnixEpoch();
  const RuleChangesMap no_rules_;
  Counters counters_;
  std::unique_ptr<State> state_ = State::Open({}, now_).value();
  std::unique_ptr<Workers> workers_ = Workers::Start({}, counters_).value();
  TierList tiers_ = FakeTiers();
  std::shared_ptr<const Pipeline> pipeline_ = MakePipeline({});
  FairMutex lock_;
  const std::scoped_lock<FairMutex> held_{lock_};
  FlowTable flows_{lock_,
                   *workers_,
                   *state_,
                   tiers_,
                   [](const RuleAtPort&) { return false; },
                   /*most_ahead=*/0,
                   [](const FlowStatus&, bool) {},
                   [] {}};
};

TEST_F(FlowTableTest, NewFlowGoesToTheFastestTierThatAcceptsItUnlessPinned) {
  Allow({kXdp, kTc});
  Write({"udp,tp_dst=1 actions=output:2", "pin=tc,udp,tp_dst=2 actions=output:2"});
  Miss(1);
  Miss(2);
  EXPECT_EQ(TierOf(1), kXdp);
  EXPECT_EQ(TierOf(2), kTc);
}

TEST_F(FlowTableTest, HarvestOfAPortReadsOnlyTheFlowsThatUseItNow) {
  Write({"udp,tp_dst=1 actions=output:2", "udp,tp_dst=2 actions=output:3"});
  Miss(1);
  Miss(2);
  const auto harvest = [&](int port) {
    flows_.HarvestPorts({TestPortId(port)}, now_, /*wait=*/true);
    return counters_.Port(TestPortId(port)).sent.packets;
  };
  ResidentFor(kXdp, 1).unread = {5, 500};
  ResidentFor(kXdp, 2).unread = {7, 700};
  EXPECT_EQ(harvest(2), 5);
  EXPECT_EQ(ResidentFor(kXdp, 2).unread.packets, 7);
  EXPECT_EQ(harvest(3), 7);

  // The new flow may have the id of the one that has gone.
  Write({"udp,tp_dst=1 actions=output:3", "udp,tp_dst=2 actions=output:3"});
  Round();
  Miss(1);
  ResidentFor(kXdp, 1).unread = {2, 200};
  EXPECT_EQ(harvest(2), 5);
  EXPECT_EQ(ResidentFor(kXdp, 1).unread.packets, 2);
  EXPECT_EQ(harvest(3), 9);
}

TEST_F(FlowTableTest, FlowRunsInSoftwareUntilASlowTierHasItAndCountsExactlyAcrossTheMove) {
  Allow({kHw, kXdp});
  Fake(kHw).slow = true;
  Write({"udp actions=output:2"});
  const RulePtr rule = Miss(1);
  EXPECT_EQ(TierOf(1), kXdp);

  FakeTier::Resident& software = ResidentFor(kXdp, 1);
  software.unread = {5, 500};
  ResidentFor(kHw, 1).outcome = absl::OkStatus();
  flows_.Poll(now_);
  EXPECT_EQ(TierOf(1), kHw);
  EXPECT_TRUE(software.withdrawn);

  software.unread = {1, 100};  // It was still on its way through.
  software.settled = true;
  ResidentFor(kHw, 1).unread = {10, 1000};
  flows_.Harvest(now_);
  EXPECT_EQ(rule->counts.Read(), (Counts{16, 1600}));
  EXPECT_EQ(counters_.Port(TestPortId(2)).sent.packets, 16);
}

TEST_F(FlowTableTest, FlowThatASlowTierRefusesStaysWhereItIsAndSaysWhy) {
  Allow({kHw, kXdp});
  Fake(kHw).slow = true;
  Write({"udp actions=output:2"});
  Miss(1);
  ResidentFor(kHw, 1).outcome = absl::UnimplementedError("the driver refuses it");
  flows_.Poll(now_);
  Round();
  EXPECT_EQ(TierOf(1), kXdp);
  EXPECT_THAT(Fake(kHw).residents, SizeIs(1));
  EXPECT_EQ(flows_.GetPlacer().Explain(*flows_.Find(KeyTo(1))).at(0).reason,
            "the driver refuses it");
}

TEST_F(FlowTableTest, BusierFlowDisplacesTheResidentOfAFullTier) {
  Allow({kXdp, kTc});
  Fake(kXdp).capacity = 1;
  Write({"udp,tp_dst=1 actions=output:2", "udp,tp_dst=2 actions=output:2"});
  Miss(1);
  Miss(2);
  ASSERT_EQ(TierOf(2), kTc);
  for (int round = 0; round < 10; ++round) {
    ResidentFor(TierOf(1), 1).unread = {10, 1000};
    ResidentFor(TierOf(2), 2).unread = {10'000, 1'000'000};
    Round();
  }
  EXPECT_EQ(TierOf(1), kTc);
  EXPECT_EQ(TierOf(2), kXdp);
}

TEST_F(FlowTableTest, WriteInvalidatesOnlyTheFlowsWhoseActionsChange) {
  Write({"udp,tp_dst=1 actions=output:2", "udp,tp_dst=2 actions=output:2"});
  Miss(1);
  Miss(2);
  const FakeTier::Resident& changed = ResidentFor(kXdp, 1);
  const FakeTier::Resident& same = ResidentFor(kXdp, 2);
  Write({"udp,tp_dst=1 actions=output:3", "udp,tp_dst=2 actions=output:2"});
  EXPECT_TRUE(changed.withdrawn && changed.invalidated);
  EXPECT_EQ(flows_.Find(KeyTo(1)), nullptr);
  EXPECT_FALSE(same.withdrawn);
}

TEST_F(FlowTableTest, EntryWhoseCountsArriveLateIsNotKeptForOtherRules) {
  Allow({kTc});
  Write({"udp actions=output:2"});
  Miss(1);
  FakeTier::Resident& old = ResidentFor(kTc, 1);
  Write({"cookie=7,udp actions=output:2"});
  EXPECT_TRUE(old.withdrawn);
  ASSERT_THAT(Fake(kTc).Held(), SizeIs(1));
  old.unread = {5, 500};
  Round();
  EXPECT_EQ(old.flow->verdict.rules.at(0)->counts.Read().packets, 5);
  const Rule& rule = *Fake(kTc).Held()[0]->flow->verdict.rules.at(0);
  EXPECT_EQ(rule.spec.cookie, 7);
  EXPECT_EQ(rule.counts.Read().packets, 0);
}

TEST_F(FlowTableTest, IdleFlowExpiresAndRoundsGoOnUntilItsEntryHasDrained) {
  Write({"udp actions=output:2"});
  Miss(1);
  FakeTier::Resident& resident = ResidentFor(kXdp, 1);
  EXPECT_FALSE(flows_.NeedsRounds());
  Round(FlowTable::kIdleTimeout);
  EXPECT_EQ(flows_.Find(KeyTo(1)), nullptr);
  EXPECT_TRUE(flows_.NeedsRounds());
  resident.settled = true;
  Round();
  EXPECT_FALSE(flows_.NeedsRounds());
}

TEST_F(FlowTableTest, FlowInATierThatPollsItsCountersAlwaysNeedsRounds) {
  Allow({kTc});
  Write({"udp actions=output:2"});
  Miss(1);
  EXPECT_TRUE(flows_.NeedsRounds());
}

}  // namespace
}  // namespace flowtier
