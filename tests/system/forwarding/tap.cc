#include "tests/system/forwarding/tap.h"

#include <fcntl.h>
#include <net/if.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <linux/if_tun.h>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "datapath/base/status_macros.h"
#include "tests/system/harness/must.h"

namespace flowtier {

Tap::Tap(const lab::Namespace& ns, const std::string& name, int queue_length) {
  Must(ns.Enter([&]() -> absl::Status {
    ASSIGN_OR_RETURN(fd_, os::Own(open("/dev/net/tun", O_RDWR | O_CLOEXEC), "/dev/net/tun"));
    ifreq request = {.ifr_ifru = {.ifru_flags = IFF_TAP | IFF_NO_PI}};
    name.copy(request.ifr_name, IFNAMSIZ - 1);
    return os::Check(ioctl(fd_.Get(), TUNSETIFF, &request), "cannot make a tap");
  }));
  const std::string set = "link set dev " + name;
  Must(ns.Ip({absl::StrCat(set, " addrgenmode none txqueuelen ", queue_length), set + " up"}));
}

void Tap::Send(const Frame& frame) const {
  Must(os::Check(write(fd_.Get(), frame.data(), frame.size()), "cannot write to the tap"));
}

absl::StatusOr<Frame> Tap::Receive(absl::Duration timeout) const {
  if (!os::Await(fd_, POLLIN, absl::Now() + timeout)) {
    return absl::DeadlineExceededError("no frame came out of the tap");
  }
  Frame frame(1 << 16);
  const ssize_t length = read(fd_.Get(), frame.data(), frame.size());
  RETURN_IF_ERROR(os::Check(length, "cannot read from the tap"));
  frame.resize(length);
  return frame;
}

}  // namespace flowtier
