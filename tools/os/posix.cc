#include "tools/os/posix.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "datapath/base/status_macros.h"

namespace flowtier::os {

absl::Status Check(int64_t result, absl::string_view what) {
  return result < 0 ? absl::ErrnoToStatus(errno, what) : absl::OkStatus();
}

absl::StatusOr<Descriptor> Own(int64_t result, absl::string_view what) {
  RETURN_IF_ERROR(Check(result, what));
  return Descriptor(static_cast<int>(result));
}

bool Await(const Descriptor& fd, int events, absl::Time deadline) {
  pollfd request = {.fd = fd.Get(), .events = static_cast<int16_t>(events)};
  while (true) {
    const timespec left = absl::ToTimespec(std::max(deadline - absl::Now(), absl::ZeroDuration()));
    const int ready = ppoll(&request, 1, &left, nullptr);
    if (ready >= 0 || errno != EINTR) return ready > 0;
  }
}

absl::StatusOr<std::string> ReadFile(const std::string& path) {
  ASSIGN_OR_RETURN(const Descriptor file, Own(open(path.c_str(), O_RDONLY | O_CLOEXEC), path));
  std::string content;
  std::array<char, 1 << 16> buffer;
  while (true) {
    const ssize_t length = read(file.Get(), buffer.data(), buffer.size());
    RETURN_IF_ERROR(Check(length, path));
    if (length == 0) return content;
    content.append(buffer.data(), length);
  }
}

absl::Status WriteFile(const std::string& path, absl::string_view content) {
  ASSIGN_OR_RETURN(const Descriptor file,
                   Own(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644), path));
  while (!content.empty()) {
    const ssize_t length = write(file.Get(), content.data(), content.size());
    RETURN_IF_ERROR(Check(length, path));
    content.remove_prefix(length);
  }
  return absl::OkStatus();
}

absl::Status PinToCpu(int cpu) {
  const std::string what = absl::StrCat("cannot run on processor ", cpu);
  cpu_set_t cpus{};
  CPU_SET(cpu, &cpus);
  return Check(sched_setaffinity(0, sizeof(cpus), &cpus), what);
}

}  // namespace flowtier::os
