#include "controller/daemon/daemon.h"

#include <fcntl.h>
#include <malloc.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <systemd/sd-daemon.h>

#include <csignal>
#include <filesystem>
#include <new>

#include "absl/strings/strip.h"
#include "datapath/base/status_macros.h"
#include "proto/version.h"
#include "spdlog/spdlog.h"

namespace flowtier {
namespace {

absl::Status MakeDirectory(const std::filesystem::path& path, absl::string_view flag) {
  std::error_code error;
  if (!path.empty()) std::filesystem::create_directories(path, error);
  if (!error) return absl::OkStatus();
  const absl::Status status = SystemError(absl::StrCat("create ", path.string()), error.value());
  return {status.code(), absl::StrCat(status.message(), "; run as root, or choose another ", flag)};
}

// Makes the path canonical, and holds the directory for as long as the result is open.
absl::StatusOr<Descriptor> ClaimStateDirectory(std::filesystem::path& path) {
  RETURN_IF_ERROR(MakeDirectory(path, "--state-dir"));
  Descriptor directory(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!directory) return SystemError(absl::StrCat("open the state directory ", path.string()));
  if (flock(directory.Get(), LOCK_EX | LOCK_NB) != 0) {
    return absl::AlreadyExistsError(
        absl::StrCat("another flowtierd is using ", path.string(), "; choose another --state-dir"));
  }
  path = std::filesystem::canonical(path);
  return directory;
}

std::string SocketPath(absl::string_view address) {
  absl::ConsumePrefix(&address, "unix:");
  absl::ConsumePrefix(&address, "//");
  return std::string(address);
}

// Others may pass through a directory that is made for a socket, whose own mode decides the rest.
absl::Status MakeSocketDirectory(const std::filesystem::path& socket) {
  const mode_t mask = umask(066);
  absl::Status status = MakeDirectory(socket.parent_path(), "--listen");
  umask(mask);
  return status;
}

absl::Status OpenToGroup(const Listener& listener, std::optional<gid_t> group) {
  if (!listener.read_only || !group || !absl::StartsWith(listener.address, "unix:"))
    return absl::OkStatus();
  const std::string path = SocketPath(listener.address);
  if (chown(path.c_str(), -1, *group) == 0 && chmod(path.c_str(), 0660) == 0)
    return absl::OkStatus();
  return SystemError("open " + path + " to --reader-group");
}

sigset_t StopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  return signals;
}

// gRPC replaces whatever socket is at the path, so make sure that it is a stale one.
absl::Status PrepareSocket(absl::string_view address) {
  if (!absl::StartsWith(address, "unix:")) return absl::OkStatus();
  const std::string path = SocketPath(address);
  sockaddr_un name = {.sun_family = AF_UNIX};
  if (path.empty() || path.size() >= sizeof(name.sun_path)) {
    return absl::InvalidArgumentError(absl::StrCat("--listen: a socket's path must have 1 to ",
                                                   sizeof(name.sun_path) - 1, " bytes"));
  }
  RETURN_IF_ERROR(MakeSocketDirectory(path));
  if (struct stat file; stat(path.c_str(), &file) == 0 && !S_ISSOCK(file.st_mode)) {
    return absl::AlreadyExistsError(
        absl::StrCat(path, " exists and is not a socket; choose another --listen"));
  }
  path.copy(name.sun_path, path.size());
  const Descriptor probe(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (connect(probe.Get(), reinterpret_cast<sockaddr*>(&name), sizeof(name)) != 0)
    return absl::OkStatus();
  return absl::AlreadyExistsError(
      absl::StrCat("something is listening on ", path, "; choose another --listen"));
}

// Each receive queue takes a descriptor.
void RaiseDescriptorLimit() {
  rlimit limit;
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

// Writes are refused long before memory runs out. If it does all the same, nothing that is half
// done must go on: the kernel keeps forwarding, and the next daemon starts from what is stored.
void PrepareForMemoryLimits() {
  std::set_new_handler([] {
    constexpr absl::string_view kLastWords =
        "flowtierd: out of memory; flows in the kernel keep forwarding\n";
    std::ignore = write(STDERR_FILENO, kLastWords.data(), kLastWords.size());
    _exit(1);
  });
  // What one thread has freed counts against these limits, so the others must be able to use it.
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    if (rlimit limit; getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
      mallopt(M_ARENA_MAX, 1);
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<Daemon>> Daemon::Start(Flags flags) {
  const sigset_t signals = StopSignals();
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  signal(SIGPIPE, SIG_IGN);
  umask(077);  // Whoever can reach the socket controls the switch.
  RaiseDescriptorLimit();
  PrepareForMemoryLimits();

  std::unique_ptr<Daemon> self(new Daemon);
  ASSIGN_OR_RETURN(self->claim_, ClaimStateDirectory(flags.dataplane.state_directory));
  for (const Listener& listener : flags.listeners) RETURN_IF_ERROR(PrepareSocket(listener.address));
  ASSIGN_OR_RETURN(self->switch_, Switch::Start(flags.dataplane));
  if (!flags.metrics.empty()) {
    ASSIGN_OR_RETURN(self->metrics_, MetricsServer::Start(*self->switch_, flags.metrics));
  }
  Service& service = self->service_.emplace(*self->switch_);
  // The main address comes last, so that once it answers, all do.
  for (const Listener& listener : std::vector(flags.listeners.rbegin(), flags.listeners.rend())) {
    ASSIGN_OR_RETURN(self->servers_.emplace_back(), Server::Start(service, listener));
    RETURN_IF_ERROR(OpenToGroup(listener, flags.reader_group));
    spdlog::info("flowtierd {} is listening on {}", kVersion, listener.address);
  }
  return self;
}

// It tells systemd's watchdog meanwhile that the switch is alive, if that asks.
void Daemon::AwaitSignal() {
  const sigset_t signals = StopSignals();
  uint64_t microseconds = 0;
  const bool watched = sd_watchdog_enabled(0, &microseconds) > 0;
  const timespec pause = absl::ToTimespec(absl::Microseconds(microseconds / 4));
  sd_notify(0, "READY=1");
  while (sigtimedwait(&signals, nullptr, watched ? &pause : nullptr) < 0) {
    if (!watched) continue;
    switch_->CheckAlive();
    sd_notify(0, "WATCHDOG=1");
  }
  sd_notify(0, "STOPPING=1");
  spdlog::info("stopping; flows in the kernel keep forwarding");
}

}  // namespace flowtier
