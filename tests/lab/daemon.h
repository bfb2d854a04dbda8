// A flowtierd of one's own: in a lab namespace, with a private socket and state directory.
//
// For one thread at a time.

#ifndef FLOWTIER_TESTS_LAB_DAEMON_H_
#define FLOWTIER_TESTS_LAB_DAEMON_H_

#include <sys/types.h>

#include <csignal>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "tests/lab/namespace.h"
#include "tests/lab/temp_dir.h"
#include "tools/os/process.h"

namespace flowtier::lab {

struct DaemonOptions {
  std::string binary;              // Empty means FindDaemon().
  std::vector<std::string> flags;  // Besides --listen and --state-dir.
};

// Looks at $FLOWTIERD, beside the running program, in the same Bazel output tree, and on
// PATH, in that order.
absl::StatusOr<std::string> FindDaemon();

// Destroying it kills the daemon and removes its files.
class Daemon {
 public:
  // Returns once the socket accepts connections. If the daemon ends instead, the error has its
  // log. `ns` must stay where it is for as long as Restart may be called.
  static absl::StatusOr<Daemon> Start(const Namespace& ns, DaemonOptions options = {});

  // Sends `signal`, waits for the end, and returns the exit status as Process::Wait does.
  absl::StatusOr<int> Stop(int signal = SIGTERM);

  // Starts a stopped daemon again on the same socket and directory, with other flags if given.
  absl::Status Restart(std::optional<std::vector<std::string>> flags = std::nullopt);

  // For the runs to come.
  void SetBinary(std::string path) { options_.binary = std::move(path); }

  // Starts it again like Restart, but does not wait for it.
  absl::Status Spawn();
  absl::Status AwaitListening();

  std::string address() const { return "unix:" + socket_path(); }
  std::string socket_path() const { return dir_.path() + "/api.sock"; }
  std::string state_dir() const { return dir_.path() + "/state"; }

  // The latest run.
  os::Process& process() { return runs_.back(); }
  pid_t pid() const { return runs_.back().pid(); }

  // All that it has printed, in every run.
  std::string Log() const;

 private:
  Daemon(const Namespace& ns, DaemonOptions options, TempDir dir);

  absl::Status Launch();

  const Namespace* ns_;
  DaemonOptions options_;
  TempDir dir_;
  std::vector<os::Process> runs_;  // After `dir_`, so that they end before it is removed.
};

}  // namespace flowtier::lab

#endif  // FLOWTIER_TESTS_LAB_DAEMON_H_
