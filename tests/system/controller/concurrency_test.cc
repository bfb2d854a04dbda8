// Large and small writes, MAC moves and link flaps all at once, against a model, while the daemon
// is killed and starved of memory. $FLOWTIER_SEED and $FLOWTIER_ROUNDS choose another run.

#include <sys/resource.h>

#include <future>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "tests/system/harness/dice.h"
#include "tests/system/harness/fixture.h"

namespace flowtier {
namespace {

// It replaces all its rules with each write. They are in table 0, have the write's number as their
// cookie, and put that in the TTL of the packets from their addresses.
struct Agent {
  std::string Source(int rule) const {
    return absl::StrFormat("%d.0.%d.%d", network, rule / 256, rule % 256);
  }
  Frame Probe(int rule, uint64_t version = 64) const {
    return BuildFrame({.src = Source(rule), .ttl = static_cast<uint8_t>(version)});
  }

  absl::Status Write(const Client& api) {
    const uint64_t version = confirmed + 1;
    const auto make = [&](size_t rule, v1::Update& update) {
      update =
          Upsert(RuleOf(absl::StrFormat("cookie=%d,ip,nw_src=%s actions=mod_nw_ttl:%d,output:2",
                                        version, Source(rule), version % 256)));
    };
    v1::WriteRequest request = reconciles ? ReplaceRules("", Owner()) : Batch({}, Owner());
    request.set_expected_revision(confirmed);
    absl::Status status = api.Write(request, rules, make).status();
    confirmed += status.ok();
    // Any other failure leaves it open whether the write is stored.
    in_doubt = !status.ok() && ErrorReason(status) != "NO_MEMORY";
    return status;
  }

  std::string Owner() const { return absl::StrCat("agent", network); }

  int network;
  int rules;
  bool reconciles = true;  // Otherwise its small writes are served in batches with others.
  uint64_t confirmed = 0;
  bool in_doubt = false;
};

class ConcurrencyTest : public StartedTest<kDefaults> {
 protected:
  static constexpr int kAddresses = 8;

  static std::string Mac(int address) { return absl::StrFormat("02:00:00:00:01:%02x", address); }

  void SetUp() override {
    StartedTest::SetUp();
    if (IsSkipped()) return;
    SpoilDaemon();
    AddHosts(5);
    Write(
        Batch({Upsert(ResourceOf(
                   "group_id=1,type=ff,bucket=watch_port:5,output:5,bucket=watch_port:2,output:2")),
               Upsert(RuleOf("priority=1,ip,nw_src=10.9.9.9 actions=group:1")),
               Upsert(RuleOf("priority=0 actions=normal"))},
              "base"));
  }

  // What the API says is stored must be one whole write, and the one that packets follow.
  void Check(Agent& agent) const {
    SCOPED_TRACE(agent.Owner());
    v1::ListRulesRequest request;
    request.set_owner(agent.Owner());
    const v1::ListRulesResponse list = Must(api().ListRules(request));
    const uint64_t stored = list.rules().empty() ? 0 : list.rules(0).rule().cookie();
    ASSERT_THAT(stored, testing::AnyOf(agent.confirmed, agent.confirmed + agent.in_doubt));
    agent.confirmed = stored;
    if (stored == 0) return;
    ASSERT_EQ(list.rules_size(), agent.rules);
    for (const v1::RuleState& state : list.rules()) ASSERT_EQ(state.rule().cookie(), stored);
    for (const int rule : {0, agent.rules / 2, agent.rules - 1}) {
      ASSERT_EQ(Exchange({{1, agent.Probe(rule)}}, 1),
                (std::vector<PortFrame>{{2, agent.Probe(rule, stored)}}));
    }
  }

  // Each address goes back and forth between ports 3 and 4, with no pause.
  void MoveAddresses(Dice& dice) {
    for (int move = 0; move < 40; ++move) {
      const int address = dice.Between(0, kAddresses - 1);
      const int port = places_[Mac(address)] = dice.Between(3, 4);
      for (int i = dice.Between(1, 3); i > 0; --i)
        host(port).Send(BuildFrame({.eth_dst = "ff:ff:ff:ff:ff:ff", .eth_src = Mac(address)}));
      if (dice.Percent(30)) absl::SleepFor(absl::Milliseconds(1));
    }
    Eventually("each address is where it was last", [&] {
      size_t right = 0;
      for (const auto list = Must(api().ListStations());
           const v1::Station& station : list.stations()) {
        const auto place = places_.find(Mac(station.mac().back()));
        right += station.mac()[4] == 1 && station.port() == host(place->second).port();
      }
      return right == places_.size();
    });
  }

  void FlapLink() {
    link_is_up_ = !link_is_up_;
    Must(host(5).ns().Ip({link_is_up_ ? "link set eth0 up" : "link set eth0 down"}));
    // Its socket reports once that the link went down.
    if (link_is_up_) host(5).socket().Receive(absl::ZeroDuration()).IgnoreError();
    Eventually("the group has followed", [&] {
      const std::string where = link_is_up_ ? "output:5" : "output:2";
      return absl::EndsWith(TextOfActions(Explain("in_port=1,ip,nw_src=10.9.9.9").flow()), where);
    });
  }

  static std::string TextOfActions(const v1::Flow& flow) {
    v1::Rule rule;
    *rule.mutable_actions() = flow.actions();
    return TextOf(rule);
  }

  void LimitData(rlim_t bytes) const {
    const rlimit limit = {bytes, RLIM_INFINITY};
    ASSERT_EQ(prlimit(testbed().daemon().pid(), RLIMIT_DATA, &limit, nullptr), 0);
  }

  std::map<std::string, int> places_;
  bool link_is_up_ = true;
};

TEST_F(ConcurrencyTest, EachWriteIsWholeOrAbsentAndInForceExactlyWhenItIsStored) {
  Dice dice(FromEnvironment("FLOWTIER_SEED", 1));
  std::vector<Agent> agents = {{11, 5000},     {12, 2500},     {13, 1},        {14, 20},
                               {15, 1, false}, {16, 1, false}, {17, 20, false}};
  for (int round = FromEnvironment("FLOWTIER_ROUNDS", 8); round > 0; --round) {
    SCOPED_TRACE(round);
    std::vector<std::jthread> writers;
    writers.reserve(agents.size());
    for (Agent& agent : agents) {
      writers.emplace_back([&](const std::stop_token& stop) {
        while (!stop.stop_requested() && agent.Write(api()).ok()) continue;
      });
    }
    for (int i = 0; i < 2; ++i) {
      MoveAddresses(dice);
      FlapLink();
    }
    absl::SleepFor(absl::Milliseconds(dice.Between(0, 600)));
    const int ending = dice.Between(0, 2);
    if (ending == 1) Must(testbed().daemon().Stop(SIGKILL));
    if (ending == 2) {
      LimitData(dice.Between(20, 400) << 20);
      absl::SleepFor(absl::Milliseconds(200));
    }
    writers.clear();
    if (ending != 0) {
      Must(testbed().daemon().Stop(SIGKILL));
      testbed().Restart();
    }
    for (int port = 1; port <= 5; ++port) host(port).Drain();
    for (Agent& agent : agents) {
      ASSERT_TRUE(ending != 0 || !agent.in_doubt) << agent.Owner();
      ASSERT_NO_FATAL_FAILURE(Check(agent));
    }
  }
  for (const Agent& agent : agents) EXPECT_GT(agent.confirmed, 1) << agent.Owner();
}

TEST_F(ConcurrencyTest, OneRuleOnRegistersHasOnlyItsOwnFlowsTranslatedAgain) {
  constexpr int kTables = 40;
  constexpr int kFlows = 50;
  std::string rules =
      "priority=9,udp "
      "actions=move:NXM_OF_UDP_DST[]->NXM_NX_REG14[0..15],load:7->OXM_OF_METADATA[],resubmit(,1)\n";
  for (int table = 1; table < kTables; ++table)
    absl::StrAppendFormat(&rules, "table=%d,priority=0,metadata=7 actions=resubmit(,%d)\n", table,
                          table + 1);
  Write(ReplaceRules(absl::StrCat(rules, "table=", kTables, " actions=output:2"), "pipeline"));
  std::vector<PortFrame> frames;
  for (uint16_t port = 1; port <= kFlows; ++port)
    frames.push_back({1, BuildFrame({.dst_port = port})});
  ASSERT_EQ(Exchange(frames, kFlows).size(), kFlows);

  const uint64_t before = Must(api().GetStatus()).revalidations();
  Write(Batch({Insert(RuleOf("table=20,metadata=7,reg14=5 actions=drop")),
               Insert(RuleOf("table=21,metadata=8 actions=drop"))},
              "pipeline"));
  EXPECT_EQ(Must(api().GetStatus()).revalidations() - before, 1);
  EXPECT_EQ(Exchange(frames, kFlows - 1).size(), kFlows - 1);
}

}  // namespace
}  // namespace flowtier
