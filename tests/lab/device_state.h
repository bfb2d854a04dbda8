// What the kernel says of a network device.

#ifndef FLOWTIER_TESTS_LAB_DEVICE_STATE_H_
#define FLOWTIER_TESTS_LAB_DEVICE_STATE_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "tests/lab/namespace.h"

namespace flowtier::lab {

struct DeviceState {
  unsigned flags = 0;  // IFF_UP and the like.
  bool has_address = false;
  int receive_queues = 1;

  // In frames. They wrap, so only differences in this width mean anything.
  uint32_t received = 0;
  uint32_t missed = 0;  // For want of room in a receive ring.
  uint32_t sent = 0;
};

// In the calling thread's namespace, or in `ns`.
absl::StatusOr<DeviceState> ReadDevice(const std::string& device);
absl::StatusOr<DeviceState> ReadDevice(const Namespace& ns, const std::string& device);

}  // namespace flowtier::lab

#endif  // FLOWTIER_TESTS_LAB_DEVICE_STATE_H_
