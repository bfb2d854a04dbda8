// Captures: makes ports show their frames to the rings that are reading them. For one thread at a
// time.

#ifndef FLOWTIER_OFFLOAD_PORTS_CAPTURES_H_
#define FLOWTIER_OFFLOAD_PORTS_CAPTURES_H_

#include <array>
#include <map>
#include <memory>

#include "offload/bpf/capture_ring.h"
#include "offload/ports/device.h"

namespace flowtier {

class Captures {
 public:
  Captures(const DeviceContext& context, PortStates& states) : context_(context), states_(states) {}

  // Both change the port's state. The ring is there until Stop.
  absl::StatusOr<CaptureRing*> Start(PortId id, CaptureFilter filter);
  void Stop(const CaptureRing* ring);

  // For a port that is going.
  void End(PortId id);
  // Ends the port's if its device is gone, or has been away meanwhile.
  void Check(PortId id);

 private:
  void Show(PortId id);

  const DeviceContext& context_;
  PortStates& states_;
  std::array<std::unique_ptr<CaptureRing>, FT_CAPTURES> rings_;
  std::map<PortId, Descriptor> sockets_;
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_PORTS_CAPTURES_H_
