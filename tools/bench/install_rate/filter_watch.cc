#include "tools/bench/install_rate/filter_watch.h"

#include <sys/socket.h>
#include <linux/rtnetlink.h>

#include <cerrno>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "datapath/base/status_macros.h"
#include "tools/os/interrupt.h"
#include "tools/os/wait.h"

namespace flowtier::bench::installs {
namespace {

constexpr int kBufferBytes = 256 << 20;
// Blocking instead would cost the installer a wake-up for each filter.
constexpr absl::Duration kPause = absl::Milliseconds(4);

}  // namespace

absl::StatusOr<FilterWatch> FilterWatch::Open(const lab::Namespace& ns) {
  ASSIGN_OR_RETURN(Descriptor fd, ns.Socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK, NETLINK_ROUTE));
  RETURN_IF_ERROR(os::SetOption(fd, SOL_SOCKET, SO_RCVBUFFORCE, kBufferBytes));
  const sockaddr_nl address = {.nl_family = AF_NETLINK, .nl_groups = RTMGRP_TC};
  RETURN_IF_ERROR(
      os::Check(bind(fd.Get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)),
                "cannot listen for tc's notifications"));
  return FilterWatch(std::move(fd));
}

absl::Status FilterWatch::Await(uint32_t count) {
  const absl::Time deadline = absl::Now() + os::kPatience;
  while (added_ < count) {
    nlmsghdr header{};  // Each notification is a datagram, whose rest is discarded.
    const ssize_t result = recv(fd_.Get(), &header, sizeof(header), 0);
    if (result >= 0 || errno != EAGAIN) {
      RETURN_IF_ERROR(os::Check(result, "cannot read tc's notifications"));
      if (header.nlmsg_type == RTM_NEWTFILTER) ++added_;
      continue;
    }
    RETURN_IF_ERROR(os::CheckInterrupt());
    if (absl::Now() > deadline) {
      return absl::DeadlineExceededError(
          absl::StrFormat("only %d of %d filters were added", added_, count));
    }
    absl::SleepFor(kPause);
  }
  return absl::OkStatus();
}

}  // namespace flowtier::bench::installs
