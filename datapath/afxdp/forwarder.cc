#include "datapath/afxdp/forwarder.h"

#include <algorithm>

#include "datapath/base/clock.h"
#include "datapath/packet/too_big.h"
#include "datapath/state/state.h"
#include "datapath/translate/stage.h"

namespace flowtier {
namespace {

Packet AfterHeadroom(std::vector<uint8_t>& buffer) {
  return {buffer.data() + kPacketHeadroom, static_cast<uint32_t>(buffer.size() - kPacketHeadroom)};
}

}  // namespace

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

void FlowInbox::ReportHeavy(const FlowKey& key) {
  constexpr size_t kCapacity = 1 << 12;
  const MutexLock lock(mutex_);
  if (heavy_.size() < kCapacity) heavy_.push_back(key);
}

std::vector<FlowKey> FlowInbox::TakeHeavy() {
  const MutexLock lock(mutex_);
  return std::exchange(heavy_, {});
}

void Forwarder::Expect(absl::Span<const Arrival> batch) {
  absl::InlinedVector<const FlowKey*, FlowCache::kMostToPrefetch> keys;
  for (const Arrival& arrival : batch) {
    if (pipeline_->FindPort(arrival.in_port) != nullptr) keys.push_back(&arrival.key);
  }
  if (keys.size() > 1) cache_.Prefetch(keys);
}

void Forwarder::Forward(Arrival& arrival) {
  auto& [packet, key, in_port, whole, tunnel, order] = arrival;
  CountPacket();
  if (!whole) return context_.counters.Drop(DropReason::kTruncated);
  if (packet.bad_fragment) return context_.counters.Drop(DropReason::kFragment);
  if (pipeline_->FindPort(in_port) == nullptr) {
    return context_.counters.Drop(DropReason::kUnknownIngress);
  }
  Dispatch(arrival, true);
}

void Forwarder::Dispatch(Arrival& arrival, bool lent) {
  if (arrival.tunnel) {
    const std::optional<TunnelSpec>& tunnel = pipeline_->FindPort(arrival.in_port)->tunnel;
    if (tunnel && tunnel->option) arrival.key.tun_option = arrival.tunnel->option;
  }
  CachedFlow* flow = cache_.Lookup(arrival.key);
  if (flow == nullptr || flow->LeadsOn() || !flow->Takes(arrival.packet.length))
    return Traverse(arrival, flow, lent);
  flow->Count(arrival.packet.length, arrival.order);
  Run(flow->GetSteps(), arrival, lent);
}

// For a packet that has no flow, or whose `first` leads to more stages.
void Forwarder::Traverse(Arrival& arrival, CachedFlow* first, bool lent) {
  auto& [packet, key, in_port, whole, tunnel, order] = arrival;
  State& state = pipeline_->GetState();
  Upcall upcall = {.key = key,
                   .transport = Upcall::TransportOf(packet),
                   .now = MonotonicNow(),
                   .length = packet.length,
                   .runner = &runner_,
                   .sighting = {order}};
  if (tunnel) upcall.SetTunnel(*tunnel);
  runner_.Start(state, upcall, /*reports_heavy=*/pipeline_->FindPort(in_port)->refine != nullptr);
  const bool use_stages = !context_.revalidating;

  const auto find_path = [&] {
    FindPath(upcall, first, use_stages);
    return path_.back().fresh && path_.back().fresh->met_ct;
  };

  // Of the last stage's steps, how many are done with.
  std::optional<size_t> done;
  for (bool metered = false; !done;) {
    if (!TranslateWhenReady(packet, upcall, find_path)) return;
    done = Confirm(runner_, path_.back().GetVerdict().steps, packet.length, metered);
  }
  if (runner_.IsHeavy()) context_.inbox.ReportHeavy(key);

  std::vector<Fragments::Frame> waiting;
  if (path_.back().fresh) waiting = RememberFirstFragment(packet, upcall, *path_.back().fresh);
  Run(CountPath(arrival, use_stages).subspan(*done), arrival, lent);
  path_.clear();

  for (Fragments::Frame& frame : waiting) {
    Arrival later(AfterHeadroom(frame), in_port, order);
    if (tunnel) later.SetTunnel(*tunnel);
    Dispatch(later, false);
  }
}

void Forwarder::FindPath(const Upcall& upcall, CachedFlow* first, bool use_stages) {
  path_.clear();
  FlowKey key = upcall.key;
  CachedFlow* cached = use_stages ? first : nullptr;
  for (const StagePtr* stage = nullptr;;) {
    Hop& hop = path_.emplace_back(key);
    if (cached != nullptr && cached->Takes(upcall.UntaggedLength()) &&
        (!cached->LeadsOn() || runner_.CanRun(*cached->GetFlow()->verdict.NextStage()))) {
      hop.cached = cached;
    } else {
      hop.fresh = stage != nullptr ? Resume(*pipeline_, *stage, upcall, key)
                                   : Translate(*pipeline_, upcall);
    }
    if (hop.GetVerdict().NextStage() == nullptr) return;
    stage = &hop.GetVerdict().dependencies->next;
    key = runner_.Run(**stage);
    cached = use_stages ? cache_.Lookup(key, stage->get()) : nullptr;
  }
}

// `translate` returns whether it has met a `ct`, which a later fragment passes only after its
// first. False if the packet waits for that, or is dropped.
bool Forwarder::TranslateWhenReady(const Packet& packet, Upcall& upcall,
                                   absl::FunctionRef<bool()> translate) {
  const bool is_later = (upcall.key.ip_frag & FT_FRAG_LATER) != 0;
  Fragments& fragments = pipeline_->GetState().fragments;
  while (true) {
    if (is_later) upcall.first = fragments.FirstOf(packet, upcall.key);
    if (!translate() || !is_later) return true;
    if (upcall.first) break;
    if (fragments.Hold(packet, upcall.key, *upcall.now)) return false;
    upcall.runner->Start(pipeline_->GetState(), upcall);
  }
  if (!Fragments::Overlaps(packet, *upcall.first)) return true;
  context_.counters.Drop(DropReason::kFragment);
  return false;
}

// Returns those that have waited for it. It does nothing for any other packet.
std::vector<Fragments::Frame> Forwarder::RememberFirstFragment(const Packet& packet,
                                                               const Upcall& upcall,
                                                               Translation& translation) {
  if (!translation.met_ct || upcall.key.ip_frag != FT_FRAG_ANY) return {};
  return pipeline_->GetState().fragments.Remember(packet, upcall.key,
                                                  std::move(translation.tracked), *upcall.now);
}

// Runs the meters that all the steps are behind, so that a packet that they drop changes no
// connection, and then changes those. Returns how many steps that has dealt with, or nothing if the
// packet must go through its stages again. The same as ft_commit_to in bpf/stages.h.
std::optional<size_t> Forwarder::Confirm(StageRunner& runner, absl::Span<const Step> steps,
                                         uint32_t bytes, bool& metered) {
  if (!runner.HasConnections()) return 0;
  const bool run_meters = !std::exchange(metered, true);
  size_t done = 0;
  for (; done < steps.size() && steps[done].target == Step::Target::kMeter &&
         done + steps[done].metered + 1 == steps.size();
       ++done) {
    if (!run_meters || Admits(steps[done], bytes)) continue;
    context_.counters.Drop(DropReason::kMeter);
    return steps.size();
  }
  if (runner.Confirm()) return done;
  runner.TryAgain();
  return std::nullopt;
}

// Also caches the new flows, unless one before them cannot be. Returns the last stage's steps.
absl::Span<const Step> Forwarder::CountPath(const Arrival& arrival, bool use_stages) {
  const uint32_t length = arrival.packet.length;
  bool caching = use_stages || path_.size() == 1;
  for (Hop& hop : path_) {
    if (hop.cached != nullptr) {
      hop.cached->Count(length, arrival.order);
      continue;
    }
    const Verdict& verdict = hop.fresh->verdict;
    caching &= verdict.Uncacheable() == nullptr && cache_.HasRoom(arrival.in_port) &&
               (use_stages || cache_.Lookup(hop.key) == nullptr);
    if (caching) {
      auto mask = context_.masks.Of(arrival.in_port, verdict.OwnStage()).Fit(hop.fresh->mask);
      hop.flow = std::make_shared<const Flow>(
          Flow{hop.key, std::move(mask), std::move(hop.fresh->verdict)});
      auto owned = std::make_unique<CachedFlow>(hop.flow, pipeline_->Generation(), index_);
      CachedFlow* cached =
          owned.get();  // Its owner frees it only after having this thread evict it.
      cached->Count(length, arrival.order);
      caching = context_.inbox.Offer(std::move(owned));
      if (caching) cache_.Insert(cached);
    }
    if (!caching) context_.counters.CreditTracked(arrival.in_port, hop.GetVerdict(), {1, length});
  }
  return path_.back().GetVerdict().steps;
}

void Forwarder::Inject(Packet packet, const Injection& how, uint64_t order) {
  CountPacket();
  RunActions(packet, how, order, true);
}

void Forwarder::RunActions(Packet packet, const Injection& how, uint64_t order, bool lent) {
  FlowKey key;
  if (!packet.Parse(key)) return context_.counters.Drop(DropReason::kTruncated);
  if (packet.bad_fragment) return context_.counters.Drop(DropReason::kFragment);
  const Pipeline::Bridge* bridge = pipeline_->FindBridge(how.bridge);
  if (bridge == nullptr) return context_.counters.Drop(DropReason::kUnknownIngress);
  StageRunner runner;  // The other may be in the middle of a packet that this one answers.
  Upcall upcall = {.key = key,
                   .metadata = how.metadata,
                   .transport = Upcall::TransportOf(packet),
                   .now = MonotonicNow(),
                   .length = packet.length,
                   .runner = &runner,
                   .sighting = {order},
                   .stack = how.stack};
  runner.Start(pipeline_->GetState(), upcall);
  Translation fresh;
  const auto translate = [&] {
    fresh =
        TranslateActions(*pipeline_, *bridge, how.in_port, upcall, how.actions, how.continuation);
    return fresh.met_ct;
  };
  std::optional<size_t> done;
  for (bool metered = false; !done;) {
    if (!TranslateWhenReady(packet, upcall, translate)) return;
    done = Confirm(runner, fresh.verdict.steps, packet.length, metered);
  }
  std::vector<Fragments::Frame> waiting = RememberFirstFragment(packet, upcall, fresh);
  context_.counters.CreditTracked(PortId{}, fresh.verdict, {1, packet.length});
  RunSteps(absl::MakeConstSpan(fresh.verdict.steps).subspan(*done), packet, PortId{}, lent);
  for (Fragments::Frame& frame : waiting) RunActions(AfterHeadroom(frame), how, order, false);
}

void Forwarder::Run(absl::Span<const Step> steps, Arrival& arrival, bool lent) {
  constexpr uint32_t kFitsEveryTunnel = kLeastUnderlayMtu - FT_VXLAN_OVER_IPV6;
  if (arrival.packet.length > kFitsEveryTunnel &&
      std::ranges::any_of(steps, [](const Step& step) { return bool{step.encap}; })) {
    AnswerIfTooBig(steps, arrival);
  }
  RunSteps(steps, arrival.packet, arrival.in_port, lent);
}

// The answer quotes the packet as it came, and goes back the same way, past the rules.
void Forwarder::AnswerIfTooBig(absl::Span<const Step> steps, const Arrival& arrival) {
  const Packet& packet = arrival.packet;
  const uint32_t longest = LongestForTunnels(arrival.key, steps, /*with_mirrors=*/false) +
                           (packet.Tagged() ? kVlanTagBytes : 0);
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
  RunActions(AfterHeadroom(reply),
             {port.bridge->name, port.number, back.metadata, {action::InPort{}}}, arrival.order,
             false);
}

void Forwarder::RunSteps(absl::Span<const Step> steps, Packet& packet, PortId in_port, bool lent) {
  const uint32_t arrived = packet.length;
  size_t metered_out = 0;
  for (const Step& step : steps) {
    // Even if it sends nothing, since later steps build on it.
    if (step.tuple_from != Step::kSameTuple) runner_.EditFor(step.tuple_from).Apply(packet);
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
    } else if (step.target == Step::Target::kSample) {
      Sample(*step.packet_in, packet, in_port);
    } else {
      if (step.behind_meter) context_.counters.Sent(step.port, {1, packet.length});
      dropped = Undeliverable(step, packet);
      if (!dropped) output_.Send(step, packet, lent && &step == &steps.back());
      if (dropped == DropReason::kTooBig && step.encap && SendInFragments(step, packet)) continue;
      if (dropped) context_.counters.Refused(step.port, 1);
    }
    if (dropped) context_.counters.Drop(*dropped);
  }
}

void Forwarder::Sample(const PacketInContext& context, const Packet& packet, PortId in_port) {
  if (random_() % UINT16_MAX >= context.sample.probability) return;
  PacketInContext drawn = context;
  drawn.in_port = PortNumber{Raw(in_port)};
  context_.packet_in(drawn, {packet.data, packet.length});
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
