#include "tests/system/conntrack/random_script.h"

#include <algorithm>
#include <array>
#include <deque>
#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "tests/system/harness/dice.h"

namespace flowtier {
namespace {

constexpr int kClient = 0;
constexpr int kServer = 1;
constexpr int kTurns = 150;

// Sequence numbers count from the sender's SYN.
struct Segment {
  bool Has(char flag) const { return absl::StrContains(flags, flag); }
  int End() const { return seq + length + (Has('S') ? 1 : 0) + (Has('F') ? 1 : 0); }

  int from;
  std::string flags;
  int seq = 0;
  int ack = 0;
  int length = 0;
  int window = 0;
};

struct Endpoint {
  std::optional<int> scale;
  int usual_window = 0;
  int fin_seq = 0;  // Where its data ends.

  int acknowledged = 0;
  int next = 0;
  int limit = 0;     // The right edge of the peer's window.
  int received = 0;  // Zero until it has the peer's SYN.
};

class Simulation {
 public:
  Simulation(uint32_t seed, bool inject) : dice_(seed), inject_(inject) {
    for (Endpoint& end : ends_) {
      if (dice_.Percent(70)) end.scale = dice_.Pick({0, 1, 2, 7});
      end.usual_window = dice_.Pick({100, 1000, 4000, 65535});
      end.fin_seq = 1 + dice_.Pick({0, 100, 3000, 20000});
    }
  }

  std::string Run() && {
    Act(kClient);
    for (int turn = 0; turn < kTurns && !ended_; ++turn) {
      if (inject_ && dice_.Percent(8)) Inject(/*may_reset=*/turn > kTurns / 2);
      network_.empty() || dice_.Percent(30) ? Act(dice_.Between(kClient, kServer)) : Deliver();
    }
    return std::move(script_);
  }

 private:
  int ScaleOf(int who) const {
    return ends_[kClient].scale && ends_[kServer].scale ? *ends_[who].scale : 0;
  }

  void Emit(int from, const std::string& flags, int seq, int length = 0) {
    Endpoint& end = ends_[from];
    const bool shrunk = flags[0] != 'S' && dice_.Percent(15);
    const int window = shrunk ? dice_.Pick({0, 50}) : end.usual_window;
    network_.push_back({from, flags, seq, end.received, length, window});
    end.next = std::max(end.next, network_.back().End());
  }

  // What an endpoint does unprompted: it sends, or a timer runs out.
  void Act(int who) {
    const Endpoint& end = ends_[who];
    if (end.acknowledged == 0) {
      if (who == kClient) Emit(who, "S", 0);
      if (who == kServer && end.received > 0) Emit(who, "SA", 0);
      return;
    }
    const int seq = dice_.Percent(25) ? end.acknowledged : end.next;
    const int length = std::min({dice_.Pick({1, 100, 1200}), end.fin_seq - seq, end.limit - seq});
    if (dice_.Percent(1)) {
      Emit(who, dice_.Pick({"R", "RA"}), end.next);
    } else if (length > 0) {
      Emit(who, dice_.Pick({"A", "PA"}), seq, length);
    } else if (seq == end.fin_seq && dice_.Percent(40)) {
      Emit(who, "FA", seq);
    } else {
      Emit(who, "A", end.acknowledged - 1);  // A keepalive, or a probe of a closed window.
    }
  }

  void Receive(const Segment& segment) {
    const int who = 1 - segment.from;
    Endpoint& end = ends_[who];
    if (segment.Has('R')) return;  // As if it were lost, so that packets follow it.
    if (segment.Has('A') && segment.ack >= end.acknowledged) {
      end.acknowledged = segment.ack;
      end.limit = segment.ack + (segment.window << (segment.Has('S') ? 0 : ScaleOf(segment.from)));
    }
    if (segment.seq <= end.received) end.received = std::max(end.received, segment.End());
    if (end.acknowledged == 0) {
      Act(who);
    } else if (segment.End() > segment.seq) {
      Emit(who, "A", end.next);
    }
  }

  // Moves a segment past the tracker. It may be lost on either side.
  void Deliver() {
    const int last = std::min(static_cast<int>(network_.size()) - 1, 3);
    const auto chosen = network_.begin() + (dice_.Percent(20) ? dice_.Between(0, last) : 0);
    const Segment segment = *chosen;  // NOLINT(performance-*): the original is erased.
    if (!dice_.Percent(6)) network_.erase(chosen);
    // The trackers differ on a SYN for a connection that is open or closed.
    if (dice_.Percent(6) || (segment.flags == "S" && past_handshake_)) return;
    past_handshake_ |= segment.from == kClient && !segment.Has('S');
    established_ |= segment.from == kClient && segment.flags == "A";
    Record(segment);
    if (!dice_.Percent(6)) Receive(segment);
  }

  int NearOrFar(int number, int window) {
    const int distance = dice_.Pick({0, 0, 0, 1, 50, window, 2 * window, 66000, 200000, 1 << 30});
    return number + dice_.Pick({-1, 1}) * distance + (distance > 1 ? dice_.Between(-2, 2) : 0);
  }

  // No endpoint gets these. The trackers differ on forgeries during the handshake, and on SYNs.
  void Inject(bool may_reset) {
    if (!established_) return;
    const int from = dice_.Between(kClient, kServer);
    const Endpoint& end = ends_[from];
    const int window = ends_[1 - from].usual_window << ScaleOf(1 - from);
    Record({.from = from,
            .flags = may_reset && dice_.Percent(25)
                         ? dice_.Pick({"R", "RA"})
                         : dice_.Pick({"A", "A", "A", "A", "A", "PA", "FA", "SA", "F", "SFA"}),
            .seq = NearOrFar(dice_.Pick({end.next, end.acknowledged}), window),
            .ack = dice_.Percent(50) ? end.received : NearOrFar(end.received, window),
            .length = dice_.Pick({0, 0, 1, 500}),
            .window = dice_.Pick({0, end.usual_window, end.usual_window})});
  }

  void Record(const Segment& segment) {
    if (ended_) return;
    // After an inexact RST, the trackers may differ on a forgery.
    ended_ = inject_ && segment.Has('R');
    absl::StrAppend(&script_, segment.from == kClient ? "> " : "< ", segment.flags,
                    " seq=", segment.seq);
    if (segment.Has('A')) absl::StrAppend(&script_, " ack=", segment.ack);
    if (segment.length > 0) absl::StrAppend(&script_, " len=", segment.length);
    const std::optional<int> scale = ends_[segment.from].scale;
    if (segment.Has('S') && scale) absl::StrAppend(&script_, " wscale=", *scale);
    absl::StrAppend(&script_, " win=", segment.window, "\n");
  }

  Dice dice_;
  const bool inject_;
  std::array<Endpoint, 2> ends_;
  std::deque<Segment> network_;  // Before the tracker.
  bool past_handshake_ = false;  // The tracker has seen the client send something other than SYN.
  bool established_ = false;     // That was a plain ACK.
  bool ended_ = false;
  std::string script_;
};

}  // namespace

std::string RandomScript(uint32_t seed, bool inject) { return Simulation(seed, inject).Run(); }

}  // namespace flowtier
