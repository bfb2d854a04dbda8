#include "controller/switch/packet_hub.h"

namespace flowtier {

PacketHub::Subscription::Subscription(PacketHub& hub, uint16_t controller_id, std::string bridge)
    : hub_(hub), controller_id_(controller_id), bridge_(std::move(bridge)) {
  const std::lock_guard lock(hub_.mutex_);
  hub_.subscriptions_.push_back(this);
}

PacketHub::Subscription::~Subscription() {
  const std::lock_guard lock(hub_.mutex_);
  std::erase(hub_.subscriptions_, this);
}

std::optional<PacketIn> PacketHub::Subscription::Next(absl::Duration wait) {
  std::unique_lock lock(hub_.mutex_);
  if (!ready_.wait_for(lock, absl::ToChronoNanoseconds(wait), [&] { return !queue_.empty(); })) {
    return std::nullopt;
  }
  PacketIn packet = std::move(queue_.front());
  queue_.pop_front();
  packet.overflowed = overflowed_;
  return packet;
}

std::optional<DropReason> PacketHub::Deliver(const PacketInContext& context,
                                             absl::Span<const uint8_t> frame) {
  const absl::Span<const uint8_t> cut = frame.subspan(0, context.action.max_length);
  std::optional<DropReason> dropped = DropReason::kNoController;
  const std::lock_guard lock(mutex_);
  for (Subscription* subscriber : subscriptions_) {
    if (subscriber->controller_id_ != context.action.id) continue;
    if (!subscriber->bridge_.empty() && subscriber->bridge_ != context.bridge) continue;
    if (subscriber->queue_.size() == kQueuePackets) {
      ++subscriber->overflowed_;
      if (dropped) dropped = DropReason::kControllerOverflow;
      continue;
    }
    subscriber->queue_.push_back(
        {context, {cut.begin(), cut.end()}, static_cast<uint32_t>(frame.size())});
    subscriber->ready_.notify_one();
    dropped.reset();
  }
  return dropped;
}

}  // namespace flowtier
