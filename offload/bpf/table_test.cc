// The packed table finds and counts every flow while it grows, shrinks and changes its layout.

#include <atomic>
#include <map>
#include <random>

#include "absl/strings/str_format.h"
#include "offload/bpf/programs_fixture.h"

namespace flowtier {
namespace {

class TableTest : public ProgramsTest {
 protected:
  struct Installed {
    Frame frame;
    Flow flow;
    std::unique_ptr<Tier::Entry> entry;
    Counts sent;
    Counts harvested;
  };

  uint32_t MostFlows() const override { return 100'000; }

  // Flows of different numbers never overlap, and each sets a MAC address of its own. Higher shapes
  // match on more.
  Installed Make(uint32_t number, int shape = 0) {
    const bool ipv6 = shape == 5;
    const FrameSpec spec = {
        .eth_src = absl::StrFormat("02:00:00:00:00:%02x", number % 251),
        .src = ipv6 ? absl::StrFormat("fd%02x:%x::%x:1", number % 7, number % 1000, number / 1000)
                    : absl::StrFormat("10.%d.%d.%d", number >> 16, number >> 8 & 255, number & 255),
        .dst = ipv6 ? absl::StrFormat("fd00:%x:0:%x::%x", number % 5, number % 11, number % 3)
                    : absl::StrCat("10.0.0.", number / 1000 % 256),
        .dst_port = static_cast<uint16_t>(1 + number % 100)};
    const std::array<std::string, 6> matches = {
        "ip,nw_src=" + spec.src,
        "udp,nw_src=" + spec.src,
        absl::StrCat("udp,nw_src=", spec.src, ",tp_dst=", spec.dst_port),
        absl::StrCat("ip,nw_src=", spec.src, ",nw_dst=", spec.dst),
        absl::StrCat("ip,nw_src=", spec.src, ",dl_src=", spec.eth_src),
        absl::StrCat("udp6,ipv6_src=", spec.src, ",ipv6_dst=", spec.dst, ",dl_src=", spec.eth_src,
                     ",tp_dst=", spec.dst_port)};
    std::string nat = shape >= 2 && !ipv6 ? absl::StrCat("mod_nw_dst:", spec.src, ",") : "";
    if (shape == 2) absl::StrAppend(&nat, "mod_tp_src:", number % 999, ",");
    const std::string rule =
        absl::StrFormat("%s actions=%smod_dl_dst:02:00:00:%02x:%02x:%02x,output:2", matches[shape],
                        nat, number >> 16, number >> 8 & 255, number & 255);
    Installed made = {BuildFrame(spec)};
    RuleSpec parsed = Spec(rule);
    Tables tables;
    tables[0].Mutable().Insert(MakeRule(std::move(parsed)));
    made.flow = FlowOf(*PipelineOf(tables), made.frame);
    return made;
  }

  Installed Add(uint32_t number, int shape = 0) {
    Installed made = Make(number, shape);
    made.entry = Install(made.flow).value();
    return made;
  }

  // Returns whether all were sent on. Having the kernel repeat a run takes it a grace period.
  bool Repeat(const Frame& frame, int times) const {
    bpf_test_run_opts options = {.sz = sizeof(options),
                                 .data_in = frame.data(),
                                 .data_size_in = static_cast<uint32_t>(frame.size())};
    while (times-- > 0) {
      if (bpf_prog_test_run_opts(programs_->XdpFd(), &options) != 0 ||
          options.retval != XDP_REDIRECT)
        return false;
    }
    return true;
  }

  void Compact() const {
    while (table_->Compact()) continue;
  }

  void AwaitGracePeriod() const {
    for (const auto ticket = grace_->Request(); !grace_->Passed(ticket);) std::this_thread::yield();
  }
};

INSTANTIATE_TEST_SUITE_P(Xdp, TableTest, testing::Values(TierKind::kXdp));

TEST_P(TableTest, AgreesWithAModelAsFlowsComeAndGo) {
  std::mt19937 random(1);
  std::map<uint32_t, Installed> running;
  std::vector<Installed> gone;
  bool had_prefilter = false;
  bool had_data = false;
  const auto any = [&] {
    const auto found = running.lower_bound(random() % 70'000);
    return found != running.end() ? found : running.begin();
  };
  for (const size_t goal : {3000, 40, 700, 0}) {
    while (running.size() != goal) {
      const uint32_t number = random() % 70'000;
      if (!running.empty() && (random() % 8 == 0) == (running.size() < goal)) {
        gone.push_back(std::move(running.extract(any()).mapped()));
        gone.back().entry->Withdraw();
        ASSERT_EQ(Run(gone.back().frame).fate, Fate::kMiss);
      } else if (!running.contains(number)) {
        running[number] = Add(number, random() % 6);
      }
      if (running.empty()) continue;
      if (random() % 4 == 0) table_->Compact();
      Installed& it = any()->second;
      ASSERT_EQ(Run(it.frame), Expected(it.flow, it.frame)) << Hex(it.frame);
      it.sent += {1, it.frame.size()};
      if (random() % 2 == 0) {
        ASSERT_EQ(it.harvested += it.entry->Harvest(), it.sent);
      }
      if (random() % 500 == 0) tier_->Maintain({});
      had_prefilter |= Searched().prefilter != 0;
    }
    had_data |= std::ranges::any_of(maps_->steps, [](const ft_step& step) {
      return (step.edits & FT_EDIT_ADDRESSES) != 0 && step.addresses[1].set == 0;
    });
  }
  for (Installed& it : gone) ASSERT_EQ(it.harvested += it.entry->Harvest(), it.sent);
  EXPECT_TRUE(had_prefilter);
  EXPECT_TRUE(had_data);
  EXPECT_EQ(maps_->ports[Raw(TestPortId(1))].flows, 0);
}

TEST_P(TableTest, ASlotHasOnlyWhatItsSubtablesFlowsDifferIn) {
  std::vector<Installed> flows;
  const auto add = [&](const FrameSpec& spec) {
    Installed& it = flows.emplace_back(BuildFrame(spec));
    it.flow = FlowOf(*MakePipeline({absl::StrCat("udp,nw_src=", spec.src, ",tp_dst=", spec.dst_port,
                                                 " actions=2")}),
                     it.frame);
    it.entry = Install(it.flow).value();
    Compact();
    return Searched().subtables[0].terms.count;
  };
  add({.src = "10.0.0.1"});
  EXPECT_EQ(add({.src = "10.0.0.2"}), 1);
  EXPECT_EQ(Run(BuildFrame({.dst_port = 9})).fate, Fate::kMiss);
  EXPECT_EQ(add({.src = "10.0.0.2", .dst_port = 9}), 2);
  EXPECT_EQ(Searched().count, 1);
  for (const Installed& it : flows) EXPECT_EQ(Run(it.frame).fate, Fate::kSend);
}

// The watched flows come late enough to have packed counters, which two senders fill many times.
TEST_P(TableTest, NoPacketMissesAndNoReadingIsShortWhileEntriesMove) {
  constexpr int kBurst = 1;
  std::vector<Installed> others;
  for (uint32_t i = 0; i < FT_CPU_COUNTERS / 2; ++i) others.push_back(Add(i));
  Installed watched = Add(70'000);
  std::atomic<uint64_t> started = 0;
  std::atomic<uint64_t> finished = 0;
  const auto send = [&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      started += kBurst;
      EXPECT_TRUE(Repeat(watched.frame, kBurst));
      finished += kBurst;
    }
  };
  const auto check = [&] {
    const uint64_t least = finished;
    watched.harvested += watched.entry->Harvest();
    return watched.harvested.packets >= least && watched.harvested.packets <= started;
  };
  {
    const std::array senders = {std::jthread(send), std::jthread(send)};
    for (int round = 0; round < 2; ++round) {
      for (uint32_t i = 0; i < 2500; ++i) {
        others.push_back(Add(10'000 + i));
        ASSERT_TRUE(check());
      }
      for (; others.size() > 100; others.pop_back()) others.back().entry->Withdraw();
      while (table_->Compact()) ASSERT_TRUE(check());
    }
  }
  ASSERT_TRUE(check());
  EXPECT_EQ(watched.harvested, (Counts{finished, finished * watched.frame.size()}));
  EXPECT_EQ(Decided(), finished);
  EXPECT_GT(finished, 4 << (FT_PACKED_BITS - FT_PACKED_BYTE_BITS));
}

TEST_P(TableTest, ABusyFlowTakesTheCountersOfAQuietOne) {
  std::vector<Installed> flows;
  const auto round = [&](Installed& it, int packets) {
    EXPECT_TRUE(packets == 0 || Repeat(it.frame, packets));
    it.entry->Harvest();
    std::unique_ptr<Tier::Entry> better = it.entry->Replacement(it.flow);
    if (better != nullptr) std::exchange(it.entry, std::move(better))->Withdraw();
    return table_->Memory().cpu_counters.Spare();
  };
  for (uint32_t i = 0; i < FT_CPU_COUNTERS; ++i) flows.push_back(Add(i));
  EXPECT_EQ(round(flows.back(), 100), 0.5);
  EXPECT_LT(round(flows.back(), 5000), 0.5);
  EXPECT_TRUE(Repeat(flows.back().frame, 3));
  EXPECT_EQ(flows.back().entry->Harvest().packets, 3);
  EXPECT_EQ(flows[0].entry->Replacement(flows[0].flow), nullptr);

  ft_totals unused;
  while (table_->Memory().cpu_counters.Spare() > 0) table_->Memory().cpu_counters.Give(unused, {});
  std::unique_ptr<Tier::Entry> packed = flows[0].entry->Replacement(flows[0].flow);
  ASSERT_NE(packed, nullptr);
  flows[0].entry->Withdraw();
  EXPECT_TRUE(Repeat(flows[0].frame, 2));
  EXPECT_EQ(packed->Harvest().packets, 2);
  AwaitGracePeriod();
  flows[0].entry.reset();
  EXPECT_GT(table_->Memory().cpu_counters.Spare(), 0);
}

TEST_P(TableTest, TheArenaGrowsAndGivesItsPartsBack) {
  Arena& arena = table_->Memory().arena;
  std::mt19937 random(1);
  std::map<Address, uint32_t> blocks;
  for (int i = 0; i < 200; ++i) {
    const size_t words = 1 + random() % (i % 40 == 0 ? 3 * FT_PART_WORDS : 20'000);
    const auto [address, size] = arena.Allocate(words, static_cast<Arena::Use>(i % 2)).value();
    ASSERT_GE(size, words);
    for (const Address word : {address, address + size - 1})
      ASSERT_EQ(std::exchange(arena.At(word), 1), 0);
    const auto next = blocks.upper_bound(address);
    ASSERT_TRUE(next == blocks.end() || address + size <= next->first);
    ASSERT_TRUE(next == blocks.begin() ||
                std::prev(next)->first + std::prev(next)->second <= address);
    blocks[address] = size;
    if (i % 3 != 0) continue;
    const auto freed = blocks.extract(std::next(blocks.begin(), random() % blocks.size()));
    arena.Free({freed.key(), freed.mapped()});
  }
  const auto parts = [&] {
    uint32_t count = 0;
    for (uint32_t index = 0, id; index < FT_PARTS; ++index) {
      count += bpf_map_lookup_elem(maps_->ArenaMapFd(), &index, &id) == 0 ? 1 : 0;
    }
    return count;
  };
  EXPECT_GT(parts(), 0);
  for (const auto& [address, words] : blocks) arena.Free({address, words});
  AwaitGracePeriod();
  Compact();
  EXPECT_EQ(parts(), 0);
}

}  // namespace
}  // namespace flowtier
