// The fixture of the connection tracker's tests. Host 1 has the clients, and host 2 the servers.
//
//   Conversation it = Open(Tcp(1000));
//   Carry(it.FromClient(kAck, 100));
//   ExpectDropped(it.Skewed(1 << 20, 0).FromClient(kRst), kAsInvalid);

#ifndef FLOWTIER_TESTS_SYSTEM_CONNTRACK_FIXTURE_H_
#define FLOWTIER_TESTS_SYSTEM_CONNTRACK_FIXTURE_H_

#include <csignal>
#include <map>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/time/time.h"
#include "tests/system/conntrack/conversation.h"
#include "tests/system/harness/fixture.h"

namespace flowtier {

inline const std::vector<Placement> kKernelPlacements = {kXdp, kTcBpf};
inline const std::vector<Placement> kTrackerPlacements = {kXdp, kTcBpf, kUserAtTc};

// A stateful firewall in zone 3. Every host but 2 may open connections, which get the mark 7 and
// come out from 192.0.2.1 or 2001:db8::1 with a port in `ports`, such as "4000-4009".
std::string FirewallRules(const std::string& ports = "4000-59999");

// The reasons under which that firewall's drops are counted.
inline constexpr char kAsInvalid[] = "rule";
inline constexpr char kAsUnsolicited[] = "no_match";

// How long to wait for a frame that is on its way.
absl::Duration FramePatience();

class ConntrackTest : public SwitchTest {
 protected:
  // These need no daemon, and end the test unless the next frame to come out is the right one.
  void Carry(const Crossing& crossing, Caller caller = Caller()) const;
  // Sends the first packet, and learns from it how the connection is translated.
  Conversation Begin(Conversation it, Caller caller = Caller()) const;
  // The same with the whole handshake, or one question and its answer.
  Conversation Open(Conversation it, Caller caller = Caller()) const;
  // Some data each way.
  void Talk(Conversation& it, Caller caller = Caller()) const;
  void Close(Conversation& it, Caller caller = Caller()) const;

  void Send(const Crossing& crossing) const { host(crossing.in.port).Send(crossing.in.frame); }
  void ExpectDropped(const Crossing& crossing, const std::string& reason,
                     Caller caller = Caller()) const;

  // Repeats `traffic` until none of it reaches `user`, and flushes the connections after each time.
  void Warm(absl::FunctionRef<void()> traffic, Caller caller = Caller()) const;
  // The same with a TCP and a UDP connection from host 1.
  void WarmFirewall(Caller caller = Caller()) const;
  // Whether a BPF tier is available.
  bool InKernel() const;

  // The test's daemon is not passed on after this.
  void StopDaemon(int signal = SIGKILL);

  void SetZone(const std::string& text) const { Write(Batch({Upsert(ResourceOf(text))})); }

  std::vector<v1::Connection> Connections() const;
  // Ends the test unless exactly one connection has these ends on the client's side.
  v1::Connection Listed(const Conversation& it, Caller caller = Caller()) const;
};

class ConntrackPlacementTest : public ConntrackTest, public testing::WithParamInterface<Placement> {
 protected:
  void SetUp() override;
  virtual std::vector<std::string> DaemonFlags() const { return {}; }

  const std::string& tier() const { return GetParam().tiers.at(0); }
};

}  // namespace flowtier

#endif  // FLOWTIER_TESTS_SYSTEM_CONNTRACK_FIXTURE_H_
