#include "tests/lab/tcp.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <future>
#include <limits>
#include <random>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "datapath/base/status_macros.h"
#include "tests/lab/socket_address.h"
#include "tools/os/interrupt.h"
#include "tools/os/posix.h"

namespace flowtier::lab {
namespace {

constexpr size_t kChunkBytes = 128 << 10;

// The kChunkBytes of the stream that start at `offset`. Its period is prime, so that a segment in
// the wrong place shows.
const uint8_t* StreamAt(uint64_t offset) {
  constexpr size_t kPeriod = 65521;
  static const auto* const pattern = [] {
    auto* bytes = new std::vector<uint8_t>(kPeriod + kChunkBytes);
    std::minstd_rand random;
    for (size_t i = 0; i < bytes->size(); ++i) {
      (*bytes)[i] = i < kPeriod ? static_cast<uint8_t>(random()) : (*bytes)[i - kPeriod];
    }
    return bytes;
  }();
  return pattern->data() + offset % kPeriod;
}

// What to send: it ends at whichever limit comes first.
struct Load {
  uint64_t bytes = std::numeric_limits<uint64_t>::max();
  absl::Duration duration = absl::InfiniteDuration();
  bool verify = false;
};

struct Connection {
  Descriptor sender;
  Descriptor receiver;
};

// Retries a non-blocking socket call until it makes progress, or has stalled.
template <typename Call>
absl::StatusOr<ssize_t> Progress(const Descriptor& socket, int events, absl::Duration stall,
                                 absl::string_view what, Call call) {
  while (true) {
    const ssize_t result = call();
    if (result >= 0) return result;
    if (errno != EAGAIN && errno != EINPROGRESS && errno != EALREADY)
      return os::Check(result, what);
    if (!os::Await(socket, events, absl::Now() + stall)) {
      return absl::DeadlineExceededError(
          absl::StrCat(what, " made no progress for ", absl::FormatDuration(stall)));
    }
  }
}

absl::StatusOr<Connection> Connect(const Namespace& from, const Namespace& to,
                                   const std::string& address, const TcpOptions& options) {
  constexpr int kType = SOCK_STREAM | SOCK_NONBLOCK;
  ASSIGN_OR_RETURN(SocketAddress peer, SocketAddress::Parse(address, options.port));
  socklen_t size = peer.size();
  ASSIGN_OR_RETURN(const Descriptor listener, to.Socket(peer.family(), kType));
  RETURN_IF_ERROR(os::SetOption(listener, SOL_SOCKET, SO_REUSEADDR, 1));
  RETURN_IF_ERROR(os::Check(bind(listener.Get(), peer.get(), size), "bind"));
  RETURN_IF_ERROR(os::Check(listen(listener.Get(), 1), "listen"));
  RETURN_IF_ERROR(os::Check(getsockname(listener.Get(), peer.get(), &size), "getsockname"));

  ASSIGN_OR_RETURN(Descriptor sender, from.Socket(peer.family(), kType));
  // Results should not depend on the machine's default: BBR paces with timers, which then set the
  // rate. A kernel without CUBIC keeps what it has.
  os::SetOption(sender, IPPROTO_TCP, TCP_CONGESTION, "cubic").IgnoreError();
  const auto dial = [&] { return connect(sender.Get(), peer.get(), size); };
  const auto answer = [&] {
    return accept4(listener.Get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
  };
  RETURN_IF_ERROR(Progress(sender, POLLOUT, options.stall, "connect", dial).status());
  ASSIGN_OR_RETURN(const ssize_t receiver,
                   Progress(listener, POLLIN, options.stall, "accept", answer));
  return Connection{.sender = std::move(sender),
                    .receiver = Descriptor(static_cast<int>(receiver))};
}

// Both ends return how many bytes they moved.
absl::StatusOr<uint64_t> Send(const Descriptor& socket, const Load& load,
                              const TcpOptions& options) {
  // However this ends, the receiver must not be left waiting.
  const absl::Cleanup finish = [&] { shutdown(socket.Get(), SHUT_WR); };
  if (options.sender_cpu.has_value()) RETURN_IF_ERROR(os::PinToCpu(*options.sender_cpu));
  const absl::Time end = absl::Now() + load.duration;
  uint64_t sent = 0;
  const auto send_chunk = [&] {
    return send(socket.Get(), StreamAt(sent), std::min<uint64_t>(kChunkBytes, load.bytes - sent),
                MSG_NOSIGNAL);
  };
  while (sent < load.bytes && absl::Now() < end && !options.stop.stop_requested()) {
    RETURN_IF_ERROR(os::CheckInterrupt());
    ASSIGN_OR_RETURN(const ssize_t length,
                     Progress(socket, POLLOUT, options.stall, "send", send_chunk));
    sent += length;
    absl::SleepFor(options.pause);
  }
  return sent;
}

// Takes the socket, so that giving up resets the connection and stops the sender.
absl::StatusOr<uint64_t> Receive(Descriptor socket, const Load& load, const TcpOptions& options) {
  if (options.receiver_cpu.has_value()) RETURN_IF_ERROR(os::PinToCpu(*options.receiver_cpu));
  std::vector<uint8_t> buffer(kChunkBytes);
  const auto receive_chunk = [&] { return recv(socket.Get(), buffer.data(), buffer.size(), 0); };
  for (uint64_t received = 0;;) {
    ASSIGN_OR_RETURN(const ssize_t length,
                     Progress(socket, POLLIN, options.stall, "receive", receive_chunk));
    if (length == 0) return received;
    if (load.verify && std::memcmp(buffer.data(), StreamAt(received), length) != 0) {
      return absl::DataLossError(absl::StrCat("wrong content after byte ", received));
    }
    received += length;
  }
}

absl::StatusOr<TcpResult> Exchange(Connection connection, const Load& load,
                                   const TcpOptions& options) {
  // Each end has a new thread, so that pinning leaves the caller alone.
  const absl::Time start = absl::Now();
  auto sending =
      std::async(std::launch::async, [&] { return Send(connection.sender, load, options); });
  auto receiving = std::async(
      std::launch::async, [&] { return Receive(std::move(connection.receiver), load, options); });
  ASSIGN_OR_RETURN(const uint64_t received, receiving.get());
  const absl::Duration elapsed = absl::Now() - start;
  ASSIGN_OR_RETURN(const uint64_t sent, sending.get());
  if (received != sent) {
    return absl::DataLossError(absl::StrCat(received, " of ", sent, " bytes arrived"));
  }
  tcp_info info{};
  socklen_t size = sizeof(info);
  RETURN_IF_ERROR(os::Check(
      getsockopt(connection.sender.Get(), IPPROTO_TCP, TCP_INFO, &info, &size), "TCP_INFO"));
  return TcpResult{.bytes = received, .elapsed = elapsed, .retransmits = info.tcpi_total_retrans};
}

absl::StatusOr<TcpResult> Run(const Namespace& from, const Namespace& to,
                              const std::string& address, const Load& load,
                              const TcpOptions& options) {
  absl::StatusOr<Connection> connection = Connect(from, to, address, options);
  absl::StatusOr<TcpResult> result =
      connection.ok() ? Exchange(*std::move(connection), load, options) : connection.status();
  if (!result.ok()) return WithContext(result.status(), "TCP to " + address);
  return result;
}

}  // namespace

absl::StatusOr<TcpResult> TransferTcp(const Namespace& from, const Namespace& to,
                                      const std::string& address, uint64_t bytes,
                                      const TcpOptions& options) {
  return Run(from, to, address, {.bytes = bytes, .verify = true}, options);
}

absl::StatusOr<TcpResult> StreamTcp(const Namespace& from, const Namespace& to,
                                    const std::string& address, absl::Duration duration,
                                    const TcpOptions& options) {
  return Run(from, to, address, {.duration = duration}, options);
}

// One thread is both ends, so that no time goes into waking another.
absl::StatusOr<std::vector<absl::Duration>> PingTcp(const Namespace& from, const Namespace& to,
                                                    const std::string& address,
                                                    absl::Duration duration) {
  ASSIGN_OR_RETURN(const Connection connection, Connect(from, to, address, {}));
  const auto pass = [](const Descriptor& sender, const Descriptor& receiver) {
    char byte = 0;
    RETURN_IF_ERROR(os::Check(send(sender.Get(), &byte, 1, MSG_NOSIGNAL), "send"));
    const auto receive = [&] { return recv(receiver.Get(), &byte, 1, 0); };
    return Progress(receiver, POLLIN, os::kPatience, "receive", receive).status();
  };
  std::vector<absl::Duration> times;
  const absl::Time end = absl::Now() + duration;
  for (absl::Time start; (start = absl::Now()) < end; times.push_back(absl::Now() - start)) {
    RETURN_IF_ERROR(pass(connection.sender, connection.receiver));
    RETURN_IF_ERROR(pass(connection.receiver, connection.sender));
  }
  return times;
}

}  // namespace flowtier::lab
