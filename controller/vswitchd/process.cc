#include "controller/vswitchd/process.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>

#include "absl/time/clock.h"
#include "datapath/base/clock.h"
#include "spdlog/spdlog.h"

namespace flowtier::vswitchd {
namespace {

int AwaitEnd(pid_t child) {
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  return status;
}

[[noreturn]] void ExitAs(int status) { _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 1); }

bool HasCrashed(int status) {
  constexpr std::array kFaults = {SIGABRT, SIGBUS, SIGFPE,  SIGILL,
                                  SIGSEGV, SIGSYS, SIGXCPU, SIGXFSZ};
  return WIFSIGNALED(status) && std::ranges::count(kFaults, WTERMSIG(status)) != 0;
}

void CloseTerminal() {
  const Descriptor nowhere(open("/dev/null", O_RDWR | O_CLOEXEC));
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) dup2(nowhere.Get(), fd);
}

}  // namespace

absl::StatusOr<Detachment> Detachment::Fork() {
  std::array<int, 2> ends;
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return SystemError("make a socket pair");
  const Descriptor from_child(ends[0]);
  Detachment self;
  self.to_parent_ = Descriptor(ends[1]);
  const pid_t child = fork();
  if (child < 0) return SystemError("fork");
  if (child == 0) {
    setsid();
    return self;
  }
  self.to_parent_ = {};
  char ready = 0;
  ExitAs(read(from_child.Get(), &ready, 1) == 1 ? 0 : AwaitEnd(child));
}

void Detachment::Ready() {
  CloseTerminal();
  send(to_parent_.Get(), "", 1, MSG_NOSIGNAL);
  to_parent_ = {};
}

absl::Status Supervise(bool is_detached) {
  constexpr absl::Duration kBetweenStarts = absl::Seconds(10);
  for (absl::Time last_restart = absl::InfinitePast();; last_restart = MonotonicNow()) {
    const pid_t child = fork();
    if (child < 0) return SystemError("fork");
    if (child == 0) return absl::OkStatus();
    if (is_detached) CloseTerminal();
    const int status = AwaitEnd(child);
    if (!HasCrashed(status)) ExitAs(status);
    spdlog::error("process {} has crashed ({}), and is started again", child,
                  strsignal(WTERMSIG(status)));
    absl::SleepFor(last_restart + kBetweenStarts - MonotonicNow());
  }
}

absl::Status PidFile::Create(const std::filesystem::path& path) {
  Descriptor file(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0644));
  if (!file) return SystemError("create " + path.string());
  struct flock whole = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
  if (fcntl(file.Get(), F_SETLK, &whole) != 0)
    return absl::AlreadyExistsError(
        absl::StrCat("another daemon is running, and has ", path.string()));
  const std::string text = absl::StrCat(getpid(), "\n");
  if (ftruncate(file.Get(), 0) != 0 || write(file.Get(), text.data(), text.size()) < 0)
    return SystemError("write " + path.string());
  path_ = path;
  file_ = std::move(file);
  return absl::OkStatus();
}

PidFile::~PidFile() {
  if (file_) unlink(path_.c_str());
}

}  // namespace flowtier::vswitchd
