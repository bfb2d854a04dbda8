#include "datapath/afxdp/backlog.h"

#include <algorithm>

namespace flowtier {

void Backlog::Enlist(PortId port) {
  enlisted_[Raw(port)] = true;
  queues_[port] = &turns_.emplace_back(Queue{port});
}

bool Backlog::Add(const Arrival& arrival) {
  Queue& queue = *queues_.at(arrival.in_port);
  if (queue.bytes + bytes_ >= kBytes) return false;
  const Packet& packet = arrival.packet;
  Waiting& waiting = queue.packets.emplace_back(Waiting{
      std::vector<uint8_t>(kPacketHeadroom + packet.length), arrival.tunnel, arrival.order});
  std::copy_n(packet.data, packet.length, waiting.frame.data() + kPacketHeadroom);
  queue.bytes += waiting.Bytes();
  bytes_ += waiting.Bytes();
  return true;
}

void Backlog::TakeTurn(absl::FunctionRef<bool(Arrival&)> forward) {
  Queue& queue = turns_.front();
  if (queue.packets.empty()) {
    enlisted_[Raw(queue.port)] = false;
    queues_.erase(queue.port);
    return turns_.pop_front();
  }
  for (bool more = true; more && !queue.packets.empty(); queue.packets.pop_front()) {
    Waiting& waiting = queue.packets.front();
    queue.bytes -= waiting.Bytes();
    bytes_ -= waiting.Bytes();
    Arrival arrival({waiting.frame.data() + kPacketHeadroom,
                     static_cast<uint32_t>(waiting.frame.size() - kPacketHeadroom)},
                    queue.port, waiting.order);
    if (waiting.tunnel) arrival.SetTunnel(*waiting.tunnel);
    more = forward(arrival);
  }
  turns_.splice(turns_.end(), turns_, turns_.begin());
}

}  // namespace flowtier
