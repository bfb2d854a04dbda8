#include "tools/bench/rig/exchanges.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "datapath/base/status_macros.h"
#include "tools/bench/rig/pinned.h"
#include "tools/os/interrupt.h"
#include "tools/os/posix.h"

namespace flowtier::bench {
namespace {

// The request begins with its number, and the response is a copy of it.
using Message = std::array<uint64_t, 8>;

// How often a server that waits looks whether it should stop.
constexpr absl::Duration kServerTick = absl::Milliseconds(20);
constexpr uint64_t kFirstAttempts = 3;

sockaddr* Generic(sockaddr_in& address) { return reinterpret_cast<sockaddr*>(&address); }

// As os::Check. A blocking socket reports its timeout as one of these errors.
absl::Status CheckStep(ssize_t result, absl::string_view step) {
  if (result < 0 && (errno == EAGAIN || errno == EINPROGRESS)) {
    return absl::DeadlineExceededError(absl::StrCat(step, " timed out"));
  }
  return os::Check(result, step);
}

// BBR, if it were the machine's default, would add its timers to every subject's time.
void PreferCubic(const Descriptor& socket) {
  os::SetOption(socket, IPPROTO_TCP, TCP_CONGESTION, "cubic").IgnoreError();
}

}  // namespace

absl::StatusOr<std::unique_ptr<Exchanges>> Exchanges::Start(Measure measure,
                                                            const lab::Namespace& client,
                                                            const lab::Namespace& server,
                                                            const std::string& address, int cpu) {
  std::unique_ptr<Exchanges> exchanges(new Exchanges(measure, client, cpu));
  RETURN_IF_ERROR(exchanges->Listen(server, address));
  // A thread inherits its processor from the one that starts it.
  RETURN_IF_ERROR(RunOn(cpu, [&] {
    exchanges->server_ = std::jthread([self = exchanges.get()](const std::stop_token& stop) {
      self->measure_ == Measure::kShortUdp ? self->ServeUdp(stop) : self->ServeTcp(stop);
    });
    return absl::OkStatus();
  }));
  return exchanges;
}

absl::Status Exchanges::Listen(const lab::Namespace& server, const std::string& address) {
  const bool udp = measure_ == Measure::kShortUdp;
  server_address_ = {.sin_family = AF_INET, .sin_addr = {inet_addr(address.c_str())}};
  socklen_t size = sizeof(server_address_);
  ASSIGN_OR_RETURN(listener_, server.Socket(AF_INET, udp ? SOCK_DGRAM : SOCK_STREAM));
  RETURN_IF_ERROR(os::SetOption(listener_, SOL_SOCKET, SO_RCVTIMEO, absl::ToTimeval(kServerTick)));
  RETURN_IF_ERROR(os::Check(bind(listener_.Get(), Generic(server_address_), size), "bind"));
  RETURN_IF_ERROR(
      os::Check(getsockname(listener_.Get(), Generic(server_address_), &size), "getsockname"));
  if (udp) return absl::OkStatus();
  PreferCubic(listener_);
  // Sockets in TIME-WAIT would pile up in a hash table that all namespaces share, and slow every
  // later round.
  RETURN_IF_ERROR(server.SetSysctl("ipv4/tcp_max_tw_buckets", "0"));
  return os::Check(listen(listener_.Get(), SOMAXCONN), "listen");
}

// The servers ignore their errors, since the client sees each as a failed exchange.
void Exchanges::ServeUdp(const std::stop_token& stop) const {
  while (!stop.stop_requested()) {
    Message message;
    sockaddr_in peer;
    socklen_t size = sizeof(peer);
    const ssize_t length =
        recvfrom(listener_.Get(), &message, sizeof(message), 0, Generic(peer), &size);
    if (length > 0) sendto(listener_.Get(), &message, length, 0, Generic(peer), size);
  }
}

void Exchanges::ServeTcp(const std::stop_token& stop) const {
  while (!stop.stop_requested()) {
    const Descriptor peer(accept4(listener_.Get(), nullptr, nullptr, SOCK_CLOEXEC));
    while (peer && !stop.stop_requested()) {
      Message message;
      const ssize_t length = recv(peer.Get(), &message, sizeof(message), 0);
      // A client that has opened another connection has given this one up.
      if (length < 0 && errno == EAGAIN && !os::Await(listener_, POLLIN, absl::Now())) continue;
      if (length <= 0) break;
      send(peer.Get(), &message, length, MSG_NOSIGNAL);
      // The socket stays open for the client's FIN, which would otherwise be answered with a RST.
      if (measure_ == Measure::kShortTcp) shutdown(peer.Get(), SHUT_WR);
    }
  }
}

absl::StatusOr<Exchanges::Run> Exchanges::RunFor(absl::Duration duration,
                                                 uint32_t most_connections) {
  const uint32_t end_port = std::min<uint32_t>(next_port_ + most_connections, UINT16_MAX + 1);
  Run run;
  const auto ask = [&] {
    const absl::Time start = absl::Now();
    while ((connection_ || next_port_ < end_port) &&
           (run.elapsed < duration || (run.completed == 0 && run.failed < kFirstAttempts))) {
      const absl::Status status = Exchange();
      if (!status.ok() || measure_ != Measure::kLongTcp) connection_ = Descriptor();
      RETURN_IF_ERROR(os::CheckInterrupt());
      if (status.ok()) {
        ++run.completed;
      } else if (run.failed++ == 0) {
        run.first_failure = std::string(status.message());
      }
      run.elapsed = absl::Now() - start;
    }
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(RunOn(cpu_, [&] { return client_.Enter(ask); }));
  return run;
}

absl::Status Exchanges::Connect() {
  const bool udp = measure_ == Measure::kShortUdp;
  sockaddr_in local = {.sin_family = AF_INET, .sin_port = htons(next_port_++)};
  ASSIGN_OR_RETURN(
      connection_,
      os::Own(socket(AF_INET, (udp ? SOCK_DGRAM : SOCK_STREAM) | SOCK_CLOEXEC, 0), "socket"));
  const timeval timeout = absl::ToTimeval(kTimeout);
  RETURN_IF_ERROR(os::SetOption(connection_, SOL_SOCKET, SO_RCVTIMEO, timeout));
  if (!udp) {
    RETURN_IF_ERROR(os::SetOption(connection_, SOL_SOCKET, SO_SNDTIMEO, timeout));
    // A connection to an earlier server may still be closing on this port.
    RETURN_IF_ERROR(os::SetOption(connection_, SOL_SOCKET, SO_REUSEADDR, 1));
    PreferCubic(connection_);
  }
  RETURN_IF_ERROR(os::Check(bind(connection_.Get(), Generic(local), sizeof(local)), "bind"));
  return CheckStep(connect(connection_.Get(), Generic(server_address_), sizeof(server_address_)),
                   "connect");
}

absl::Status Exchanges::Exchange() {
  if (!connection_) RETURN_IF_ERROR(Connect());
  const int fd = connection_.Get();
  const Message request = {++requests_};
  RETURN_IF_ERROR(CheckStep(send(fd, &request, sizeof(request), MSG_NOSIGNAL), "the request"));
  Message response;
  const ssize_t length = recv(fd, &response, sizeof(response), MSG_WAITALL);
  RETURN_IF_ERROR(CheckStep(length, "the response"));
  if (length != sizeof(response) || response != request) {
    return absl::DataLossError("the response is not the request's");
  }
  if (measure_ != Measure::kShortTcp) return absl::OkStatus();
  return CheckStep(recv(fd, &response, sizeof(response), 0), "the server's close");
}

}  // namespace flowtier::bench
