// Runs the real programs on frames, beside the userspace path.

#include "offload/bpf/programs.h"

#include "datapath/base/clock.h"
#include "offload/bpf/connection_map.h"
#include "offload/bpf/hooks.h"
#include "offload/bpf/programs_fixture.h"

namespace flowtier {
namespace {

INSTANTIATE_TEST_SUITE_P(Hooks, ProgramsTest, testing::Values(TierKind::kXdp, TierKind::kTcBpf),
                         [](const auto& test) {
                           return test.param == TierKind::kXdp ? "Xdp" : "Tc";
                         });

TEST_P(ProgramsTest, GivesTheExpectedBytesForATableOfFrames) {
  const struct {
    const char* rule;
    FrameSpec in;
    FrameSpec out;
  } cases[] = {
      {"actions=output:2", {}, {}},
      {"arp,arp_op=1,arp_sha=02:00:00:00:00:01 actions=in_port", {.arp = 1}, {.arp = 1}},
      {"actions=mod_dl_dst:02:00:00:00:00:09,output:2", {}, {.eth_dst = "02:00:00:00:00:09"}},
      {"ip actions=dec_ttl,mod_nw_tos:32,output:2",
       {.tos = 1, .option_words = 4},
       {.tos = 33, .ttl = 63, .option_words = 4}},
      {"tcp,tp_dst=2000 actions=mod_nw_dst:1.2.3.4,mod_tp_dst:80,output:2",
       {.vlans = {{0x88a8, 1}, {0x8100, 2}}, .proto = IPPROTO_TCP},
       {.vlans = {{0x88a8, 1}, {0x8100, 2}},
        .dst = "1.2.3.4",
        .proto = IPPROTO_TCP,
        .dst_port = 80}},
      {"udp actions=mod_nw_src:1.2.3.4,mod_tp_src:9,output:2",
       {.udp_checksum = false},
       {.src = "1.2.3.4", .src_port = 9, .udp_checksum = false}},
      {"udp actions=mod_nw_src:1.2.3.4,mod_tp_src:9,output:2",
       {.fragment = Fragment::kFirst},
       {.src = "1.2.3.4", .fragment = Fragment::kFirst, .src_port = 9}},
      {"udp actions=mod_nw_src:1.2.3.4,mod_tp_src:9,output:2",
       {.fragment = Fragment::kLater},
       {.src = "1.2.3.4", .fragment = Fragment::kLater}},
      {"ipv6,ipv6_label=0x12345 "
       "actions=set_field:0xa0000/0xf000f->ipv6_label,mod_nw_ecn:1,output:2",
       {.src = "fd00::1", .dst = "fd00::2", .tos = 0xfe, .flow_label = 0x12345},
       {.src = "fd00::1", .dst = "fd00::2", .tos = 0xfd, .flow_label = 0xa2340}},
      {"icmp6,icmpv6_type=128 actions=set_field:fd00::7->ipv6_dst,dec_ttl,output:2",
       {.src = "fd00::1",
        .dst = "fd00::2",
        .extensions = {IPPROTO_HOPOPTS},
        .proto = IPPROTO_ICMPV6,
        .src_port = 128},
       {.src = "fd00::1",
        .dst = "fd00::7",
        .ttl = 63,
        .extensions = {IPPROTO_HOPOPTS},
        .proto = IPPROTO_ICMPV6,
        .src_port = 128}},
  };
  for (const auto& [rule, in, out] : cases) {
    SCOPED_TRACE(rule);
    const Frame frame = BuildFrame(in);
    EXPECT_EQ(Run(frame).fate, Fate::kMiss);
    std::vector<std::unique_ptr<Tier::Entry>> entries;
    entries.push_back(Install(FlowOf(*MakePipeline({rule}), frame)).value());
    EXPECT_EQ(Run(frame), (Outcome{Fate::kSend, Hex(BuildFrame(out))}));
    EXPECT_EQ(entries[0]->Harvest(), (Counts{1, frame.size()}));
    Remove(entries);
  }
}

TEST_P(ProgramsTest, AgreesWithUserspaceOnRandomPipelinesAndDamagedFrames) {
  int compared = 0;
  int damaged_hits = 0;
  int damaged_misses = 0;
  for (int seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    std::vector<std::string> rules = {"priority=0 actions=goto_table:1",
                                      "table=1,priority=0 actions=output:4"};
    for (int i = 0; i < 16; ++i) rules.push_back(RandomRuleText(random, i % 2, 2));
    const auto pipeline = MakePipeline(rules);
    std::vector<std::unique_ptr<Tier::Entry>> entries;
    std::vector<std::shared_ptr<const FlowKey>> masks;
    for (int i = 0; i < 120; ++i) {
      Frame frame = BuildFrame(RandomFrameSpec(random));
      const bool damaged = i % 2 == 1;
      if (damaged) frame[12 + random() % 30] = random();
      if (damaged && random() % 4 == 0) frame.resize(14 + random() % (frame.size() - 14));

      const Flow flow = FlowOf(*pipeline, frame);
      if (!tier_->Accepts(flow).ok() || !Observable(flow)) continue;
      Outcome outcome = Run(frame);  // An earlier flow may cover it.
      if (outcome.fate == Fate::kMiss) {
        // A flow that only damaged frames reach is installed again and again.
        entries.push_back(Install(flow).value());
        masks.push_back(flow.mask);
        outcome = Run(frame);
      }
      if (damaged) ++(outcome.fate == Fate::kMiss ? damaged_misses : damaged_hits);
      if (damaged && outcome.fate == Fate::kMiss) continue;
      ASSERT_EQ(outcome, Expected(flow, frame)) << Hex(frame);
      ++compared;
    }
    Remove(entries);
  }
  EXPECT_GT(compared, 2000);
  EXPECT_GT(damaged_hits, 500);
  EXPECT_GT(damaged_misses, 200);
}

// What the programs miss goes to a worker on the same table, whose flows they then get.
TEST_P(ProgramsTest, AgreesWithUserspaceOnRandomStatefulPipelines) {
  const ConnectionMap table = ConnectionMap::Create(maps_->table_shape).value();
  ASSERT_TRUE(table.Install(maps_->ConnectionsMapFd()).ok());
  const auto refused = [&] {
    return ReadCounters(maps_->CountersMapFd()).at(FT_DROP_NAT_EXHAUSTED);
  };
  int compared = 0;
  for (int seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const StatefulRules rules = RandomStatefulRules(random);
    TestSwitch worker(rules, maps_->table_shape, table.Rows());
    Reference reference(rules);
    RandomTraffic traffic(random);
    std::vector<std::unique_ptr<Tier::Entry>> entries;
    for (int i = 0; i < 150; ++i) {
      const Frame frame = traffic.Next().first;
      const std::optional<Sent> sent = reference.Forward(frame, 1);
      if (!sent) break;
      const Sent& expected = *sent;
      traffic.Hear(expected);
      // With no daemon, a refused commit that has no flow is dropped rather than missed.
      const uint64_t before = refused();
      if (const Outcome outcome = Run(frame); outcome.fate != Fate::kMiss && refused() == before) {
        ASSERT_EQ(outcome, (expected.empty() ? Outcome{Fate::kDrop}
                                             : Outcome{Fate::kSend, Hex(expected.back().second)}))
            << Hex(frame);
        ++compared;
        continue;
      }
      ASSERT_EQ(worker.Forward(frame, 1), expected) << Hex(frame);
      for (const FlowPtr& flow : worker.TakeFlows()) {
        if (!tier_->Accepts(*flow).ok() || !Observable(*flow) || !tier_->HasRoom(*flow).ok())
          continue;
        entries.push_back(tier_->Install(flow).value());
      }
    }
    worker.GetPipeline().GetState().connections.Flush({}, MonotonicNow());
    Remove(entries);
  }
  EXPECT_GT(compared, 1500);
}

TEST_P(ProgramsTest, AFullTableRefusesAndItsRecordsAreReused) {
  const auto frame = [](uint32_t i) {
    return BuildFrame({.dst = absl::StrCat("10.1.", i / 256, ".", i % 256)});
  };
  std::vector<std::string> rules;
  for (uint32_t i = 0; i <= kFlows; ++i) {
    rules.push_back(absl::StrCat("udp,nw_dst=10.1.", i / 256, ".", i % 256,
                                 " actions=mod_tp_dst:", i, ",output:2"));
  }
  const auto pipeline = MakePipeline(rules);
  for (int round = 0; round < 5; ++round) {
    std::vector<std::unique_ptr<Tier::Entry>> even;
    std::vector<std::unique_ptr<Tier::Entry>> odd;
    for (uint32_t i = 0; i < kFlows; ++i) {
      (i % 2 == 0 ? even : odd).push_back(Install(FlowOf(*pipeline, frame(i))).value());
    }
    EXPECT_TRUE(absl::IsResourceExhausted(Install(FlowOf(*pipeline, frame(kFlows))).status()));
    Remove(even);
    for (uint32_t i = 0; i < kFlows; ++i) {
      ASSERT_EQ(Run(frame(i)), i % 2 == 0 ? Outcome{Fate::kMiss}
                                          : Expected(FlowOf(*pipeline, frame(i)), frame(i)));
    }
    for (const auto& entry : odd) ASSERT_EQ(entry->Harvest().packets, 1);
    Remove(odd);
  }
}

TEST_P(ProgramsTest, ReplacementProgramsGoOnWithTheFlowsAndCounters) {
  const Frame frame = BuildFrame({});
  const Flow flow = FlowOf(*MakePipeline({"ip actions=dec_ttl,output:2"}), frame);
  const auto entry = Install(flow).value();
  EXPECT_EQ(Run(frame), Expected(flow, frame));

  const std::unique_ptr<BpfPrograms> old =
      std::exchange(programs_, BpfPrograms::Load(*maps_).value());
  ASSERT_NE(ProgramId(programs_->TcFd()), ProgramId(old->TcFd()));
  EXPECT_EQ(Run(frame), Expected(flow, frame));
  EXPECT_EQ(entry->Harvest().packets, 2);
  EXPECT_EQ(Decided(), 2);

  entry->Withdraw();
  EXPECT_EQ(Run(frame), Outcome{Fate::kMiss});
}

TEST_P(ProgramsTest, ThePortGuessesTheBusiestStepAndAWrongGuessChangesNothing) {
  const auto pipeline =
      MakePipeline({"udp,tp_dst=1 actions=drop", "udp,tp_dst=2 actions=mod_nw_ttl:9,output:2"});
  const std::array frames = {BuildFrame({.dst_port = 1}), BuildFrame({.dst_port = 2})};
  const std::array flows = {FlowOf(*pipeline, frames[0]), FlowOf(*pipeline, frames[1])};
  const std::array entries = {Install(flows[0]).value(), Install(flows[1]).value()};
  for (const int busy : {1, 0}) {
    for (const int which : {0, 1, busy, busy}) {
      EXPECT_EQ(Run(frames[which]), Expected(flows[which], frames[which]));
    }
    for (const auto& entry : entries) entry->Harvest();
    tier_->Maintain({});
    EXPECT_EQ(maps_->steps[maps_->ports[Raw(TestPortId(1))].likely_step].target,
              busy == 0 ? FT_TARGET_DROP : FT_TARGET_PORT);
  }
}

TEST_P(ProgramsTest, TheBusiestFlowAndMaskAreTriedFirst) {
  const auto pipeline =
      MakePipeline({"priority=2,arp actions=drop", "priority=1,ip,nw_dst=10.0.0.2 actions=drop"});
  const std::array frames = {BuildFrame({.arp = 1}), BuildFrame({})};
  const std::array flows = {FlowOf(*pipeline, frames[0]), FlowOf(*pipeline, frames[1])};
  const std::array entries = {Install(flows[0]).value(), Install(flows[1]).value()};
  for (const int busy : {0, 1}) {
    for (int i = 0; i < 20; ++i) Run(frames[busy]);
    entries[busy]->Harvest();
    tier_->Maintain({});
    // The flow itself comes first, and then its subtable.
    EXPECT_EQ(Searched().subtables[0].words, 0);
    for (const ft_subtable& subtable : std::span(Searched().subtables, 2)) {
      EXPECT_EQ(subtable.common[0].value, (flows[busy].key & *flows[busy].mask).words[0]);
    }
    for (const int which : {0, 1}) EXPECT_EQ(Run(frames[which]).fate, Fate::kDrop);
    for (const auto& entry : entries) entry->Harvest();
  }
}

}  // namespace
}  // namespace flowtier
