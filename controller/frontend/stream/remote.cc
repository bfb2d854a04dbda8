#include "controller/frontend/stream/remote.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/stat.h>

#include <future>
#include <list>

#include "datapath/base/clock.h"
#include "datapath/base/status_macros.h"
#include "spdlog/spdlog.h"

namespace flowtier {
namespace {

constexpr int kOn = 1;
constexpr int kSocketFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;

Descriptor SocketFor(const SocketAddress& address) {
  return Descriptor(socket(address.storage.ss_family, SOCK_STREAM | kSocketFlags, 0));
}

// Whatever else has its name is somebody else's.
void RemoveIfStale(const std::string& path, const SocketAddress& address) {
  struct stat file;
  if (lstat(path.c_str(), &file) != 0 || !S_ISSOCK(file.st_mode)) return;
  if (connect(SocketFor(address).Get(), address.Get(), address.length) != 0 &&
      errno == ECONNREFUSED)
    unlink(path.c_str());
}

}  // namespace

absl::StatusOr<std::unique_ptr<Remote>> Remote::Start(Options options, Serve serve) {
  std::unique_ptr<Remote> self(new Remote(std::move(options), std::move(serve)));
  const bool listens = self->options_.endpoint.listens;
  if (listens) RETURN_IF_ERROR(self->Listen());
  self->thread_ = std::thread(listens ? &Remote::Accept : &Remote::Dial, self.get());
  return self;
}

Remote::~Remote() {
  if (!thread_.joinable()) return;
  stop_.Ring();
  thread_.join();
  if (listener_ && !options_.endpoint.path.empty()) unlink(options_.endpoint.path.c_str());
}

std::string Remote::LastError() const {
  const MutexLock lock(mutex_);
  return last_error_;
}

absl::Status Remote::Listen() {
  const Endpoint& endpoint = options_.endpoint;
  ASSIGN_OR_RETURN(const SocketAddress address, endpoint.Resolve());
  if (!endpoint.path.empty()) RemoveIfStale(endpoint.path, address);
  listener_ = SocketFor(address);
  setsockopt(listener_.Get(), SOL_SOCKET, SO_REUSEADDR, &kOn, sizeof(kOn));
  if (bind(listener_.Get(), address.Get(), address.length) == 0 &&
      listen(listener_.Get(), SOMAXCONN) == 0)
    return absl::OkStatus();
  return SystemError("listen on " + endpoint.text);
}

void Remote::Accept() {
  std::list<std::future<void>> connections;
  while (WaitUnless(stop_, absl::InfiniteDuration(), listener_.Get())) {
    connections.remove_if([](const std::future<void>& connection) {
      return connection.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    });
    Descriptor socket(accept4(listener_.Get(), nullptr, nullptr, kSocketFlags));
    if (!socket) {
      WaitUnless(stop_, absl::Milliseconds(10));  // It may be out of descriptors.
    } else if (connections.size() == kMostConnections) {
      Report(absl::ResourceExhaustedError(
          absl::StrCat("it has ", kMostConnections, " connections, and refuses more")));
    } else {
      connections.push_back(std::async(std::launch::async, &Remote::Run, this, std::move(socket)));
    }
  }
}

void Remote::Dial() {
  constexpr absl::Duration kShortestBackoff = absl::Milliseconds(125);
  absl::Duration backoff = kShortestBackoff;
  do {
    const absl::Time start = MonotonicNow();
    absl::StatusOr<Descriptor> socket = Connect();
    const bool has_connected = socket.ok();
    has_connected ? Run(*std::move(socket)) : Report(socket.status());
    const bool has_lasted = has_connected && MonotonicNow() - start > backoff;
    backoff = has_lasted ? kShortestBackoff : std::min(2 * backoff, options_.longest_backoff);
  } while (WaitUnless(stop_, backoff));
}

absl::StatusOr<Descriptor> Remote::Connect() const {
  constexpr int kPatienceMs = 10'000;
  ASSIGN_OR_RETURN(const SocketAddress address, options_.endpoint.Resolve());
  Descriptor socket = SocketFor(address);
  int error = connect(socket.Get(), address.Get(), address.length) == 0 ? 0 : errno;
  if (error == EINPROGRESS) {
    std::array<pollfd, 2> all = {{{socket.Get(), POLLOUT}, {stop_.Fd(), POLLIN}}};
    poll(all.data(), all.size(), kPatienceMs);
    socklen_t length = sizeof(error);
    error = ETIMEDOUT;
    if (all[0].revents != 0) getsockopt(socket.Get(), SOL_SOCKET, SO_ERROR, &error, &length);
  }
  if (error != 0) return SystemError("connect", error);
  return socket;
}

void Remote::Run(Descriptor socket) {
  const Endpoint& endpoint = options_.endpoint;
  if (endpoint.path.empty()) setsockopt(socket.Get(), IPPROTO_TCP, TCP_NODELAY, &kOn, sizeof(kOn));
  Stream stream(std::move(socket), stop_);
  const absl::Status secured =
      endpoint.tls ? stream.StartTls(options_.tls, endpoint.listens) : absl::OkStatus();
  Report(secured.ok() ? serve_(stream) : secured);
}

// A failure that repeats is logged once.
void Remote::Report(const absl::Status& status) {
  const MutexLock lock(mutex_);
  if (std::exchange(last_error_, std::string(status.message())) == status.message()) return;
  if (!absl::IsCancelled(status)) spdlog::warn("{}: {}", options_.endpoint.text, last_error_);
}

}  // namespace flowtier
