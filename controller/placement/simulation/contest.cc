#include "controller/placement/simulation/contest.h"

#include <algorithm>
#include <chrono>
#include <functional>
#include <numeric>

namespace flowtier::simulation {
namespace {

using enum TierKind;

// Feeds the policy as the daemon does.
class Flowtier final : public Model::Strategy {
 public:
  explicit Flowtier(Results& results) : results_(results) {}

  void OnNewFlow(Model& model, uint32_t flow) override {
    meters_.resize(model.Flows().size());
    meters_[flow] = {};
    for (const TierKind tier : {kHw, kXdp}) {
      if (AdmitsAtOnce(model.RoomIn(tier))) model.Send(flow, tier);
    }
  }

  void OnRound(Model& model) override {
    const auto start = std::chrono::steady_clock::now();
    observations_.clear();
    numbers_.clear();
    for (uint32_t i = 0; i < model.Flows().size(); ++i) {
      if (model.Flows()[i].exists) Observe(i, model.Flows()[i]);
    }
    Places places;
    for (const TierKind place : {kHw, kXdp}) places[place] = {model.RoomIn(place)};
    const Plan plan = PlanMoves(places, observations_);
    const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
    results_.round_seconds = std::max(results_.round_seconds, took.count());
    results_.most_flows = std::max(results_.most_flows, observations_.size());
    for (const Move move : plan.moves) model.Send(numbers_[move.flow], move.to);
  }

 private:
  void Observe(uint32_t number, const Model::Flow& flow) {
    RateMeter& meter = meters_[number];
    if (flow.entered) meter.ExpectLag();
    flow.tier == kHw ? meter.AddLate(flow.seen, kRoundSeconds)
                     : meter.Add(flow.seen, kRoundSeconds);
    Observation& observation =
        observations_.emplace_back(Observation{.rate = meter.Read(),
                                               .tier = flow.queued ? kHw : flow.tier,
                                               .moving = flow.queued || meter.Settling()});
    observation.open.Add(kHw);
    observation.open.Add(kXdp);
    numbers_.push_back(number);
  }

  Results& results_;
  std::vector<RateMeter> meters_;
  std::vector<Observation> observations_;
  std::vector<uint32_t> numbers_;
};

class FirstCome : public Model::Strategy {
 public:
  void OnNewFlow(Model& model, uint32_t flow) override { Offer(model, flow); }

  void OnRound(Model& model) override {
    for (uint32_t i = 0; i < model.Flows().size(); ++i) {
      if (model.Flows()[i].seen > 0) Offer(model, i);
    }
  }

 private:
  static void Offer(Model& model, uint32_t number) {
    const Model::Flow& flow = model.Flows()[number];
    if (flow.tier != kHw && !flow.queued && model.RoomIn(kHw).Free() > 0) model.Send(number, kHw);
    if (flow.tier == kUser && model.RoomIn(kXdp).Free() > 0) model.Send(number, kXdp);
  }
};

class PeriodicSwap final : public FirstCome {
 public:
  void OnRound(Model& model) override {
    packets_.resize(model.Flows().size());
    for (uint32_t i = 0; i < packets_.size(); ++i) packets_[i] += model.Flows()[i].seen;
    if (model.Rounds() % static_cast<int>(kSeconds / kRoundSeconds) == 0) {
      for (const TierKind tier : {kHw, kXdp}) Swap(model, tier);
      packets_.clear();
    }
    FirstCome::OnRound(model);
  }

 private:
  static constexpr float kSeconds = 3;

  // It is spared from asking the NIC for more than it can do in a period.
  void Swap(Model& model, TierKind tier) const {
    std::vector<std::pair<uint32_t, uint32_t>> residents;  // Packets, and number.
    std::vector<std::pair<uint32_t, uint32_t>> others;
    for (uint32_t i = 0; i < packets_.size(); ++i) {
      const Model::Flow& flow = model.Flows()[i];
      if (!flow.exists || flow.queued || flow.tier < tier) continue;
      (flow.tier == tier ? residents : others).emplace_back(packets_[i], i);
    }
    const Room room = model.RoomIn(tier);
    const double work = kSeconds / (1.5 * room.insertion_seconds) - room.backlog;
    const size_t swaps = std::clamp<double>(work, 0, std::min(residents.size(), others.size()));
    std::ranges::partial_sort(residents, residents.begin() + swaps);
    std::ranges::partial_sort(others, others.begin() + swaps, std::greater());
    for (size_t i = 0; i < swaps && others[i].first > residents[i].first; ++i) {
      model.Send(residents[i].second, kUser);
      model.Send(others[i].second, tier);
    }
  }

  std::vector<uint32_t> packets_;
};

class Hindsight {
 public:
  void Run(absl::Span<const uint32_t> packets, const Hardware& hardware, Score& score) {
    second_.resize(packets.size());
    for (uint32_t i = 0; i < packets.size(); ++i) second_[i] = {second_[i].first + packets[i], i};
    if (++rounds_ % static_cast<int>(1 / kRoundSeconds) != 0) return;

    std::vector<bool> in_nic(second_.size());
    in_nic_.resize(second_.size());
    auto next = second_.begin();
    const auto take = [&](size_t room, double& sum) {
      const auto end = next + std::min<size_t>(room, second_.end() - next);
      std::nth_element(next, end, second_.end(), std::greater());
      for (; next != end; ++next) sum += next->first;
    };
    take(hardware.nic_flows, score.hw);
    for (auto flow = second_.begin(); flow != next; ++flow) {
      in_nic[flow->second] = true;
      score.moves += !in_nic_[flow->second];
    }
    take(hardware.bpf_flows, score.bpf);
    take(SIZE_MAX, score.user);
    in_nic_ = std::move(in_nic);
    second_.clear();
  }

 private:
  std::vector<std::pair<uint32_t, uint32_t>> second_;  // Packets, and number.
  std::vector<bool> in_nic_;
  int rounds_ = 0;
};

}  // namespace

Results RunContest(const Scenario& scenario) {
  Results results;
  Traffic traffic(scenario.pattern, scenario.senders, scenario.seed);
  Flowtier flowtier(results);
  FirstCome first_come;
  PeriodicSwap periodic_swap;
  Hindsight hindsight;
  std::vector<Model> models(3, Model(scenario.hardware));
  for (const int seconds : {scenario.warm_up_seconds, scenario.seconds}) {
    results.flowtier = results.first_come = results.periodic_swap = results.hindsight = {};
    for (int round = 0; round < seconds / kRoundSeconds; ++round) {
      const std::vector<uint32_t>& packets = traffic.NextRound();
      models[0].Run(packets, flowtier, results.flowtier);
      models[1].Run(packets, first_come, results.first_come);
      models[2].Run(packets, periodic_swap, results.periodic_swap);
      hindsight.Run(packets, scenario.hardware, results.hindsight);
    }
  }
  return results;
}

}  // namespace flowtier::simulation
