#include "tools/hops/journeys.h"

#include <algorithm>

namespace flowtier::hops {
namespace {

constexpr size_t kMostSamples = 100'000;

uint64_t Percentile(const std::vector<uint64_t>& sorted, size_t percent) {
  return sorted[(sorted.size() * percent + 99) / 100 - 1];
}

}  // namespace

void OpenJourneys::Add(const Events& events) {
  for (const ft_hop_event& event : events) {
    Events& journey = open_[event.journey];
    journey.insert(
        std::ranges::upper_bound(journey, event.nanoseconds, {}, &ft_hop_event::nanoseconds),
        event);
  }
}

std::vector<Events> OpenJourneys::TakeQuiet(uint64_t nanoseconds) {
  std::vector<Events> quiet;
  for (auto next = open_.begin(); next != open_.end();) {
    const auto at = next++;
    if (at->second.back().nanoseconds <= nanoseconds)
      quiet.push_back(std::move(open_.extract(at).mapped()));
  }
  return quiet;
}

void HopTimes::Add(const Journey& journey) {
  for (size_t i = 1; i < journey.size(); ++i) {
    const Stop &from = journey[i - 1], &to = journey[i];
    const auto [found, fresh] =
        index_.try_emplace({from.Place(), to.Place(), from.tier}, hops_.size());
    if (fresh) hops_.push_back({{from.Place(), to.Place(), from.tier}});
    auto& [hop, times] = hops_[found->second];
    const uint64_t slot = times.size() < kMostSamples ? times.size() : random_() % (hop.count + 1);
    ++hop.count;
    if (slot >= kMostSamples) continue;
    (slot < times.size() ? times[slot] : times.emplace_back()) = to.nanoseconds - from.nanoseconds;
  }
}

std::vector<Hop> HopTimes::Hops() {
  std::vector<Hop> hops;
  for (auto& [hop, times] : hops_) {
    std::ranges::sort(times);
    hop.median = Percentile(times, 50);
    hop.p99 = Percentile(times, 99);
    hops.push_back(hop);
  }
  return hops;
}

}  // namespace flowtier::hops
