#include "tests/system/harness/stack_listener.h"

#include <poll.h>
#include <sys/socket.h>

#include "absl/time/clock.h"
#include "tests/lab/socket_address.h"
#include "tests/system/harness/testbed.h"
#include "tests/system/harness/traffic.h"
#include "tools/os/wait.h"

namespace flowtier {
namespace {

constexpr uint16_t kPort = 6700;

}  // namespace

StackListener::StackListener(const lab::Namespace& ns)
    : socket_(Must(ns.Socket(AF_INET, SOCK_DGRAM))) {
  lab::SocketAddress any = Must(lab::SocketAddress::Parse("0.0.0.0", kPort));
  Must(os::Check(bind(socket_.Get(), any.get(), any.size()), "bind"));
}

Frame StackListener::Datagram(int port, uint32_t number, const std::vector<VlanTag>& vlans) {
  return Numbered({.eth_dst = PortMac(port),
                   .vlans = vlans,
                   .src = "0.0.0.0",
                   .dst = "255.255.255.255",
                   .dst_port = kPort,
                   .payload = ""},
                  number);
}

uint32_t StackListener::Receive(Caller caller) const {
  if (!os::Await(socket_, POLLIN, absl::Now() + os::kPatience)) {
    Must(absl::DeadlineExceededError("nothing reached the host's stack"), caller);
  }
  uint32_t number = 0;
  Must(os::Check(recv(socket_.Get(), &number, sizeof(number), 0), "recv"), caller);
  return number;
}

}  // namespace flowtier
