// The measures that open connections, with subjects that are made to misbehave.

#include "tools/bench/runner/connection_measures.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "absl/strings/str_cat.h"
#include "tools/bench/rig/exchanges.h"
#include "tools/bench/runner/formats.h"
#include "tools/bench/runner/usage.h"

namespace flowtier::bench {
namespace {

using ::testing::HasSubstr;

constexpr absl::Duration kMoment = absl::Milliseconds(20);

class ConnectionMeasuresTest : public testing::Test {
 protected:
  void SetUp() override {
    if (geteuid() != 0) GTEST_SKIP() << "needs root";
  }

  void Start(const Scenario& scenario, StartSubject* start = StartNftables) {
    subject_.reset();
    rig_.reset();
    scenario_ = scenario;
    workload_ = MakeWorkload(scenario_).value();
    rig_ = Rig::Create(scenario_, workload_,
                       {.width = {.queues = 2}, .affinity = {{AllowedCpus()[0]}}, .edits = true})
               .value();
    subject_ = start(*rig_).value();
    ASSERT_TRUE(subject_->LoadRules(workload_.rules).ok());
  }

  void Nft(const std::string& script) const {
    const absl::Status status =
        rig_->switch_ns.Output({"nft", "-f", "-"}, {.input = script + "\n"}).status();
    ASSERT_TRUE(status.ok()) << status;
  }

  std::string NewConnectionsError() const {
    return SampleNewConnections(*rig_, *subject_).status().ToString();
  }

  // From the outside host to the inside one.
  Exchanges::Run AskInwards() const {
    return Exchanges::Start(Measure::kShortUdp, *rig_->receiver_ns, rig_->far_ns, "10.0.1.2",
                            AllowedCpus()[0])
        .value()
        ->RunFor(os::kPatience, /*most_connections=*/1)
        .value();
  }

  Scenario scenario_;
  Workload workload_;
  std::unique_ptr<Rig> rig_;
  std::unique_ptr<Subject> subject_;
};

TEST_F(ConnectionMeasuresTest, EachPacketOfTheWireOpensOneConnection) {
  const std::vector<int> all = AllowedCpus();
  Start({.measure = Measure::kNewFlows, .flows = 5000, .action = Action::kSnat});
  EXPECT_EQ(rig_->wire->SendOnce({all.back()}, 7, 5000).value().arrived, 5000);
  EXPECT_EQ(subject_->Connections().value(), 5000);
  ASSERT_TRUE(subject_->FlushConnections().ok());
  EXPECT_EQ(subject_->Connections().value(), 0);
  if (all.size() < 2) return;

  // Two loops share the packets between them. They may lose some, but repeat none.
  const Wire::Run run = rig_->wire->SendOnce({all[0], all[1]}, 7, 5000).value();
  EXPECT_GT(run.arrived, 2500);
  EXPECT_GE(subject_->Connections().value(), run.arrived);
  EXPECT_LE(subject_->Connections().value(), 5000);
}

TEST_F(ConnectionMeasuresTest, SubjectThatDoesNotForwardTranslateOrTrackFails) {
  Start({.measure = Measure::kNewFlows, .flows = 500, .action = Action::kSnat});
  EXPECT_EQ(NewConnectionsError(), "OK");
  Nft("flush chain bench postrouting");
  EXPECT_THAT(NewConnectionsError(), HasSubstr("without their edits"));
  Nft("flush chain bench forward");
  EXPECT_THAT(NewConnectionsError(), HasSubstr("forwarded 0 of"));
  Nft(absl::StrCat("flush ruleset\ntable bench { chain stateless {\n",
                   "type filter hook postrouting priority 0; ip saddr set ", kWireNatAddress,
                   "\n}\n}"));
  ASSERT_TRUE(subject_->FlushConnections().ok());
  EXPECT_THAT(NewConnectionsError(), HasSubstr("went from 0 entries to 0"));
}

TEST_F(ConnectionMeasuresTest, LoadBalancerMustUseEveryBackEnd) {
  Start({.measure = Measure::kNewFlows, .flows = 500, .action = Action::kBalance});
  Nft("insert rule bench prerouting dnat to " + NextHopAddress(1));
  EXPECT_THAT(NewConnectionsError(), HasSubstr("uses 1 of 4 back ends"));
}

TEST_F(ConnectionMeasuresTest, OneFailedExchangeShowsInTheTableAndFailsTheRun) {
  for (const Measure measure : {Measure::kShortTcp, Measure::kShortUdp, Measure::kLongTcp}) {
    Start({.measure = measure, .action = Action::kSnat});
    Nft(absl::StrCat("insert rule bench forward iif in th sport ", Exchanges::kFirstPort, " drop"));
    const Sample failing = SampleExchanges(*rig_, *subject_, kMoment).value();
    EXPECT_EQ(failing.failures, 1) << NameOf(measure);

    const Sample good = {.figures = failing.figures};
    const Outcome outcome = {scenario_, {{.name = "linux", .samples = {good, failing, good}}}};
    const auto table = TableOf(outcome);
    EXPECT_EQ(table[1].at(std::ranges::find(table[0], "FAILED") - table[0].begin()), "1");
    EXPECT_THAT(outcome.Check().ToString(), HasSubstr("timed out"));
  }
}

TEST_F(ConnectionMeasuresTest, NoExchangeSucceedsWithoutSourceNat) {
  Start({.measure = Measure::kShortUdp, .action = Action::kSnat});
  Nft("flush chain bench postrouting");
  EXPECT_THAT(SampleExchanges(*rig_, *subject_, kMoment).status().ToString(),
              HasSubstr("every exchange failed"));
}

TEST_F(ConnectionMeasuresTest, BothFirewallsKeepNewConnectionsFromOutsideOut) {
  for (const bool nftables : {true, false}) {
    Start(
        {.measure = Measure::kShortUdp, .action = Action::kSnat},
        nftables ? StartNftables : +[](Rig& rig) { return StartFlowtier(rig, ""); });
    ASSERT_TRUE(rig_->receiver_ns->Ip({"route add default via 10.0.0.1"}).ok());
    EXPECT_EQ(AskInwards().failed, 1);

    // It was only the policy that stopped it.
    if (nftables) Nft("insert rule bench forward accept");
    ASSERT_TRUE(subject_
                    ->SetRule(absl::StrCat("table=1,priority=5,in_port=2,ip actions=ct(commit,",
                                           "zone=1),mod_dl_dst:", kSenderMac, ",output:1"))
                    .ok());
    EXPECT_EQ(AskInwards().completed, 1);
  }
}

}  // namespace
}  // namespace flowtier::bench
