// The short cuts through the stages, and the exact-match cache, do what the long way would.

#include <arpa/inet.h>

#include <algorithm>
#include <map>
#include <random>

#include "absl/strings/str_format.h"
#include "datapath/base/clock.h"
#include "offload/bpf/connection_map.h"
#include "offload/bpf/programs_fixture.h"

namespace flowtier {
namespace {

constexpr uint16_t kTcpPsh = 0x08;
constexpr uint8_t kTtlThatMarks = 7;

// `commit` is what a new connection gets.
StatefulRules Firewall(const std::string& commit, const std::string& exception = "tcp,tp_dst=1") {
  return {
      .rules = {"ip actions=ct(table=1,zone=1,nat)",
                "table=1,priority=9,ct_state=+trk+inv actions=drop",
                absl::StrCat("table=1,priority=8,ct_state=+est,ip,nw_ttl=", kTtlThatMarks,
                             " actions=ct(commit,zone=1,exec(load:2->ct_mark[])),output:2"),
                ("table=1,priority=7,ct_state=+est,ct_mark=2 "
                 "actions=mod_dl_dst:02:00:00:00:00:07,output:3"),
                absl::StrCat("table=1,priority=6,ct_state=+est,", exception, " actions=output:4"),
                "table=1,priority=5,ct_state=+est,ip actions=dec_ttl,output:2",
                absl::StrCat("table=1,priority=4,ct_state=+new,ip actions=", commit),
                "table=2,priority=2,ip,nw_dst=10.0.0.9 actions=mod_nw_tos:16,output:2",
                "table=2,priority=1,ct_mark=1 actions=mod_dl_src:02:00:00:00:00:08,output:2",
                "table=2,priority=0 actions=output:3"}};
}

// A packet is tracked in two zones, as under OVN. The second sees it with the NAT of the first.
StatefulRules TwoZones(const std::string& nat, const std::string& exception = "tcp,tp_dst=1") {
  return {.rules = {
              "ip actions=ct(table=1,zone=1)", "table=1,priority=9,ct_state=+trk+inv actions=drop",
              "table=1,priority=6,ct_state=+est+rpl,ip actions=load:1->reg0,ct(table=3,zone=2)",
              "table=1,priority=5,ct_state=+est,ip actions=dec_ttl,ct(table=2,zone=1,nat)",
              absl::StrCat("table=1,priority=4,ct_state=+new,ip actions=ct(commit,zone=1", nat,
                           ",table=2)"),
              "table=2,ip actions=ct(table=3,zone=2)",
              "table=3,priority=10,ct_state=+trk+inv actions=drop",
              "table=3,priority=9,reg0=1,ip actions=ct(zone=1,nat),output:2",
              ("table=3,priority=8,ct_state=+est,ip,nw_tos=32 "
               "actions=ct(commit,zone=2,exec(load:2->ct_mark[])),output:2"),
              ("table=3,priority=8,ct_state=+est,ip,nw_tos=0,dl_src=02:00:00:00:00:05 "
               "actions=ct(commit,zone=2,exec(load:3->ct_label[0..7])),output:2"),
              ("table=3,priority=7,ct_state=+est,ct_mark=2 "
               "actions=mod_dl_dst:02:00:00:00:00:07,output:3"),
              absl::StrCat("table=3,priority=6,ct_state=+est,", exception,
                           " actions=mod_dl_dst:02:00:00:00:00:06,output:4"),
              "table=3,priority=5,ct_state=+est,ip actions=output:2",
              "table=3,priority=4,ct_state=+new,ip actions=ct(commit,zone=2),output:2"}};
}

// The two ends of a connection, whose sequence numbers are right.
class Conversation {
 public:
  Conversation(uint8_t protocol, uint16_t port)
      : ends_{FrameSpec{.proto = protocol, .src_port = port, .tcp_seq = 1000},
              FrameSpec{.proto = protocol, .tcp_seq = 5000}} {}

  // The two ends take turns until the handshake is over.
  FrameSpec Next(bool reply) {
    if (sent_ < 3) reply = sent_ == 1;
    FrameSpec spec = ends_[reply];
    spec.tcp_ack = ends_[!reply].tcp_seq;
    spec.tcp_flags = sent_ == 0 ? kTcpSyn : sent_ == 1 ? kTcpSyn | kTcpAck : kTcpAck;
    ends_[reply].tcp_seq += spec.payload.size() + (sent_++ < 2 ? 1 : 0);
    return spec;
  }

  // The server answers what NAT has made of the first packet.
  void Hear(const Sent& sent) {
    if (sent_ != 1 || sent.empty()) return;
    const FlowKey key = KeyOf(sent.back().second);
    ends_[1].src = inet_ntoa({key.ipv4_dst});
    ends_[1].dst = inet_ntoa({key.ipv4_src});
    ends_[1].src_port = ntohs(key.tp_dst);
    ends_[1].dst_port = ntohs(key.tp_src);
  }

 private:
  std::array<FrameSpec, 2> ends_;
  int sent_ = 0;
};

class ShortcutsTest : public ProgramsTest {
 protected:
  void SetUp() override {
    ProgramsTest::SetUp();
    if (IsSkipped() || HasFatalFailure()) return;
    connections_ = ConnectionMap::Create(maps_->table_shape).value();
    ASSERT_TRUE(connections_->Install(maps_->ConnectionsMapFd()).ok());
  }

  void Start(const StatefulRules& rules) {
    if (worker_) Connections().Flush({}, MonotonicNow());
    Remove(entries_);
    worker_.emplace(rules, maps_->table_shape, connections_->Rows());
    reference_.emplace(rules);
  }

  ConnectionTable& Connections() { return worker_->GetPipeline().GetState().connections; }

  // With the port's flows hidden, only the cache can decide. A miss leaves no trace.
  Outcome RunFromCache(const Frame& frame) {
    uint32_t& flows = maps_->ports[Raw(TestPortId(1))].flows;
    const uint32_t hidden = std::exchange(flows, 0);
    Outcome outcome = Run(frame);
    flows = hidden;
    return outcome;
  }

  // Checks that the frame fares as in one translation. What the programs miss goes to a worker,
  // whose flows they then get.
  Sent Forward(const FrameSpec& spec) {
    const Frame frame = BuildFrame(spec);
    const Sent expected = reference_->ForwardInOneStage(frame, 1);
    Outcome outcome = RunFromCache(frame);
    outcome.fate != Fate::kMiss ? void(++cached_) : void(outcome = Run(frame));
    if (outcome.fate != Fate::kMiss) {
      EXPECT_EQ(outcome, (expected.empty() ? Outcome{Fate::kDrop}
                                           : Outcome{Fate::kSend, Hex(expected.back().second)}))
          << Hex(frame);
      return expected;
    }
    EXPECT_EQ(worker_->Forward(frame, 1), expected) << Hex(frame);
    for (const FlowPtr& flow : worker_->TakeFlows())
      entries_.push_back(tier_->Install(flow).value());
    return expected;
  }

  // Returns how many packets the flows have counted since the last round.
  uint64_t RunRound() {
    uint64_t packets = 0;
    for (const auto& entry : entries_) packets += entry->Harvest().packets;
    tier_->Maintain({});
    return packets;
  }

  // Returns its client's next packet, which the cache has.
  FrameSpec OpenAndCache(uint8_t protocol, const StatefulRules& rules = Firewall(
                                               "ct(commit,zone=1,nat(src=10.9.9.9)),output:2")) {
    Start(rules);
    Conversation conversation(protocol, 10000);
    for (int i = 0; i < 20; ++i) {
      conversation.Hear(Forward(conversation.Next(i % 2 == 1)));
      RunRound();
    }
    return conversation.Next(false);
  }

  void Converse(const StatefulRules& rules, size_t seed) {
    std::mt19937 random(seed);
    Start(rules);
    std::vector<Conversation> conversations;
    for (int i = 0; i < 400 && !HasFailure(); ++i) {
      const bool opens = i < 4 || random() % 16 == 0;
      if (opens) {
        conversations.emplace_back(random() % 2 == 0 ? IPPROTO_UDP : IPPROTO_TCP,
                                   10000 + conversations.size());
      }
      Conversation& conversation =
          opens ? conversations.back() : conversations[random() % conversations.size()];
      FrameSpec spec = conversation.Next(random() % 2 == 0);
      if (spec.tcp_flags == kTcpAck && random() % 3 == 0) spec.tcp_flags |= kTcpPsh;
      switch (random() % 60) {
        case 0:
          spec.tos = 32;
          break;
        case 1:
          spec.eth_src = "02:00:00:00:00:05";
          break;
        case 2:
          spec.ttl = kTtlThatMarks;
          break;
        case 3:
          spec.ttl = 9;
          break;
        case 4:
          spec.tcp_seq += 1 << 20;
          break;
        case 5:
          spec.tcp_flags = random() % 2 == 0 ? kTcpRst : kTcpFin | kTcpAck;
          break;
        default:
          break;
      }
      conversation.Hear(Forward(spec));
      if (i % 20 == 3) RunRound();
    }

    const auto counts = [](const TestSwitch& in) {
      std::map<std::tuple<uint16_t, uint16_t, uint16_t>, std::array<Counts, 2>> by_zone_and_ports;
      for (const Connection& it :
           in.GetPipeline().GetState().connections.List({}, MonotonicNow())) {
        const Tuple& first = it.tuples[0];
        const std::tuple key(first.zone, first.source_port, first.destination_port);
        EXPECT_TRUE(by_zone_and_ports.emplace(key, it.counts).second);
      }
      return by_zone_and_ports;
    };
    EXPECT_EQ(counts(*worker_), counts(*reference_));
  }

  std::optional<ConnectionMap> connections_;
  std::optional<TestSwitch> worker_;
  std::optional<TestSwitch> reference_;
  std::vector<std::unique_ptr<Tier::Entry>> entries_;
  int cached_ = 0;
};

INSTANTIATE_TEST_SUITE_P(Xdp, ShortcutsTest, testing::Values(TierKind::kXdp));

TEST_P(ShortcutsTest, AgreeWithUserspaceOnRandomConversations) {
  const std::array commits = {"ct(commit,zone=1),output:2",
                              "ct(commit,zone=1,nat(src=10.9.9.9)),dec_ttl,output:2",
                              "ct(commit,zone=1,nat(dst=10.0.0.9:81),table=2)",
                              "ct(commit,zone=1,nat(dst=10.0.0.9)),resubmit(,2)",
                              "ct(commit,zone=1,exec(load:1->ct_mark[]),table=2)",
                              "ct(commit,zone=2,nat(src=10.9.9.9)),output:2",
                              "mod_tp_dst:82,ct(commit,zone=1),output:2",
                              "clone(ct(commit,zone=1,nat(src=10.9.9.9))),output:2"};
  const std::array exceptions = {"tcp,tcp_flags=+psh", "ip,nw_tos=32", "dl_src=02:00:00:00:00:05",
                                 "udp,tp_src=10003", "ct_zone=1,ip,nw_src=10.9.9.9"};
  for (size_t seed = 0; seed < commits.size() * exceptions.size() && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Converse(Firewall(commits[seed % commits.size()], exceptions[seed % exceptions.size()]), seed);
  }
  EXPECT_GT(cached_, 2000);
}

TEST_P(ShortcutsTest, AgreeWithUserspaceOnConversationsInTwoZones) {
  const std::array nats = {"", ",nat(src=10.9.9.9)", ",nat(dst=10.0.0.9:81)"};
  const std::array exceptions = {"tcp,tcp_flags=+psh", "ct_label=3", "udp,tp_src=10003",
                                 "ip,nw_ttl=8"};
  for (size_t seed = 0; seed < nats.size() * exceptions.size() && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Converse(TwoZones(nats[seed % nats.size()], exceptions[seed % exceptions.size()]), seed);
  }
  EXPECT_GT(cached_, 600);
}

TEST_P(ShortcutsTest, APacketAfterARunOfNewConnectionsNeedNotBeNew) {
  Start(TwoZones(",nat(src=10.9.9.9)"));
  uint16_t port = 10000;
  const auto open_many = [&] {
    for (int i = 0; i < 16; ++i) Forward({.src_port = ++port});
  };
  for (int round = 0; round < 3; ++round) {
    open_many();
    Forward({.src_port = port});
    open_many();
    const Sent reply =
        Forward({.src = "10.0.0.2", .dst = "10.9.9.9", .src_port = 2000, .dst_port = port});
    EXPECT_EQ(KeyOf(reply.at(0).second).ipv4_dst, inet_addr("10.0.0.1"));
  }
  const size_t connections = Connections().List({}, MonotonicNow()).size();
  EXPECT_EQ(connections, 2 * (port - 10000));

  // Another host has that port already.
  open_many();
  const Outcome other = Run(BuildFrame({.src = "10.0.0.3", .src_port = port}));
  EXPECT_EQ(other.fate, Fate::kSend);
  EXPECT_NE(other.frame, Hex(BuildFrame({.src = "10.9.9.9", .src_port = port})));
}

// A connection that NAT leaves as it is has flows that one to another address must not take.
TEST_P(ShortcutsTest, ANewConnectionGetsTheNatOfAFirstStageThatCommits) {
  Start({.rules = {"ip actions=ct(commit,zone=1,nat(dst=10.0.0.9),table=1)",
                   "table=1,ip actions=ct(commit,zone=1,exec(load:1->ct_mark[])),output:2"}});
  for (uint16_t port = 1; port <= 12; ++port) {
    const Sent sent = Forward({.dst = port <= 6 ? "10.0.0.9" : "10.0.0.8", .src_port = port});
    EXPECT_EQ(sent.back().second, BuildFrame({.dst = "10.0.0.9", .src_port = port}));
    RunRound();
  }
}

TEST_P(ShortcutsTest, ACachedPacketCountsForBothOfItsFlows) {
  const Frame frame = BuildFrame(OpenAndCache(IPPROTO_UDP));
  for (int i = 0; i < 5; ++i) EXPECT_EQ(RunFromCache(frame).fate, Fate::kSend);
  EXPECT_EQ(RunRound(), 2 * 5);
}

TEST_P(ShortcutsTest, APacketWithTwoConnectionsIsCachedWhileItHasBoth) {
  const Frame frame = BuildFrame(OpenAndCache(IPPROTO_UDP, TwoZones(",nat(src=10.9.9.9)")));
  for (int i = 0; i < 5; ++i) EXPECT_EQ(RunFromCache(frame).fate, Fate::kSend);
  EXPECT_EQ(RunRound(), 4 * 5);
  Connections().Flush({.zone = 2}, MonotonicNow());
  EXPECT_EQ(RunFromCache(frame).fate, Fate::kMiss);
}

TEST_P(ShortcutsTest, TheCacheForgetsAWithdrawnFlow) {
  const Frame frame = BuildFrame(OpenAndCache(IPPROTO_UDP));
  ASSERT_EQ(RunFromCache(frame).fate, Fate::kSend);
  Remove(entries_);
  EXPECT_EQ(Run(frame).fate, Fate::kMiss);
}

TEST_P(ShortcutsTest, TheCacheForgetsAFlushedConnection) {
  const Frame frame = BuildFrame(OpenAndCache(IPPROTO_UDP));
  ASSERT_EQ(RunFromCache(frame).fate, Fate::kSend);
  Connections().Flush({}, MonotonicNow());
  EXPECT_EQ(RunFromCache(frame).fate, Fate::kMiss);
}

TEST_P(ShortcutsTest, TheCacheLetsNoSegmentPastTheWindow) {
  FrameSpec spec = OpenAndCache(IPPROTO_TCP);
  ASSERT_EQ(RunFromCache(BuildFrame(spec)).fate, Fate::kSend);
  spec.tcp_seq += 1 << 20;
  EXPECT_EQ(RunFromCache(BuildFrame(spec)).fate, Fate::kMiss);
  EXPECT_EQ(Forward(spec), Sent{});
}

class LargeTableTest : public ShortcutsTest {
  ft_table_shape TableShape() const override { return ConnectionTable::ShapeFor(800'000); }
};

INSTANTIATE_TEST_SUITE_P(Xdp, LargeTableTest, testing::Values(TierKind::kXdp));

TEST_P(LargeTableTest, ProgramsAndWorkersFindTheSameRowsInAllItsElements) {
  ASSERT_GT(ft_elements_of(&maps_->table_shape).count, 1);
  OpenAndCache(IPPROTO_UDP);
  constexpr int kConnections = 300;
  cached_ = 0;
  for (int i = 0; i < kConnections; ++i) {
    Conversation conversation(IPPROTO_UDP, 20000 + i);
    for (int j = 0; j < 6; ++j) conversation.Hear(Forward(conversation.Next(j % 2 == 1)));
  }
  EXPECT_GE(cached_, kConnections);
  EXPECT_EQ(Connections().List({}, MonotonicNow()).size(), 1 + kConnections);
}

}  // namespace
}  // namespace flowtier
