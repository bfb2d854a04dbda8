// RateMeter: a flow's packet rate, and how sure that is.
//
// It keeps two decayed averages. The recent one notices within a second that a flow has become
// busy. The steady one tells apart flows whose rates are close, and keeps a flow's standing through
// a lull.

#ifndef FLOWTIER_CONTROLLER_PLACEMENT_RATE_METER_H_
#define FLOWTIER_CONTROLLER_PLACEMENT_RATE_METER_H_

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <utility>

namespace flowtier {

// In packets a second.
struct Rate {
  float likely = 0;
  float least = 0;  // What chance cannot explain away. Zero for a flow of one packet.
  float most = 0;   // What it deserves the benefit of the doubt for.
};

class RateMeter {
 public:
  // The longest that a NIC's counters are taken to lag, with the rounds that it takes to read them.
  static constexpr float kLongestLag = 3;

  // Counts the packets of the last `seconds`.
  void Add(uint64_t packets, float seconds) {
    settling_ = 0;
    Count(packets, seconds);
  }

  // The same from counters that lag. Their silence means nothing until it has outlasted their
  // habit.
  void AddLate(uint64_t packets, float seconds) {
    settling_ -= std::min(settling_, seconds);
    silence_ += seconds;
    if (packets > 0) {
      Count(packets, std::exchange(unreported_, 0) + seconds);
      patience_ = std::min(1.5F * std::exchange(silence_, 0) + seconds, kLongestLag);
    } else if (silence_ <= patience_) {
      unreported_ += seconds;
    } else {
      Count(0, seconds);
    }
  }
  // For a flow that nothing counts.
  void Keep() { settling_ = 0; }
  // Before the first AddLate.
  void ExpectLag() {
    settling_ = patience_ = kLongestLag;
    silence_ = unreported_ = 0;
  }
  // Whether such counters may have yet to give a full report.
  bool Settling() const { return settling_ > 0; }

  Rate Read() const {
    // Real senders vary by more than chance. So a lead that has lasted counts less the flow's own
    // usual deviation, and one that has not must be large.
    const float lasting =
        steady_.seconds > 0 ? (steady_.packets - kSteadyDoubt * surprises_) / steady_.seconds : 0;
    // A second packet proves little, but enough to displace a flow that has none.
    const float in_use = steady_.packets > 1 ? steady_.Mean() * 1e-4F : 0;
    return {.likely = recent_.Mean(),
            .least = std::max({recent_.Least(kRecentDoubt) / kSuddenLead,
                               std::min(steady_.Least(kSteadyDoubt), lasting), in_use}),
            .most = std::max(recent_.Mean(), std::min(steady_.Mean(), kLull * recent_.Most()))};
  }

 private:
  static constexpr float kRecentSeconds = 1;
  static constexpr float kSteadySeconds = 5;
  // In standard deviations.
  static constexpr float kRecentDoubt = 4;
  static constexpr float kSteadyDoubt = 3;
  static constexpr float kSuddenLead = 1.25;
  // A flow keeps its standing while its rate is down by less than this.
  static constexpr float kLull = 2;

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
    float Most() const {
      const float root = std::sqrt(packets) + kSteadyDoubt / 2;
      return seconds > 0 ? root * root / seconds : 0;
    }
  };

  void Count(uint64_t packets, float seconds) {
    const float expected = steady_.seconds > 0 ? steady_.Mean() * seconds : packets;
    const float surprise = std::max(std::abs(packets - expected) - std::sqrt(expected), 0.0F);
    surprises_ = Decayed(surprises_, seconds, kSteadySeconds) + surprise;
    recent_.Add(packets, seconds, kRecentSeconds);
    steady_.Add(packets, seconds, kSteadySeconds);
  }

  Window recent_;
  Window steady_;
  float surprises_ = 0;  // By how many more packets than chance explains it has been wrong.

  // In seconds, for counters that lag.
  float settling_ = 0;
  float patience_ = 0;
  float silence_ = 0;
  float unreported_ = 0;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_PLACEMENT_RATE_METER_H_
