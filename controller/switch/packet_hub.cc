#include "controller/switch/packet_hub.h"

namespace flowtier {

PacketHub::Subscription::Subscription(PacketHub& hub, uint16_t controller_id, std::string bridge)
    : hub_(hub), controller_id_(controller_id), bridge_(std::move(bridge)) {
  const MutexLock lock(hub_.mutex_);
  hub_.subscriptions_.push_back(this);
}

PacketHub::Subscription::~Subscription() {
  const MutexLock lock(hub_.mutex_);
  std::erase(hub_.subscriptions_, this);
}

std::optional<PacketIn> PacketHub::Subscription::Next(absl::Duration wait) {
  const MutexLock lock(hub_.mutex_);
  const auto any = [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(hub_.mutex_) { return !queue_.empty(); };
  if (!ready_.wait_for(hub_.mutex_, absl::ToChronoNanoseconds(wait), any)) return std::nullopt;
  PacketIn packet = std::move(queue_.front());
  queue_.pop_front();
  packet.overflowed = overflowed_;
  return packet;
}

std::optional<DropReason> PacketHub::Deliver(const PacketInContext& context,
                                             absl::Span<const uint8_t> frame) {
  const absl::Span<const uint8_t> cut =
      context.action.pause ? frame : frame.subspan(0, context.action.max_length);
  std::optional<DropReason> dropped = DropReason::kNoController;
  const MutexLock lock(mutex_);
  for (Subscription* subscriber : subscriptions_) {
    if (subscriber->controller_id_ != context.action.id) continue;
    if (!subscriber->bridge_.empty() && subscriber->bridge_ != context.bridge) continue;
    subscriber->hub_.mutex_.AssertHeld();  // It is this hub.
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
