// Devices of the caller's network namespace, lent to the lab's.

#ifndef FLOWTIER_TESTS_LAB_DEVICE_LOAN_H_
#define FLOWTIER_TESTS_LAB_DEVICE_LOAN_H_

#include <sys/types.h>
#include <unistd.h>

#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "tests/lab/namespace.h"
#include "tools/os/parked_thread.h"

namespace flowtier::lab {

// Fails unless the device is down and has no address, and so is not in use. Changes nothing.
absl::Status CheckUnused(const std::string& device);

// Destroying it gives the devices back, down and without addresses.
class DeviceLoan {
 public:
  ~DeviceLoan();

  // Moves an unused device to `ns`, which must outlive the loan, and sets it up.
  absl::Status Borrow(const std::string& device, const Namespace& ns);

  // Returns once every borrowed device carries frames.
  absl::Status AwaitCarriers() const;

 private:
  pid_t home_ = 0;
  // Names the caller's namespace for `ip`, while the caller's own thread is in another.
  os::ParkedThread at_home_{[this] { home_ = gettid(); }};
  std::vector<std::pair<std::string, const Namespace*>> borrowed_;
};

}  // namespace flowtier::lab

#endif  // FLOWTIER_TESTS_LAB_DEVICE_LOAN_H_
