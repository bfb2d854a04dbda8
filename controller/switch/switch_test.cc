// The whole controller in this process, with its threads and real traffic, called by many threads
// at once. It has no gRPC, so that it can run under TSan.

#include "controller/switch/switch.h"

#include <gtest/gtest.h>

#include <future>

#include "absl/time/clock.h"
#include "datapath/base/status_macros.h"
#include "datapath/translate/test_pipeline.h"
#include "tests/lab/temp_dir.h"
#include "tests/system/harness/traffic.h"

namespace flowtier {
namespace {

constexpr auto kUpsert = Transaction::Put::kUpsert;

class SwitchInProcessTest : public testing::Test {
 protected:
  // Runs `test` in the switch's namespace, with a host on each of two ports.
  void WithSwitch(absl::FunctionRef<void(const Host&, const Host&)> test) {
    if (geteuid() != 0) GTEST_SKIP() << "needs root";
    const lab::Namespace ns = Must(lab::Namespace::Create());
    const lab::TempDir dir = Must(lab::TempDir::Create());
    const Host one(ns, {.port = "p1"});
    const Host two(ns, {.port = "p2"});
    const Host spare(ns, {.port = "p3"});
    Must(ns.Enter([&] {
      const std::unique_ptr<Switch> started = Must(Switch::Start({.state_directory = dir.path(),
                                                                  .tiers = {TierKind::kTcBpf},
                                                                  .bpf_flows = 4096,
                                                                  .ahead_flows = 2048,
                                                                  .worker_cpus = {std::nullopt}}));
      switch_ = started.get();
      for (const char* port : {"p1", "p2"}) AddPort(port);
      test(one, two);
      return absl::OkStatus();
    }));
  }

  void AddPort(const std::string& name) const {
    Must(switch_->Write({.owner = "ports"}, [&](Transaction& write) {
      return write.PutPort({.name = name, .bridge = kDefaultBridge}, kUpsert, 0);
    }));
  }

  WriteResult Put(const std::string& owner, const std::string& rule) const {
    return Must(switch_->Write({.owner = owner}, [&](Transaction& write) {
      return write.PutRule(kDefaultBridge, Spec(rule), kUpsert);
    }));
  }

  // A blocklist, large enough for a draft and a whole table of its own.
  static absl::Status StageBlocklist(Transaction& write, uint64_t version) {
    RuleSpec rule = Spec("priority=9,ip,nw_src=11.0.0.0 actions=drop");
    rule.cookie = version;
    for (uint32_t i = 0; i < kBlocked; ++i) {
      rule.match.value.ipv4_src = htonl(0x0b000000 + i);
      RETURN_IF_ERROR(write.PutRule(kDefaultBridge, rule, kUpsert));
    }
    return absl::OkStatus();
  }

  static constexpr uint32_t kBlocked = 4200;
  Switch* switch_ = nullptr;
};

TEST_F(SwitchInProcessTest, OthersGoAheadOfALargeWriteWhichIsStagedOnlyOnce) {
  WithSwitch([&](const Host& one, const Host& two) {
    int stagings = 0;
    Must(switch_->Write({.owner = "large"}, [&](Transaction& write) {
      ++stagings;
      std::async(std::launch::async, [&] {
        Put("small", "priority=1 actions=output:2");
        AddPort("p3");
        EXPECT_EQ(switch_->GetStatus().rules, 1);
      }).get();
      return StageBlocklist(write, 1);
    }));
    EXPECT_EQ(stagings, 1);
    const StatusView status = switch_->GetStatus();
    EXPECT_EQ(status.rules, kBlocked + 1);
    EXPECT_EQ(status.ports, 3);
    ASSERT_EQ(status.large_tables.size(), 1);
    EXPECT_EQ(status.large_tables[0].why_not, "");
    for (const char* source : {"11.0.0.7", "12.0.0.7"}) one.Send(BuildFrame({.src = source}));
    EXPECT_EQ(two.Receive(), BuildFrame({.src = "12.0.0.7"}));
  });
}

TEST_F(SwitchInProcessTest, ALargeWriteThatKeepsBeingOvertakenIsStagedAgainAndWinsInTheEnd) {
  WithSwitch([&](const Host& /*one*/, const Host& /*two*/) {
    int stagings = 0;
    const WriteResult result = Must(switch_->Write({.owner = "a"}, [&](Transaction& write) {
      if (++stagings <= 3) Put("a", absl::StrCat("priority=", stagings, " actions=drop"));
      RETURN_IF_ERROR(StageBlocklist(write, 1));
      return write.Reconcile({.rules = true});
    }));
    EXPECT_EQ(stagings, 4);
    EXPECT_EQ(result.counts.removed, 3);
    EXPECT_EQ(result.revision, 4);
  });
}

TEST_F(SwitchInProcessTest, EachWriteOfABatchHasItsOwnFate) {
  WithSwitch([&](const Host& /*one*/, const Host& /*two*/) {
    Put("teacher", "table=5 actions=learn(table=9,delete_learned,NXM_OF_ETH_DST[])");
    const auto put = [](const char* rule) {
      return
          [rule](Transaction& write) { return write.PutRule(kDefaultBridge, Spec(rule), kUpsert); };
    };
    const auto first = put("priority=1 actions=drop");
    const auto second = put("priority=2 actions=drop");
    const auto third = put("priority=3 actions=drop");
    const auto stops_teaching = put("table=5 actions=drop");
    const WriteOptions a = {.owner = "a", .request_id = "once"};
    const WriteOptions b = {.owner = "b"};
    const WriteOptions stale = {.owner = "a", .expected_revision = 0};
    const WriteOptions teacher = {.owner = "teacher"};
    int turns = 0;
    const auto results = switch_->WriteTogether({{a, first},
                                                 {b, first},
                                                 {stale, third},
                                                 {a, third},
                                                 {teacher, stops_teaching},
                                                 {b, second}},
                                                [&] { ++turns; });

    EXPECT_EQ(turns, 1);
    std::vector<std::string> fates;
    fates.reserve(results.size());
    for (const auto& result : results)
      fates.push_back(result ? absl::StatusCodeToString(result->status().code()) : "alone");
    EXPECT_EQ(fates, (std::vector<std::string>{"OK", "PERMISSION_DENIED", "ABORTED", "alone",
                                               "alone", "OK"}));
    EXPECT_EQ(switch_->GetStatus().rules, 3);
  });
}

// Or an agent that answers an event with a reconcile would find nothing to do.
TEST_F(SwitchInProcessTest, WhoeverHearsOfAWriteSeesIt) {
  WithSwitch([&](const Host& /*one*/, const Host& /*two*/) {
    constexpr size_t kWrites = 1000;
    const EventLog& log = switch_->Events().entities;
    const uint64_t first = log.End();
    const std::jthread writer([&] {
      for (size_t i = 0; i < kWrites; ++i)
        Put("a", absl::StrCat("table=1,priority=", i, " actions=drop"));
    });
    for (size_t heard = 0; heard < kWrites;) {
      heard += log.Read(first + heard, kWrites, absl::Seconds(1)).value().size();
      ASSERT_GE(switch_->GetConfig().CountRules(), heard);
    }
  });
}

TEST_F(SwitchInProcessTest, WritersReadersAndLearningLoseNoWriteAndNoPacket) {
  WithSwitch([&](const Host& one, const Host& two) {
    Put("base",
        "priority=1 "
        "actions=learn(table=9,idle_timeout=1,NXM_OF_ETH_DST[]=NXM_OF_ETH_SRC[]),output:2");
    std::atomic<bool> done = false;
    const auto repeat = [&](const auto& step) {
      return std::async(std::launch::async, [&done, step] {
        uint64_t count = 0;
        do {
          step(++count);
        } while (!done);
        return count;
      });
    };
    auto packets = repeat([&](uint64_t count) {
      one.Send(Numbered({.eth_src = absl::StrCat("02:00:00:00:01:", 10 + count % 90)}, count));
      EXPECT_EQ(NumberOf(two.Receive()), count);
      absl::SleepFor(absl::Milliseconds(1));
    });
    std::vector<std::future<uint64_t>> writers;
    for (const std::string owner : {"0", "1", "2"}) {
      writers.push_back(repeat([&, owner](uint64_t count) {
        const std::string rule =
            absl::StrCat("cookie=", count, ",priority=5,arp,arp_op=", owner, " actions=drop");
        EXPECT_EQ(Put(owner, rule).revision, count);
      }));
    }
    auto ports = repeat([&](uint64_t /*count*/) {
      AddPort("p3");
      Must(switch_->Write({.owner = "ports"},
                          [](Transaction& write) { return write.DeletePort("p3"); }));
      absl::SleepFor(absl::Milliseconds(200));
    });
    auto reads = repeat([&](uint64_t /*count*/) {
      Must(switch_->GetFlows({}));
      const Config config = switch_->GetSnapshot().config;
      const auto list = config.FindBridge(kDefaultBridge)->SelectRules({}, "large");
      EXPECT_EQ(list.size() % kBlocked, 0);
      EXPECT_TRUE(std::ranges::all_of(
          list, [&](const RulePtr& rule) { return rule->spec.cookie == list[0]->spec.cookie; }));
    });
    auto large = std::async(std::launch::async, [&] {
      for (uint64_t version = 1; version <= 4; ++version)
        Must(switch_->Write({.owner = "large"},
                            [&](Transaction& write) { return StageBlocklist(write, version); }));
    });
    large.wait();
    done = true;
    for (auto* other : {&ports, &reads}) other->get();
    large.get();
    const uint64_t sent = packets.get();
    for (size_t i = 0; i < writers.size(); ++i) {
      const uint64_t last = writers[i].get();
      const Config config = switch_->GetConfig();
      EXPECT_EQ(
          config.FindBridge(kDefaultBridge)->SelectRules({}, absl::StrCat(i)).at(0)->spec.cookie,
          last);
    }
    Eventually("every packet is counted once",
               [&] { return switch_->GetSnapshot().ports.at(0).counts.received.packets == sent; });
  });
}

}  // namespace
}  // namespace flowtier
