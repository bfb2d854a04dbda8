// A tap device, held as a virtual machine's monitor would hold it. It vanishes with this object.

#ifndef FLOWTIER_TESTS_SYSTEM_FORWARDING_TAP_H_
#define FLOWTIER_TESTS_SYSTEM_FORWARDING_TAP_H_

#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "tests/lab/namespace.h"
#include "tools/frames/frames.h"
#include "tools/os/posix.h"
#include "tools/os/wait.h"

namespace flowtier {

class Tap {
 public:
  // It is up and silent, and holds up to `queue_length` frames that have not been received.
  Tap(const lab::Namespace& ns, const std::string& name, int queue_length = 1000);

  void Send(const Frame& frame) const;
  absl::StatusOr<Frame> Receive(absl::Duration timeout = os::kPatience) const;

 private:
  Descriptor fd_;
};

}  // namespace flowtier

#endif  // FLOWTIER_TESTS_SYSTEM_FORWARDING_TAP_H_
