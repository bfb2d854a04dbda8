#include "controller/placement/simulation/traffic.h"

#include <algorithm>
#include <numeric>

#include "absl/random/poisson_distribution.h"
#include "controller/placement/policy.h"

namespace flowtier::simulation {
namespace {

constexpr double kPacketsPerSecond = 1e7;
constexpr double kOnSeconds = 1;
constexpr double kOffSeconds = 3;
constexpr int kShiftRounds = 20 / kRoundSeconds;
constexpr double kLifeSeconds = 30;
constexpr double kFloodPerSender = 0.05;  // New flows a second.
constexpr int kForgottenRounds = 15 / kRoundSeconds;

}  // namespace

const char* PatternName(Pattern pattern) {
  constexpr std::array kNames = {"steady", "bursty", "shifting", "churning"};
  return kNames[static_cast<int>(pattern)];
}

Traffic::Traffic(Pattern pattern, uint32_t senders, uint64_t seed)
    : pattern_(pattern), random_(seed), packets_(senders) {
  std::vector<uint32_t> ranks(senders);
  std::iota(ranks.begin(), ranks.end(), 1);
  double sum = 0;
  for (const uint32_t rank : ranks) sum += 1.0 / rank;
  if (pattern == Pattern::kBursty) sum *= kOnSeconds / (kOnSeconds + kOffSeconds);
  std::ranges::shuffle(ranks, random_);
  for (uint32_t flow = 0; flow < senders; ++flow) {
    senders_.push_back(
        {flow, static_cast<float>(kPacketsPerSecond * kRoundSeconds / sum / ranks[flow])});
  }
}

uint32_t Traffic::NewFlow() {
  if (ended_.empty() || round_ - ended_.front().round < kForgottenRounds) {
    packets_.push_back(0);
    return packets_.size() - 1;
  }
  const uint32_t flow = ended_.front().flow;
  ended_.pop_front();
  return flow;
}

void Traffic::Change(Sender& sender) {
  if (pattern_ == Pattern::kBursty) {
    sender.on ^= Chance(kRoundSeconds / (sender.on ? kOnSeconds : kOffSeconds));
  } else if (pattern_ == Pattern::kChurning && Chance(kRoundSeconds / kLifeSeconds)) {
    ended_.push_back({sender.flow, round_});
    sender.flow = NewFlow();
  } else if (pattern_ == Pattern::kShifting && round_ % kShiftRounds == 0) {
    std::swap(sender.mean, senders_[random_() % (&sender - senders_.data() + 1)].mean);
  }
}

const std::vector<uint32_t>& Traffic::NextRound() {
  std::ranges::fill(packets_, 0);
  for (Sender& sender : senders_) Change(sender);
  for (const Sender& sender : senders_) {
    if (sender.on) packets_[sender.flow] = absl::poisson_distribution<int>(sender.mean)(random_);
  }
  const size_t flood =
      pattern_ == Pattern::kChurning ? senders_.size() * kFloodPerSender * kRoundSeconds : 0;
  for (size_t i = 0; i < flood; ++i) {
    const uint32_t flow = NewFlow();
    packets_[flow] = 1;
    ended_.push_back({flow, round_});
  }
  ++round_;
  return packets_;
}

}  // namespace flowtier::simulation
