#include "offload/bpf/capture_ring.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include <algorithm>
#include <array>
#include <utility>

#include "absl/time/clock.h"
#include "datapath/base/clock.h"
#include "datapath/packet/packet.h"
#include "offload/bpf/base/shared_memory.h"

namespace flowtier {
namespace {

constexpr uint32_t kRingBytes = 16 << 20;
constexpr size_t kBatchBytes = 1 << 20;

}  // namespace

CaptureRing::CaptureRing(BpfMaps& maps, uint32_t slot, PortId port, CaptureFilter filter)
    : maps_(maps),
      slot_(slot),
      shared_(maps.captures[slot]),
      port_(port),
      filter_(std::move(filter)) {}

absl::StatusOr<std::unique_ptr<CaptureRing>> CaptureRing::Start(BpfMaps& maps, uint32_t slot,
                                                                PortId port, CaptureFilter filter) {
  std::unique_ptr<CaptureRing> self(new CaptureRing(maps, slot, port, std::move(filter)));
  self->map_ =
      Descriptor(bpf_map_create(BPF_MAP_TYPE_RINGBUF, "ft_capture", 0, 0, kRingBytes, nullptr));
  const int map = self->map_.Get();
  const auto take = [](void* ring, void* record, size_t /*size*/) {
    return static_cast<CaptureRing*>(ring)->Take(*static_cast<ft_captured*>(record)) ? 0 : -EAGAIN;
  };
  if (!self->map_ || (self->ring_ = ring_buffer__new(map, take, self.get(), nullptr)) == nullptr ||
      bpf_map_update_elem(maps.CaptureRingsMapFd(), &slot, &map, BPF_ANY) != 0) {
    return SystemError("make a ring for the capture");
  }
  ft_capture& shared = self->shared_;
  shared.value = self->filter_.match.value;
  shared.mask = self->filter_.match.mask;
  shared.directions = self->filter_.directions;
  shared.bytes = self->filter_.bytes;
  shared.lost = 0;
  Publish(shared.port, Raw(port));
  return self;
}

// The deletion waits for the programs that are running, so the slot is then fit for reuse.
CaptureRing::~CaptureRing() {
  End();
  bpf_map_delete_elem(maps_.CaptureRingsMapFd(), &slot_);
  ring_buffer__free(ring_);
}

void CaptureRing::End() { Publish(shared_.port, 0); }

std::vector<CapturedFrame> CaptureRing::Read(absl::Duration wait) {
  const absl::Time deadline = MonotonicNow() + wait;
  boot_ = absl::Now() - (MonotonicNow() - absl::UnixEpoch());
  do {
    bytes_read_ = 0;
    const int64_t left = absl::ToInt64Milliseconds(deadline - MonotonicNow());
    ring_buffer__poll(ring_, static_cast<int>(std::max<int64_t>(left + 1, 0)));
  } while (batch_.empty() && MonotonicNow() < deadline);
  return std::exchange(batch_, {});
}

bool CaptureRing::Take(const ft_captured& record) {
  std::string frame(reinterpret_cast<const char*>(&record + 1), record.kept);
  uint32_t length = record.length;
  if (record.vlan_tpid != 0) {
    const std::array tag = {record.vlan_tpid, record.vlan_tci};
    if (frame.size() >= kMacPairBytes) {
      frame.insert(kMacPairBytes, reinterpret_cast<const char*>(tag.data()), kVlanTagBytes);
    }
    length += kVlanTagBytes;
  }
  bytes_read_ += sizeof(record) + frame.size();

  FlowKey key;
  if (record.unmatched != 0) {
    Packet{reinterpret_cast<uint8_t*>(frame.data()), static_cast<uint32_t>(frame.size())}.Parse(
        key);
  }
  if (record.unmatched == 0 || filter_.match.Matches(key)) {
    if (frame.size() > filter_.bytes) frame.resize(filter_.bytes);
    batch_.push_back({std::move(frame), length, boot_ + absl::Nanoseconds(record.nanoseconds),
                      static_cast<ft_direction>(record.direction)});
  }
  return bytes_read_ < kBatchBytes;
}

}  // namespace flowtier
