// Learns of new tc filters from the kernel's notifications. Asking the daemon for its status
// instead would make it dump every filter, each time, on the thread that installs them.

#ifndef FLOWTIER_TOOLS_BENCH_INSTALL_RATE_FILTER_WATCH_H_
#define FLOWTIER_TOOLS_BENCH_INSTALL_RATE_FILTER_WATCH_H_

#include <cstdint>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "tests/lab/namespace.h"
#include "tools/os/posix.h"

namespace flowtier::bench::installs {

class FilterWatch {
 public:
  static absl::StatusOr<FilterWatch> Open(const lab::Namespace& ns);

  // Returns once `count` filters have been added in the namespace since Open.
  absl::Status Await(uint32_t count);

 private:
  explicit FilterWatch(Descriptor fd) : fd_(std::move(fd)) {}

  Descriptor fd_;
  uint32_t added_ = 0;
};

}  // namespace flowtier::bench::installs

#endif  // FLOWTIER_TOOLS_BENCH_INSTALL_RATE_FILTER_WATCH_H_
