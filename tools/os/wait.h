// Waiting for a condition, rather than for a fixed time.

#ifndef FLOWTIER_TOOLS_OS_WAIT_H_
#define FLOWTIER_TOOLS_OS_WAIT_H_

#include <algorithm>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"

namespace flowtier::os {

// Long enough for anything that ought to be prompt, even on a loaded or emulated machine.
inline constexpr absl::Duration kPatience = absl::Seconds(30);

// Polls `condition` until it holds. False if it still does not after `timeout`.
[[nodiscard]] inline bool WaitFor(absl::FunctionRef<bool()> condition,
                                  absl::Duration timeout = kPatience) {
  const absl::Time deadline = absl::Now() + timeout;
  for (absl::Duration pause = absl::Microseconds(200); !condition(); pause *= 2) {
    if (absl::Now() >= deadline) return false;
    pause = std::min(pause, absl::Milliseconds(20));
    absl::SleepFor(pause);
  }
  return true;
}

// The same for a check that says what is still wrong. Returns its last answer.
inline absl::Status WaitUntilOk(absl::FunctionRef<absl::Status()> check,
                                absl::Duration timeout = kPatience) {
  absl::Status status;
  return WaitFor([&] { return (status = check()).ok(); }, timeout) ? absl::OkStatus() : status;
}

}  // namespace flowtier::os

#endif  // FLOWTIER_TOOLS_OS_WAIT_H_
