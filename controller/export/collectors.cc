#include "controller/export/collectors.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include <cstring>

namespace flowtier {
namespace {

union SocketName {
  sockaddr any;
  sockaddr_in ipv4;
  sockaddr_in6 ipv6;
};

}  // namespace

Collectors::Collectors(const std::vector<ExportSpec::Collector>& collectors, uint16_t usual_port) {
  for (const auto& [address, port] : collectors)
    sockets_.push_back({{address, port != 0 ? port : usual_port}});
}

bool Collectors::Socket::Connect() {
  if (descriptor) return true;
  const std::string bytes = to.address.Bytes();
  SocketName name = {.ipv6 = {.sin6_family = AF_INET6, .sin6_port = htons(to.port)}};
  if (to.address.IsIpv4()) {
    name.ipv4.sin_family = AF_INET;
    std::memcpy(&name.ipv4.sin_addr, bytes.data(), bytes.size());
  } else {
    std::memcpy(&name.ipv6.sin6_addr, bytes.data(), bytes.size());
  }
  Descriptor fresh(socket(name.any.sa_family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!fresh || connect(fresh.Get(), &name.any, sizeof(name)) != 0) return false;
  descriptor = std::move(fresh);
  return true;
}

// A collector that was not listening makes the next message fail, so that one is tried again.
void Collectors::Send(absl::string_view message) {
  error_.clear();
  for (Socket& socket : sockets_) {
    const auto sends = [&] {
      return socket.Connect() &&
             send(socket.descriptor.Get(), message.data(), message.size(), 0) >= 0;
    };
    if (sends()) continue;
    const int error = errno;
    error_ = std::string(SystemError("send to " + socket.to.Text(), error).message());
    if (error != EAGAIN && !sends()) socket.descriptor = Descriptor();
  }
}

std::optional<IpAddress> Collectors::OwnAddress() {
  for (Socket& socket : sockets_) {
    SocketName name;
    socklen_t length = sizeof(name);
    if (!socket.Connect() || getsockname(socket.descriptor.Get(), &name.any, &length) != 0)
      continue;
    if (name.any.sa_family == AF_INET) return IpAddress::Ipv4(ntohl(name.ipv4.sin_addr.s_addr));
    return IpAddress::FromWords(name.ipv6.sin6_addr.s6_addr32);
  }
  return std::nullopt;
}

}  // namespace flowtier
