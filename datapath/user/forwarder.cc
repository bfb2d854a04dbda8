#include "datapath/user/forwarder.h"

#include "datapath/clock.h"
#include "datapath/state/state.h"

namespace flowtier {

bool FlowInbox::Offer(std::unique_ptr<CachedFlow> flow) {
  constexpr size_t kCapacity = 1 << 16;
  std::unique_lock lock(mutex_);
  if (flows_.size() == kCapacity) return false;
  flows_.push_back(std::move(flow));
  if (flows_.size() == 1) {
    lock.unlock();
    doorbell_.Ring();
  }
  return true;
}

std::vector<std::unique_ptr<CachedFlow>> FlowInbox::Take() {
  doorbell_.Clear();
  const std::lock_guard lock(mutex_);
  return std::exchange(flows_, {});
}

void Forwarder::Expect(absl::Span<const Arrival> batch) {
  absl::InlinedVector<const FlowKey*, FlowCache::kMostToPrefetch> keys;
  for (const Arrival& arrival : batch) {
    if (pipeline_->FindPort(arrival.in_port) != nullptr) keys.push_back(&arrival.key);
  }
  if (keys.size() > 1) cache_.Prefetch(keys);
}

void Forwarder::Forward(Arrival& arrival) {
  auto& [packet, key, in_port, whole] = arrival;
  CountPacket();
  if (!whole) return context_.ledger.Drop(DropReason::kTruncated);
  if (pipeline_->FindPort(in_port) == nullptr) {
    return context_.ledger.Drop(DropReason::kUnknownIngress);
  }
  CachedFlow* flow = cache_.Lookup(key);
  if (flow == nullptr) return Miss(arrival, true);
  flow->Count(packet.length);
  RunSteps(flow->GetSteps(), packet);
}

void Forwarder::Miss(Arrival& arrival, bool lent) {
  auto& [packet, key, in_port, whole] = arrival;
  Sighting sighting = {.key = key,
                       .transport = Sighting::TransportOf(packet),
                       .now = MonotonicNow(),
                       .length = packet.length};
  std::optional<Translation> translation = (key.ip_frag & FT_FRAG_LATER) == 0
                                               ? Translate(*pipeline_, sighting)
                                               : TranslateFragment(arrival, sighting);
  if (!translation) return;
  if (translation->verdict.Transient() == nullptr)
    return RunAsFlow(arrival, *std::move(translation), lent);

  std::vector<Fragments::Frame> waiting;
  if (translation->met_ct && key.ip_frag == FT_FRAG_ANY) {
    waiting = pipeline_->GetState().fragments.Remember(packet, key, std::move(translation->tracked),
                                                       *sighting.now);
  }
  context_.ledger.Credit(in_port, translation->verdict, {1, packet.length});
  RunSteps(translation->verdict.steps, packet, lent);
  for (Fragments::Frame& frame : waiting) {
    Arrival later(
        {frame.data() + kPacketHeadroom, static_cast<uint32_t>(frame.size() - kPacketHeadroom)},
        in_port);
    if (CachedFlow* flow = cache_.Lookup(later.key)) {
      flow->Count(later.packet.length);
      RunSteps(flow->GetSteps(), later.packet, false);
    } else {
      Miss(later, false);
    }
  }
}

// For a later fragment. Unset if it is dropped, or waits for its first.
std::optional<Translation> Forwarder::TranslateFragment(const Arrival& arrival,
                                                        Sighting& sighting) {
  Fragments& fragments = pipeline_->GetState().fragments;
  while (true) {
    sighting.first = fragments.FirstOf(arrival.packet, arrival.key);
    Translation translation = Translate(*pipeline_, sighting);
    if (!translation.met_ct) return translation;
    if (!sighting.first) {
      if (fragments.Hold(arrival.packet, arrival.key, *sighting.now)) return std::nullopt;
      continue;
    }
    if (!Fragments::Overlaps(arrival.packet, *sighting.first)) return translation;
    context_.ledger.Drop(DropReason::kFragment);
    return std::nullopt;
  }
}

void Forwarder::RunAsFlow(Arrival& arrival, Translation translation, bool lent) {
  auto& [packet, key, in_port, whole] = arrival;
  const auto flow = std::make_shared<const Flow>(
      Flow{key, context_.masks.Fit(in_port, translation.mask), std::move(translation.verdict)});
  auto owned = std::make_unique<CachedFlow>(flow, pipeline_->Generation(), index_);
  CachedFlow* cached = owned.get();  // Its owner frees it only after having this thread evict it.
  cached->Count(packet.length);
  if (cache_.HasRoom(in_port) && context_.inbox.Offer(std::move(owned))) {
    cache_.Insert(cached);
  } else {
    context_.ledger.Credit(in_port, flow->verdict, {1, packet.length});
  }
  RunSteps(flow->verdict.steps, packet, lent);
}

void Forwarder::Inject(Packet packet, const Injection& how) {
  CountPacket();
  FlowKey key;
  if (!packet.Parse(key)) return context_.ledger.Drop(DropReason::kTruncated);
  const Pipeline::Bridge* bridge = pipeline_->FindBridge(how.bridge);
  if (bridge == nullptr) return context_.ledger.Drop(DropReason::kUnknownIngress);
  const Sighting sighting = {.key = key,
                             .side = how.side,
                             .transport = Sighting::TransportOf(packet),
                             .now = MonotonicNow(),
                             .length = packet.length};
  const Verdict verdict = TranslateActions(*pipeline_, *bridge, how.in_port, sighting, how.actions);
  context_.ledger.Credit(PortId{}, verdict, {1, packet.length});
  RunSteps(verdict.steps, packet);
}

void Forwarder::RunSteps(absl::Span<const Step> steps, Packet& packet, bool lent) {
  const uint32_t arrived = packet.length;
  size_t metered_out = 0;
  for (const Step& step : steps) {
    // Even if it sends nothing, since later steps build on it.
    if (step.edit) step.edit->Apply(packet);
    if (metered_out > 0) {
      --metered_out;
      continue;
    }
    std::optional<DropReason> dropped;
    if (step.target == Step::Target::kMeter) {
      if (Admits(step, arrived)) continue;
      metered_out = step.metered;
      dropped = DropReason::kMeter;
    } else if (step.target == Step::Target::kController) {
      dropped = context_.packet_in(*step.packet_in, {packet.data, packet.length});
    } else {
      dropped = Undeliverable(step, packet);
      if (!dropped) output_.Send(step, packet, lent && &step == &steps.back());
    }
    if (dropped) context_.ledger.Drop(*dropped);
  }
}

bool Forwarder::Admits(const Step& meter, uint32_t bytes) const {
  if (meter.ruling != Step::Ruling::kNone) return meter.ruling == Step::Ruling::kAdmitted;
  return ft_meter_admits(&pipeline_->Meter(meter.meter), absl::ToUnixNanos(MonotonicNow()), 1,
                         bytes);
}

// The same test as ft_refuse_output in bpf/ports.h.
std::optional<DropReason> Forwarder::Undeliverable(const Step& step, const Packet& packet) const {
  if (step.target == Step::Target::kHost) return std::nullopt;
  const Pipeline::Port* port = pipeline_->FindPort(step.port);
  if (port == nullptr || !port->up) return DropReason::kPortDown;
  if (packet.length > port->max_frame &&
      packet.length > port->max_frame + (packet.Tagged() ? kVlanTagBytes : 0)) {
    return DropReason::kTooBig;
  }
  return std::nullopt;
}

}  // namespace flowtier
