#include "tests/system/flower/netlink_faults.h"

#include <arpa/inet.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <linux/filter.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>

#include <filesystem>
#include <string>

#include "tests/system/harness/must.h"

namespace flowtier {
namespace {

template <typename Value>
void SetOption(const Descriptor& socket, int name, const Value& value) {
  if (setsockopt(socket.Get(), SOL_SOCKET, name, &value, sizeof(value)) != 0) {
    Must(SystemError("set an option of the daemon's socket"));
  }
}

sockaddr_nl AddressOf(const Descriptor& socket) {
  sockaddr_nl address{};
  socklen_t length = sizeof(address);
  getsockname(socket.Get(), reinterpret_cast<sockaddr*>(&address), &length);
  return address;
}

}  // namespace

NetlinkFaults::NetlinkFaults(pid_t daemon) {
  const Descriptor process(syscall(SYS_pidfd_open, daemon, 0));
  for (const auto& fd :
       std::filesystem::directory_iterator(absl::StrCat("/proc/", daemon, "/fd"))) {
    Descriptor copy(syscall(SYS_pidfd_getfd, process.Get(), std::stoi(fd.path().filename()), 0));
    if (AddressOf(copy).nl_family == AF_NETLINK) sockets_.push_back(std::move(copy));
  }
  if (sockets_.empty()) Must(absl::NotFoundError("cannot reach the daemon's netlink sockets"));
}

void NetlinkFaults::ShrinkBuffers() const {
  for (const Descriptor& socket : sockets_) SetOption(socket, SO_RCVBUF, 8192);
}

void NetlinkFaults::LoseDeletionReplies(bool lose) const {
  constexpr uint32_t kType = offsetof(nlmsghdr, nlmsg_type);
  sock_filter code[] = {
      BPF_STMT(BPF_LD | BPF_H | BPF_ABS, kType),
      BPF_JUMP(BPF_JMP | BPF_JEQ, htons(NLMSG_ERROR), 0, 1),
      BPF_STMT(BPF_LD | BPF_H | BPF_ABS, sizeof(nlmsghdr) + offsetof(nlmsgerr, msg) + kType),
      BPF_JUMP(BPF_JMP | BPF_JEQ, htons(RTM_DELTFILTER), 0, 1),
      BPF_STMT(BPF_RET, lose ? 0 : UINT32_MAX),
      BPF_STMT(BPF_RET, UINT32_MAX),
  };
  for (const Descriptor& socket : sockets_) {
    const bool monitor = AddressOf(socket).nl_groups != 0;
    if (!monitor) SetOption(socket, SO_ATTACH_FILTER, sock_fprog{std::size(code), code});
  }
}

uint64_t NetlinkFaults::Overruns() const {
  uint64_t overruns = 0;
  for (const Descriptor& socket : sockets_) {
    uint32_t memory[SK_MEMINFO_VARS] = {};
    socklen_t length = sizeof(memory);
    getsockopt(socket.Get(), SOL_SOCKET, SO_MEMINFO, memory, &length);
    overruns += memory[SK_MEMINFO_DROPS];
  }
  return overruns;
}

}  // namespace flowtier
