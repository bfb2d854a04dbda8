// The controller's time. Only the Switch reads it; everything else is told the time.

#ifndef FLOWTIER_CONTROLLER_CLOCK_H_
#define FLOWTIER_CONTROLLER_CLOCK_H_

#include <chrono>

#include "absl/time/time.h"

namespace flowtier {

// Good only for differences. Setting the date does not expire rules.
inline absl::Time MonotonicNow() {
  return absl::UnixEpoch() + absl::FromChrono(std::chrono::steady_clock::now().time_since_epoch());
}

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_CLOCK_H_
