// CaptureRing: the frames that the programs copy for one capture. One thread may read it while
// another starts and ends it.

#ifndef FLOWTIER_OFFLOAD_BPF_CAPTURE_RING_H_
#define FLOWTIER_OFFLOAD_BPF_CAPTURE_RING_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "datapath/model/match.h"
#include "datapath/model/types.h"
#include "offload/bpf/maps.h"

struct ring_buffer;

namespace flowtier {

struct CaptureFilter {
  Match match;
  uint8_t directions = FT_IN | FT_OUT;
  uint32_t bytes = FT_CAPTURE_BYTES;  // To keep of each frame.
};

struct CapturedFrame {
  std::string frame;
  uint32_t length;  // Before it was cut.
  absl::Time time;
  ft_direction direction;
};

class CaptureRing {
 public:
  // The slot is its own for as long as it exists.
  static absl::StatusOr<std::unique_ptr<CaptureRing>> Start(BpfMaps& maps, uint32_t slot,
                                                            PortId port, CaptureFilter filter);
  ~CaptureRing();

  // No more frames come, but those that have can still be read.
  void End();
  bool Ended() const { return std::atomic_ref(shared_.port) == 0; }

  // Up to about a megabyte. Empty if `wait` passes first.
  std::vector<CapturedFrame> Read(absl::Duration wait);
  uint64_t Lost() const { return std::atomic_ref(shared_.lost); }

  PortId Port() const { return port_; }
  const Match& Wanted() const { return filter_.match; }

 private:
  CaptureRing(BpfMaps& maps, uint32_t slot, PortId port, CaptureFilter filter);

  // False once the batch is full.
  bool Take(const ft_captured& record);

  BpfMaps& maps_;
  const uint32_t slot_;
  ft_capture& shared_;
  const PortId port_;
  const CaptureFilter filter_;
  Descriptor map_;
  ring_buffer* ring_ = nullptr;

  // Of the Read that is under way.
  std::vector<CapturedFrame> batch_;
  size_t bytes_read_ = 0;
  absl::Time boot_;
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_BPF_CAPTURE_RING_H_
