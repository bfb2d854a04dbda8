// An anonymous network namespace, in which to build hosts and switches without touching the
// machine's own network.
//
//   ASSIGN_OR_RETURN(Namespace host, Namespace::Create());
//   RETURN_IF_ERROR(host.Ip({"link add br0 type bridge", "link set br0 up"}));
//
// It has no name in /run/netns, so it vanishes with its owner however that ends, and its devices
// with it. A parked thread holds it, which makes it visible as /proc/PID/task/TID/ns/net.
// Every const method is thread-safe.

#ifndef FLOWTIER_TESTS_LAB_NAMESPACE_H_
#define FLOWTIER_TESTS_LAB_NAMESPACE_H_

#include <sys/types.h>

#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "tools/os/parked_thread.h"
#include "tools/os/posix.h"
#include "tools/os/process.h"

namespace flowtier::lab {

class Namespace {
 public:
  // Only the loopback device exists at first, and is up. PERMISSION_DENIED without root.
  static absl::StatusOr<Namespace> Create();

  // The thread that holds it. `ip` takes this after "netns".
  pid_t tid() const { return tid_; }

  // Calls `function` on this thread, inside the namespace. The sockets, threads and processes
  // that it makes stay there.
  absl::Status Enter(absl::FunctionRef<absl::Status()> function) const;

  // As socket(2), RunCommand and Process::Start, inside the namespace.
  absl::StatusOr<Descriptor> Socket(int domain, int type, int protocol = 0) const;
  absl::StatusOr<os::CommandResult> Run(const os::Argv& argv,
                                        const os::CommandOptions& options = {}) const;
  absl::StatusOr<os::Process> Start(const os::Argv& argv,
                                    const os::ProcessOptions& options = {}) const;

  // Runs a command that must succeed, and returns its standard output.
  absl::StatusOr<std::string> Output(const os::Argv& argv,
                                     const os::CommandOptions& options = {}) const;

  // Runs `ip` commands, such as "link set eth0 down", all in one process.
  absl::Status Ip(const std::vector<std::string>& commands) const;

  // Sets one of the namespace's own settings, named by its path below /proc/sys/net.
  absl::Status SetSysctl(const std::string& path, const std::string& value) const;

  absl::StatusOr<int> Ifindex(const std::string& device) const;

 private:
  Namespace() = default;

  std::unique_ptr<os::ParkedThread> holder_;
  pid_t tid_ = 0;
  Descriptor fd_;
};

}  // namespace flowtier::lab

#endif  // FLOWTIER_TESTS_LAB_NAMESPACE_H_
