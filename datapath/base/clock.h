// The switch's time. The Switch and the workers read it; everything else is told the time.

#ifndef FLOWTIER_DATAPATH_BASE_CLOCK_H_
#define FLOWTIER_DATAPATH_BASE_CLOCK_H_

#include <chrono>

#include "absl/time/time.h"

namespace flowtier {

// Good only for differences. Setting the date does not expire rules.
inline absl::Time MonotonicNow() {
  return absl::UnixEpoch() + absl::FromChrono(std::chrono::steady_clock::now().time_since_epoch());
}

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_BASE_CLOCK_H_
