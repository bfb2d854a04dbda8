#include "tests/system/conntrack/sockets.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <array>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "datapath/base/status_macros.h"
#include "tests/system/conntrack/fixture.h"
#include "tools/os/posix.h"

namespace flowtier {
namespace {

// No call on it waits for ever. An accepted socket inherits that.
absl::StatusOr<Descriptor> PatientSocket(const lab::Namespace& ns, int family, int type) {
  ASSIGN_OR_RETURN(Descriptor socket, ns.Socket(family, type));
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    RETURN_IF_ERROR(os::SetOption(socket, SOL_SOCKET, option, absl::ToTimeval(FramePatience())));
  }
  return socket;
}

Descriptor BoundSocket(const lab::Namespace& ns, int type, uint16_t port) {
  Descriptor socket = Must(PatientSocket(ns, AF_INET6, type));
  lab::SocketAddress any = Must(lab::SocketAddress::Parse("::", port));
  Must(os::SetOption(socket, IPPROTO_IPV6, IPV6_V6ONLY, 0));
  Must(os::Check(bind(socket.Get(), any.get(), any.size()), "bind"));
  return socket;
}

absl::StatusOr<Descriptor> Connected(const lab::Namespace& ns, int type,
                                     lab::SocketAddress& address) {
  ASSIGN_OR_RETURN(Descriptor socket, PatientSocket(ns, address.family(), type));
  RETURN_IF_ERROR(os::Check(connect(socket.Get(), address.get(), address.size()), "connect"));
  return socket;
}

// An empty `message` stands for the end of the stream.
absl::Status Expect(const Descriptor& socket, const std::string& message) {
  std::string got(message.size() + 1, 0);
  const ssize_t length = recv(socket.Get(), got.data(), got.size(), 0);
  RETURN_IF_ERROR(os::Check(length, "recv"));
  got.resize(length);
  return got == message ? absl::OkStatus() : absl::DataLossError("received: " + got);
}

absl::Status Pass(const Descriptor& from, const Descriptor& to, const std::string& message) {
  RETURN_IF_ERROR(os::Check(message.empty()
                                ? shutdown(from.Get(), SHUT_WR)
                                : send(from.Get(), message.data(), message.size(), MSG_NOSIGNAL),
                            "send"));
  return Expect(to, message);
}

struct Peer {
  sockaddr* get() { return reinterpret_cast<sockaddr*>(&address); }

  std::string Format() const {
    std::array<char, INET6_ADDRSTRLEN> text{};
    inet_ntop(AF_INET6, &address.sin6_addr, text.data(), text.size());
    return std::string(absl::StripPrefix(text.data(), "::ffff:"));
  }

  sockaddr_in6 address{};
  socklen_t size = sizeof(address);
};

}  // namespace

EchoServer::EchoServer(const lab::Namespace& ns, uint16_t port)
    : listener_(BoundSocket(ns, SOCK_STREAM, port)), datagrams_(BoundSocket(ns, SOCK_DGRAM, port)) {
  Must(os::Check(listen(listener_.Get(), SOMAXCONN), "listen"));
}

absl::StatusOr<std::string> EchoServer::AskByTcp(const lab::Namespace& from,
                                                 lab::SocketAddress address) const {
  ASSIGN_OR_RETURN(const Descriptor client, Connected(from, SOCK_STREAM, address));
  tcp_info info{};
  socklen_t size = sizeof(info);
  RETURN_IF_ERROR(os::Check(getsockopt(client.Get(), SOL_TCP, TCP_INFO, &info, &size), "TCP_INFO"));
  if (info.tcpi_total_retrans != 0) return absl::DataLossError("the SYN had to be sent again");

  Peer peer;
  ASSIGN_OR_RETURN(
      const Descriptor server,
      os::Own(accept4(listener_.Get(), peer.get(), &peer.size, SOCK_CLOEXEC), "accept"));
  for (const char* message : {"hello", ""}) {
    RETURN_IF_ERROR(Pass(client, server, message));
    RETURN_IF_ERROR(Pass(server, client, message));
  }
  return peer.Format();
}

absl::StatusOr<std::string> EchoServer::AskByUdp(const lab::Namespace& from,
                                                 lab::SocketAddress address, size_t bytes) const {
  ASSIGN_OR_RETURN(const Descriptor client, Connected(from, SOCK_DGRAM, address));
  const std::string question(bytes, 'q');
  RETURN_IF_ERROR(os::Check(send(client.Get(), question.data(), bytes, 0), "send"));
  Peer peer;
  std::string echo(bytes, 0);
  RETURN_IF_ERROR(os::Check(
      recvfrom(datagrams_.Get(), echo.data(), bytes, 0, peer.get(), &peer.size), "recvfrom"));
  RETURN_IF_ERROR(
      os::Check(sendto(datagrams_.Get(), echo.data(), bytes, 0, peer.get(), peer.size), "sendto"));
  RETURN_IF_ERROR(Expect(client, question));
  return peer.Format();
}

}  // namespace flowtier
