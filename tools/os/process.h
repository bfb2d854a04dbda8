// Child processes that cannot outlive their owner, even one that is killed.
//
// A Process may be started on one thread and used on another, but by one at a time.

#ifndef FLOWTIER_TOOLS_OS_PROCESS_H_
#define FLOWTIER_TOOLS_OS_PROCESS_H_

#include <sys/types.h>

#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "tools/os/wait.h"

namespace flowtier::os {

// A program, by path or as FindProgram takes it, and its arguments.
using Argv = std::vector<std::string>;

struct ProcessOptions {
  std::string input;             // All of its standard input.
  std::vector<std::string> env;  // "NAME=value", on top of this process's environment.
};

// A child in the network namespace of the thread that starts it. It has its own process group, so
// a Ctrl-C reaches only the owner. Its output is kept in memory, and writing it never blocks.
class Process {
 public:
  static absl::StatusOr<Process> Start(const Argv& argv, const ProcessOptions& options = {});

  Process(Process&&) noexcept;
  Process& operator=(Process&&) noexcept;
  ~Process();  // Kills it if it still runs.

  pid_t pid() const;
  bool Running();

  // Does nothing once it has ended.
  void Signal(int signal);

  // Returns its exit status as a shell would: 128 + N after signal N. If the time runs out, that
  // is DEADLINE_EXCEEDED and it keeps running.
  absl::StatusOr<int> Wait(absl::Duration timeout = kPatience);

  // What it has written so far.
  std::string Stdout() const;
  std::string Stderr() const;

 private:
  struct Child;
  explicit Process(std::unique_ptr<Child> child);

  std::unique_ptr<Child> child_;
};

struct CommandOptions {
  std::string input;             // All of its standard input.
  std::vector<std::string> env;  // "NAME=value", on top of this process's environment.
  absl::Duration timeout = kPatience;
};

struct CommandResult {
  int exit_status = 0;  // As Process::Wait gives it.
  std::string out;
  std::string err;
};

// Runs a command to its end. Only failing to start or to finish in time is an error.
absl::StatusOr<CommandResult> RunCommand(const Argv& argv, const CommandOptions& options = {});

// Looks on PATH, and then in the sbin directories. A name with a slash is only checked.
absl::StatusOr<std::string> FindProgram(const std::string& name);

}  // namespace flowtier::os

#endif  // FLOWTIER_TOOLS_OS_PROCESS_H_
