#include "tools/os/process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <optional>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "datapath/base/status_macros.h"
#include "tools/os/parked_thread.h"
#include "tools/os/posix.h"

namespace flowtier::os {
namespace {

constexpr int kCannotExecute = 127;  // As in a shell.

// Unlike a pipe, it needs nobody at the other end.
absl::StatusOr<Descriptor> MemoryFile() {
  return Own(memfd_create("stdio", MFD_CLOEXEC), "memfd_create");
}

// Opening this gives an offset of one's own, which leaves the child's alone.
std::string PathOf(const Descriptor& fd) { return absl::StrCat("/proc/self/fd/", fd.Get()); }

std::vector<std::string> Environment(const std::vector<std::string>& overrides) {
  std::vector<std::string> result = overrides;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const absl::string_view text = *entry;
    const auto replaces = [prefix = text.substr(0, text.find('=') + 1)](const std::string& other) {
      return absl::StartsWith(other, prefix);
    };
    if (std::ranges::none_of(overrides, replaces)) result.emplace_back(text);
  }
  return result;
}

std::vector<char*> NullTerminated(const std::vector<std::string>& strings) {
  std::vector<char*> result(strings.size() + 1);
  std::ranges::transform(strings, result.begin(),
                         [](const std::string& text) { return const_cast<char*>(text.c_str()); });
  return result;
}

}  // namespace

struct Process::Child {
  ~Child() {
    if (pid <= 0 || exit_status.has_value()) return;
    kill(-pid, SIGKILL);
    kill(pid, SIGKILL);  // It may not have made its group yet.
    Reap();
  }

  absl::Status Fork(const char* program, char* const* argv, char* const* env) {
    const pid_t owner = getpid();
    // An early signal must wait until the child has shed its owner's handlers.
    sigset_t all{};
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, nullptr);
    pid = fork();
    if (pid != 0) return Check(pid, "fork");

    // The owner has threads, so only async-signal-safe calls may follow.
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != owner) _exit(kCannotExecute);
    setpgid(0, 0);
    for (int number = 1; number < NSIG; ++number) signal(number, SIG_DFL);
    const sigset_t none{};
    pthread_sigmask(SIG_SETMASK, &none, nullptr);
    dup2(in.Get(), STDIN_FILENO);
    dup2(out.Get(), STDOUT_FILENO);
    dup2(err.Get(), STDERR_FILENO);
    execve(program, argv, env);
    _exit(kCannotExecute);
  }

  void Reap() {
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    exit_status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  }

  std::string command;
  Descriptor in, out, err;
  pid_t pid = 0;
  Descriptor pidfd;
  std::optional<int> exit_status;
  // PR_SET_PDEATHSIG fires when the forking *thread* ends, so that cannot be the caller's.
  std::optional<ParkedThread> parent;
};

absl::StatusOr<Process> Process::Start(const Argv& argv, const ProcessOptions& options) {
  if (argv.empty()) return absl::InvalidArgumentError("a command needs a program");
  ASSIGN_OR_RETURN(const std::string program, FindProgram(argv[0]));
  auto child = std::make_unique<Child>();
  child->command = absl::StrJoin(argv, " ");
  ASSIGN_OR_RETURN(child->in, MemoryFile());
  ASSIGN_OR_RETURN(child->out, MemoryFile());
  ASSIGN_OR_RETURN(child->err, MemoryFile());
  RETURN_IF_ERROR(WriteFile(PathOf(child->in), options.input));

  const std::vector<std::string> env = Environment(options.env);
  absl::Status forked;
  child->parent.emplace([&] {
    forked = child->Fork(program.c_str(), NullTerminated(argv).data(), NullTerminated(env).data());
  });
  RETURN_IF_ERROR(forked);
  ASSIGN_OR_RETURN(child->pidfd, Own(syscall(SYS_pidfd_open, child->pid, 0), "pidfd_open"));
  return Process(std::move(child));
}

Process::Process(std::unique_ptr<Child> child) : child_(std::move(child)) {}
Process::Process(Process&&) noexcept = default;
Process& Process::operator=(Process&&) noexcept = default;
Process::~Process() = default;

pid_t Process::pid() const { return child_->pid; }

bool Process::Running() { return !Wait(absl::ZeroDuration()).ok(); }

void Process::Signal(int signal) {
  // Until it is reaped, no other process can have its id.
  if (!child_->exit_status.has_value()) kill(child_->pid, signal);
}

absl::StatusOr<int> Process::Wait(absl::Duration timeout) {
  Child& child = *child_;
  if (!child.exit_status.has_value() && Await(child.pidfd, POLLIN, absl::Now() + timeout)) {
    child.Reap();
  }
  if (child.exit_status.has_value()) return *child.exit_status;
  return absl::DeadlineExceededError(
      absl::StrCat("`", child.command, "` still runs after ", absl::FormatDuration(timeout)));
}

std::string Process::Stdout() const { return ReadFile(PathOf(child_->out)).value_or(""); }
std::string Process::Stderr() const { return ReadFile(PathOf(child_->err)).value_or(""); }

absl::StatusOr<CommandResult> RunCommand(const Argv& argv, const CommandOptions& options) {
  ASSIGN_OR_RETURN(Process process,
                   Process::Start(argv, {.input = options.input, .env = options.env}));
  ASSIGN_OR_RETURN(const int exit_status, process.Wait(options.timeout));
  return CommandResult{
      .exit_status = exit_status, .out = process.Stdout(), .err = process.Stderr()};
}

absl::StatusOr<std::string> FindProgram(const std::string& name) {
  if (absl::StrContains(name, '/')) {
    RETURN_IF_ERROR(Check(access(name.c_str(), X_OK), name));
    return name;
  }
  const char* path = std::getenv("PATH");
  const std::string search = absl::StrCat(path != nullptr ? path : "/usr/bin", ":/usr/sbin:/sbin");
  for (const absl::string_view directory : absl::StrSplit(search, ':', absl::SkipEmpty())) {
    std::string candidate = absl::StrCat(directory, "/", name);
    if (access(candidate.c_str(), X_OK) == 0) return candidate;
  }
  return absl::NotFoundError(absl::StrCat("`", name, "` is not on PATH"));
}

}  // namespace flowtier::os
