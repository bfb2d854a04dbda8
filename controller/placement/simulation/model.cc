#include "controller/placement/simulation/model.h"

#include <algorithm>
#include <utility>

namespace flowtier::simulation {
namespace {

using enum TierKind;

constexpr int kIdleRounds = 10 / kRoundSeconds;

double& PacketsIn(TierKind tier, Score& score) {
  return tier == kHw ? score.hw : tier == kXdp ? score.bpf : score.user;
}

}  // namespace

Room Model::RoomIn(TierKind tier) const {
  if (tier == kXdp) return {.capacity = hardware_.bpf_flows, .used = in_bpf_};
  return {.capacity = hardware_.nic_flows,
          .used = in_nic_ + queue_.size(),
          .backlog = queue_.size(),
          .insertion_seconds = hardware_.insertion_seconds};
}

void Model::Send(uint32_t flow, TierKind to) {
  if (to != kHw) return Put(flows_[flow], to);
  flows_[flow].queued = true;
  queue_.push_back(flow);
}

void Model::Put(Flow& flow, TierKind tier) {
  if (flow.tier == kHw) nic_owes_ += hardware_.insertion_seconds / 2;
  in_nic_ += (tier == kHw) - (flow.tier == kHw);
  in_bpf_ += (tier == kXdp) - (flow.tier == kXdp);
  flow.tier = tier;
}

// A flow that enters during the round sends the part of its packets before that in software.
void Model::RunNic(absl::Span<const uint32_t> packets, Score& score) {
  for (; !queue_.empty(); queue_.pop_front()) {
    if (nic_owes_ + hardware_.insertion_seconds > kRoundSeconds) break;
    nic_owes_ += hardware_.insertion_seconds;
    Flow& flow = flows_[queue_.front()];
    const uint32_t all = packets[queue_.front()];
    const uint32_t before = all * std::max(nic_owes_, 0.0) / kRoundSeconds;
    Carry(flow, before, score);
    Put(flow, kHw);
    Carry(flow, all - before, score);
    flow.queued = false;
    flow.entered = true;
    ++score.moves;
  }
  nic_owes_ -= kRoundSeconds;
  if (queue_.empty()) nic_owes_ = std::max(nic_owes_, 0.0);
}

void Model::Carry(Flow& flow, uint32_t packets, Score& score) const {
  PacketsIn(flow.tier, score) += packets;
  (flow.tier == kHw ? flow.unreported : flow.seen) += packets;
}

void Model::Run(absl::Span<const uint32_t> packets, Strategy& strategy, Score& score) {
  flows_.resize(packets.size());
  std::vector<uint32_t> rest(packets.begin(), packets.end());
  for (uint32_t i = 0; i < flows_.size(); ++i) {
    flows_[i].seen = 0;
    flows_[i].entered = false;
    if (flows_[i].exists || rest[i] == 0) continue;
    flows_[i] = {.exists = true};
    Carry(flows_[i], 1, score);
    --rest[i];
    strategy.OnNewFlow(*this, i);
  }
  RunNic(rest, score);

  const bool report = ++rounds_ % std::max<int>(hardware_.lag_seconds / kRoundSeconds, 1) == 0;
  for (uint32_t i = 0; i < flows_.size(); ++i) {
    Flow& flow = flows_[i];
    if (!flow.exists) continue;
    if (!flow.entered) Carry(flow, rest[i], score);
    if (report || flow.tier != kHw) flow.seen += std::exchange(flow.unreported, 0);
    flow.idle_rounds = flow.seen > 0 || flow.queued ? 0 : flow.idle_rounds + 1;
    if (flow.idle_rounds < kIdleRounds) continue;
    Put(flow, kUser);
    flow.exists = false;
  }
  strategy.OnRound(*this);
}

}  // namespace flowtier::simulation
