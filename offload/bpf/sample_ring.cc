#include "offload/bpf/sample_ring.h"

#include <bpf/libbpf.h>

#include "datapath/base/posix.h"

namespace flowtier {

absl::StatusOr<std::unique_ptr<SampleRing>> SampleRing::Open(const BpfMaps& maps, Take take) {
  std::unique_ptr<SampleRing> self(new SampleRing(*maps.lost_samples, std::move(take)));
  const auto on_record = [](void* ring, void* record, size_t /*size*/) {
    auto& own = *static_cast<SampleRing*>(ring);
    own.take_(*static_cast<const ft_sampled*>(record));
    return --own.left_ > 0 ? 0 : -EAGAIN;
  };
  self->ring_ = ring_buffer__new(maps.SampleRingMapFd(), on_record, self.get(), nullptr);
  if (self->ring_ == nullptr) return SystemError("map the ring of samples");
  return self;
}

SampleRing::~SampleRing() { ring_buffer__free(ring_); }

void SampleRing::Read() {
  left_ = 1 << 14;
  ring_buffer__consume(ring_);
}

}  // namespace flowtier
