// Explain: the rules that a packet meets, its tier, and each reason that it is in no faster one.
// The reasons of `tc` and `hw` are with those tiers' tests.

#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "tests/system/harness/fixture.h"
#include "tests/system/harness/load.h"

namespace flowtier {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

const Placement kBpf = {"Bpf", {"xdp", "tc-bpf"}, {v1::HOOK_XDP}};

class ExplainTest : public StartedTest<kBpf> {
 protected:
  std::string WhyNot(const std::string& tier, const std::string& packet) const {
    return RefusalOf(Explain(packet).flow(), tier);
  }

  void AwaitReason(const std::string& packet, const std::string& words) const {
    Eventually("xdp says: " + words,
               [&] { return absl::StrContains(WhyNot("xdp", packet), words); });
  }
};

std::vector<std::string> Visits(const v1::ExplainResponse& reply) {
  std::vector<std::string> visits;
  for (const v1::TableVisit& visit : reply.tables()) {
    visits.push_back(visit.has_rule() ? TextOf(visit.rule().rule())
                                      : absl::StrCat("miss ", visit.table()));
  }
  return visits;
}

TEST_F(ExplainTest, GivesTheRulesAndTheFlowThatThePacketThenHasAndChangesNothing) {
  AddHosts(2);
  const std::string first = "ip actions=dec_ttl,goto_table:3";
  const std::string second = "table=3,udp,tp_dst=2000 actions=output:2";
  SetRules(first + "\n" + second);
  const v1::ExplainResponse predicted = Explain("in_port=1,udp,tp_dst=2000");
  EXPECT_THAT(Visits(predicted), ElementsAre(Canonical(first), Canonical(second)));
  EXPECT_FALSE(predicted.cached());
  EXPECT_EQ(TierOf(predicted.flow()), "xdp");

  const v1::ExplainResponse missed = Explain("in_port=1,tcp");
  EXPECT_THAT(Visits(missed), ElementsAre(Canonical(first), "miss 3"));
  EXPECT_EQ(missed.flow().drop_reason(), "no_match");
  EXPECT_THAT(Flows(), IsEmpty());
  EXPECT_THAT(host(2).Drain(), IsEmpty());
  EXPECT_EQ(Packets().Total() + CountsByCookie()[0].packets, 0);

  const uint64_t sent = ExpectCarried("xdp", {1, BuildFrame({})}, {{2, BuildFrame({.ttl = 63})}});
  const v1::ExplainResponse real = Must(api().Explain(ExplainFrame(1, BuildFrame({}))));
  EXPECT_TRUE(real.cached());
  EXPECT_EQ(real.flow().counters().packets(), sent);
  EXPECT_EQ(real.flow().match().DebugString(), predicted.flow().match().DebugString());
  EXPECT_EQ(real.flow().actions_size(), 2);
}

TEST_F(ExplainTest, WrongQuestionsAreRefused) {
  AddHosts(1);
  const auto refusal = [&](const v1::ExplainRequest& request) {
    return std::string(api().Explain(request).status().message());
  };
  EXPECT_THAT(refusal({}), HasSubstr("needs an in_port"));
  EXPECT_THAT(refusal(ExplainFrame(9, BuildFrame({}))), HasSubstr("no port 9"));
  EXPECT_THAT(refusal(ExplainFrame(1, Frame(5))), HasSubstr("too short"));
  v1::ExplainRequest request = ExplainFrame(1, {});
  EXPECT_THAT(refusal(request), HasSubstr("either"));
  request.set_bridge("none");
  EXPECT_THAT(refusal(request), HasSubstr("no bridge 'none'"));
}

TEST_F(ExplainTest, EachRefusalOfTheBpfTiersIsBorneOutByTraffic) {
  AddHosts(3);
  AddHosts(1, {.hook = v1::HOOK_TC});
  Write(Batch({Upsert(ResourceOf("meter=1,pktps,band=type=drop,rate=100000"))}));
  std::string many = "output:2";
  for (int i = 0; i < 33; ++i) many.insert(0, "meter:1,");
  const struct {
    std::string rule;
    PortFrame input;
    const char* runs_in;
    const char* tier;
    const char* words;
  } cases[] = {
      {"actions=output:2", {1, BuildFrame({})}, "xdp", "hw", "--tiers does not allow it"},
      {"actions=output:2", {4, BuildFrame({})}, "tc-bpf", "xdp", "has the tc hook"},
      {"actions=output:4", {1, BuildFrame({})}, "tc-bpf", "xdp", "does not take XDP frames"},
      {"actions=output:2,output:3", {1, BuildFrame({})}, "tc-bpf", "xdp", "cannot copy"},
      {"pin=tc-bpf actions=output:2", {1, BuildFrame({})}, "tc-bpf", "xdp", "pins it to tc-bpf"},
      {"pin=tc actions=output:2", {1, BuildFrame({})}, "xdp", "tc", "--tiers does not allow it"},
      {"actions=" + many, {1, BuildFrame({})}, "user", "tc-bpf", "at most 32 meters"},
      {"actions=controller", {1, BuildFrame({})}, "user", "tc-bpf", "only the daemon"},
      {"arp actions=set_field:2->arp_op,output:2",
       {1, BuildFrame({.arp = 1})},
       "user",
       "xdp",
       "ARP"},
      {"sctp actions=mod_tp_dst:1,output:2",
       {1, BuildFrame({.proto = IPPROTO_SCTP})},
       "user",
       "xdp",
       "SCTP"},
      {"icmp actions=set_field:1->icmp_code,output:2",
       {1, BuildFrame({.proto = IPPROTO_ICMP})},
       "user",
       "xdp",
       "ICMP"},
      {"actions=output:2",
       {1, BuildFrame({.eth_type = 0x0800})},
       "user",
       "xdp",
       "a malformed frame"},
      {"actions=output:2",
       {1, BuildFrame({.eth_type = 18, .payload = std::string(18, '\xaa')})},
       "user",
       "xdp",
       "SNAP"},
      {"actions=output:2",
       {1, BuildFrame({.src = "fd00::1",
                       .dst = "fd00::2",
                       .extensions = std::vector<uint8_t>(5, IPPROTO_DSTOPTS)})},
       "user",
       "xdp",
       "over four extension headers"},
  };
  for (const auto& [rule, input, runs_in, tier, words] : cases) {
    SCOPED_TRACE(words);
    SetRules(rule);
    Exchange({input}, 0);
    const v1::Flow flow = Must(api().Explain(ExplainFrame(input.port, input.frame))).flow();
    EXPECT_EQ(TierOf(flow), runs_in);
    EXPECT_THAT(RefusalOf(flow, tier), HasSubstr(words));
    if (absl::StrContains(RefusalOf(flow, "xdp"), "passes down")) {
      EXPECT_EQ(RefusalOf(flow, "tc-bpf"), "it does not have the flow");
    }
    const uint64_t before = Packets().In(runs_in);
    Exchange({input}, 0);
    EXPECT_EQ(Packets().In(runs_in), before + 1);
  }
}

TEST_F(ExplainTest, FullTableComparesRatesUnlessAllInItArePinned) {
  Start(kBpf, {"--bpf-flows=1"});
  AddHosts(2);
  SetRules("udp actions=output:2\ntcp actions=output:2");
  const Load load(host(1), {BuildFrame({})});
  Eventually("it is placed", [&] { return TierStatus("xdp").flows() == 1; });
  AwaitReason("in_port=1,tcp", "pkt/s, this flow 0");
  SetRules("pin=xdp,udp actions=output:2\ntcp actions=output:2");
  AwaitReason("in_port=1,tcp", "all its residents are pinned there");
}

TEST_F(ExplainTest, FlowWaitsForTheNextRoundWhenRoomIsMade) {
  Start(kBpf, {"--bpf-flows=1"});
  AddHosts(2);
  // A round may come between the write and the question.
  Eventually("it is asked in time", [&] {
    SetRules("");
    SetRules("udp actions=output:2\ntcp actions=output:2");
    Exchange({{1, BuildFrame({})}, {1, BuildFrame({.proto = IPPROTO_TCP})}}, 2);
    Write(Batch({DeleteRules("udp")}));
    return absl::StrContains(WhyNot("xdp", "in_port=1,tcp"), "it has room");
  });
  Eventually("it has moved", [&] { return TierStatus("xdp").flows() == 1; });
}

TEST_F(ExplainTest, MaskBudgetGoesToTheBusiestMask) {
  Start(kBpf, {"--bpf-masks=1"});
  AddHosts(2);
  SetRules("arp actions=output:2\nudp,tp_dst=2000 actions=output:2");
  ExpectCarried("xdp", {1, BuildFrame({.arp = 1})}, {{2, BuildFrame({.arp = 1})}});
  EXPECT_THAT(WhyNot("xdp", "in_port=1,udp,tp_dst=2000"), HasSubstr("--bpf-masks"));
  const Load load(host(1), {BuildFrame({})});
  AwaitReason("in_port=1,arp", "--bpf-masks");
  EXPECT_EQ(TierOf(Explain("in_port=1,udp,tp_dst=2000").flow()), "xdp");
  EXPECT_EQ(TierOf(Explain("in_port=1,udp,tp_dst=2001").flow()), "xdp") << "it has the same mask";
}

TEST_F(ExplainTest, TableThatIsFullOfActionsSaysSoAndMakesRoomForABusyFlow) {
  Start(Ahead(kBpf), {"--bpf-flows=64"});
  AddHosts(2);
  std::string rules = "priority=0,in_port=1 actions=mod_tp_src:9,output:2\n";
  for (uint16_t port = 0; port < 40; ++port) {
    absl::StrAppend(&rules, "in_port=1,udp,tp_dst=", port, " actions=mod_nw_ttl:", port);
    for (int i = 0; i < 32; ++i) rules += ",output:2";
    rules += "\n";
  }
  SetRules(rules);
  EXPECT_THAT(WhyNot("xdp", "in_port=1,udp,tp_dst=2000"), HasSubstr("full of actions"));
  ExpectCarried("xdp", {1, BuildFrame({})}, {{2, BuildFrame({.src_port = 9})}});
}

TEST_F(ExplainTest, TableWhoseRecordsAreAllDrainingSaysSo) {
  Start(Ahead(kBpf), {"--bpf-flows=1000"});
  AddHosts(2);
  std::string rules;
  for (int port = 0; port < 900; ++port) {
    absl::StrAppend(&rules, "in_port=1,udp,tp_dst=", port, " actions=output:2\n");
  }
  const v1::WriteRequest fill = ReplaceRules(rules);
  Eventually("it is asked in time", [&] {
    SetRules("");
    Write(fill);
    return absl::StrContains(WhyNot("xdp", "in_port=1,arp"), "withdrawn flows to drain");
  });
}

TEST_F(ExplainTest, GenericXdpCannotEditForTheHost) {
  Ip(switch_ns(), {"link add mv0 link " + PlugHost().port() + " type macvlan mode passthru"});
  EXPECT_EQ(AddPort("mv0", {.number = 1, .hook = v1::HOOK_XDP}).mode(), "generic");
  SetRules("actions=mod_nw_ttl:9,host");
  EXPECT_THAT(WhyNot("xdp", "in_port=1,ip"), HasSubstr("generic XDP"));
}

}  // namespace
}  // namespace flowtier
