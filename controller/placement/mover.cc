#include "controller/placement/mover.h"

#include <algorithm>
#include <utility>

namespace flowtier {

void Mover::Admit(PlacedFlow& flow) {
  flow.port = flow.flow->InPort();
  flow.mask = flow.flow->mask.get();
  ++traffic_[TierKind::kUser].flows;
}

void Mover::Release(PlacedFlow& flow) {
  if (flow.waiting) Execute({});
  DropPending(flow, [](TierKind /*any*/) { return true; });
  Drain(flow, std::move(flow.entry));
  --traffic_[flow.tier].flows;
}

void Mover::ReturnToUser(PlacedFlow& flow) { Switch(flow, TierKind::kUser, nullptr); }

// Tries the tiers from the best down, until one runs the flow. One that is being evicted lingers
// while its next tier is pending.
void Mover::Place(PlacedFlow& flow, TierKind planned) {
  const auto candidates = tiers_.Candidates(*flow.flow);
  flow.pin = flow.flow->Pin();
  flow.accepted = {};
  for (const Tier* tier : candidates) flow.accepted.Add(tier->Kind());

  TierSet awaited;
  std::optional<TierKind> best;
  std::unique_ptr<Tier::Entry> running;
  for (Tier* tier : candidates) {
    const TierKind kind = tier->Kind();
    absl::Status& failure = flow.failures[kind];
    if (std::ranges::count(flow.pending, kind, &PlacedFlow::Pending::tier) == 0) {
      if (!failure.ok()) continue;
      if (kind == flow.tier) {
        best = kind;
        break;
      }
      auto entry = Install(flow, *tier, kind == planned);
      failure = entry.status();
      if (!entry.ok()) continue;
      if ((*entry)->Outcome()) {
        best = kind;
        running = *std::move(entry);
        break;
      }
      flow.pending.push_back({kind, *std::move(entry)});
      with_pending_.insert(&flow);
    }
    failure = Failures::BeingInstalled();
    awaited.Add(kind);
  }
  DropPending(flow, [&](TierKind tier) { return !awaited.Has(tier); });
  const bool lingers = !flow.pending.empty() && flow.accepted.Has(flow.tier);
  const TierKind next = best.value_or(lingers ? flow.tier : TierKind::kUser);
  if (next != flow.tier) Switch(flow, next, std::move(running));
}

absl::StatusOr<std::unique_ptr<Tier::Entry>> Mover::Install(PlacedFlow& flow, Tier& tier,
                                                            bool planned) {
  const bool admitted = planned || AdmitsAtOnce(tier.RoomFor(flow.port));
  if (admitted && !Offload(*flow.flow)) return absl::UnavailableError("its connection has changed");
  if (admitted) return tier.Install(flow.flow);
  if (PlaceOf(tier.Kind()) != PlaceOf(flow.tier)) return Failures::MustCompete();
  // To change hooks in a full table it gives up its own room, and is the workers' for a moment.
  ReturnToUser(flow);
  return tier.Install(flow.flow);
}

bool Mover::Offload(const Flow& flow) {
  return !flow.verdict.IsFlattened() ||
         std::ranges::all_of(flow.verdict.dependencies->state, [&](const Dependency& dependency) {
           return dependency.kind != Dependency::Kind::kConnection ||
                  connections_.Offload(dependency);
         });
}

void Mover::Execute(std::vector<std::pair<PlacedFlow*, TierKind>> moves) {
  for (const auto& [flow, to] : waiting_) flow->waiting = false;
  waiting_ = std::move(moves);
  TryWaitingMoves();
}

void Mover::TryWaitingMoves() {
  std::erase_if(waiting_, [&](const auto& move) {
    move.first->waiting = !TryMove(*move.first, move.second);
    return !move.first->waiting;
  });
}

// False if it should be tried again.
bool Mover::TryMove(PlacedFlow& flow, TierKind to) {
  const Tier* destination = tiers_.Find(to);
  if (destination != nullptr && !destination->HasRoom(*flow.flow).ok()) return false;
  const auto candidates = tiers_.Candidates(*flow.flow);
  const auto chosen = std::ranges::find(candidates, destination);
  // A tier may have learnt since that it cannot run such flows.
  if (to == TierKind::kUser || chosen != candidates.end()) {
    for (auto better = candidates.begin(); better != chosen; ++better) {
      flow.failures[(*better)->Kind()].Update(Failures::MustCompete());
    }
    if (to != TierKind::kUser) flow.failures[to] = absl::OkStatus();
  }
  Place(flow, to);
  return true;
}

// The new entry is running before the old one stops.
void Mover::Switch(PlacedFlow& flow, TierKind tier, std::unique_ptr<Tier::Entry> entry) {
  Drain(flow, std::exchange(flow.entry, std::move(entry)));
  TierTraffic& from = traffic_[std::exchange(flow.tier, tier)];
  --from.flows;
  ++from.moves_out;
  ++traffic_[tier].flows;
  ++traffic_[tier].moves_in;
  if (tier != TierKind::kUser) flow.retry_seconds = 1;
  if (TraitsOf(tier).hardware) flow.meter.ExpectLag();
  observer_(flow);
}

void Mover::Drain(PlacedFlow& flow, std::unique_ptr<Tier::Entry> entry) {
  if (entry == nullptr) return;
  entry->Withdraw();
  const Counts counts = entry->Harvest();
  flow.counts += counts;
  Credit(*flow.flow, counts);
  last_packet_(*flow.flow, entry->TakeLastArrival());
  if (flow.drained == nullptr) flow.drained = std::make_shared<Counts>();
  draining_.push_back({flow.flow, std::move(entry), flow.drained});
}

void Mover::DropPending(PlacedFlow& flow, absl::FunctionRef<bool(TierKind)> unwanted) {
  if (flow.pending.empty()) return;
  for (auto& [tier, entry] : flow.pending) {
    if (!unwanted(tier)) continue;
    if (flow.failures[tier] == Failures::BeingInstalled()) flow.failures[tier] = {};
    Drain(flow, std::move(entry));
  }
  std::erase_if(flow.pending, [](const auto& pending) { return pending.entry == nullptr; });
  if (flow.pending.empty()) with_pending_.erase(&flow);
}

// Every pending entry is for a tier that the flow would rather be in. Place drops those that no
// longer are.
void Mover::Resolve(PlacedFlow& flow) {
  const auto done = std::ranges::find_if(
      flow.pending, [](const auto& pending) { return pending.entry->Outcome().has_value(); });
  if (done == flow.pending.end()) return;
  const TierKind tier = done->tier;
  flow.failures[tier] = *done->entry->Outcome();
  if (flow.failures[tier].ok()) Switch(flow, tier, std::move(done->entry));
  DropPending(flow, [&](TierKind other) { return other == tier; });
  Place(flow);
  Resolve(flow);
}

void Mover::Poll(absl::Time now) {
  tiers_.ForEach([&](Tier& tier) { tier.Poll(now); });
  for (PlacedFlow* flow : std::vector(with_pending_.begin(), with_pending_.end())) Resolve(*flow);
  TryWaitingMoves();
}

void Mover::ReplaceEntry(PlacedFlow& flow) {
  auto better = flow.entry != nullptr ? flow.entry->Replacement(*flow.flow) : nullptr;
  if (better != nullptr) Drain(flow, std::exchange(flow.entry, std::move(better)));
}

bool Mover::LeaveIfFailed(PlacedFlow& flow) {
  if (flow.entry == nullptr || flow.entry->Outcome()->ok()) return false;
  flow.failures[flow.tier] = *flow.entry->Outcome();
  Switch(flow, TierKind::kUser, nullptr);
  return true;
}

Counts Mover::Harvest(PlacedFlow& flow) {
  if (flow.drained != nullptr) {
    flow.counts += std::exchange(*flow.drained, {});
    if (flow.drained.use_count() == 1) flow.drained.reset();
  }
  Counts counts = flow.entry != nullptr ? flow.entry->Harvest() : Counts{};
  for (const auto& pending : flow.pending) counts += pending.entry->Harvest();
  return counts;
}

void Mover::HarvestNextDraining() {
  if (draining_.empty()) return;
  auto& [flow, entry, flow_counts] = draining_.front();
  const bool last = entry->Settled();
  const Counts counts = entry->Harvest();
  Credit(*flow, counts);
  if (flow_counts != nullptr) *flow_counts += counts;
  last_packet_(*flow, entry->TakeLastArrival());
  last ? drained_.push_back(std::move(entry)) : draining_.push_back(std::move(draining_.front()));
  draining_.pop_front();
}

void Mover::Adopt(PlacedFlow& flow, TierKind tier, std::unique_ptr<Tier::Entry> entry) {
  Offload(*flow.flow);
  Switch(flow, tier, std::move(entry));
}

void Mover::Dismiss(FlowPtr flow, std::unique_ptr<Tier::Entry> entry) {
  dismissed_.push_back(entry.get());
  draining_.push_back({std::move(flow), std::move(entry)});
}

void Mover::WithdrawDismissed() {
  for (Tier::Entry* entry : std::exchange(dismissed_, {})) {
    entry->Withdraw();
    entry->Invalidate();
  }
}

void Mover::Invalidate(absl::FunctionRef<bool(const Flow&)> stale) {
  for (const auto& [flow, entry, flow_counts] : draining_) {
    if (!entry->Settled() && stale(*flow)) entry->Invalidate();
  }
}

void Mover::Credit(const Flow& flow, Counts counts) {
  if (counts != Counts{}) counters_.Credit(flow.InPort(), flow.verdict, counts);
}

}  // namespace flowtier
