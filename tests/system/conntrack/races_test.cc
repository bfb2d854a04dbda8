// Two processors open connections at the same moment.

#include <sched.h>

#include <array>
#include <atomic>
#include <future>
#include <map>
#include <set>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "datapath/base/status_macros.h"
#include "tests/system/conntrack/fixture.h"
#include "tools/os/posix.h"

namespace flowtier {
namespace {

// Each sender's frames in a round. Few enough that no ring on the way overflows.
constexpr int kPerRound = 64;

std::vector<int> TwoProcessors() {
  cpu_set_t allowed;
  Must(os::Check(sched_getaffinity(0, sizeof(allowed), &allowed), "sched_getaffinity"));
  std::vector<int> cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE && cpus.size() < 2; ++cpu) {
    if (CPU_ISSET(cpu, &allowed)) cpus.push_back(cpu);
  }
  return cpus;
}

// The first packet of a connection, which can be told by its number after NAT.
Frame FirstPacket(uint8_t protocol, const Ends& ends, uint32_t number) {
  return Numbered({.src = ends.client,
                   .dst = ends.server,
                   .proto = protocol,
                   .src_port = ends.client_port,
                   .dst_port = ends.server_port,
                   .tcp_flags = kSyn},
                  number);
}

// A veth runs the switch's program on the sender's processor. Hosts 1 and 3 send, since one veth
// with XDP would put both senders' frames in one queue.
class RacesTest : public ConntrackPlacementTest {
 protected:
  void SetUp() override {
    cpus_ = TwoProcessors();
    if (cpus_.size() < 2) GTEST_SKIP() << "needs two processors";
    ConntrackPlacementTest::SetUp();
    if (!IsSkipped()) AddHosts(3);
  }

  std::vector<std::string> DaemonFlags() const override {
    return {"--worker-cpus=" + absl::StrJoin(cpus_, ",")};
  }

  // In each round, sender 0 and sender 1 each open the connections that `ends_of` gives them, to a
  // server port of the round's own.
  void Race(const std::string& ports, absl::FunctionRef<Ends(int sender, int n)> ends_of) {
    SetRules(FirewallRules(ports));
    Warm([&] {
      for (Conversation it : {Tcp(1), Udp(1)}) {
        for (const int sender : {1, 3}) {
          it.client_host = sender;
          ++it.inside.client_port;
          Begin(it);
          Begin(it);  // As the loser of a race finds it.
        }
      }
    });
    const lab::TierPackets before = Packets();
    const int rounds = Scaled(100, 10);
    std::map<Ends, Ends> bindings;
    for (int round = 0; round < rounds; ++round) {
      std::vector<Ends> originals;
      std::array<std::vector<Frame>, 2> frames;
      for (const int sender : {0, 1}) {
        for (int n = 0; n < kPerRound; ++n) {
          Ends ends = ends_of(sender, n);
          ends.server_port = 1 + round;
          frames[sender].push_back(
              FirstPacket(round % 2 == 0 ? IPPROTO_TCP : IPPROTO_UDP, ends, originals.size()));
          originals.push_back(ends);
        }
      }
      SendTogether(frames);
      for (size_t arrived = 0; arrived < originals.size(); ++arrived) {
        const absl::StatusOr<Frame> frame = host(2).socket().Receive(FramePatience());
        ASSERT_TRUE(frame.ok()) << "round " << round << " lost frames, with the drops "
                                << testing::PrintToString(Drops());
        const Ends outside = Ends::Of(*frame);
        ASSERT_EQ(outside.client, "192.0.2.1");
        ASSERT_EQ(bindings.emplace(originals.at(NumberOf(*frame)), outside).first->second, outside)
            << "one connection has two bindings";
      }
    }
    ExpectDistinctAndListedOnce(bindings);
    EXPECT_EQ((Packets() - before).In(tier()), 2 * kPerRound * rounds);
    EXPECT_GT(abreast_, rounds) << "the senders hardly ever ran at the same time";
  }

 private:
  void SendTogether(const std::array<std::vector<Frame>, 2>& frames) {
    std::array<std::atomic<int>, 2> ready = {};
    const auto send = [&](int sender) {
      RETURN_IF_ERROR(os::PinToCpu(cpus_[sender]));
      for (int n = 1; n <= kPerRound; ++n) {
        // The other may have lost its processor, so it is not waited for long.
        ready[sender] = n;
        const absl::Time end =
            absl::Now() + absl::Microseconds(n == 1 ? 20'000 : Scaled(100, 5000));
        const bool waits = ready[1 - sender] < n;
        while (ready[1 - sender] < n && absl::Now() < end) continue;
        if (waits && ready[1 - sender] == n) ++abreast_;
        RETURN_IF_ERROR(host(1 + 2 * sender).socket().Send(frames[sender][n - 1]));
      }
      return absl::OkStatus();
    };
    std::future<absl::Status> first = std::async(std::launch::async, send, 0);
    std::future<absl::Status> second = std::async(std::launch::async, send, 1);
    Must(first.get());
    Must(second.get());
  }

  void ExpectDistinctAndListedOnce(const std::map<Ends, Ends>& bindings) const {
    std::set<Ends> taken;
    for (const auto& [inside, outside] : bindings) {
      ASSERT_TRUE(taken.insert(outside).second) << testing::PrintToString(outside) << " is shared";
    }
    for (const v1::Connection& connection : Connections()) {
      ASSERT_EQ(Ends::Outside(connection), bindings.at(Ends::Inside(connection)));
      ASSERT_EQ(taken.erase(Ends::Outside(connection)), 1) << "it is listed twice";
    }
    EXPECT_EQ(taken.size(), 0) << "so many are not listed";
    EXPECT_EQ(Must(api().GetStatus()).connections(), bindings.size());
  }

  std::vector<int> cpus_;
  std::atomic<int> abreast_ = 0;  // How often both senders set out together.
};

// The ports are outside the range, so each processor draws another at random.
TEST_P(RacesTest, OneConnectionFromBothGetsOneBinding) {
  Race("4000-59999", [](int /*sender*/, int n) { return Tcp(1000 + n).inside; });
}

// The loser of each race must give its port back, and must not be refused for want of one.
TEST_P(RacesTest, OneConnectionFromBothTakesOnePort) {
  Race(absl::StrCat("4000-", 4000 + kPerRound - 1),
       [](int /*sender*/, int n) { return Tcp(1000 + n).inside; });
}

// Both would keep their own port. The range has just room for all.
TEST_P(RacesTest, TwoConnectionsThatWantOnePortDoNotShareIt) {
  Race(absl::StrCat("4000-", 4000 + 2 * kPerRound - 1), [](int sender, int n) {
    return Ends{.client = absl::StrCat("10.0.1.", 1 + sender),
                .client_port = static_cast<uint16_t>(4000 + n)};
  });
}

INSTANTIATE_PLACEMENTS(RacesTest, testing::ValuesIn(kTrackerPlacements));

}  // namespace
}  // namespace flowtier
