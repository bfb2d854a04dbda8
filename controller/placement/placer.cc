#include "controller/placement/placer.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "datapath/text/rate_text.h"

namespace flowtier {

void Placer::BeginRound(absl::Time now) {
  // A flow that is younger than the round is taken to have been silent, so that its first few
  // packets do not pass for a high rate.
  seconds_ = std::min(absl::ToDoubleSeconds(now - std::exchange(now_, now)), 60.0);
  flows_.clear();
  observations_.clear();
  nics_.clear();
  nic_indices_.clear();
}

void Placer::SkipRound(absl::Time now) {
  skipped_seconds_ += absl::ToDoubleSeconds(now - std::exchange(now_, now));
}

void Placer::FinishRound(FairMutex& lock) {
  skipped_seconds_ = 0;
  Places places;
  tiers_.ForEach([&](const Tier& tier) {
    std::vector<Room>& rooms = places[tier.Traits().place];
    if (!tier.Traits().hardware) return rooms.assign({tier.RoomFor({})});
    for (const auto& [place, port] : nics_) rooms.push_back(tier.RoomFor(port));
  });

  const Plan plan = lock.Unlocked([&] { return PlanMoves(places, observations_); });
  standings_.clear();
  for (const TierKind place : kAllTiers) {
    for (size_t i = 0; i < places[place].size(); ++i) {
      standings_[places[place][i].place] = plan.standings[place][i];
    }
  }
  std::vector<std::pair<PlacedFlow*, TierKind>> moves;
  for (const auto [index, to] : plan.moves) {
    if (flows_[index] == nullptr) continue;
    PlacedFlow& flow = *flows_[index];
    if (std::exchange(flow.retry_at, std::nullopt)) {
      flow.retry_seconds = std::min(2 * flow.retry_seconds, 60);
    }
    moves.emplace_back(&flow, to);
  }
  mover_.Execute(std::move(moves));
}

// A flow in a NIC without counters keeps the rate that it came with.
void Placer::Measure(PlacedFlow& flow, float seconds) {
  const uint64_t total = flow.counts.packets + flow.packets_in_stages;
  const uint64_t packets = total - std::exchange(flow.metered_packets, total);
  if (!TraitsOf(flow.tier).hardware) return flow.meter.Add(packets, seconds);
  flow.entry->HasCounters() ? flow.meter.AddLate(packets, seconds) : flow.meter.Keep();
}

// A failure other than want of room is tried again once the flow is used after a pause, which is
// longer each time.
bool Placer::MayTry(PlacedFlow& flow, TierKind tier, absl::Time now) {
  const absl::Status& failure = flow.failures[tier];
  if (failure.ok() || absl::IsResourceExhausted(failure)) return true;
  if (absl::IsUnimplemented(failure) || failure == Failures::BeingInstalled()) return false;
  if (!flow.retry_at) flow.retry_at = now + absl::Seconds(flow.retry_seconds);
  return flow.last_packet >= *flow.retry_at;
}

void Placer::Observe(PlacedFlow& flow) {
  if (skipped_seconds_ > 0) flow.meter.Add(0, skipped_seconds_);
  Measure(flow, seconds_);
  Observation seen = {.mask = flow.mask,
                      .rate = flow.meter.Read(),
                      .port = flow.port,
                      .tier = flow.tier,
                      .moving = !flow.pending.empty() || flow.meter.Settling(),
                      .pin = flow.pin};
  for (const TierTraits& tier : kTierTraits) {
    const bool accepted = flow.accepted.Has(tier.kind);
    if (accepted && MayTry(flow, tier.kind, now_)) seen.open.Add(tier.kind);
    if (tier.hardware && (accepted || flow.tier == tier.kind)) {
      seen.nic = NicIndex(*tiers_.Find(tier.kind), flow.port);
    }
  }
  flow.observation = flows_.size();
  flows_.push_back(&flow);
  observations_.push_back(seen);
}

void Placer::Forget(const PlacedFlow& flow) {
  if (flow.observation < flows_.size() && flows_[flow.observation] == &flow)
    flows_[flow.observation] = nullptr;
}

uint16_t Placer::NicIndex(const Tier& hardware, PortId port) {
  const auto [known, added] = nic_indices_.try_emplace(port);
  if (added) {
    const void* place = hardware.RoomFor(port).place;
    known->second =
        std::ranges::find(nics_, place, [](const auto& nic) { return nic.first; }) - nics_.begin();
    if (known->second == nics_.size()) nics_.emplace_back(place, port);
  }
  return known->second;
}

TierKind Placer::Predict(const Flow& flow) const {
  for (const Tier* tier : tiers_.Candidates(flow)) {
    if (tier->HasRoom(flow).ok() && AdmitsAtOnce(tier->RoomFor(flow.InPort()))) return tier->Kind();
  }
  return TierKind::kUser;
}

std::vector<Refusal> Placer::Explain(const PlacedFlow& flow) const {
  std::vector<Refusal> refusals;
  for (const TierSlot& slot : tiers_.Slots()) {
    if (slot.kind < flow.tier || (slot.kind == flow.flow->Pin() && slot.kind != flow.tier)) {
      refusals.push_back({slot.kind, slot.tier ? WhyNot(flow, *slot.tier) : slot.unavailable});
    }
  }
  return refusals;
}

std::string Placer::WhyNot(const PlacedFlow& flow, const Tier& tier) const {
  if (const char* why = flow.flow->verdict.Uncacheable()) return why;
  if (const absl::Status refusal = TierList::Accepts(tier, *flow.flow); !refusal.ok()) {
    return std::string(refusal.message());
  }
  if (flow.flow->Pin() == flow.tier) return absl::StrCat("a rule pins it to ", TierName(flow.tier));
  const absl::Status& failure = flow.failures[tier.Kind()];
  if (!failure.ok() && !absl::IsResourceExhausted(failure)) return std::string(failure.message());

  const Room room = tier.RoomFor(flow.flow->InPort());
  if (const absl::Status full = tier.HasRoom(*flow.flow); !full.ok()) {
    return absl::StrCat(full.message(), room.Free() == 0 ? Comparison(flow, room) : "");
  }
  if (room.shortage != nullptr) return room.shortage + Comparison(flow, room);
  if (flow.pin && PlaceOf(*flow.pin) > PlaceOf(tier.Kind()) && flow.accepted.Has(*flow.pin)) {
    return absl::StrCat("a rule pins it to ", TierName(*flow.pin), ", where it waits for room");
  }
  if (AdmitsAtOnce(room)) return "it has room, and takes flows in the next round";
  return absl::StrCat("it has ", room.backlog, " flows still to add, at ",
                      FormatRate(1 / room.insertion_seconds),
                      " a second, and the busiest go first");
}

std::string Placer::Comparison(const PlacedFlow& flow, const Room& room) const {
  const auto found = standings_.find(room.place);
  if (found == standings_.end() || !found->second.coldest) {
    return "; its residents have yet to be measured";
  }
  if (found->second.all_pinned && !flow.flow->Pin()) return "; all its residents are pinned there";
  return absl::StrCat("; the coldest resident does ", FormatRate(*found->second.coldest),
                      " pkt/s, this flow ", FormatRate(flow.meter.Read().likely));
}

}  // namespace flowtier
