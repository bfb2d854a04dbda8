// Borrows devices of the simulated NIC from the caller's network namespace.

#ifndef FLOWTIER_TOOLS_DEMO_NIC_LOAN_H_
#define FLOWTIER_TOOLS_DEMO_NIC_LOAN_H_

#include <sys/types.h>
#include <unistd.h>

#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "tools/lab/namespace.h"
#include "tools/lab/parked_thread.h"

namespace flowtier::demo {

// Fails unless `device` belongs to the simulated NIC and is down. Changes nothing.
absl::Status CheckBorrowable(const std::string& device);

// Destroying it gives the devices back, down and without addresses.
class NicLoan {
 public:
  ~NicLoan();

  // Moves `device` to `ns`, which must outlive the loan, and sets it up.
  absl::Status Borrow(const std::string& device, const lab::Namespace& ns);

  // Returns once every borrowed device carries frames.
  absl::Status AwaitCarriers() const;

 private:
  pid_t home_ = 0;
  // Names the caller's namespace for `ip`, while the caller's own thread is in another.
  lab::ParkedThread at_home_{[this] { home_ = gettid(); }};
  std::vector<std::pair<std::string, const lab::Namespace*>> borrowed_;
};

}  // namespace flowtier::demo

#endif  // FLOWTIER_TOOLS_DEMO_NIC_LOAN_H_
