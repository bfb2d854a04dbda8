// Agents churn rules at once while links flap, ports come and go and daemons die. The switch agrees
// with their models throughout, and leaks nothing.
//
// FLOWTIER_SOAK_SECONDS=N gives each test so long, and FLOWTIER_TEST_FIRST_SEED=N another seed.

#include <csignal>
#include <filesystem>
#include <future>
#include <iostream>
#include <list>
#include <string>
#include <vector>

#include "absl/base/config.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "tests/system/harness/fixture.h"
#include "tests/system/harness/kernel_maps.h"
#include "tests/system/harness/simulated_nic.h"
#include "tests/system/harness/suite_placements.h"
#include "tests/system/soak/agent.h"

namespace flowtier {
namespace {

constexpr int kHosts = 4;
constexpr int kAgents = 3;

class SoakTest : public SwitchTest, public testing::WithParamInterface<Placement> {
 protected:
  enum class Trouble : uint8_t { kNone, kFlap, kReplug, kRehook, kKill, kStop };

  // The tiers have room for fewer flows than there are, so that flows move.
  void SetUp() override {
    SwitchTest::SetUp();
    if (!IsSkipped()) Start(GetParam(), {"--bpf-flows=24"});
    if (IsSkipped()) return;
    SpoilDaemon();
    AddHosts(kHosts);
    if (GetParam().nic_ports > 0) SetNic("rules", "16");
  }

  // Goes through the troubles in turn, until the time is up.
  void Soak(absl::Duration duration, const std::vector<Trouble>& troubles) {
    const bool restarts = std::ranges::count(troubles, Trouble::kKill) > 0;
    std::list<Agent> agents;
    for (int i = 0; i < kAgents; ++i) {
      agents.emplace_back(i, dice_.Between(0, 1 << 30), api(),
                          std::vector{&host(1), &host(2), &host(3), &host(4)}, restarts);
    }
    uint64_t rounds = 0;
    for (const absl::Time end = absl::Now() + duration;
         rounds < troubles.size() || absl::Now() < end; ++rounds) {
      Round(agents, troubles[rounds % troubles.size()]);
      for (Agent& agent : agents) agent.CheckAll();
      CheckAccounts();
      ASSERT_FALSE(HasFailure()) << "in round " << rounds;
    }
    uint64_t writes = 0;
    uint64_t arrivals = 0;
    for (const Agent& agent : agents) {
      writes += agent.writes();
      arrivals += agent.arrivals();
    }
    std::cout << rounds << " rounds, " << writes << " writes, " << arrivals
              << " packets checked: " << Packets().FormatShares() << "\n";
    EXPECT_GT(arrivals, writes);
  }

  // Empties the switch, which must then have nothing left on its devices.
  void Clear() {
    Must(api().Teardown());
    for (int i = 1; i <= kHosts; ++i) {
      EXPECT_EQ(Tc("filter show dev " + host(i).port() + " ingress"), "");
    }
    if (!GetParam().needs_flower) return;
    EXPECT_EQ(GetNic("rules_held"), 0);
    EXPECT_THAT(Tc("actions list action gact"), testing::Not(testing::HasSubstr("index")));
  }

  void Plug(int number, v1::Hook hook) {
    const PortOptions options = {.number = static_cast<uint32_t>(number), .hook = hook};
    Write(Batch({Upsert(PortOf(host(number).port(), options))}));
  }

  std::string ProcFile(const char* name) const {
    return absl::StrCat("/proc/", testbed().daemon().pid(), "/", name);
  }

  int64_t Descriptors() const {
    return std::ranges::distance(std::filesystem::directory_iterator(ProcFile("fd")));
  }

  int64_t PrivateKilobytes() const {
    const std::string status = Must(os::ReadFile(ProcFile("status")));
    return std::stoll(status.substr(status.find(':', status.find("RssAnon")) + 1));
  }

  static absl::Duration Length() {
    return absl::Seconds(FromEnvironment("FLOWTIER_SOAK_SECONDS", 6));
  }

  std::vector<uint32_t> old_tables_;  // Their maps' ids.

 private:
  void Round(std::list<Agent>& agents, Trouble trouble) {
    std::vector<std::future<void>> running;
    running.reserve(agents.size());
    for (Agent& agent : agents) {
      running.push_back(std::async(std::launch::async, [&agent] {
        for (int step = 0; step < Scaled(40, 6); ++step) agent.Step();
      }));
    }
    absl::SleepFor(absl::Milliseconds(dice_.Between(0, Scaled(40, 400))));
    Cause(trouble);
    for (std::future<void>& agent : running) agent.get();
  }

  void Cause(Trouble trouble) {
    const int number = dice_.Between(1, kHosts);
    const std::string& port = host(number).port();
    switch (trouble) {
      case Trouble::kNone:
        break;
      case Trouble::kFlap:
        for (const char* state : {" down", " up"}) Ip(switch_ns(), {"link set " + port + state});
        break;
      case Trouble::kReplug:
        Write(Batch({Delete(PortOf(port))}));
        Plug(number, HookOf(number));
        break;
      case Trouble::kRehook:
        Plug(number, HookOf(number) == v1::HOOK_TC ? v1::HOOK_XDP : v1::HOOK_TC);
        Plug(number, HookOf(number));
        break;
      case Trouble::kKill:
      case Trouble::kStop:
        old_tables_.push_back(TableId(testbed().daemon().pid()));
        Must(testbed().daemon().Stop(trouble == Trouble::kKill ? SIGKILL : SIGTERM));
        testbed().Restart();
        break;
    }
  }

  void CheckAccounts() {
    const v1::GetStatusResponse status = Must(api().GetStatus());
    for (const v1::TierStatus& tier : status.tiers()) {
      EXPECT_GE(tier.packets(), std::exchange(packets_[tier.name()], tier.packets()));
    }
    for (const v1::WorkerStatus& worker : status.workers()) {
      EXPECT_EQ(worker.free_frames() + worker.kernel_frames(), worker.frames());
    }
    if (!GetParam().needs_flower) return;
    Must(os::WaitUntilOk([&] {
      const std::string listed = Tc("filter show dev " + host(1).port() + " ingress");
      const uint64_t filters = std::ranges::count_if(
          std::vector<std::string>(absl::StrSplit(listed, '\n')), [](const std::string& line) {
            return absl::StrContains(line, " flower ") && absl::StrContains(line, " handle ");
          });
      const uint64_t flows = TierStatus("tc").flows() + TierStatus("hw").flows();
      if (filters == flows) return absl::OkStatus();
      return absl::InternalError(absl::StrCat(flows, " flows have these filters:\n", listed));
    }));
  }

  Dice dice_{static_cast<uint32_t>(FromEnvironment("FLOWTIER_TEST_FIRST_SEED", 1))};
  std::map<std::string, uint64_t> packets_;  // By tier.
};

TEST_P(SoakTest, DaemonsThatComeAndGoAgreeWithTheModelAndLeaveNothingInTheKernel) {
  using enum Trouble;
  Soak(Length(), {kKill, kFlap, kStop, kReplug, kKill, kRehook, kNone});
  Eventually("the old tables are freed",
             [&] { return std::ranges::none_of(old_tables_, MapExists); });
  Clear();
}

TEST_P(SoakTest, OneDaemonAgreesWithTheModelAndDoesNotGrow) {
  using enum Trouble;
  const std::vector<Trouble> troubles = {kFlap, kReplug, kRehook, kNone};
  // What is meant to grow is first brought to its limit: the log of events, which is too slow to
  // fill under emulation, and the allocator's reserves.
  const bool emulated = Scaled(0, 1) == 1;
  for (int write = 0; !emulated && write < 140; ++write) {
    std::string rules;
    for (int i = 0; i < 500; ++i) {
      absl::StrAppend(&rules, "table=9,cookie=", write, ",udp,tp_src=", i, " actions=output:2\n");
    }
    SetRules(rules);
  }
  Soak(Length() / 10, troubles);
  Clear();
  const int64_t descriptors = Descriptors();
  const int64_t kilobytes = PrivateKilobytes();

  for (int number = 1; number <= kHosts; ++number) Plug(number, HookOf(number));
  Soak(Length() * 0.9, troubles);
  Clear();
  std::cout << "Private memory went from " << kilobytes << " to " << PrivateKilobytes() << " kB\n";
  EXPECT_EQ(Descriptors(), descriptors);
  if (!emulated) {
#ifndef ABSL_HAVE_ADDRESS_SANITIZER  // Whose own reserves go on growing for longer.
    EXPECT_LT(PrivateKilobytes(), kilobytes + 12'000);
#endif
  }
}

INSTANTIATE_PLACEMENTS(SoakTest, testing::Values(SoakPlacement()));

}  // namespace
}  // namespace flowtier
