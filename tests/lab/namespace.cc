#include "tests/lab/namespace.h"

#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "datapath/base/status_macros.h"
#include "tools/os/namespaces.h"

namespace flowtier::lab {
namespace {

absl::StatusOr<Descriptor> CurrentNamespace() {
  constexpr const char* kPath = "/proc/thread-self/ns/net";
  return os::Own(open(kPath, O_RDONLY | O_CLOEXEC), kPath);
}

absl::StatusOr<Descriptor> MoveToNewNamespace() {
  RETURN_IF_ERROR(os::UnshareNetwork());
  ASSIGN_OR_RETURN(const Descriptor control,
                   os::Own(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "socket"));
  ifreq loopback = {.ifr_ifrn = {"lo"}, .ifr_ifru = {.ifru_flags = IFF_UP}};
  RETURN_IF_ERROR(os::Check(ioctl(control.Get(), SIOCSIFFLAGS, &loopback), "cannot bring up lo"));
  return CurrentNamespace();
}

// Namespace::Enter, for a function that returns a StatusOr.
template <typename Function>
auto Inside(const Namespace& ns, Function function) -> decltype(function()) {
  decltype(function()) result;
  RETURN_IF_ERROR(ns.Enter([&] {
    result = function();
    return absl::OkStatus();
  }));
  return result;
}

}  // namespace

absl::StatusOr<Namespace> Namespace::Create() {
  Namespace ns;
  absl::StatusOr<Descriptor> fd;
  ns.holder_ = std::make_unique<os::ParkedThread>([&] {
    ns.tid_ = gettid();
    fd = MoveToNewNamespace();
  });
  ASSIGN_OR_RETURN(ns.fd_, std::move(fd));
  return ns;
}

absl::Status Namespace::Enter(absl::FunctionRef<absl::Status()> function) const {
  ASSIGN_OR_RETURN(const Descriptor home, CurrentNamespace());
  RETURN_IF_ERROR(os::Check(setns(fd_.Get(), CLONE_NEWNET), "cannot enter a network namespace"));
  absl::Status status = function();
  // Carrying on in the wrong namespace would be worse.
  if (setns(home.Get(), CLONE_NEWNET) < 0) std::abort();
  return status;
}

absl::StatusOr<Descriptor> Namespace::Socket(int domain, int type, int protocol) const {
  return Inside(*this,
                [&] { return os::Own(socket(domain, type | SOCK_CLOEXEC, protocol), "socket"); });
}

absl::StatusOr<os::CommandResult> Namespace::Run(const os::Argv& argv,
                                                 const os::CommandOptions& options) const {
  return Inside(*this, [&] { return os::RunCommand(argv, options); });
}

absl::StatusOr<os::Process> Namespace::Start(const os::Argv& argv,
                                             const os::ProcessOptions& options) const {
  return Inside(*this, [&] { return os::Process::Start(argv, options); });
}

absl::StatusOr<std::string> Namespace::Output(const os::Argv& argv,
                                              const os::CommandOptions& options) const {
  ASSIGN_OR_RETURN(os::CommandResult result, Run(argv, options));
  if (result.exit_status == 0) return std::move(result.out);
  return absl::UnknownError(absl::StrCat("`", absl::StrJoin(argv, " "), "` ended with status ",
                                         result.exit_status, ": ",
                                         absl::StripAsciiWhitespace(result.err)));
}

absl::Status Namespace::Ip(const std::vector<std::string>& commands) const {
  const std::string input = absl::StrJoin(commands, "\n") + "\n";
  return WithContext(Output({"ip", "-batch", "-"}, {.input = input}).status(),
                     absl::StrJoin(commands, "; "));
}

absl::Status Namespace::SetSysctl(const std::string& path, const std::string& value) const {
  return Enter([&] { return os::WriteFile("/proc/sys/net/" + path, value); });
}

absl::StatusOr<int> Namespace::Ifindex(const std::string& device) const {
  return Inside(*this, [&]() -> absl::StatusOr<int> {
    const unsigned index = if_nametoindex(device.c_str());
    if (index == 0) return absl::NotFoundError("there is no device " + device);
    return static_cast<int>(index);
  });
}

}  // namespace flowtier::lab
