// Sends and receives whole Ethernet frames on one device.
//
// One thread may send while another receives.

#ifndef FLOWTIER_TESTS_LAB_FRAME_SOCKET_H_
#define FLOWTIER_TESTS_LAB_FRAME_SOCKET_H_

#include <cstdint>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "tests/lab/namespace.h"
#include "tools/frames/frames.h"
#include "tools/os/posix.h"
#include "tools/os/wait.h"

namespace flowtier::lab {

class FrameSocket {
 public:
  // From here on, arriving frames queue up, to tens of megabytes. Outgoing ones are left out.
  static absl::StatusOr<FrameSocket> Open(const Namespace& ns, const std::string& device);

  // RESOURCE_EXHAUSTED if the device dropped it, as a veth does when its peer's ring is full.
  absl::Status Send(absl::Span<const uint8_t> frame) const;

  // The next frame as it was on the wire, with the VLAN tag that the kernel took out put back.
  // DEADLINE_EXCEEDED if none comes in time; a zero timeout takes only what has arrived.
  absl::StatusOr<Frame> Receive(absl::Duration timeout = os::kPatience) const;

  int fd() const { return fd_.Get(); }

 private:
  explicit FrameSocket(Descriptor fd) : fd_(std::move(fd)) {}

  Descriptor fd_;
};

}  // namespace flowtier::lab

#endif  // FLOWTIER_TESTS_LAB_FRAME_SOCKET_H_
