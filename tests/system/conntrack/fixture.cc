#include "tests/system/conntrack/fixture.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "tools/os/wait.h"

namespace flowtier {
namespace {

constexpr char kFirewallFamily[] = R"(
$0 actions=ct(table=1,zone=3,nat)
table=1,priority=1,$0,ct_state=+new actions=resubmit(,2)
table=2,in_port=1,$0 actions=ct(commit,zone=3,nat(src=$1:$2),exec(load:7->ct_mark[])),output:2
table=2,in_port=3,$0 actions=ct(commit,zone=3,nat(src=$1:$2),exec(load:7->ct_mark[])),output:2
)";

constexpr char kFirewallCommon[] = R"(
table=1,priority=2,ct_state=+inv actions=drop
table=1,priority=1,ct_state=+est-rpl,ct_mark=7 actions=output:2
table=1,priority=1,ct_state=+est+rpl,ct_mark=7 actions=output:1
)";

void MustBeAsExpected(const Crossing& crossing, const Frame& got, Caller caller) {
  if (got == crossing.out.frame) return;
  Must(absl::InternalError(absl::StrCat("In:\n", FormatFrames({crossing.in}), "Out:\n",
                                        FormatFrames({{crossing.out.port, got}}), "Expected:\n",
                                        FormatFrames({crossing.out}))),
       caller);
}

}  // namespace

std::string FirewallRules(const std::string& ports) {
  return absl::StrCat(absl::Substitute(kFirewallFamily, "ip", "192.0.2.1", ports),
                      absl::Substitute(kFirewallFamily, "ipv6", "[2001:db8::1]", ports),
                      kFirewallCommon);
}

absl::Duration FramePatience() { return absl::Seconds(Scaled(5, 30)); }

void ConntrackTest::Carry(const Crossing& crossing, Caller caller) const {
  Send(crossing);
  MustBeAsExpected(crossing,
                   Must(host(crossing.out.port).socket().Receive(FramePatience()), caller), caller);
}

Conversation ConntrackTest::Begin(Conversation it, Caller caller) const {
  Send(Conversation(it).FromClient(kSyn));
  const Frame first = Must(host(it.server_host).socket().Receive(FramePatience()), caller);
  it.outside = Ends::Of(first);
  MustBeAsExpected(it.FromClient(kSyn), first, caller);
  return it;
}

Conversation ConntrackTest::Open(Conversation it, Caller caller) const {
  it = Begin(std::move(it), caller);
  Carry(it.FromServer(kSyn | kAck), caller);
  if (it.protocol == IPPROTO_TCP) Carry(it.FromClient(), caller);
  return it;
}

void ConntrackTest::Talk(Conversation& it, Caller caller) const {
  Carry(it.FromClient(kAck, 1000), caller);
  Carry(it.FromServer(kAck, 1000), caller);
  Carry(it.FromClient(), caller);
}

void ConntrackTest::Close(Conversation& it, Caller caller) const {
  Carry(it.FromClient(kFin | kAck), caller);
  Carry(it.FromServer(kFin | kAck), caller);
  Carry(it.FromClient(), caller);
}

void ConntrackTest::ExpectDropped(const Crossing& crossing, const std::string& reason,
                                  Caller caller) const {
  const testing::ScopedTrace trace(caller.file, caller.line, "it should be dropped as " + reason);
  std::map<std::string, uint64_t> expected = Drops();
  ++expected[reason];
  EXPECT_THAT(Exchange({crossing.in}, 0), testing::IsEmpty());
  (void)os::WaitFor([&] { return Drops() == expected; }, FramePatience());
  EXPECT_EQ(Drops(), expected);
}

void ConntrackTest::Warm(absl::FunctionRef<void()> traffic, Caller caller) const {
  const auto warm = [&] {
    const uint64_t before = Packets().In("user");
    traffic();
    AwaitPlacement();
    Must(api().FlushConnections(), caller);
    return !InKernel() || Packets().In("user") == before;
  };
  if (!os::WaitFor(warm, FramePatience())) {
    Must(absl::DeadlineExceededError("new connections still reach the daemon"), caller);
  }
}

void ConntrackTest::WarmFirewall(Caller caller) const {
  Warm(
      [&] {
        Conversation udp = Open(Udp(1), caller);
        Conversation tcp = Open(Tcp(1), caller);
        Talk(udp, caller);
        Talk(tcp, caller);
        Close(tcp, caller);
      },
      caller);
}

bool ConntrackTest::InKernel() const {
  return TierStatus("xdp").available() || TierStatus("tc-bpf").available();
}

void ConntrackTest::StopDaemon(int signal) {
  SpoilDaemon();
  Must(testbed().daemon().Stop(signal));
}

std::vector<v1::Connection> ConntrackTest::Connections() const {
  const v1::ListConnectionsResponse list = Must(api().ListConnections());
  return {list.connections().begin(), list.connections().end()};
}

v1::Connection ConntrackTest::Listed(const Conversation& it, Caller caller) const {
  std::vector<v1::Connection> found = Connections();
  std::erase_if(found, [&](const v1::Connection& connection) {
    return connection.protocol() != it.protocol || Ends::Inside(connection) != it.inside;
  });
  if (found.size() != 1) {
    Must(absl::NotFoundError(absl::StrCat(testing::PrintToString(it.inside), " is listed ",
                                          found.size(), " times")),
         caller);
  }
  return found[0];
}

void ConntrackPlacementTest::SetUp() {
  SwitchTest::SetUp();
  if (!IsSkipped()) Start(GetParam(), DaemonFlags());
}

}  // namespace flowtier
