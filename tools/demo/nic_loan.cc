#include "tools/demo/nic_loan.h"

#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "datapath/status_macros.h"
#include "tools/lab/posix.h"
#include "tools/lab/process.h"
#include "tools/lab/wait.h"

namespace flowtier::demo {
namespace {

constexpr char kDriverLine[] = "driver: flowtier_simnic\n";

// The flags of a device in the socket's namespace.
absl::StatusOr<int> FlagsOf(const lab::Fd& socket, const std::string& device) {
  ifreq request{};
  if (device.size() >= IFNAMSIZ) return absl::NotFoundError("there is no device " + device);
  device.copy(request.ifr_name, IFNAMSIZ - 1);
  RETURN_IF_ERROR(lab::Check(ioctl(socket.get(), SIOCGIFFLAGS, &request), device));
  return request.ifr_flags;
}

}  // namespace

absl::Status CheckBorrowable(const std::string& device) {
  ASSIGN_OR_RETURN(const lab::Fd control,
                   lab::Own(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "socket"));
  ASSIGN_OR_RETURN(const int flags, FlagsOf(control, device));
  ASSIGN_OR_RETURN(const lab::CommandResult info, lab::RunCommand({"ethtool", "-i", device}));
  if (!absl::StartsWith(info.out, kDriverLine)) {
    return absl::FailedPreconditionError(
        device + " is not part of the simulated NIC: run `./dev demo --all-tiers`");
  }
  if ((flags & IFF_UP) == 0) return absl::OkStatus();
  return absl::FailedPreconditionError(device + " is up, so it may be in use: set it down first");
}

NicLoan::~NicLoan() {
  // Failing that, the kernel returns a device when its namespace ends.
  for (const auto& [device, ns] : borrowed_) {
    ns->Ip({absl::StrCat("link set dev ", device, " netns ", home_)}).IgnoreError();
  }
}

absl::Status NicLoan::Borrow(const std::string& device, const lab::Namespace& ns) {
  ASSIGN_OR_RETURN(
      const lab::CommandResult moved,
      lab::RunCommand({"ip", "link", "set", "dev", device, "netns", absl::StrCat(ns.tid())}));
  if (moved.exit_status != 0) {
    return absl::UnknownError(absl::StrCat("cannot move ", device, ": ", moved.err));
  }
  borrowed_.emplace_back(device, &ns);
  return ns.Ip({absl::StrCat("link set dev ", device, " addrgenmode none"),
                absl::StrCat("link set dev ", device, " up")});
}

absl::Status NicLoan::AwaitCarriers() const {
  for (const auto& borrowed : borrowed_) {
    const std::string& device = borrowed.first;
    ASSIGN_OR_RETURN(const lab::Fd control, borrowed.second->Socket(AF_INET, SOCK_DGRAM));
    if (!lab::WaitFor([&] { return (FlagsOf(control, device).value_or(0) & IFF_RUNNING) != 0; })) {
      return absl::DeadlineExceededError(device +
                                         " has no carrier: is its wire's other end named?");
    }
  }
  return absl::OkStatus();
}

}  // namespace flowtier::demo
