#include "controller/switch/packet_hub.h"

namespace flowtier {

PacketHub::Subscription::Subscription(PacketHub& hub, Filter wants)
    : hub_(hub), wants_(std::move(wants)) {
  const MutexLock lock(hub_.mutex_);
  hub_.subscriptions_.push_back(this);
}

PacketHub::Subscription::Subscription(PacketHub& hub, uint16_t controller_id, std::string bridge)
    : Subscription(
          hub, [controller_id, bridge = std::move(bridge)](const PacketInContext& context) {
            return context.action.id == controller_id && IsForControllers(context.action.reason) &&
                   (bridge.empty() || bridge == context.bridge);
          }) {}

PacketHub::Subscription::~Subscription() {
  const MutexLock lock(hub_.mutex_);
  std::erase(hub_.subscriptions_, this);
}

std::optional<PacketIn> PacketHub::Subscription::Next(absl::Duration wait) {
  if (wait > absl::ZeroDuration()) WaitUnless(ready_, wait);
  const MutexLock lock(hub_.mutex_);
  if (queue_.empty()) return std::nullopt;
  PacketIn packet = std::move(queue_.front());
  queue_.pop_front();
  if (queue_.empty()) ready_.Clear();
  packet.overflowed = overflowed_;
  return packet;
}

std::optional<DropReason> PacketHub::Deliver(const PacketInContext& context,
                                             absl::Span<const uint8_t> frame) {
  std::optional<DropReason> dropped = DropReason::kNoController;
  const MutexLock lock(mutex_);
  for (Subscription* subscriber : subscriptions_) {
    if (!subscriber->wants_(context)) continue;
    subscriber->hub_.mutex_.AssertHeld();  // It is this hub.
    if (subscriber->queue_.size() == kQueuePackets) {
      ++subscriber->overflowed_;
      if (dropped) dropped = DropReason::kControllerOverflow;
      continue;
    }
    if (subscriber->queue_.empty()) subscriber->ready_.Ring();
    subscriber->queue_.push_back({context, {frame.begin(), frame.end()}});
    dropped.reset();
  }
  return dropped;
}

}  // namespace flowtier
