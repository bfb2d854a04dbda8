// Thin wrappers over the system calls that the rest of the lab shares.

#ifndef FLOWTIER_TOOLS_LAB_POSIX_H_
#define FLOWTIER_TOOLS_LAB_POSIX_H_

#include <sys/socket.h>
#include <unistd.h>

#include <cstdint>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"

namespace flowtier::lab {

// Owns a file descriptor.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Fd() {
    if (fd_ >= 0) close(fd_);
  }

  int get() const { return fd_; }

 private:
  int fd_ = -1;
};

// Turns a system call's negative `result` into "`what`: " and the text of errno.
absl::Status Check(int64_t result, absl::string_view what);

// The same for a call that returns a descriptor.
absl::StatusOr<Fd> Own(int64_t result, absl::string_view what);

template <typename Value>
absl::Status SetOption(const Fd& socket, int level, int name, const Value& value) {
  return Check(setsockopt(socket.get(), level, name, &value, sizeof(value)), "setsockopt");
}

// Waits for poll(2) `events`, or an error on the descriptor. False at the deadline.
bool Await(const Fd& fd, int events, absl::Time deadline);

absl::StatusOr<std::string> ReadFile(const std::string& path);
absl::Status WriteFile(const std::string& path, absl::string_view content);

// Confines the calling thread to one processor.
absl::Status PinToCpu(int cpu);

}  // namespace flowtier::lab

#endif  // FLOWTIER_TOOLS_LAB_POSIX_H_
