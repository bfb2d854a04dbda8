#include "datapath/user/forwarder.h"

#include "datapath/translate.h"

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
  if (flow == nullptr) return Miss(packet, key, in_port);
  flow->Count(packet.length);
  RunSteps(flow->GetSteps(), packet);
}

void Forwarder::Miss(Packet& packet, const FlowKey& key, PortId in_port) {
  Translation translation = Translate(*pipeline_, key);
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
  RunSteps(flow->verdict.steps, packet);
}

void Forwarder::Inject(Packet packet, const std::string& bridge_name, PortNumber in_port,
                       const Actions& actions) {
  CountPacket();
  FlowKey key;
  if (!packet.Parse(key)) return context_.ledger.Drop(DropReason::kTruncated);
  const Pipeline::Bridge* bridge = pipeline_->FindBridge(bridge_name);
  if (bridge == nullptr) return context_.ledger.Drop(DropReason::kUnknownIngress);
  const Verdict verdict = TranslateActions(*bridge, in_port, key, actions);
  context_.ledger.Credit(PortId{}, verdict, {1, packet.length});
  RunSteps(verdict.steps, packet);
}

void Forwarder::RunSteps(absl::Span<const Step> steps, Packet& packet) {
  for (const Step& step : steps) {
    if (step.edit) step.edit->Apply(packet);
    std::optional<DropReason> dropped;
    if (step.target == Step::Target::kController) {
      dropped = context_.packet_in(*step.packet_in, {packet.data, packet.length});
    } else {
      dropped = Undeliverable(step, packet);
      if (!dropped) output_.Send(step, packet, &step == &steps.back());
    }
    if (dropped) context_.ledger.Drop(*dropped);
  }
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
