#include "datapath/state/state.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <set>
#include <thread>
#include <vector>

namespace flowtier {
namespace {

using action::Nat;

constexpr absl::Time kStart = absl::UnixEpoch();

Tuple Udp(uint32_t source, uint16_t port) {
  return {.source = absl::uint128(source),
          .destination = absl::uint128(2),
          .source_port = port,
          .destination_port = 53,
          .protocol = IPPROTO_UDP};
}

class StateTest : public testing::Test {
 protected:
  TrackResult Commit(const Tuple& tuple, const Nat* nat = nullptr, absl::Time now = kStart) {
    return state_->connections.Track({.tuple = tuple, .commit = true, .nat = nat, .now = now});
  }

  std::unique_ptr<State> state_ = *State::Open({.max_connections = 1000}, kStart);
};

TEST_F(StateTest, SourceNatUsesAllOfItsRangesAndNoBindingTwice) {
  const Nat nat = {.side = Nat::Side::kSource,
                   .first_address = 100,
                   .last_address = 102,
                   .first_port = 10,
                   .last_port = 209};
  std::set<std::pair<uint64_t, uint16_t>> bindings;
  for (uint16_t port = 1; port <= 600; ++port) {
    const Tuple after = Commit(Udp(1, port), &nat).becomes.value();
    ASSERT_THAT(after.source.low, testing::AnyOf(100, 101, 102));
    ASSERT_TRUE(after.source_port >= 10 && after.source_port <= 209);
    bindings.emplace(after.source.low, after.source_port);
    EXPECT_EQ(Commit(after.Reversed(), &nat).becomes, Udp(1, port).Reversed());
  }
  EXPECT_EQ(bindings.size(), 600);
  EXPECT_EQ(Commit(Udp(1, 601), &nat).refused, DropReason::kNatExhausted);
}

TEST_F(StateTest, TheSameConnectionsDoNotGetTheSameRandomPortsAgain) {
  const Nat nat = {.side = Nat::Side::kSource, .random = true};
  const auto ports = [&] {
    state_ = *State::Open({}, kStart);
    std::vector<uint16_t> chosen;
    for (uint16_t port = 1; port <= 8; ++port)
      chosen.push_back(Commit(Udp(1, port), &nat).becomes.value().source_port);
    return chosen;
  };
  EXPECT_NE(ports(), ports());
}

TEST_F(StateTest, TwoConnectionsThatDestinationNatWouldMergeStayApart) {
  const Nat nat = {.side = Nat::Side::kDestination, .first_address = 9, .last_address = 9};
  Tuple other = Udp(1, 1000);
  other.destination = absl::uint128(3);
  EXPECT_EQ(Commit(Udp(1, 1000), &nat).becomes.value().source_port, 1000);
  const Tuple second = Commit(other, &nat).becomes.value();
  EXPECT_NE(second.source_port, 1000);

  // A second `ct` finds the connection of a packet that the first has translated.
  const TrackResult again = state_->connections.Track(
      {.tuple = second, .translated = true, .commit = true, .nat = &nat, .now = kStart});
  EXPECT_EQ(again.becomes, std::nullopt);
  EXPECT_EQ(state_->connections.Size(), 2);
}

TEST_F(StateTest, ADryRunChangesNothingAndAChangeOutdatesATie) {
  state_->connections.Track({.tuple = Udp(1, 1), .commit = true});
  EXPECT_EQ(state_->connections.Size(), 0);
  for (int packet = 0; packet < 2; ++packet) EXPECT_FALSE(Commit(Udp(1, 1)).dependency);
  const Dependency dependency = Commit(Udp(1, 1)).dependency.value();
  EXPECT_FALSE(state_->connections.Track({.tuple = Udp(1, 1).Reversed()}).dependency);
  EXPECT_TRUE(state_->changes.IsCurrent(dependency));
  Commit(Udp(1, 1).Reversed());
  EXPECT_FALSE(state_->changes.IsCurrent(dependency));
  EXPECT_THAT(state_->changes.Take().keys, testing::ElementsAre(dependency.key));

  state_->Renew(dependency, kStart + absl::Seconds(100));
  EXPECT_EQ(state_->connections.Expire(kStart + absl::Seconds(219)), 0);
  EXPECT_EQ(state_->connections.Expire(kStart + absl::Seconds(220)), 1);
}

TEST_F(StateTest, AFullTableGivesUpOnlyUnansweredConnections) {
  for (uint16_t port = 1; port <= 1000; ++port) {
    Commit(Udp(1, port));
    if (port % 2 == 0) Commit(Udp(1, port).Reversed());
  }
  EXPECT_EQ(Commit(Udp(7, 1)).refused, DropReason::kConnTableFull);
  int admitted = 0;
  for (uint16_t port = 1; port <= 1000; ++port)
    admitted += !Commit(Udp(7, port), nullptr, kStart + absl::Seconds(2)).refused;
  EXPECT_EQ(admitted, 500);
  EXPECT_EQ(Commit(Udp(1, 2)).state, kCtTracked | kCtEstablished);
}

TEST_F(StateTest, APortThatMakesUpAddressesPushesOutOnlyItsOwn) {
  state_->macs.Learn({1, 1, 0}, PortId{1}, 8, kStart);
  for (uint64_t mac = 2; mac < 100; ++mac) state_->macs.Learn({1, mac, 0}, PortId{2}, 8, kStart);
  EXPECT_EQ(state_->macs.List().size(), 8);
  EXPECT_EQ(state_->macs.Find({1, 1, 0}).first, PortId{1});
  EXPECT_EQ(state_->macs.Find({1, 99, 0}).first, PortId{2});
  EXPECT_EQ(state_->macs.Find({1, 99, 5}).first, PortId{});
}

TEST_F(StateTest, WorkersAndTheControllerShareIt) {
  const Nat nat = {.side = Nat::Side::kSource, .first_address = 100, .last_address = 100};
  std::vector<std::jthread> workers;
  for (uint32_t host = 10; host < 13; ++host) {
    workers.emplace_back([&, host] {
      for (uint16_t port = 1; port <= 300; ++port) {
        Commit(Udp(host, port), &nat);
        state_->macs.Learn({1, port, 0}, static_cast<PortId>(host), 100, kStart);
      }
    });
  }
  size_t flushed = 0;
  for (int round = 0; round < 100; ++round) {
    flushed += state_->connections.Flush({});
    state_->macs.Expire(kStart, [](uint64_t) { return absl::ZeroDuration(); });
    state_->changes.Take();
  }
  workers.clear();
  EXPECT_EQ(flushed + state_->connections.Size(), 900);
}

TEST_F(StateTest, AfterAResetOnlyACommittedSynReplacesTheConnection) {
  Tuple tuple = Udp(1, 1);
  tuple.protocol = IPPROTO_TCP;
  const auto track = [&](const Tuple& way, uint16_t flags, bool commit) {
    return state_->connections
        .Track({.tuple = way, .tcp_flags = flags, .commit = commit, .now = kStart})
        .state;
  };
  track(tuple, kTcpSyn, true);
  track(tuple.Reversed(), kTcpRst, false);
  EXPECT_EQ(track(tuple.Reversed(), kTcpSyn, false), kCtTracked | kCtNew);
  EXPECT_EQ(track(tuple, kTcpAck, false), kCtTracked | kCtEstablished);
  track(tuple, kTcpSyn, true);
  EXPECT_EQ(track(tuple, kTcpAck, false), kCtTracked | kCtNew);
}

TEST_F(StateTest, AnEchoRequestIsNeverAReply) {
  Tuple ping = Udp(1, 8);
  ping.destination_port = 8;
  ping.protocol = IPPROTO_ICMP;
  Commit(ping);
  EXPECT_EQ(Commit(ping.Reversed()).state, kCtTracked | kCtInvalid);
}

}  // namespace
}  // namespace flowtier
