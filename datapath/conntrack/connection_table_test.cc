// The tracker and its table, on a clock that the tests turn. TCP is compared with Linux's tracker
// in tests/system/conntrack.

#include "datapath/conntrack/connection_table.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <set>
#include <thread>
#include <vector>

#include "bpf/shared/stage.h"
#include "datapath/conntrack/migration.h"

namespace flowtier {
namespace {

const absl::Time kStart = absl::FromUnixSeconds(1000);

Tuple Udp(uint32_t source, uint16_t port, uint16_t zone = 0) {
  return {.source = absl::uint128(source),
          .destination = absl::uint128(2),
          .source_port = port,
          .destination_port = 53,
          .zone = zone,
          .protocol = IPPROTO_UDP};
}

ft_nat SourceNat(uint64_t address, uint64_t addresses = 1, uint16_t port = 0, uint16_t ports = 1) {
  return {.first_address = {0, address},
          .more_addresses = addresses - 1,
          .first_port = port,
          .more_ports = static_cast<uint16_t>(ports - 1),
          .side = FT_NEW_SOURCE_NAT,
          .has_addresses = 1};
}

struct Table {
  explicit Table(uint32_t capacity = 1000)
      : shape(ConnectionTable::ShapeFor(capacity)),
        rows(ft_table_rows(&shape)),
        table(shape, changes) {
    table.Attach(rows.data(), kStart);
  }

  ft_table_shape shape;
  std::vector<ft_row> rows;
  Changes changes;
  ConnectionTable table;
};

// A processor that tracks packets.
class Processor {
 public:
  struct Result {
    uint32_t outcome;
    Tuple after;
  };

  explicit Processor(const ConnectionTable& table) : table_(table) {}

  Result Begin(const Tuple& tuple, ft_ct ct) {
    table_.Prepare(context, now);
    context.packets = 1;
    context.bytes = 100;
    ft_start_attempt(&context);
    ct.zone = tuple.zone;
    ft_result& result = context.results[1] = {.tuple = tuple.Shared()};
    ft_track(&context, &ct, &result);
    return {result.outcome & ~uint32_t{FT_CT_TRACKED}, Tuple::Of(result.tuple)};
  }

  Result Track(const Tuple& tuple, const ft_ct& ct = {.nat = {.side = FT_EXISTING_NAT}}) {
    for (context.attempt = 0;; ++context.attempt) {
      const Result result = Begin(tuple, ct);
      if (ft_confirm(&context)) return result;
    }
  }

  Result Commit(const Tuple& tuple, const ft_nat& nat = {}) {
    return Track(tuple, {.nat = nat, .commit = 1});
  }

  absl::Time now = kStart;
  ft_context context{};

 private:
  const ConnectionTable& table_;
};

class ConnectionTableTest : public testing::Test {
 protected:
  // A question and its answer, and with `assured` another question later on.
  void Converse(const Tuple& tuple, bool assured) {
    const absl::Time start = cpu_.now;
    cpu_.Commit(tuple);
    cpu_.Track(tuple.Reversed());
    cpu_.now += absl::Seconds(3);
    if (assured) cpu_.Track(tuple);
    cpu_.now = start;
  }

  Table own_;
  ConnectionTable& table_ = own_.table;
  Processor cpu_{table_};
};

TEST_F(ConnectionTableTest, SourceNatUsesAllOfItsRangesAndNoBindingTwice) {
  const ft_nat nat = SourceNat(100, 3, 10, 200);
  std::set<std::pair<uint64_t, uint16_t>> bindings;
  for (uint16_t port = 1; port <= 600; ++port) {
    const Tuple after = cpu_.Commit(Udp(1, port), nat).after;
    ASSERT_THAT(after.source.low, testing::AnyOf(100, 101, 102));
    ASSERT_TRUE(after.source_port >= 10 && after.source_port <= 209);
    bindings.emplace(after.source.low, after.source_port);
    EXPECT_EQ(cpu_.Track(after.Reversed()).after, Udp(1, port).Reversed());
  }
  EXPECT_EQ(bindings.size(), 600);
  EXPECT_EQ(cpu_.Commit(Udp(1, 601), nat).outcome, FT_CT_NEW | FT_CT_NAT_EXHAUSTED);
}

TEST_F(ConnectionTableTest, TheSameConnectionsDoNotGetTheSameRandomPortsAgain) {
  const auto ports = [&] {
    table_.Flush({}, kStart);
    std::vector<uint16_t> chosen;
    for (uint16_t port = 1; port <= 8; ++port) {
      chosen.push_back(
          cpu_.Commit(Udp(1, port), {.side = FT_NEW_SOURCE_NAT, .random = 1}).after.source_port);
    }
    return chosen;
  };
  EXPECT_NE(ports(), ports());
}

TEST_F(ConnectionTableTest, TwoConnectionsThatDestinationNatWouldMergeStayApart) {
  const ft_nat nat = {.first_address = {0, 9}, .side = FT_NEW_DESTINATION_NAT, .has_addresses = 1};
  Tuple other = Udp(1, 1000);
  other.destination = absl::uint128(3);
  EXPECT_EQ(cpu_.Commit(Udp(1, 1000), nat).after.source_port, 1000);
  EXPECT_NE(cpu_.Commit(other, nat).after.source_port, 1000);
  EXPECT_EQ(table_.Size(), 2);
}

TEST_F(ConnectionTableTest, NothingChangesBeforeThePacketIsConfirmed) {
  cpu_.Begin(Udp(1, 1), {.commit = 1});
  EXPECT_EQ(table_.Size(), 0);
  cpu_.Commit(Udp(1, 1));
  cpu_.Begin(Udp(1, 1).Reversed(), {.marks = {.mark = 7}, .commit = 1, .sets_marks = 1});
  const Connection connection = table_.List({}, kStart).at(0);
  EXPECT_EQ(connection.phase, Phase::kUdpUnreplied);
  EXPECT_EQ(connection.marks.mark, 0);
  EXPECT_EQ(connection.counts, (std::array{Counts{1, 100}, Counts{}}));
}

TEST_F(ConnectionTableTest, TheLoserOfARaceFindsWhatTheWinnerHasMade) {
  Processor other(table_);
  const ft_ct ct = {.nat = SourceNat(100, 1, 5000, 2), .commit = 1};
  // The same connection, and then two that want the same port.
  for (const Tuple& rival : {Udp(1, 5000), Udp(7, 5000)}) {
    table_.Flush({}, kStart);
    other.Begin(rival, ct);
    const Tuple won = cpu_.Track(Udp(1, 5000), ct).after;
    EXPECT_FALSE(ft_confirm(&other.context));
    EXPECT_EQ(other.Track(rival, ct).after == won, rival == Udp(1, 5000));
    EXPECT_EQ(table_.Size(), rival == Udp(1, 5000) ? 1 : 2);
  }
}

TEST_F(ConnectionTableTest, AConnectionIsNotRefusedThePortThatItHasJustGotElsewhere) {
  const ft_ct commit = {.nat = SourceNat(100, 1, 7), .commit = 1};
  cpu_.Begin(Udp(1, 1), {});
  const Tuple bound = Processor(table_).Track(Udp(1, 1), commit).after;
  ft_result& result = cpu_.context.results[1];
  ft_track(&cpu_.context, &commit, &result);
  EXPECT_EQ(result.outcome, FT_CT_TRACKED | FT_CT_NEW | FT_CT_SOURCE_NAT);
  EXPECT_FALSE(ft_confirm(&cpu_.context));
  EXPECT_EQ(cpu_.Track(Udp(1, 1), commit).after, bound);
}

TEST_F(ConnectionTableTest, ThreadsThatRaceShareNoBindingAndSplitNoConnection) {
  constexpr uint16_t kConnections = 400;
  for (int round = 0; round < 50; ++round) {
    std::array<std::vector<uint16_t>, 3> ports;
    std::vector<std::jthread> threads;
    for (std::vector<uint16_t>& seen : ports) {
      threads.emplace_back([&] {
        Processor cpu(table_);
        for (uint16_t i = 1; i <= kConnections; ++i)
          seen.push_back(cpu.Commit(Udp(i, 9), SourceNat(1000, 1, 1, 512)).after.source_port);
      });
    }
    threads.clear();
    ASSERT_THAT(ports, testing::Each(ports[0]));
    ASSERT_EQ(std::set(ports[0].begin(), ports[0].end()).size(), kConnections);
    ASSERT_EQ(table_.OpenIn(0), kConnections);
    ASSERT_EQ(table_.Flush({}, kStart), kConnections);
  }
}

TEST_F(ConnectionTableTest, OneExchangeIsKeptForThirtySecondsAndAStreamForTwoMinutes) {
  Converse(Udp(1, 1), /*assured=*/false);
  Converse(Udp(1, 2), /*assured=*/true);
  for (const auto& [seconds, left] : {std::pair(29, 2), {30, 1}, {122, 1}, {123, 0}}) {
    table_.SetZones({});  // Which makes a sweep due.
    table_.Expire(kStart + absl::Seconds(seconds));
    EXPECT_EQ(table_.Size(), left) << seconds;
  }
}

TEST_F(ConnectionTableTest, WithoutSweepsAZoneAtItsLimitAdmitsOnceItsConnectionsHaveExpired) {
  table_.SetZones({{.id = 5, .limit = 2}});
  for (const uint16_t port : {1, 2}) cpu_.Commit(Udp(1, port, 5));
  EXPECT_EQ(cpu_.Commit(Udp(1, 3, 5)).outcome, FT_CT_NEW | FT_CT_ZONE_LIMIT);
  cpu_.now += absl::Seconds(30);
  EXPECT_EQ(cpu_.Track(Udp(1, 1, 5).Reversed()).outcome, FT_CT_NEW);
  EXPECT_EQ(cpu_.Commit(Udp(1, 3, 5)).outcome, FT_CT_NEW);
  EXPECT_EQ(table_.Size(), 1);
}

TEST_F(ConnectionTableTest, AFullTableGivesUpOnlyWhatIsNotAssured) {
  for (uint16_t port = 1; port <= 1000; ++port)
    port % 2 == 0 ? Converse(Udp(1, port), true) : void(cpu_.Commit(Udp(1, port)));
  EXPECT_EQ(cpu_.Commit(Udp(7, 1)).outcome, FT_CT_NEW | FT_CT_TABLE_FULL);
  cpu_.now += absl::Seconds(4);
  int admitted = 0;
  for (uint16_t port = 1; port <= 2000; ++port)
    admitted += cpu_.Commit(Udp(7, port)).outcome == FT_CT_NEW;
  EXPECT_EQ(admitted, 500);
  for (uint16_t port = 2; port <= 1000; port += 2)
    ASSERT_EQ(cpu_.Track(Udp(1, port)).outcome, FT_CT_ESTABLISHED);
}

TEST_F(ConnectionTableTest, AFloodTakesNothingOfAnotherZoneAndGivesWayToIt) {
  for (uint16_t port = 1; port <= 600; ++port) Converse(Udp(1, port, 1), /*assured=*/false);
  for (uint16_t port = 1; port <= 5000; ++port) {
    cpu_.now += absl::Milliseconds(1);
    cpu_.Commit(Udp(9, port, 2));
  }
  EXPECT_EQ(table_.OpenIn(1), 600);
  EXPECT_EQ(table_.OpenIn(2), 400);
  EXPECT_EQ(cpu_.Commit(Udp(1, 1, 3)).outcome, FT_CT_NEW);
  EXPECT_EQ(table_.OpenIn(1), 600);
}

TEST_F(ConnectionTableTest, AFloodLeavesTheHandshakesOfALargerZoneAlone) {
  for (uint16_t port = 1; port <= 800; ++port) Converse(Udp(1, port, 1), /*assured=*/true);
  for (uint16_t port = 1; port <= 10; ++port) cpu_.Commit(Udp(2, port, 1));
  for (uint16_t port = 1; port <= 5000; ++port) {
    cpu_.now += absl::Milliseconds(1);
    cpu_.Commit(Udp(9, port, 2));
  }
  EXPECT_EQ(table_.OpenIn(1), 810);
}

TEST_F(ConnectionTableTest, AFloodLeavesAnotherZonesOneWayStreamsAlone) {
  for (int second = 0; second < 2; ++second, cpu_.now += absl::Seconds(3)) {
    for (uint16_t port = 1; port <= 800; ++port) cpu_.Commit(Udp(1, port, 1));
  }
  for (uint16_t port = 1; port <= 1000; ++port) cpu_.Commit(Udp(9, port, 2));
  EXPECT_EQ(table_.OpenIn(1), 800);
}

TEST_F(ConnectionTableTest, AFloodCannotTakeTheRoomThatAnotherZoneHasMade) {
  for (uint16_t port = 1; port <= 1000; ++port) cpu_.Commit(Udp(9, port, 2));
  Processor other(table_);
  for (uint16_t port = 1; port <= 100; ++port) {
    ASSERT_EQ(other.Begin(Udp(1, port, 1), {.commit = 1}).outcome, FT_CT_NEW);
    cpu_.Commit(Udp(10, port, 2));
    ASSERT_TRUE(ft_confirm(&other.context));
    ASSERT_LE(table_.OpenIn(1) + table_.OpenIn(2), 1001);
  }
}

TEST_F(ConnectionTableTest, CountsAreExactAcrossTheirLowBits) {
  cpu_.Commit(Udp(1, 1));
  for (int packet = 1; packet < 10'000; ++packet) cpu_.Track(Udp(1, 1));
  ConnectionTable::Credit(table_.DependOn(cpu_.context.tracked[0]),
                          {5'000'000'001, 7'000'000'000'000});
  EXPECT_EQ(table_.List({}, kStart).at(0).counts[0], (Counts{5'000'010'001, 7'000'001'000'000}));
}

// A connection that flower has carried for a while. The client's numbers start at 1,000, and the
// server's at 5,000.
class OffloadedTcpTest : public ConnectionTableTest {
 protected:
  static constexpr uint32_t kForged = 1 << 30;

  void SetUp() override {
    Send(false, FT_SYN, 999, 0);
    Send(true, FT_SYN | FT_ACK, 4999, 1000);
    Send(false, FT_ACK, 1000, 5000);
    dependency_ = table_.DependOn(cpu_.context.tracked[0]);
    table_.Offload(dependency_);
  }

  // Returns whether it is valid.
  bool Send(bool reply, uint8_t flags, uint32_t seq, uint32_t ack, uint32_t bytes = 0) {
    Tuple tuple = Udp(1, 1);
    tuple.protocol = IPPROTO_TCP;
    const uint32_t end = seq + bytes + ((flags & (FT_SYN | FT_FIN)) != 0 ? 1 : 0);
    cpu_.context.segment = {seq, ack, end, 10'000, flags, FT_NO_SCALE};
    return (cpu_.Commit(reply ? tuple.Reversed() : tuple).outcome & FT_CT_INVALID) == 0;
  }

  Connection Listed() const { return table_.List({}, cpu_.now).at(0); }

  Dependency dependency_;
};

TEST_F(OffloadedTcpTest, AForgedFinAndResetEndNothing) {
  Send(false, FT_FIN | FT_ACK, kForged, kForged);
  Send(false, FT_RST, kForged + 1, 0);
  table_.TakeBack({}, cpu_.now);
  Send(false, FT_RST, kForged + 1, 0);
  EXPECT_EQ(Listed().phase, Phase::kTcpClosing);
  EXPECT_TRUE(Send(false, FT_ACK, 90'000, 70'000, 100));
  EXPECT_TRUE(Send(true, FT_ACK, 70'000, 90'100));
  EXPECT_EQ(Listed().phase, Phase::kTcpEstablished);
}

TEST_F(OffloadedTcpTest, AForgedResetLeavesItAloneOnceItIsIdle) {
  table_.TakeBack({}, cpu_.now);
  cpu_.now += absl::Hours(1);
  Send(true, FT_RST, kForged, 0);
  EXPECT_EQ(Listed().left, absl::Hours(119));
}

TEST_F(OffloadedTcpTest, InAFullTableItCanReopenOnceClosed) {
  for (uint16_t port = 1; port < 1000; ++port) Converse(Udp(2, port), /*assured=*/true);
  for (uint32_t seq = 1000; seq < 1020; seq += 2) {
    Send(false, FT_FIN | FT_ACK, seq, 5000);
    Send(true, FT_FIN | FT_ACK, 5000, seq + 1);
    Send(false, FT_ACK, seq + 1, 5001);
    ASSERT_EQ(table_.OpenIn(0), 999);
    Send(false, FT_SYN, seq + 1, 0);
    ASSERT_EQ(table_.OpenIn(0), 1000);
    Send(true, FT_SYN | FT_ACK, 4999, seq + 2);
    Send(false, FT_ACK, seq + 2, 5000);
  }
}

TEST_F(OffloadedTcpTest, ASynIsNoRetryOnAProcessorWhoseClockIsBehind) {
  EXPECT_FALSE(Send(false, FT_SYN, kForged, 0));
  cpu_.now -= absl::Milliseconds(128);
  EXPECT_FALSE(Send(false, FT_SYN, kForged, 0));
  cpu_.now += absl::Seconds(2);
  EXPECT_TRUE(Send(false, FT_SYN, kForged, 0));
}

TEST_F(OffloadedTcpTest, DataThatWasInFlightWhenItCameBackMayBeAcknowledged) {
  table_.TakeBack({}, cpu_.now);
  EXPECT_TRUE(Send(false, FT_ACK, 90'000, 70'000, 100));  // A retransmission.
  for (int i = 0; i < 2; ++i) EXPECT_TRUE(Send(true, FT_ACK, 70'000, 90'100));
  EXPECT_FALSE(Send(true, FT_ACK, 70'000, kForged));
  EXPECT_TRUE(Send(true, FT_ACK, 70'000, 95'000));
}

TEST_F(OffloadedTcpTest, AfterAResetThatCannotBeCheckedSilenceEndsItSoon) {
  EXPECT_TRUE(Send(true, FT_RST, kForged, 0));
  EXPECT_EQ(Listed().left, absl::Seconds(300));
  ConnectionTable::Renew(dependency_, cpu_.now += absl::Seconds(1));
  EXPECT_EQ(Listed().left, absl::Seconds(300));
  ConnectionTable::Renew(dependency_, cpu_.now += absl::Seconds(10));
  EXPECT_EQ(Listed().left, absl::Hours(120));
}

TEST_F(ConnectionTableTest, AnEchoRequestIsNeverAReply) {
  Tuple ping = Udp(1, 8);
  ping.destination_port = 8;
  ping.protocol = IPPROTO_ICMP;
  cpu_.context.role = FT_ICMP_REQUEST;
  cpu_.Commit(ping);
  EXPECT_EQ(cpu_.Commit(ping.Reversed()).outcome, FT_CT_INVALID);
}

TEST_F(ConnectionTableTest, AnOffloadedConnectionLivesByItsFlowsAndItsEndIsAnnounced) {
  Converse(Udp(1, 1), /*assured=*/true);
  cpu_.Begin(Udp(1, 1), {});
  const Dependency dependency = table_.DependOn(cpu_.context.tracked[0]);
  ASSERT_TRUE(table_.Offload(dependency));
  cpu_.now += absl::Hours(1);
  EXPECT_EQ(cpu_.Begin(Udp(1, 1), {}).outcome, FT_CT_ESTABLISHED);
  ConnectionTable::Renew(dependency, cpu_.now);
  EXPECT_EQ(table_.Expire(cpu_.now), 0);

  cpu_.Track(Udp(1, 1), {.marks = {.mark = 7}, .commit = 1, .sets_marks = 1});
  EXPECT_TRUE(cpu_.context.changes_offloaded);
  EXPECT_FALSE(ConnectionTable::IsCurrent(dependency));
  EXPECT_EQ(table_.Expire(cpu_.now + absl::Seconds(120)), 1);
  EXPECT_THAT(own_.changes.Take().keys, testing::ElementsAre(dependency.key));
}

TEST_F(ConnectionTableTest, TheNextDaemonMendsCountsAndAnotherSizeIsCopied) {
  const Tuple bound = cpu_.Commit(Udp(1, 1, 4), SourceNat(100, 1, 7)).after;
  // As a kill in the middle of an insert leaves it.
  ft_resize(ft_header(&cpu_.context), 1);
  ++ft_zone_at(&cpu_.context, 4)->load;
  ConnectionTable next(own_.shape, own_.changes);
  next.Attach(own_.rows.data(), kStart);
  EXPECT_EQ(next.Size(), 1);
  EXPECT_EQ(next.OpenIn(4), 1);

  Table smaller(10);
  for (int pass = 0; pass < 2; ++pass)
    EXPECT_EQ(ImportTable(own_.rows.data(), smaller.table, kStart), 0);
  EXPECT_EQ(smaller.table.Size(), 1);
  EXPECT_EQ(Processor(smaller.table).Track(bound.Reversed()).after, Udp(1, 1, 4).Reversed());
}

}  // namespace
}  // namespace flowtier
