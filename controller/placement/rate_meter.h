// RateMeter: a flow's packet rate, and how sure that is.
//
// It keeps two decayed averages. The recent one notices within a second that a flow has become
// busy. The steady one tells apart flows whose rates are close, and keeps a flow's standing through
// a pause.

#ifndef FLOWTIER_CONTROLLER_PLACEMENT_RATE_METER_H_
#define FLOWTIER_CONTROLLER_PLACEMENT_RATE_METER_H_

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace flowtier {

// In packets a second.
struct Rate {
  float likely = 0;
  float least = 0;  // What chance cannot explain away. Zero for a flow of one packet.
  float most = 0;   // What it deserves the benefit of the doubt for.
};

class RateMeter {
 public:
  // The longest that a NIC's counters are taken to lag, with a placement round to read them in.
  static constexpr float kLongestLag = 2.5;

  // Counts the packets of the last `seconds`.
  void Add(uint64_t packets, float seconds) {
    const float surprise = steady_.seconds > 0 ? std::abs(packets - steady_.Mean() * seconds) : 0;
    surprises_ = Decayed(surprises_, seconds, kSteadySeconds) + surprise;
    recent_.Add(packets, seconds, kRecentSeconds);
    steady_.Add(packets, seconds, kSteadySeconds);
  }

  // The same from counters that lag. Their silence means nothing until it has lasted, and their
  // first reports are of less time than has passed.
  void AddLate(uint64_t packets, float seconds) {
    if (blind_ > 0) {
      // The first packets are those from before the move.
      if (blind_ < kLongestLag && packets > Read().most * seconds) Add(packets, seconds);
      blind_ -= seconds;
    } else if (packets > 0) {
      Add(packets, unreported_ + seconds);
      unreported_ = 0;
    } else if (unreported_ < kLongestLag) {
      unreported_ += seconds;
    } else {
      Add(0, seconds);
    }
  }
  // Before the first AddLate.
  void ExpectLag() {
    blind_ = kLongestLag;
    unreported_ = 0;
  }

  // Whether all that it knows of the flow is still to come from such counters.
  bool Awaiting() const { return blind_ > 0 && steady_.seconds == 0; }

  Rate Read() const {
    // Real senders vary by more than chance. So a lead that has lasted counts less the flow's own
    // usual deviation, and one that has not must be large.
    const float lasting =
        steady_.seconds > 0 ? (steady_.packets - surprises_) / steady_.seconds : 0;
    // A second packet proves little, but enough to displace a flow that has none.
    const float in_use = steady_.packets > 1 ? steady_.Mean() * 1e-4F : 0;
    return {.likely = recent_.Mean(),
            .least = std::max({recent_.Least(kRecentDoubt) / kSuddenLead,
                               std::min(steady_.Least(kSteadyDoubt), lasting), in_use}),
            .most = std::max(recent_.Mean(), steady_.Mean())};
  }

 private:
  static constexpr float kRecentSeconds = 1;
  static constexpr float kSteadySeconds = 5;
  // In standard deviations.
  static constexpr float kRecentDoubt = 4;
  static constexpr float kSteadyDoubt = 3;
  static constexpr float kSuddenLead = 1.25;

  // An idle flow's sums must not dwindle into denormal numbers, which are slow.
  static float Decayed(float sum, float seconds, float memory) {
    return sum < 1e-6F ? 0 : sum * memory / (memory + seconds);
  }

  // Time decays with the packets, so a young flow's mean is not dragged towards zero.
  struct Window {
    float packets = 0;
    float seconds = 0;

    void Add(uint64_t more_packets, float more_seconds, float memory) {
      packets = Decayed(packets, more_seconds, memory) + more_packets;
      seconds = Decayed(seconds, more_seconds, memory) + more_seconds;
    }
    float Mean() const { return seconds > 0 ? packets / seconds : 0; }
    // The square root of a count of random arrivals deviates by a half.
    float Least(float doubt) const {
      const float root = std::sqrt(packets) - doubt / 2;
      return root > 0 ? root * root / seconds : 0;
    }
  };

  Window recent_;
  Window steady_;
  float surprises_ = 0;  // By how many packets the steady average has been wrong.
  float blind_ = 0;
  float unreported_ = 0;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_PLACEMENT_RATE_METER_H_
