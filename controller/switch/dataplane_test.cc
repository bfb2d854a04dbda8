// The dataplane in this process, with real workers and traffic, while all that they share with the
// controller changes under them. It has no gRPC, so that it can run under TSan.

#include "controller/switch/dataplane.h"

#include <gtest/gtest.h>

#include <future>

#include "absl/cleanup/cleanup.h"
#include "controller/switch/packet_hub.h"
#include "datapath/base/clock.h"
#include "datapath/translate/test_pipeline.h"
#include "tests/lab/temp_dir.h"
#include "tests/system/harness/traffic.h"

namespace flowtier {
namespace {

constexpr uint16_t kFlows = 64;
constexpr uint32_t kBurst = 32;

class DataplaneTest : public testing::Test {
 protected:
  // Runs `test` in the switch's namespace, with a host on each of two ports.
  void WithHosts(absl::FunctionRef<void(const Host&, const Host&)> test) {
    if (geteuid() != 0) GTEST_SKIP() << "needs root";
    const lab::Namespace ns = Must(lab::Namespace::Create());
    const lab::TempDir dir = Must(lab::TempDir::Create());
    const Host one(ns, {.port = "p1", .queues = 4, .offloads = lab::Offloads::kForXdpUnmerged});
    const Host two(ns, {.port = "p2"});
    Must(ns.Enter([&] {
      const std::scoped_lock held(lock_);
      dataplane_ = Must(Dataplane::Start(lock_,
                                         {.state_directory = dir.path(),
                                          .tiers = {TierKind::kXdp, TierKind::kTcBpf},
                                          .bpf_flows = kFlows / 2,
                                          .ahead_flows = 0,
                                          .worker_cpus = {std::nullopt, std::nullopt}},
                                         1, std::bind_front(&PacketHub::Deliver, &hub_), events_));
      Must(dataplane_->Recover({}, {}, MonotonicNow()));
      AddPort("p1", Hook::kXdp);
      AddPort("p2", Hook::kTc);
      const absl::Cleanup stop = [&] { dataplane_.reset(); };
      test(one, two);
      return absl::OkStatus();
    }));
  }

  void Write(absl::FunctionRef<void(Transaction&)> stage) {
    const Config base = dataplane_->GetConfig();
    Transaction transaction(base, "test", false, MonotonicNow());
    stage(transaction);
    DeviceClaims devices;
    Must(dataplane_->TakeDevices(transaction, false, devices));
    dataplane_->Commit({transaction.Staged(), transaction.Rules(), nullptr, [] {}, [] {}},
                       MonotonicNow());
  }

  void Put(const std::string& rule) {
    Write([&](Transaction& write) {
      Must(write.PutRule(kDefaultBridge, Spec(rule), Transaction::Put::kUpsert));
    });
  }

  void AddPort(const std::string& device, Hook hook) {
    Write([&](Transaction& write) {
      Must(write.PutPort({.name = device, .bridge = kDefaultBridge, .options = {.hook = hook}},
                         Transaction::Put::kInsert, 0));
    });
  }

  FairMutex lock_;
  EventLogs events_;
  PacketHub hub_;
  std::unique_ptr<Dataplane> dataplane_;
};

// Returns how many came through.
uint64_t SendUntil(const std::shared_future<void>& done, const Host& from, const Host& to) {
  uint32_t sent = 0;
  while (sent < 1'000'000 && done.wait_for(std::chrono::seconds(0)) != std::future_status::ready) {
    for (uint32_t i = 0; i < kBurst; ++i, ++sent) {
      from.Send(Numbered({.dst_port = static_cast<uint16_t>(sent % kFlows)}, sent));
    }
    for (uint32_t i = 0; i < kBurst; ++i) to.Receive();
  }
  return sent;
}

TEST_F(DataplaneTest, WorkersLoseAndMiscountNothingWhileRulesAndFlowsChange) {
  WithHosts([&](const Host& one, const Host& two) {
    Put("cookie=1 actions=goto_table:1");
    Put("table=1,priority=0 actions=flood");

    std::promise<void> finish;
    const std::shared_future<void> done = finish.get_future();
    auto there = std::async(std::launch::async, [&] { return SendUntil(done, one, two); });
    auto back = std::async(std::launch::async, [&] { return SendUntil(done, two, one); });
    PacketHub::Subscription subscription(hub_, 0, "");
    std::mt19937 random(1);
    for (int round = 0; round < 300; ++round) {
      Put(absl::StrCat("table=1,udp,tp_dst=", random() % kFlows, " actions=mod_nw_ttl:",
                       random() % 256, round % 4 == 0 ? ",controller" : "", ",flood"));
      subscription.Next(absl::Milliseconds(1));
      dataplane_->AdoptFlows(MonotonicNow());
      if (round % 8 == 0) dataplane_->Maintain(MonotonicNow());
      if (StatusView status; round % 16 == 0) dataplane_->ViewStatus(status);
    }
    finish.set_value();
    const uint64_t sent = there.get() + back.get();

    const RulePtr first = dataplane_->GetConfig().FindBridge(kDefaultBridge)->FindRule({});
    Eventually("every packet is counted once", [&] {
      dataplane_->Harvest(MonotonicNow());
      return first->counts.Read().packets == sent;
    });
    StatusView status;
    dataplane_->ViewStatus(status);
    for (const WorkerStats& worker : status.workers) EXPECT_GT(worker.packets, 0);
  });
}

// A round that began long ago has taken long, and so earns the longest pause.
TEST_F(DataplaneTest, RoundsPauseAtRestButNotAfterAPacketNorWhileAnEntryDrains) {
  WithHosts([&](const Host& one, const Host& two) {
    absl::Time now = MonotonicNow() - absl::Hours(1);
    const auto runs_round = [&] {
      StatusView before;
      StatusView after;
      dataplane_->ViewStatus(before);
      dataplane_->Maintain(now += absl::Milliseconds(1));
      dataplane_->ViewStatus(after);
      return after.placement_rounds > before.placement_rounds;
    };
    const auto await_pause = [&] { Eventually("rounds pause", [&] { return !runs_round(); }); };
    Put("actions=flood");
    await_pause();
    one.Send(BuildFrame({}));
    two.Receive();
    EXPECT_TRUE(runs_round());
    await_pause();

    now += FlowTable::kIdleTimeout;
    EXPECT_TRUE(runs_round());  // It withdraws the flow.
    EXPECT_TRUE(runs_round());
    await_pause();
  });
}

// Nothing here takes new flows from the workers unless told to, so the race is always lost.
TEST_F(DataplaneTest, FlowThatWasMadeJustBeforeTheRulesChangedIsNeverInstalled) {
  WithHosts([&](const Host& one, const Host& two) {
    Put("priority=0 actions=flood");
    for (uint8_t ttl = 1; ttl <= 2; ++ttl) {
      one.Send(BuildFrame({.dst_port = ttl}));
      EXPECT_EQ(two.Receive(), BuildFrame({.dst_port = ttl}));
      Put(absl::StrCat("priority=1,udp,tp_dst=", ttl, " actions=mod_nw_ttl:", ttl, ",flood"));
      dataplane_->AdoptFlows(MonotonicNow());
      one.Send(BuildFrame({.dst_port = ttl}));
      EXPECT_EQ(two.Receive(), BuildFrame({.ttl = ttl, .dst_port = ttl}));
    }
  });
}

}  // namespace
}  // namespace flowtier
