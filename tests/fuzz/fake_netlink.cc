#include "tests/fuzz/fake_netlink.h"

#include <sanitizer/asan_interface.h>
#include <sys/socket.h>
#include <linux/netlink.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <string>

namespace {

std::string reply;
uint32_t sequence = 0;

ssize_t TakeRequest(const void* bytes, size_t length) {
  sequence = static_cast<const nlmsghdr*>(bytes)->nlmsg_seq;
  return length;
}

// The rest of the buffer is poisoned, so that reading past the datagram's end shows.
ssize_t GiveReply(void* buffer, size_t room, int flags) {
  if (reply.empty()) {
    errno = EAGAIN;
    return -1;
  }
  for (size_t at = 0; at + sizeof(nlmsghdr) <= reply.size();) {
    nlmsghdr header;
    std::memcpy(&header, &reply[at], sizeof(header));
    std::memcpy(&reply[at + offsetof(nlmsghdr, nlmsg_seq)], &sequence, sizeof(sequence));
    at += std::max<size_t>(NLMSG_ALIGN(header.nlmsg_len), sizeof(header));
  }
  ASAN_UNPOISON_MEMORY_REGION(buffer, room);
  const size_t copied = reply.copy(static_cast<char*>(buffer), room);
  ASAN_POISON_MEMORY_REGION(static_cast<char*>(buffer) + copied, room - copied);
  const size_t length = (flags & MSG_TRUNC) != 0 ? reply.size() : copied;
  if ((flags & MSG_PEEK) == 0) reply.clear();
  return length;
}

}  // namespace

void flowtier::ScriptNetlinkReply(absl::string_view datagram) { reply = std::string(datagram); }

// NOLINTBEGIN(readability-*): these take the place of the C library's.
extern "C" ssize_t sendto(int, const void* bytes, size_t length, int, const sockaddr*, socklen_t) {
  return TakeRequest(bytes, length);
}

extern "C" ssize_t sendmsg(int, const msghdr* message, int) {
  return TakeRequest(message->msg_iov[0].iov_base, message->msg_iov[0].iov_len);
}

extern "C" ssize_t recv(int, void* buffer, size_t room, int flags) {
  return GiveReply(buffer, room, flags);
}

extern "C" ssize_t recvmsg(int, msghdr* message, int flags) {
  if (message->msg_name != nullptr) {
    *static_cast<sockaddr_nl*>(message->msg_name) = {.nl_family = AF_NETLINK};
    message->msg_namelen = sizeof(sockaddr_nl);
  }
  const iovec& buffer = message->msg_iov[0];
  message->msg_flags = reply.size() > buffer.iov_len ? MSG_TRUNC : 0;
  message->msg_controllen = 0;
  return GiveReply(buffer.iov_base, buffer.iov_len, flags);
}
// NOLINTEND(readability-*)
