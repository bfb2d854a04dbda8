#include "tests/lab/device_loan.h"

#include <net/if.h>

#include "absl/strings/str_cat.h"
#include "datapath/base/status_macros.h"
#include "tests/lab/device_state.h"
#include "tools/os/wait.h"

namespace flowtier::lab {

absl::Status CheckUnused(const std::string& device) {
  ASSIGN_OR_RETURN(const DeviceState state, ReadDevice(device));
  if ((state.flags & IFF_UP) == 0 && !state.has_address) return absl::OkStatus();
  return absl::FailedPreconditionError(
      device + " may be in use; only a device that is down and has no address is taken");
}

DeviceLoan::~DeviceLoan() {
  // Failing that, the kernel returns a physical device when its namespace ends.
  for (const auto& [device, ns] : borrowed_) {
    ns->Ip({absl::StrCat("link set dev ", device, " netns ", home_)}).IgnoreError();
  }
}

absl::Status DeviceLoan::Borrow(const std::string& device, const Namespace& ns) {
  RETURN_IF_ERROR(CheckUnused(device));
  ASSIGN_OR_RETURN(
      const os::CommandResult moved,
      os::RunCommand({"ip", "link", "set", "dev", device, "netns", absl::StrCat(ns.tid())}));
  if (moved.exit_status != 0) {
    return absl::UnknownError(absl::StrCat("cannot borrow ", device, ": ", moved.err));
  }
  borrowed_.emplace_back(device, &ns);
  const std::string set = "link set dev " + device;
  return ns.Ip({set + " addrgenmode none", set + " up"});
}

absl::Status DeviceLoan::AwaitCarriers() const {
  return os::WaitUntilOk([&] {
    for (const auto& [device, ns] : borrowed_) {
      ASSIGN_OR_RETURN(const DeviceState state, ReadDevice(*ns, device));
      if ((state.flags & IFF_RUNNING) != 0) continue;
      return absl::UnavailableError(device + " has no carrier: is its wire's other end up?");
    }
    return absl::OkStatus();
  });
}

}  // namespace flowtier::lab
