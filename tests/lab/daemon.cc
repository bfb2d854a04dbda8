#include "tests/lab/daemon.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <cstdlib>
#include <filesystem>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "datapath/base/status_macros.h"
#include "tools/os/posix.h"
#include "tools/os/wait.h"

namespace flowtier::lab {
namespace {

constexpr size_t kMaxSocketPath = sizeof(sockaddr_un::sun_path) - 1;

bool Accepts(const std::string& path) {
  sockaddr_un address = {.sun_family = AF_UNIX};
  path.copy(address.sun_path, kMaxSocketPath);
  const Descriptor probe(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  return connect(probe.Get(), reinterpret_cast<sockaddr*>(&address), sizeof(address)) == 0;
}

}  // namespace

absl::StatusOr<std::string> FindDaemon() {
  if (const char* chosen = std::getenv("FLOWTIERD"); chosen != nullptr && *chosen != '\0') {
    absl::StatusOr<std::string> path = os::FindProgram(chosen);
    if (!path.ok()) return WithContext(path.status(), "$FLOWTIERD");
    return path;
  }
  std::error_code ignored;
  const std::filesystem::path here =
      std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path();
  // Bazel puts every program that uses the lab two or three packages deep, as in
  // bazel-bin/tools/lab.
  for (const std::string candidate : {here / "flowtierd",
                                      here / "../../controller/flowtierd",
                                      here / "../../../controller/flowtierd",
                                      {"flowtierd"}}) {
    if (absl::StatusOr<std::string> path = os::FindProgram(candidate); path.ok()) return path;
  }
  return absl::NotFoundError(
      "flowtierd is neither beside this program nor on PATH: build it with `./dev build`, or set "
      "$FLOWTIERD to its path");
}

Daemon::Daemon(const Namespace& ns, DaemonOptions options, TempDir dir)
    : ns_(&ns), options_(std::move(options)), dir_(std::move(dir)) {}

absl::StatusOr<Daemon> Daemon::Start(const Namespace& ns, DaemonOptions options) {
  if (options.binary.empty()) {
    ASSIGN_OR_RETURN(options.binary, FindDaemon());
  }
  ASSIGN_OR_RETURN(TempDir dir, TempDir::Create());
  Daemon daemon(ns, std::move(options), std::move(dir));
  if (daemon.socket_path().size() > kMaxSocketPath) {
    return absl::FailedPreconditionError(
        daemon.socket_path() + " is too long for a socket: set $TMPDIR to a shorter path");
  }
  RETURN_IF_ERROR(daemon.Launch());
  return daemon;
}

absl::StatusOr<int> Daemon::Stop(int signal) {
  process().Signal(signal);
  return process().Wait();
}

absl::Status Daemon::Restart(std::optional<std::vector<std::string>> flags) {
  if (process().Running()) return absl::FailedPreconditionError("flowtierd is still running");
  if (flags.has_value()) options_.flags = *std::move(flags);
  return Launch();
}

std::string Daemon::Log() const {
  std::string log;
  for (const os::Process& run : runs_) absl::StrAppend(&log, run.Stdout(), run.Stderr());
  return log;
}

absl::Status Daemon::Spawn() {
  os::Argv argv = {options_.binary, "--listen", address(), "--state-dir", state_dir()};
  argv.insert(argv.end(), options_.flags.begin(), options_.flags.end());
  ASSIGN_OR_RETURN(os::Process run, ns_->Start(argv));
  runs_.push_back(std::move(run));
  return absl::OkStatus();
}

absl::Status Daemon::Launch() {
  RETURN_IF_ERROR(Spawn());
  return AwaitListening();
}

absl::Status Daemon::AwaitListening() {
  // The kernel's verifier makes this the slowest step under emulation.
  if (!os::WaitFor([&] { return !process().Running() || Accepts(socket_path()); },
                   4 * os::kPatience)) {
    return absl::DeadlineExceededError("flowtierd does not listen. Its log:\n" + Log());
  }
  if (const absl::StatusOr<int> ended = process().Wait(absl::ZeroDuration()); ended.ok()) {
    return absl::UnavailableError(
        absl::StrCat("flowtierd ended with status ", *ended, ". Its log:\n", Log()));
  }
  return absl::OkStatus();
}

}  // namespace flowtier::lab
