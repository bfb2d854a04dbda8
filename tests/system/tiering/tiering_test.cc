// The busiest flows get the little room that there is in a fast tier, and moves harm no packet.

#include <algorithm>
#include <iostream>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "proto/codec.h"
#include "tests/system/harness/fixture.h"
#include "tests/system/harness/load.h"
#include "tests/system/harness/simulated_nic.h"
#include "tests/system/harness/stream.h"
#include "tests/system/harness/suite_placements.h"

namespace flowtier {
namespace {

using ::testing::ContainsRegex;
using ::testing::IsEmpty;

constexpr int kRoom = 64;

Frame ToPort(int port) { return BuildFrame({.dst_port = static_cast<uint16_t>(port)}); }

class TieringTest : public SwitchTest, public testing::WithParamInterface<Placement> {
 protected:
  void SetUp() override {
    SwitchTest::SetUp();
    if (IsSkipped()) return;
    Start(GetParam(), {absl::StrCat("--bpf-flows=", tier() == "hw" ? 4096 : kRoom)});
    if (IsSkipped()) return;
    AddHosts(2);
    if (tier() == "hw") SetNic("rules", absl::StrCat(kRoom));
  }

  const std::string& tier() const { return GetParam().tiers.at(0); }
  const std::string& overflow() const { return GetParam().tiers.at(1); }

  static std::string RulePerPort(int ports, const std::string& prefix = "") {
    std::string rules;
    for (int port = 0; port < ports; ++port) {
      absl::StrAppend(&rules, prefix, "udp,tp_dst=", port, " actions=output:2\n");
    }
    return rules;
  }

  // How many of the flows to these UDP ports are in the fast tier.
  int CountPlaced(int first, int count) const {
    v1::ListFlowsRequest request;
    request.set_tier(static_cast<v1::Tier>(*FindTier(tier())));
    const v1::ListFlowsResponse list = Must(api().ListFlows(request));
    return std::ranges::count_if(list.flows(), [&](const v1::Flow& flow) {
      const int port = ntohs(Must(DecodeFlowMatch(flow.match())).value.tp_dst);
      return port >= first && port < first + count;
    });
  }

  uint64_t Rounds() const { return Must(api().GetStatus()).placement_rounds(); }

  // With a pause between looks, which under emulation would take the processor from the traffic.
  void Await(const std::string& what, absl::FunctionRef<bool()> condition) const {
    Eventually(what, [&] {
      absl::SleepFor(absl::Milliseconds(Scaled(20, 150)));
      return condition();
    });
  }

  void AwaitRounds(int count) const {
    Await("rounds have passed", [&, end = Rounds() + count] { return Rounds() >= end; });
  }
};

TEST_P(TieringTest, HotFlowsTakeTheRoomAndSoDoTheNextOnes) {
  constexpr int kFlows = 1000;
  constexpr int kHot = 32;
  SetRules(RulePerPort(kFlows));
  std::vector<Frame> all;
  for (int port = 0; port < kFlows; ++port) all.push_back(ToPort(port));
  {
    const Load even(host(1), all);
    Await("cold flows have taken the room", [&] { return TierStatus(tier()).flows() == kRoom; });
    AwaitRounds(6);
  }

  for (const int first : {900, 500, 700}) {
    ASSERT_LT(CountPlaced(first, kHot), kHot);
    std::vector<Frame> skewed;
    for (int i = 0; i < 9 * kFlows; ++i) {
      skewed.push_back(all[first + i % kHot]);
      if (i % 9 == 0) skewed.push_back(all[i / 9]);
    }
    const uint64_t before = Rounds();
    const absl::Time start = absl::Now();
    const Load load(host(1), std::move(skewed));
    Await("the hot flows are placed", [&] { return CountPlaced(first, kHot) == kHot; });
    std::cout << "placed in " << absl::Now() - start << "\n";
    // Three seconds, as the daemon's rounds count them. A slow machine slows those too.
    EXPECT_LE(Rounds() - before, 6);
    AwaitRounds(6);
    EXPECT_EQ(CountPlaced(first, kHot), kHot);
  }
  EXPECT_GT(TierStatus(overflow()).flows(), kRoom);
  const v1::Flow cold = Explain("in_port=1,udp,tp_dst=300").flow();
  EXPECT_THAT(
      RefusalOf(cold, tier()),
      ContainsRegex("full, .*; the coldest resident does [0-9.,]+ pkt/s, this flow [0-9.]+$"));
}

TEST_P(TieringTest, FloodOfOnePacketFlowsInManyMasksPushesNoEstablishedFlowOut) {
  // The rules for other hosts make the flood's flows need every prefix length.
  std::string rules = RulePerPort(kRoom, "priority=9,nw_dst=10.0.0.2,");
  for (int bit = 0; bit < 16; ++bit) {
    const int host = 1 << bit;
    absl::StrAppend(&rules, "priority=5,udp,nw_dst=10.1.", host / 256, ".", host % 256,
                    ",tp_src=1 actions=drop\n");
  }
  SetRules(rules + "priority=1,ip actions=dec_ttl,output:2");
  std::vector<Frame> frames;
  for (int port = 0; port < kRoom; ++port) frames.push_back(ToPort(port));
  {
    const Load established(host(1), frames);
    Await("they have the room", [&] { return CountPlaced(0, kRoom) == kRoom; });
    AwaitRounds(6);
  }
  const uint64_t evicted = TierStatus(tier()).moves_out();

  // Now they are nearly silent. No two of the flood's packets share a flow, as their TTLs differ.
  for (int ttl = 2; ttl < 250; ++ttl) {
    for (int bit = 0; bit < 16; bit += Scaled(1, 4)) {
      const int host_part = 3 << bit & 0xffff;
      host(1).Send(BuildFrame({.dst = absl::StrCat("10.1.", host_part / 256, ".", host_part % 256),
                               .ttl = static_cast<uint8_t>(ttl)}));
    }
    host(1).Send(frames[ttl % kRoom]);
    absl::SleepFor(absl::Milliseconds(5));
  }
  AwaitRounds(2);
  EXPECT_GT(TierStatus(overflow()).flows(), Scaled(2000, 500));
  EXPECT_EQ(TierStatus(tier()).moves_out(), evicted);
  EXPECT_EQ(CountPlaced(0, kRoom), kRoom);
}

// Pinning half of the flows evicts the others, which come back when the pin is changed.
TEST_P(TieringTest, AThousandMovesLoseDoubleAndMiscountNothing) {
  const std::string rules =
      RulePerPort(2 * kRoom, "table=1,cookie=1,") + "priority=1 actions=goto_table:1\n";
  const auto pin = [&](const std::string& to) {
    SetRules(absl::StrCat(rules, "pin=", to, ",udp,tp_dst=0/", -kRoom & 0xffff,
                          " actions=goto_table:1"));
  };
  const auto moves = [&] { return TierStatus(tier()).moves_in() + TierStatus(tier()).moves_out(); };
  pin("user");
  const uint64_t before = moves();
  Stream stream(host(1), host(2), 2 * kRoom);
  while (moves() - before < 1000) {
    Await("the unpinned flows have the room", [&] { return CountPlaced(kRoom, kRoom) == kRoom; });
    pin(tier());
    Await("the pinned flows have it", [&] { return CountPlaced(0, kRoom) == kRoom; });
    pin("user");
  }
  const std::vector<Frame> arrived = stream.Stop();

  std::vector<bool> seen(stream.next());
  std::map<uint32_t, uint32_t> latest;  // By flow.
  size_t reordered = 0;
  for (const Frame& frame : arrived) {
    const uint32_t number = NumberOf(frame);
    ASSERT_FALSE(seen.at(number)) << number << " came twice";
    seen[number] = true;
    uint32_t& newest = latest[number % (2 * kRoom)];
    reordered += number < newest;
    newest = std::max(newest, number);
  }
  EXPECT_EQ(arrived.size(), stream.next());
  EXPECT_THAT(host(2).Drain(), IsEmpty());
  AwaitRounds(2);
  const uint64_t counted = CountsByCookie()[1].packets;
  std::cout << moves() - before << " moves; sent " << stream.next() << ", received "
            << arrived.size() << ", counted " << counted << ", reordered within their flow "
            << reordered << "\n";
  // The kernel reads a NIC's counters just before it deletes the rule.
  EXPECT_LE(counted, stream.next());
  EXPECT_GE(counted, tier() == "hw" ? 0.99 * stream.next() : stream.next());
  uint64_t by_flows = 0;
  for (const v1::Flow& flow : Flows()) by_flows += flow.counters().packets();
  EXPECT_EQ(by_flows, counted);
}

INSTANTIATE_PLACEMENTS(TieringTest, testing::ValuesIn(TieringPlacements()));

}  // namespace
}  // namespace flowtier
