// Blocklists and routing tables are held whole: they never miss, and do what `user` would.

#include <csignal>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "bpf/table/layout.h"
#include "tests/system/harness/calls.h"
#include "tests/system/harness/dice.h"
#include "tests/system/harness/fixture.h"
#include "tests/system/harness/stream.h"
#include "tests/system/whole/whole_tables.h"

namespace flowtier {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;

std::string RandomAddress(Dice& dice, bool ipv6) {
  if (ipv6) return absl::StrFormat("2001:%x:%x::1", dice.Between(0, 3), dice.Between(0, 0xffff));
  return absl::StrCat(dice.Between(20, 22), ".", dice.Between(0, 255), ".", dice.Between(0, 255),
                      ".", dice.Between(0, 255));
}

// Some have the priority of another length, so that priorities and not lengths must decide.
std::string RandomRoute(Dice& dice, int cookie) {
  const bool ipv6 = dice.Percent(25);
  const int length =
      ipv6 ? dice.Pick({32, 36, 40, 44, 48}) : dice.Pick({7, 12, 15, 16, 19, 22, 24, 32});
  const char* const actions = dice.Pick({
      "dec_ttl,mod_dl_dst:02:00:00:00:01:01,output:1",
      "dec_ttl,mod_dl_src:02:00:00:00:00:09,mod_dl_dst:02:00:00:00:02:02,output:2",
      "load:3->reg0[],goto_table:2",
      "clone(dec_ttl,output:2),output:3",
      "drop",
  });
  return absl::StrCat("table=1,cookie=", cookie, ",priority=", dice.Percent(10) ? 20 : length,
                      ipv6 ? ",ipv6,ipv6_dst=" : ",ip,nw_dst=", RandomAddress(dice, ipv6), "/",
                      length, " actions=", actions);
}

class WholeTableTest : public WholeTableFixture {
 protected:
  void Upserts(const std::vector<std::string>& rules) const {
    std::vector<v1::Update> updates;
    for (const std::string& rule : rules) updates.push_back(Upsert(RuleOf(rule)));
    Write(Batch(updates));
  }

  std::string NoteOn(const std::string& packet, int visit = 0) const {
    return absl::StrJoin(Explain(packet).tables(visit).notes(), "; ");
  }

  // How many of the arena's further parts the daemon has mapped.
  int Parts() const {
    int parts = 0;
    const std::string maps = ReadSource(absl::StrCat("/proc/", testbed().daemon().pid(), "/maps"));
    for (const absl::string_view line : absl::StrSplit(maps, '\n')) {
      if (!absl::StrContains(line, "bpf-map")) continue;
      const std::pair<std::string, std::string> range = absl::StrSplit(line, '-');
      const size_t size =
          std::stoul(range.second, nullptr, 16) - std::stoul(range.first, nullptr, 16);
      parts += size / getpagesize() == (sizeof(ft_part) + getpagesize() - 1) / getpagesize();
    }
    return parts;
  }

  // An earlier test may have left the daemon some.
  void AwaitNoParts() const {
    Eventually("all parts are given back", [&] { return api().GetStatus().ok() && Parts() == 0; });
  }
};

TEST_P(WholeTableTest, BlocklistNeverMissesAndCountsEachRule) {
  AddHosts(2);
  SetRules(Blocklist(2000));
  std::vector<PortFrame> inputs, expected;
  for (int i = 1900; i < 2100; ++i) {
    inputs.push_back({1, BuildFrame({.vlans = std::vector<VlanTag>(i % 3), .src = Blocked(i)})});
    if (i >= 2000) expected.push_back({2, inputs.back().frame});
  }
  for (const FrameSpec& spec :
       {FrameSpec{.arp = 1}, {.src = "fd00::1", .dst = "fd00::2"}, {.eth_type = 0x88cc}}) {
    expected.push_back({2, inputs.emplace_back(PortFrame{1, BuildFrame(spec)}).frame});
  }
  inputs.push_back({2, BuildFrame({})});
  std::ranges::sort(expected);

  EXPECT_EQ(Exchange(inputs, expected.size()), expected);
  EXPECT_EQ(Packets().In(tier()), inputs.size());
  EXPECT_THAT(Flows(), testing::IsEmpty());
  EXPECT_THAT(Drops(), ElementsAre(Pair("no_match", 1), Pair("rule", 100)));
  std::map<uint64_t, Counts> counts = CountsByCookie();
  EXPECT_EQ(counts[1].packets, 103);
  EXPECT_EQ(counts[1909], Counts());
  EXPECT_EQ(counts[1910], (Counts{1, inputs[0].frame.size()}));
  EXPECT_EQ(StatusOf(host(2).port()).sent_packets(), 103);
}

TEST_P(WholeTableTest, AFirstFragmentMatchesItsPortsAndAMeterCountsWhatItLetsPass) {
  AddHosts(2);
  Write(ReplaceAll({.rules = Blocklist(2000) + "priority=9,udp,tp_dst=22 actions=drop\n"
                                               "priority=8,udp actions=meter:1,output:2\n",
                    .meters = "meter=1,kbps,burst,band=type=drop,rate=1,burst_size=4"}));
  const Frame allowed = BuildFrame({.fragment = Fragment::kFirst});
  const std::vector<PortFrame> inputs = {
      {1, BuildFrame({.fragment = Fragment::kFirst, .dst_port = 22})},
      {1, Sized({}, 1000)},  // More than the meter's bucket holds.
      {1, allowed}};
  EXPECT_THAT(Exchange(inputs, 1), ElementsAre(PortFrame{2, allowed}));
  EXPECT_EQ(Packets().In(tier()), inputs.size());
  EXPECT_THAT(Flows(), testing::IsEmpty());
  EXPECT_THAT(Drops(), ElementsAre(Pair("meter", 1), Pair("rule", 1)));
  EXPECT_EQ(StatusOf(host(2).port()).sent_packets(), 1);
}

TEST_P(WholeTableTest, RouterAgreesWithTheWorkersAsItsRoutesChange) {
  const auto run = [&] {
    AddHosts(3);
    Dice dice(1);
    std::map<std::string, std::string> routes;  // By key.
    std::vector<std::vector<PortFrame>> outputs;
    for (int round = 0; round < 4; ++round) {
      std::erase_if(routes, [&](const auto& /*route*/) { return dice.Percent(10); });
      for (int i = 0; i < (round == 0 ? 3000 : 300); ++i) {
        const std::string route = RandomRoute(dice, 10 + 3000 * round + i);
        routes[RuleOf(route).rule().match().SerializeAsString()] = route;
      }
      std::string rules = absl::StrCat(
          "cookie=1,dl_dst=02:00:00:00:00:02 actions=goto_table:1\n"
          "cookie=2,table=2,reg0=3 actions=dec_ttl,mod_dl_dst:02:00:00:00:03:0",
          round, ",output:3\n");
      for (const auto& [key, route] : routes) absl::StrAppend(&rules, route, "\n");
      SetRules(rules);
      std::vector<PortFrame> inputs;
      for (int i = 0; i < Scaled(500, 50); ++i) {
        const bool ipv6 = dice.Percent(30);
        inputs.push_back(
            {dice.Between(1, 3),
             BuildFrame({.vlans = std::vector<VlanTag>(dice.Percent(10)),
                         .src = ipv6 ? "fd00::1" : "10.0.0.1",
                         .dst = RandomAddress(dice, ipv6),
                         .ttl = static_cast<uint8_t>(dice.Pick(pool::kTtls)),
                         .proto = dice.Pick<uint8_t>({IPPROTO_TCP, IPPROTO_UDP, 99})})});
      }
      const std::vector<PortFrame>& out = outputs.emplace_back(ExchangeAll(inputs));
      EXPECT_GT(out.size(), inputs.size() / 4);
    }
    return std::tuple(outputs, CountsByCookie(), Drops());
  };
  const auto [outputs, counts, drops] = run();
  EXPECT_EQ(Packets().In("user"), 0);
  EXPECT_GT(drops.at("ttl_expired"), 0);
  EXPECT_GT(drops.at("ingress_port"), 0);

  Start(kUserAtTc);
  const auto [right_outputs, right_counts, right_drops] = run();
  EXPECT_EQ(outputs, right_outputs);
  EXPECT_TRUE(counts == right_counts);
  EXPECT_EQ(drops, right_drops);
}

// Half of each write would send the stream to the rule that drops it.
TEST_P(WholeTableTest, WritesApplyWholeAndInPlaceWhileNoPacketMisses) {
  AddHosts(2);
  AwaitNoParts();
  SetRules(Blocklist(2000) +
           "priority=1,ip,nw_src=10.0.0.0/8 actions=drop\n"
           "priority=24,ip,nw_src=10.0.0.0/24 actions=output:2");
  const auto route = [](int round) {
    return RuleOf(absl::StrCat("priority=", 24 - round % 8, ",ip,nw_src=10.0.0.0/", 24 - round % 8,
                               " actions=mod_nw_ttl:", 1 + round % 200, ",output:2"));
  };
  Stream stream(host(1), host(2), 1);
  for (int round = 0; round < Scaled(300, 10); ++round) {
    Write(Batch({Delete(route(round)), Insert(route(round + 1))}));
  }
  EXPECT_EQ(Parts(), 0);

  // For so many, the table is made anew, and needs another part.
  std::vector<std::string> more;
  for (int i = 0; i < Scaled(30'000, 0); ++i)
    more.push_back("ip,nw_src=" + Blocked(1 << 16 | i) + " actions=drop");
  if (!more.empty()) {
    Upserts(more);
    EXPECT_GT(Parts(), 0);
  }
  const std::vector<Frame> arrived = stream.Stop();
  EXPECT_EQ(arrived.size(), stream.next());
  EXPECT_EQ(Packets().In(tier()), stream.next());
  EXPECT_EQ(StatusOf(host(2).port()).sent_packets(), stream.next());
  SetRules("");
  AwaitNoParts();
}

TEST_P(WholeTableTest, NewAddressesPassAndAreCountedWhileNoDaemonRuns) {
  AddHosts(2);
  SpoilDaemon();
  SetRules("cookie=2 actions=goto_table:1\n" + Blocklist(2000, "table=1,"));
  for (int round = 0; round < 3; ++round) {
    Must(testbed().daemon().Stop(round == 1 ? SIGTERM : SIGKILL));
    for (int i = 0; i < 10; ++i) {
      const Frame allowed = BuildFrame({.src = Blocked(5000 + 10 * round + i)});
      host(1).Send(BuildFrame({.src = Blocked(7)}));
      host(1).Send(allowed);
      EXPECT_EQ(host(2).Receive(), allowed);
    }
    testbed().Restart();
  }
  std::map<uint64_t, Counts> counts = CountsByCookie();
  EXPECT_EQ(counts[1].packets, 30);
  EXPECT_EQ(counts[17].packets, 30);
  EXPECT_EQ(counts[2].packets, 60);
  EXPECT_THAT(Drops(), ElementsAre(Pair("rule", 30)));
  EXPECT_EQ(StatusOf(host(1).port()).received().packets(), 60);
  EXPECT_EQ(StatusOf(host(2).port()).sent_packets(), 30);
}

TEST_P(WholeTableTest, EachPartOfALargeTableDropsAndIsCountedByTheNextDaemon) {
  constexpr int kRules = 60'000;
  AddHosts(2);
  SpoilDaemon();
  AwaitNoParts();
  SetRules(Blocklist(kRules));
  ASSERT_GE(Parts(), 2);
  Must(testbed().daemon().Stop(SIGKILL));
  for (int i = 0; i < kRules; i += 250) host(1).Send(BuildFrame({.src = Blocked(i)}));
  const Frame allowed = BuildFrame({.src = Blocked(kRules)});
  host(1).Send(allowed);
  EXPECT_EQ(host(2).Receive(), allowed);

  testbed().Restart();
  std::map<uint64_t, Counts> counts = CountsByCookie();
  for (int i = 0; i < kRules; ++i) ASSERT_EQ(counts[i + 10].packets, i % 250 == 0 ? 1 : 0) << i;
}

TEST_P(WholeTableTest, ExplainSaysWhetherATableIsHeldAndWhyNot) {
  AddHosts(2);
  const std::string packet = "in_port=1,udp,nw_src=12.0.0.1";
  SetRules(Blocklist(1000));
  EXPECT_EQ(NoteOn(packet), "its 1001 rules are held whole");
  EXPECT_EQ(TierOf(Explain(packet).flow()), tier());
  EXPECT_TRUE(Must(api().GetStatus()).large_tables(0).held_whole());

  std::string priorities;
  for (int i = 1; i < 70; ++i) absl::StrAppend(&priorities, "priority=", i, ",arp actions=drop\n");
  for (const auto& [more, why] : std::vector<std::pair<std::string, std::string>>{
           {"reg0=1 actions=drop",
            "not held whole: a rule of priority 32768 is a clause, or matches on a register"},
           {"ip,nw_ttl=1 actions=drop", "matches on the TTL"},
           {priorities, "71 combinations of priority and mask"},
           {"priority=5,ip actions=controller",
            "held whole, but not for this packet: only the daemon"},
           {"priority=5,ip actions=normal", "not for this packet"},
           {"priority=5,ip,pin=user actions=2", "not for this packet: a rule has a pin"},
           {"priority=5,ip actions=dec_ttl,dec_ttl,2", "besides one dec_ttl"}}) {
    SetRules(Blocklist(1000) + more);
    EXPECT_THAT(NoteOn(packet), HasSubstr(why));
    EXPECT_FALSE(Explain(packet).whole_table()) << more;
  }

  // The table must see the address that the packet has by then.
  SetRules("ip actions=mod_nw_src:11.0.0.1,goto_table:1\n" + Blocklist(1000, "table=1,"));
  EXPECT_THAT(NoteOn(packet, 1), HasSubstr("is changed before the search"));
  EXPECT_THAT(Exchange({{1, BuildFrame({})}}, 0), testing::IsEmpty());
  EXPECT_THAT(Drops(), ElementsAre(Pair("rule", 1)));

  SetRules(Blocklist(900));
  EXPECT_EQ(NoteOn(packet), "");
  ExpectCarried(tier(), {1, BuildFrame({.src = Blocked(950)})},
                {{2, BuildFrame({.src = Blocked(950)})}});
}

TEST_P(WholeTableTest, DeletedRulesEventHasItsLastCounts) {
  AddHosts(2);
  SetRules(Blocklist(2000));
  Replies<v1::WatchResponse> replies = Watch(address(), {});
  while (Must(replies()).resume_token().empty()) continue;
  host(1).Send(BuildFrame({.src = Blocked(7)}));
  host(1).Send(BuildFrame({}));
  host(2).Receive();
  Write(Batch({DeleteRules("ip,nw_src=" + Blocked(7))}));
  v1::WatchResponse reply;
  while (reply.events().empty()) reply = Must(replies());
  EXPECT_EQ(reply.events(0).rule().counters().packets(), 1);
}

// It lists no rules meanwhile, since that would read their counts.
TEST_P(WholeTableTest, TrafficKeepsARuleFromItsIdleTimeout) {
  AddHosts(2);
  SetRules(Blocklist(2000));
  Upserts({"cookie=2,idle_timeout=2,ip,nw_src=12.0.0.1 actions=drop",
           "cookie=3,idle_timeout=3,ip,nw_src=12.0.0.2 actions=drop"});
  Eventually("a rule expires", [&] {
    host(1).Send(BuildFrame({.src = "12.0.0.1"}));
    return Must(api().GetStatus()).large_tables(0).rules() < 2003;
  });
  const std::map<uint64_t, Counts> counts = CountsByCookie();
  EXPECT_TRUE(counts.contains(2));
  EXPECT_FALSE(counts.contains(3));
}

// Each route has actions of its own, and so two outcomes at each port.
TEST_P(WholeTableTest, PacketsBeyondTheRoomForOutcomesGetFlows) {
  constexpr int kHosts = 10;
  AddHosts(kHosts);
  for (const int round : {1, 2, 3}) {
    std::string rules = "priority=0 actions=drop\n";
    for (int i = 0; i < 1000; ++i) {
      absl::StrAppend(&rules, "ip,nw_dst=", Blocked(i),
                      " actions=dec_ttl,mod_nw_src:", Blocked(round << 16 | i), ",output:2\n");
    }
    SetRules(rules);
    std::set<std::string> notes;
    for (int port = 3; port <= kHosts; ++port) {
      notes.insert(NoteOn(absl::StrCat("in_port=", port, ",udp,nw_ttl=9,nw_dst=", Blocked(5))));
      const Frame routed =
          BuildFrame({.src = Blocked(round << 16 | 5), .dst = Blocked(5), .ttl = 8});
      EXPECT_THAT(Exchange({{port, BuildFrame({.dst = Blocked(5), .ttl = 9})}}, 1),
                  ElementsAre(PortFrame{2, routed}));
    }
    EXPECT_THAT(notes, ElementsAre("its 1001 rules are held whole", HasSubstr("too many")));
  }
  SetRules("");
  AwaitNoParts();
}

TEST_P(WholeTableTest, NinthBridgeTakesThePlaceThatAnotherGivesUp) {
  Pipelines pipelines;
  for (int i = 1; i <= 9; ++i) {
    Write(Batch({Insert(BridgeOf(absl::StrCat("br", i)))}));
    pipelines.other_bridges[absl::StrCat("br", i)] = Blocklist(1000);
  }
  const auto held = [&] {
    const v1::GetStatusResponse status = Must(api().GetStatus());
    return std::ranges::count_if(status.large_tables(), &v1::LargeTable::held_whole);
  };
  Write(ReplaceAll(pipelines));
  EXPECT_EQ(held(), 8);
  pipelines.other_bridges["br1"] = "";
  Write(ReplaceAll(pipelines));
  EXPECT_EQ(held(), 8);
}

INSTANTIATE_PLACEMENTS(WholeTableTest, testing::Values(Ahead(kXdpFirst), kTcBpf));

}  // namespace
}  // namespace flowtier
