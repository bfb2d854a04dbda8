// Turns Ctrl-C into an error, so that destructors run and temporary files go.

#ifndef FLOWTIER_TOOLS_OS_INTERRUPT_H_
#define FLOWTIER_TOOLS_OS_INTERRUPT_H_

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/time/time.h"

namespace flowtier::os {

// Runs `body` with SIGINT, SIGTERM, SIGHUP and SIGPIPE caught, and is CANCELLED if one came.
// One call at a time.
absl::Status RunInterruptibly(absl::FunctionRef<absl::Status()> body);

// CANCELLED once such a signal has come. Long loops call it, from any thread.
absl::Status CheckInterrupt();

// Ends early, and is CANCELLED, if such a signal comes.
absl::Status Sleep(absl::Duration duration);

}  // namespace flowtier::os

#endif  // FLOWTIER_TOOLS_OS_INTERRUPT_H_
