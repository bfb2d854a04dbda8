// Thin wrappers over the system calls that the tools share.

#ifndef FLOWTIER_TOOLS_OS_POSIX_H_
#define FLOWTIER_TOOLS_OS_POSIX_H_

#include <sys/socket.h>
#include <unistd.h>

#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "datapath/base/posix.h"

namespace flowtier::os {

// Turns a system call's negative `result` into "`what`: " and the text of errno.
absl::Status Check(int64_t result, absl::string_view what);

// The same for a call that returns a descriptor.
absl::StatusOr<Descriptor> Own(int64_t result, absl::string_view what);

template <typename Value>
absl::Status SetOption(const Descriptor& socket, int level, int name, const Value& value) {
  return Check(setsockopt(socket.Get(), level, name, &value, sizeof(value)), "setsockopt");
}

// Waits for poll(2) `events`, or an error on the descriptor. False at the deadline.
bool Await(const Descriptor& fd, int events, absl::Time deadline);

absl::StatusOr<std::string> ReadFile(const std::string& path);
absl::Status WriteFile(const std::string& path, absl::string_view content);

// Confines the calling thread to one processor.
absl::Status PinToCpu(int cpu);

}  // namespace flowtier::os

#endif  // FLOWTIER_TOOLS_OS_POSIX_H_
