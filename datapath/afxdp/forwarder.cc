#include "datapath/afxdp/forwarder.h"

#include <algorithm>

#include "datapath/base/clock.h"
#include "datapath/packet/too_big.h"
#include "datapath/state/state.h"

namespace flowtier {

bool FlowInbox::Offer(std::unique_ptr<CachedFlow> flow) {
  constexpr size_t kCapacity = 1 << 16;
  {
    const MutexLock lock(mutex_);
    if (flows_.size() == kCapacity) return false;
    flows_.push_back(std::move(flow));
    if (flows_.size() > 1) return true;
  }
  doorbell_.Ring();
  return true;
}

std::vector<std::unique_ptr<CachedFlow>> FlowInbox::Take() {
  doorbell_.Clear();
  const MutexLock lock(mutex_);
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
  auto& [packet, key, in_port, whole, tunnel] = arrival;
  CountPacket();
  if (!whole) return context_.counters.Drop(DropReason::kTruncated);
  if (packet.bad_fragment) return context_.counters.Drop(DropReason::kFragment);
  if (pipeline_->FindPort(in_port) == nullptr) {
    return context_.counters.Drop(DropReason::kUnknownIngress);
  }
  CachedFlow* flow = cache_.Lookup(key);
  if (flow == nullptr) return Miss(arrival, true);
  flow->Count(packet.length);
  Run(flow->GetSteps(), arrival, true);
}

void Forwarder::Miss(Arrival& arrival, bool lent) {
  auto& [packet, key, in_port, whole, tunnel] = arrival;
  Upcall upcall = {.key = key,
                   .transport = Upcall::TransportOf(packet),
                   .now = MonotonicNow(),
                   .length = packet.length};
  if (tunnel) upcall.SetTunnel(*tunnel);
  std::optional<Translation> translation = (key.ip_frag & FT_FRAG_LATER) == 0
                                               ? Translate(*pipeline_, upcall)
                                               : TranslateFragment(arrival, upcall);
  if (!translation) return;
  if (translation->verdict.Uncacheable() == nullptr)
    return RunAsFlow(arrival, *std::move(translation), lent);

  std::vector<Fragments::Frame> waiting;
  if (translation->met_ct && key.ip_frag == FT_FRAG_ANY) {
    waiting = pipeline_->GetState().fragments.Remember(packet, key, std::move(translation->tracked),
                                                       *upcall.now);
  }
  context_.counters.Credit(in_port, translation->verdict, {1, packet.length});
  Run(translation->verdict.steps, arrival, lent);
  for (Fragments::Frame& frame : waiting) {
    Arrival later(
        {frame.data() + kPacketHeadroom, static_cast<uint32_t>(frame.size() - kPacketHeadroom)},
        in_port);
    if (tunnel) later.SetTunnel(*tunnel);
    if (CachedFlow* flow = cache_.Lookup(later.key)) {
      flow->Count(later.packet.length);
      Run(flow->GetSteps(), later, false);
    } else {
      Miss(later, false);
    }
  }
}

// For a later fragment. Unset if it is dropped, or waits for its first.
std::optional<Translation> Forwarder::TranslateFragment(const Arrival& arrival, Upcall& upcall) {
  Fragments& fragments = pipeline_->GetState().fragments;
  while (true) {
    upcall.first = fragments.FirstOf(arrival.packet, arrival.key);
    Translation translation = Translate(*pipeline_, upcall);
    if (!translation.met_ct) return translation;
    if (!upcall.first) {
      if (fragments.Hold(arrival.packet, arrival.key, *upcall.now)) return std::nullopt;
      continue;
    }
    if (!Fragments::Overlaps(arrival.packet, *upcall.first)) return translation;
    context_.counters.Drop(DropReason::kFragment);
    return std::nullopt;
  }
}

void Forwarder::RunAsFlow(Arrival& arrival, Translation translation, bool lent) {
  auto& [packet, key, in_port, whole, tunnel] = arrival;
  const auto flow = std::make_shared<const Flow>(
      Flow{key, context_.masks.Fit(in_port, translation.mask), std::move(translation.verdict)});
  auto owned = std::make_unique<CachedFlow>(flow, pipeline_->Generation(), index_);
  CachedFlow* cached = owned.get();  // Its owner frees it only after having this thread evict it.
  cached->Count(packet.length);
  if (cache_.HasRoom(in_port) && context_.inbox.Offer(std::move(owned))) {
    cache_.Insert(cached);
  } else {
    context_.counters.Credit(in_port, flow->verdict, {1, packet.length});
  }
  Run(flow->verdict.steps, arrival, lent);
}

void Forwarder::Inject(Packet packet, const Injection& how) {
  CountPacket();
  RunActions(packet, how, true);
}

void Forwarder::RunActions(Packet packet, const Injection& how, bool lent) {
  FlowKey key;
  if (!packet.Parse(key)) return context_.counters.Drop(DropReason::kTruncated);
  if (packet.bad_fragment) return context_.counters.Drop(DropReason::kFragment);
  const Pipeline::Bridge* bridge = pipeline_->FindBridge(how.bridge);
  if (bridge == nullptr) return context_.counters.Drop(DropReason::kUnknownIngress);
  const Upcall upcall = {.key = key,
                         .side = how.side,
                         .transport = Upcall::TransportOf(packet),
                         .now = MonotonicNow(),
                         .length = packet.length};
  const Verdict verdict = TranslateActions(*pipeline_, *bridge, how.in_port, upcall, how.actions);
  context_.counters.Credit(PortId{}, verdict, {1, packet.length});
  RunSteps(verdict.steps, packet, lent);
}

void Forwarder::Run(absl::Span<const Step> steps, Arrival& arrival, bool lent) {
  constexpr uint32_t kFitsEveryTunnel = kLeastUnderlayMtu - FT_VXLAN_OVER_IPV6;
  if (arrival.packet.length > kFitsEveryTunnel &&
      std::ranges::any_of(steps, [](const Step& step) { return bool{step.encap}; })) {
    AnswerIfTooBig(steps, arrival);
  }
  RunSteps(steps, arrival.packet, lent);
}

// The answer quotes the packet as it came, and goes back the same way, past the rules.
void Forwarder::AnswerIfTooBig(absl::Span<const Step> steps, const Arrival& arrival) {
  const Packet& packet = arrival.packet;
  const uint32_t longest =
      LongestForTunnels(arrival.key, steps) + (packet.Tagged() ? kVlanTagBytes : 0);
  if (packet.length <= longest) return;
  std::vector<uint8_t> reply = TooBigReply(packet, arrival.key, longest - packet.l3);
  if (reply.empty()) return;
  Upcall back;
  if (arrival.tunnel) {
    ft_tunnel outer = *arrival.tunnel;
    std::swap(outer.remote, outer.local);
    back.SetTunnel(outer);
  }
  const Pipeline::Port& port = *pipeline_->FindPort(arrival.in_port);
  RunActions(
      {reply.data() + kPacketHeadroom, static_cast<uint32_t>(reply.size() - kPacketHeadroom)},
      {port.bridge->name, port.number, back.side, {action::InPort{}}}, false);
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
      if (step.behind_meter) context_.counters.Sent(step.port, 1);
      dropped = Undeliverable(step, packet);
      if (!dropped) output_.Send(step, packet, lent && &step == &steps.back());
      if (dropped == DropReason::kTooBig && step.encap && SendInFragments(step, packet)) continue;
    }
    if (dropped) context_.counters.Drop(*dropped);
  }
}

// The kernel fragments a tunnel's outer packets over IPv4, but never over IPv6. There the inner
// packet is cut up instead, as by a router.
bool Forwarder::SendInFragments(const Step& step, Packet packet) {
  packet = {packet.data, packet.length};
  FlowKey key;
  if (!packet.Parse(key) || GetsTooBigReply(packet, key)) return false;
  if (step.encap->remote.IsIpv4()) {
    output_.Send(step, packet, false);
    return true;
  }
  auto frames = FragmentIpv4(packet, step.encap->max_frame + (packet.Tagged() ? kVlanTagBytes : 0));
  for (std::vector<uint8_t>& frame : frames) {
    output_.Send(step, {frame.data(), static_cast<uint32_t>(frame.size())}, false);
  }
  return !frames.empty();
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
  const uint32_t max_frame = step.encap ? step.encap->max_frame : port->max_frame;
  if (packet.length > max_frame &&
      packet.length > max_frame + (packet.Tagged() ? kVlanTagBytes : 0)) {
    return DropReason::kTooBig;
  }
  return std::nullopt;
}

}  // namespace flowtier
