// Running work on a chosen processor.

#ifndef FLOWTIER_TOOLS_BENCH_RIG_PINNED_H_
#define FLOWTIER_TOOLS_BENCH_RIG_PINNED_H_

#include <future>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "datapath/base/status_macros.h"
#include "tools/os/posix.h"

namespace flowtier::bench {

// Waits for `work`, which gets a thread of its own, so that the caller's affinity stays as it is.
inline absl::Status RunOn(int cpu, absl::FunctionRef<absl::Status()> work) {
  const auto pinned = [&] {
    RETURN_IF_ERROR(os::PinToCpu(cpu));
    return work();
  };
  return std::async(std::launch::async, pinned).get();
}

}  // namespace flowtier::bench

#endif  // FLOWTIER_TOOLS_BENCH_RIG_PINNED_H_
