// Owners for descriptors and mappings, and errors made from errno.

#ifndef FLOWTIER_DATAPATH_BASE_POSIX_H_
#define FLOWTIER_DATAPATH_BASE_POSIX_H_

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <concepts>
#include <cstring>
#include <memory>
#include <optional>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"

namespace flowtier {

// "cannot `doing`: the system's words".
inline absl::Status SystemError(absl::string_view doing, int error = errno) {
  return {absl::ErrnoToStatusCode(error), absl::StrCat("cannot ", doing, ": ", strerror(error))};
}

class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int fd) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor() {
    if (fd_ >= 0) close(fd_);
  }

  explicit operator bool() const { return fd_ >= 0; }
  int Get() const { return fd_; }

 private:
  int fd_ = -1;
};

class Mapping {
 public:
  Mapping() = default;

  // Shared with `fd`, or private memory if that is -1.
  static absl::StatusOr<Mapping> Create(size_t bytes, int fd = -1, off_t offset = 0) {
    const int flags = fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
    void* address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, flags, fd, offset);
    if (address == MAP_FAILED) return SystemError(absl::StrCat("map ", bytes, " bytes"));
    Mapping mapping;
    mapping.memory_ = {address, Unmap{bytes}};
    return mapping;
  }

  template <typename T>
  T* At(size_t offset = 0) const {
    return reinterpret_cast<T*>(static_cast<char*>(memory_.get()) + offset);
  }

 private:
  struct Unmap {
    size_t bytes;
    void operator()(void* address) const { munmap(address, bytes); }
  };

  std::unique_ptr<void, Unmap> memory_;
};

// Wakes a thread that polls Fd(). Thread-safe.
class Doorbell {
 public:
  int Fd() const { return fd_.Get(); }
  void Ring() const { eventfd_write(Fd(), 1); }
  void Clear() const {
    eventfd_t rings;
    eventfd_read(Fd(), &rings);
  }

 private:
  Descriptor fd_{eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)};
};

// Waits for any of the descriptors, and returns which are readable. Unset once `stop` has rung.
template <std::same_as<int>... Fds>
std::optional<std::array<bool, sizeof...(Fds)>> WaitUnless(const Doorbell& stop,
                                                           absl::Duration most, Fds... fds) {
  std::array<pollfd, sizeof...(Fds) + 1> all = {{{fds, POLLIN}..., {stop.Fd(), POLLIN}}};
  const timespec timeout = absl::ToTimespec(most);
  ppoll(all.data(), all.size(), most != absl::InfiniteDuration() ? &timeout : nullptr, nullptr);
  if (all.back().revents != 0) return std::nullopt;
  std::array<bool, sizeof...(Fds)> ready{};
  std::transform(all.begin(), all.end() - 1, ready.begin(),
                 [](const pollfd& fd) { return fd.revents != 0; });
  return ready;
}

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_BASE_POSIX_H_
