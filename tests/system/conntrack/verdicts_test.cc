// The same packets through flowtier and through Linux's own tracker get the same verdicts, but for
// the differences that docs/connections.md lists. script.h has the notation.
//
// FLOWTIER_TEST_SEEDS=N runs N random scripts, and FLOWTIER_TEST_FIRST_SEED=N starts with that one.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/substitute.h"
#include "absl/time/clock.h"
#include "tests/system/conntrack/fixture.h"
#include "tests/system/conntrack/linux_tracker.h"
#include "tests/system/conntrack/random_script.h"
#include "tests/system/conntrack/script.h"

namespace flowtier {
namespace {

using Verdicts = std::vector<std::string>;

// As Linux does, it commits every connection. The numbers are indices of kVerdicts.
constexpr char kVerdictRules[] = R"(
$0 actions=ct(table=1,zone=1)
table=1,$0,ct_state=+new-est-rel-rpl-inv actions=ct(commit,zone=1),set_field:1->ip_dscp,goto_table:2
table=1,$0,ct_state=-new+est-rel-rpl-inv actions=set_field:2->ip_dscp,goto_table:2
table=1,$0,ct_state=-new+est-rel+rpl-inv actions=set_field:3->ip_dscp,goto_table:2
table=1,$0,ct_state=-new-est+rel-rpl-inv actions=set_field:4->ip_dscp,goto_table:2
table=1,$0,ct_state=-new-est+rel+rpl-inv actions=set_field:5->ip_dscp,goto_table:2
table=1,$0,ct_state=-new-est-rel-rpl+inv actions=set_field:6->ip_dscp,goto_table:2
table=1,$0,priority=0 actions=goto_table:2
table=2,$0,in_port=1 actions=output:2
table=2,$0,in_port=2 actions=output:1
)";

constexpr char kHandshake[] = R"(
    > S  seq=0        new
    < SA seq=0 ack=1  est+rpl
    > A  seq=1 ack=1  est
)";

// After it, both ends are at 101 and have acknowledged that.
const std::string kExchanged = absl::StrCat(kHandshake, R"(
    > PA seq=1   ack=1   len=100  est
    < PA seq=1   ack=101 len=100  est+rpl
    > A  seq=101 ack=101          est
)");

const std::string kClosed = kExchanged + R"(
    > FA seq=101 ack=101  est
    < FA seq=101 ack=102  est+rpl
    > A  seq=102 ack=102  est
)";

Verdicts Play(const std::vector<Step>& steps, const Host& client, const Host& server) {
  client.Drain();
  server.Drain();
  Verdicts verdicts;
  for (const Step& step : steps) {
    absl::SleepFor(step.delay);
    (step.from_client ? client : server).Send(step.frame);
    const absl::StatusOr<Frame> frame =
        (step.from_client ? server : client).socket().Receive(FramePatience());
    verdicts.push_back(frame.ok() ? VerdictIn(*frame) : "lost");
  }
  return verdicts;
}

// Fails with the script as far as its first wrong verdict.
bool ExpectVerdicts(const std::string& who, const std::vector<Step>& steps, const Verdicts& got,
                    const Verdicts& wanted, const Caller& caller) {
  std::string story;
  for (size_t i = 0; i < steps.size(); ++i) {
    absl::StrAppendFormat(&story, "  %-64s # %s\n", steps[i].line, got[i]);
    if (got[i] == wanted[i]) continue;
    ADD_FAILURE_AT(caller.file, caller.line)
        << who << " says " << got[i] << " and not " << wanted[i] << " of the last packet:\n"
        << story;
    return false;
  }
  return true;
}

class VerdictsTest : public ConntrackPlacementTest {
 public:
  static void TearDownTestSuite() { linux_host.reset(); }

 protected:
  void SetUp() override {
    ConntrackPlacementTest::SetUp();
    if (IsSkipped()) return;
    AddHosts(2);
    SetRules(absl::Substitute(kVerdictRules, "ip") + absl::Substitute(kVerdictRules, "ipv6"));
    if (!linux_host) linux_host.emplace();
  }

  void Check(const std::string& script, Caller caller = Caller()) {
    for (const bool ipv6 : {false, true}) CheckOver(ipv6, script, caller);
  }

  // Where the script gives no verdict, Linux's is the right one.
  void CheckOver(bool ipv6, const std::string& script, Caller caller = Caller()) {
    SCOPED_TRACE(ipv6 ? "IPv6" : "IPv4");
    std::vector<Step> steps = Instantiate(script, ipv6);
    const Verdicts of_linux = Play(steps, linux_host->client(), linux_host->server());
    Verdicts wanted = of_linux;
    Verdicts wanted_of_linux = of_linux;
    for (size_t i = 0; i < steps.size(); ++i) {
      ++linux_verdicts_[of_linux[i]];
      if (steps[i].verdict.empty()) continue;
      wanted[i] = steps[i].verdict;
      wanted_of_linux[i] = steps[i].linux_verdict;
    }
    ExpectVerdicts("Linux", steps, of_linux, wanted_of_linux, caller);

    // The first run may fill the caches. A later one must stay in the kernel.
    const uint64_t errors = std::ranges::count_if(steps, &Step::is_icmp_error);
    for (int run = 1;; ++run, steps = Instantiate(script, ipv6)) {
      const uint64_t before = Packets().In("user");
      const Verdicts got = Play(steps, host(1), host(2));
      if (!ExpectVerdicts(absl::StrCat("flowtier, in run ", run, ","), steps, got, wanted,
                          caller) ||
          !InKernel()) {
        return;
      }
      AwaitPlacement();
      if (Packets().In("user") - before <= errors) return;
      if (run == 5) Must(absl::InternalError("the kernel does not carry:\n" + script), caller);
    }
  }

  void CheckRandom(bool inject) {
    const int first = FromEnvironment("FLOWTIER_TEST_FIRST_SEED", 1);
    const int count = FromEnvironment("FLOWTIER_TEST_SEEDS", Scaled(200, 20));
    for (int seed = first; seed < first + count; ++seed) {
      SCOPED_TRACE(absl::StrCat("FLOWTIER_TEST_FIRST_SEED=", seed));
      CheckOver(seed % 2 == 0, RandomScript(seed, inject));
      if (testing::UnitTest::GetInstance()->current_test_info()->result()->total_part_count() > 5) {
        return;
      }
    }
    EXPECT_GE(linux_verdicts_["new"], count);
    EXPECT_GT(linux_verdicts_["est"], 10 * count);
    EXPECT_GT(linux_verdicts_["est+rpl"], 10 * count);
    EXPECT_GE(linux_verdicts_["inv"], inject ? count : 0);
    EXPECT_EQ(linux_verdicts_["lost"] + linux_verdicts_["none"], 0);
  }

 private:
  static inline std::optional<LinuxTracker> linux_host;
  std::map<std::string, int> linux_verdicts_;
};

TEST_P(VerdictsTest, Handshakes) {
  // Each segment is retransmitted.
  Check(R"(
    > S  seq=0        new
    > S  seq=0        new
    < SA seq=0 ack=1  est+rpl
    > S  seq=0        est
    < SA seq=0 ack=1  est+rpl
    > A  seq=1 ack=1  est
    < SA seq=0 ack=1  est+rpl
    > A  seq=1 ack=1  est
  )");
  // The client starts again with another number.
  Check(R"(
    > S  seq=0                 new
    > S  seq=900000            new
    < SA seq=0 ack=900001      est+rpl
    > A  seq=900001 ack=1      est
  )");
  // With ECN, and with data in the SYN.
  Check(R"(
    > SEC seq=0 len=50          new
    < SAE seq=0 ack=51          est+rpl
    > A   seq=51 ack=1          est
    < A   seq=1 ack=52          inv
  )");
  // Out of turn.
  Check(R"(
    > S  seq=0            new
    > A  seq=1 ack=1      inv
    > SA seq=0 ack=1      inv
    > FA seq=1 ack=1      inv
    < FA seq=0 ack=1      inv
    < SA seq=0 ack=1      est+rpl
    < S  seq=0            inv
    > A  seq=1 ack=2      inv
    > A  seq=1 ack=1      est
    > SA seq=0 ack=1      inv
    < S  seq=0            inv
  )");
  // Refused, which leaves nothing behind.
  Check(R"(
    > S  seq=0        new
    < RA ack=1        est+rpl
    < SA seq=0 ack=1  inv
    > S  seq=0        new
  )");
  // The server still has an older connection, which the client resets.
  Check(R"(
    > S  seq=0                  new
    < A  seq=7000 ack=-500000   est+rpl
    > R  seq=-500000            est
    > S  seq=0                  new
    < SA seq=0 ack=1            est+rpl
    > A  seq=1 ack=1            est
  )");
}

TEST_P(VerdictsTest, SimultaneousOpen) {
  Check(R"(
    > S  seq=0                new
    < S  seq=0                est+rpl
    > A  seq=1 ack=1          inv
    > SA seq=0 ack=1          est
    < SA seq=0 ack=1          est+rpl
    > A  seq=1 ack=1 len=10   est
    < A  seq=1 ack=11 len=10  est+rpl
    < A  seq=90000 ack=11     inv
  )");
}

TEST_P(VerdictsTest, Closes) {
  // The client closes its half, and the server goes on within the window.
  Check(kExchanged + R"(
    > FA seq=101 ack=101            est
    < A  seq=101 ack=102 len=500    est+rpl
    > A  seq=102 ack=601            est
    < A  seq=90000 ack=102 len=500  inv
    < FA seq=601 ack=102            est+rpl
    < FA seq=601 ack=102            est+rpl
    > A  seq=102 ack=602            est
    < FA seq=601 ack=102            est+rpl
    > A  seq=102 ack=602            est
  )");
  // Both close at once.
  Check(kExchanged + R"(
    < FA seq=101 ack=101  est+rpl
    > FA seq=101 ack=101  est
    < A  seq=102 ack=102  est+rpl
    > A  seq=102 ack=102  est
    > S  seq=500000       new
  )");
  // FINs outside the window close nothing: the server's SYN would reopen a closed connection.
  Check(kExchanged + R"(
    > FA seq=90000 ack=101  inv
    < FA seq=90000 ack=101  inv
    > A  seq=101 ack=101    est
    < S  seq=500000         inv
  )");
}

TEST_P(VerdictsTest, PortReuse) {
  Check(kClosed + R"(
    > S  seq=500000             new
    < SA seq=700000 ack=500001  est+rpl
    > A  seq=500001 ack=700001  est
    < A  seq=700001 ack=900000  inv
  )");
  // The two change roles.
  Check(kClosed + R"(
    < S  seq=700000             new
    > SA seq=500000 ack=700001  est+rpl
    < A  seq=700001 ack=500001  est
  )");
  // The tracker missed the last ACK, and catches up when the server accepts the SYN.
  Check(kExchanged + R"(
    > FA seq=101 ack=101        est
    < FA seq=101 ack=102        est+rpl
    > S  seq=500000             est
    < SA seq=700000 ack=500001  est+rpl
    > A  seq=500001 ack=700001  est
    < A  seq=700001 ack=500001 len=10  est+rpl
  )");
}

// The packets after a RST show whether it has closed the connection. If it has, the client's SYN is
// `new`. If not, a RST behind the window is `inv`.
TEST_P(VerdictsTest, Resets) {
  for (const char* exact : {"> R seq=101 est", "> RA seq=101 ack=101 est", "> RA seq=101 est"}) {
    Check(absl::StrCat(kExchanged, exact, "\n> S seq=500000 new"));
  }
  Check(kExchanged + R"(
    < R seq=101          est+rpl
    > A seq=101 ack=101  est
    < R seq=50           est+rpl
    < S seq=500000       inv
  )");
  // In the window, behind it, and ahead of it.
  for (const char* inexact : {"< R seq=500 est+rpl", "> R seq=500 est", "< R seq=100 inv",
                              "> R seq=-90000 inv", "< R seq=90000 inv", "> R seq=90000 inv"}) {
    Check(absl::StrCat(kExchanged, inexact, R"(
      > A seq=101 ack=101 len=10  est
      < A seq=101 ack=111         est+rpl
      < R seq=50                  inv
    )"));
  }
  // Right after data that has not been acknowledged yet.
  Check(kExchanged + R"(
    > PA seq=101 ack=101 len=20  est
    > RA seq=121 ack=101         est
    > S  seq=500000              new
  )");
  // In answer to the SYN-ACK.
  Check(R"(
    > S  seq=0        new
    < SA seq=0 ack=1  est+rpl
    > R  seq=-5       inv
    > R  seq=1        est
    > S  seq=500000   new
  )");
}

TEST_P(VerdictsTest, DataAheadOfAndBehindTheWindow) {
  // The window ends at 1101. Data up to one more window beyond that is let through.
  Check(kExchanged + R"(
    > A seq=2101 ack=101 len=1        inv
    < A seq=2101 ack=101 len=1        inv
    > A seq=90000 ack=101 len=100     inv
    > A seq=1073741824 ack=101 len=1  inv
    > A seq=2099 ack=101 len=1        est
    < A seq=1101 ack=101 len=1        est+rpl
  )");
  // Old data passes, since the receiver must see it to acknowledge it again.
  Check(kExchanged + R"(
    > A seq=1 ack=101 len=100       est
    > A seq=-90000 ack=101 len=100  est
    < A seq=-90000 ack=101 len=100  est+rpl
    > A seq=101 ack=101 len=100     est
  )");
  // The window moves with the ACKs.
  Check(kExchanged + R"(
    > A seq=101 ack=101 len=1000  est
    > A seq=3000 ack=101 len=1    inv
    < A seq=101 ack=1101          est+rpl
    > A seq=3000 ack=101 len=1    est
  )");
}

TEST_P(VerdictsTest, AcksAheadAndFarBehind) {
  Check(kExchanged + R"(
    > A seq=101 ack=102      inv
    < A seq=101 ack=102      inv
    > A seq=101 ack=900000   inv
    > A seq=101 ack=1        est
    > A seq=101 ack=-900000  est
    < A seq=101 ack=-900000  est+rpl
  )");
  // A stale segment passes, but its data and its window do not count.
  Check(kExchanged + R"(
    > A seq=101 ack=-900000 len=100 win=65535  est
    < A seq=101 ack=201                        inv
    < A seq=30000 ack=101                      inv
  )");
}

TEST_P(VerdictsTest, WindowsAreScaledOnlyIfBothEndsOfferIt) {
  const auto script = [](const char* client, const char* server, bool scaled) {
    return absl::Substitute(R"(
      > S  seq=0 $0                 new
      < SA seq=0 ack=1 $1           est+rpl
      > A  seq=1 ack=1              est
      > A  seq=100000 ack=1 len=1   inv
      < A  seq=1 ack=1              est+rpl
      > A  seq=300000 ack=1 len=1   inv
      < A  seq=40000 ack=1 len=1    inv
      > A  seq=100000 ack=1 len=1   $2
      < A  seq=15000 ack=1 len=1    $3
    )",
                            client, server, scaled ? "est" : "inv", scaled ? "est+rpl" : "inv");
  };
  Check(script("wscale=4", "wscale=7", true));
  Check(script("wscale=4 sack-ok", "wscale=7 sack-ok", true));
  Check(script("wscale=4", "", false));
  Check(script("", "wscale=7", false));
  // A scale above 14 counts as 14.
  Check(R"(
    > S  seq=0 wscale=200         new
    < SA seq=0 ack=1 wscale=0     est+rpl
    > A  seq=1 ack=1 win=10       est
    < A  seq=400000 ack=1 len=1   inv
    < A  seq=160000 ack=1 len=1   est+rpl
  )");
}

TEST_P(VerdictsTest, KeepalivesAndWindowProbes) {
  Check(kExchanged + R"(
    > A seq=100 ack=101            est
    < A seq=101 ack=101            est+rpl
    < A seq=100 ack=101 len=1      est+rpl
    > A seq=101 ack=101 len=1000   est
    < A seq=101 ack=1101 win=0     est+rpl
    > A seq=1101 ack=101 len=1     est
    < A seq=101 ack=1101 win=0     est+rpl
    < A seq=101 ack=1102           est+rpl
    > A seq=1102 ack=101 len=900   est
  )");
}

// The scale is not known, so no window is enforced.
TEST_P(VerdictsTest, PickupInMidStream) {
  Check(R"(
    > A  seq=100 ack=100 len=10        new
    > A  seq=110 ack=100 len=10        new
    < A  seq=100 ack=120               est+rpl
    > A  seq=900000 ack=100 len=10     est
    < A  seq=900000 ack=900010 len=10  est+rpl
    > FA seq=900010 ack=900010         est
    < FA seq=900010 ack=900011         est+rpl
    > A  seq=900011 ack=900011         est
    > S  seq=5000000                   new
  )");
}

TEST_P(VerdictsTest, LoneSegmentsBeginNothing) {
  for (const char* flags : {"FA", "R", "RA", "SA"}) {
    // The server's ACK would be a reply if there were a connection.
    Check(absl::StrCat("> ", flags, " seq=1 ack=1 inv\n< A seq=1 ack=1 new"));
  }
}

TEST_P(VerdictsTest, EveryCombinationOfFlags) {
  for (int bits = 0; bits < 64; ++bits) {
    std::string flags;
    for (int bit = 0; bit < 6; ++bit) flags.append(bits >> bit & 1, "FSRPAU"[bit]);
    const std::string segment = absl::StrCat(flags.empty() ? "-" : flags, " seq=101 ack=101");
    CheckOver(bits % 3 == 0, "> " + segment);
    CheckOver(bits % 3 == 1, absl::StrCat(kExchanged, "< ", segment));
  }
  Check(kExchanged + R"(
    > -    seq=101          inv
    > F    seq=101          inv
    > SF   seq=101          inv
    > SR   seq=101          inv
    > FRA  seq=101 ack=101  inv
    > FPU  seq=101          inv
    > AUEC seq=101 ack=101  est
  )");
}

TEST_P(VerdictsTest, UdpAndOtherProtocols) {
  for (const char* protocol : {"udp", "other"}) {
    Check(absl::Substitute(R"(
      > $0 len=20  new
      > $0 len=20  new
      < $0 len=20  est+rpl
      > $0 len=20  est
      < $0 len=20  est+rpl
    )",
                           protocol));
  }
  Check(R"(
    > udp                   new
    < udp port=40001        new
    > udp port=40001        est+rpl
    < SA seq=0 ack=1        inv
    < other len=20          new
  )");
}

TEST_P(VerdictsTest, Echo) {
  Check(R"(
    < echo-reply id=5  inv
    > echo id=5        new
    > echo id=5        new
    < echo-reply id=6  inv
    > echo-reply id=5  inv
    < echo-reply id=5  est+rpl
    > echo id=5        est
    < echo id=5        new
    > echo id=6        new
  )");
  // Identifiers that equal a type, or no port could have.
  for (const int id : {0, 8, 128}) {
    Check(absl::Substitute("> echo id=$0 new\n< echo-reply id=$0 est+rpl\n> echo id=$0 est", id));
  }
}

TEST_P(VerdictsTest, IcmpErrors) {
  // An error is not the reply that makes a connection established.
  Check(R"(
    > udp len=20             new
    < unreachable about=1    rel+rpl
    < expired about=1        rel+rpl
    > udp len=20             new
    < udp len=20             est+rpl
    > unreachable about=5    rel
    > udp port=7 unsent
    < unreachable about=7    inv
    < unreachable len=4 about=2  inv
  )");
  Check(kExchanged + R"(
    < too-big about=4    rel+rpl
    > too-big about=5    rel
    > A seq=101 ack=101  est
  )");
  Check(R"(
    > echo id=5        new
    < expired about=1  rel+rpl
    > echo id=6 unsent
    < expired about=3  inv
  )");
  // It does not go to the sender of the packet that it quotes.
  Check(R"(
    > udp len=20           new
    > unreachable about=1  inv
  )");
}

TEST_P(VerdictsTest, RandomConnectionsOverABadNetwork) { CheckRandom(false); }

TEST_P(VerdictsTest, RandomConnectionsWithInjectedSegments) { CheckRandom(true); }

TEST_P(VerdictsTest, RepeatedDataBeyondTheWindowCountsOnlyAsFarAsItsLastCopy) {
  Check(kExchanged + R"(
    > A seq=1200 ack=101 len=100  est
    > A seq=1200 ack=101 len=1    est
    < A seq=101 ack=1300          inv
  )");
}

// ---- The deliberate differences ----------------------------------------------------------------

TEST_P(VerdictsTest, UnlikeLinuxASynOnAnOpenConnectionIsInvalid) {
  Check(kExchanged + R"(
    > S seq=500000              inv linux=est
    > S seq=500000              inv linux=est
    > A seq=101 ack=101 len=10  est
    < A seq=101 ack=111         est+rpl
  )");
}

// The connections differ in the client's port, and share one wait.
TEST_P(VerdictsTest, UnlikeLinuxASynOnAnOpenConnectionPassesOnlyWhenRepeatedLater) {
  std::string script;
  for (const int port : {1, 2, 3, 4}) {
    absl::SubstituteAndAppend(&script, R"(
      > S  port=$0 seq=0        new
      < SA port=$0 seq=0 ack=1  est+rpl
      > A  port=$0 seq=1 ack=1  est
      > S  port=$0 seq=500000   inv linux=est
    )",
                              port);
  }
  // The server accepts the first and refuses the second. The third connection is still in use, and
  // the fourth gets another SYN than before.
  CheckOver(false, script + R"(
    > A  port=3 seq=1 ack=1                   est
    > S  port=1 seq=500000 after=1100         est
    < SA port=1 seq=700000 ack=500001         est+rpl
    > A  port=1 seq=500001 ack=700001 len=10  est
    < A  port=1 seq=700001 ack=500011         est+rpl
    < A  port=1 seq=800000 ack=500011         inv

    > S  port=2 seq=500000                    est
    < RA port=2 seq=1 ack=500001              est+rpl
    > S  port=2 seq=600000                    new linux=est

    > S  port=3 seq=500000                    inv linux=est
    > S  port=4 seq=600000                    inv linux=est
  )");
}

TEST_P(VerdictsTest, UnlikeLinuxAStaleAckDuringTheHandshakeIsInvalid) {
  Check(R"(
    > S  seq=0              new
    < SA seq=0 ack=1        est+rpl
    > A  seq=1 ack=-900000  inv linux=est
    > A  seq=1 ack=1        est
  )");
}

TEST_P(VerdictsTest, UnlikeLinuxASynAfterTheServersResetIsNew) {
  Check(kExchanged + R"(
    < R  seq=101                est+rpl
    > S  seq=500000             new linux=est
    < SA seq=700000 ack=500001  est+rpl
    > A  seq=500001 ack=700001  est
  )");
}

// Linux believes the forged SYN-ACK that the server does not scale its window.
TEST_P(VerdictsTest, UnlikeLinuxAnInvalidSynAckChangesNoWindow) {
  Check(R"(
    > S  seq=0 wscale=7          new
    < SA seq=0 ack=500           inv
    < SA seq=0 ack=1 wscale=7    est+rpl
    > A  seq=1 ack=1             est
    < A  seq=1 ack=1             est+rpl
    < A  seq=100000 ack=1 len=1  est+rpl linux=inv
  )");
}

// Linux takes the forger's word for how much the server has sent.
TEST_P(VerdictsTest, UnlikeLinuxAnInexactResetChangesNoWindow) {
  Check(kExchanged + R"(
    < R seq=600          est+rpl
    > A seq=101 ack=600  inv linux=est
  )");
}

// For Linux, a RST at the end of unacknowledged data is exact only right after that data. Once the
// connection is closed, neither tracker checks further RSTs.
TEST_P(VerdictsTest, UnlikeLinuxAResetAtTheEndOfTheDataAlwaysCloses) {
  Check(kExchanged + R"(
    < PA seq=101 ack=101 len=20  est+rpl
    > A  seq=101 ack=101         est
    < R  seq=121                 est+rpl
    < R  seq=50                  est+rpl linux=inv
  )");
}

// Linux takes the connection for closed, and lets a SYN replace it.
TEST_P(VerdictsTest, UnlikeLinuxARetransmittedFinIsNotTheOtherEnds) {
  Check(kExchanged + R"(
    > FA seq=101 ack=101  est
    > FA seq=101 ack=101  est
    < A  seq=101 ack=102  est+rpl
    > S  seq=500000       est linux=new
  )");
}

TEST_P(VerdictsTest, UnlikeLinuxChecksumsAreNotChecked) {
  Check("> S seq=0 len=10 corrupt  new linux=inv");
  Check("> udp len=10 corrupt      new linux=inv");
  Check("> echo len=10 corrupt     new linux=inv");
}

TEST_P(VerdictsTest, UnlikeLinuxSackBlocksAreNotChecked) {
  Check(R"(
    > S  seq=0 sack-ok           new
    < SA seq=0 ack=1 sack-ok     est+rpl
    > A  seq=1 ack=1 len=100     est
    < A  seq=1 ack=1 sack=101    est+rpl
    < A  seq=1 ack=1 sack=90000  est+rpl linux=inv
  )");
}

TEST_P(VerdictsTest, UnlikeLinuxPortZeroIsInvalid) {
  Check("> S seq=0 port=0  inv linux=new");
  Check("> udp port=0      inv linux=new");
  Check("< udp port=0      inv linux=new");
}

// Linux wants an INIT chunk first, and these packets have no chunks.
TEST_P(VerdictsTest, UnlikeLinuxSctpIsTrackedByItsPortsAlone) {
  Check(R"(
    > sctp             new     linux=inv
    < sctp             est+rpl linux=inv
    > sctp             est     linux=inv
    < sctp port=40001  new     linux=inv
  )");
}

// The last RST is behind what the server has acknowledged, but only flowtier has followed that far.
TEST_P(VerdictsTest, UnlikeLinuxAPickedUpConnectionRelearnsItsWindows) {
  Check(R"(
    > A seq=100 ack=100 len=10     new
    < A seq=100 ack=110            est+rpl
    > A seq=900000 ack=100 len=10  est
    < A seq=100 ack=900010         est+rpl
    > R seq=110                    inv linux=est
  )");
}

INSTANTIATE_PLACEMENTS(VerdictsTest, testing::ValuesIn(kTrackerPlacements));

}  // namespace
}  // namespace flowtier
