// Traffic: how many packets each of many flows sends, one placement round at a time. Seeded.

#ifndef FLOWTIER_CONTROLLER_PLACEMENT_SIMULATION_TRAFFIC_H_
#define FLOWTIER_CONTROLLER_PLACEMENT_SIMULATION_TRAFFIC_H_

#include <array>
#include <cstdint>
#include <deque>
#include <random>
#include <vector>

namespace flowtier::simulation {

// In all of them, ten million packets a second are spread over the senders by Zipf's law, and
// arrive at random.
enum class Pattern : uint8_t {
  kSteady,
  kBursty,    // A sender is on for a second and off for three, on average.
  kShifting,  // Every 20 seconds, all senders draw new ranks.
  kChurning,  // A flow lasts 30 seconds on average, amid a flood of one-packet flows.
};
inline constexpr std::array kPatterns = {Pattern::kSteady, Pattern::kBursty, Pattern::kShifting,
                                         Pattern::kChurning};
const char* PatternName(Pattern pattern);

class Traffic {
 public:
  Traffic(Pattern pattern, uint32_t senders, uint64_t seed);

  // By flow. A flow's number is reused once every switch has forgotten it.
  const std::vector<uint32_t>& NextRound();

 private:
  struct Sender {
    uint32_t flow;
    float mean;  // Packets in a round.
    bool on = true;
  };
  struct Ended {
    uint32_t flow;
    int round;
  };

  bool Chance(double probability) { return std::bernoulli_distribution(probability)(random_); }
  uint32_t NewFlow();
  void Change(Sender& sender);

  const Pattern pattern_;
  std::mt19937_64 random_;
  std::vector<Sender> senders_;
  std::deque<Ended> ended_;
  std::vector<uint32_t> packets_;
  int round_ = 0;
};

}  // namespace flowtier::simulation

#endif  // FLOWTIER_CONTROLLER_PLACEMENT_SIMULATION_TRAFFIC_H_
