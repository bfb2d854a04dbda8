#include "tools/bench/rig/outside.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "datapath/base/status_macros.h"
#include "tests/lab/device_state.h"

namespace flowtier::bench {

absl::Status Outside::Check(const std::vector<std::string>& devices, int queues) {
  for (const std::string& device : devices) {
    RETURN_IF_ERROR(lab::CheckUnused(device));
    if (std::ranges::count(devices, device) > 1) {
      return absl::InvalidArgumentError(device + " is named twice");
    }
    // XDP would serve them all, and a subject with AF_XDP only as many as it is told.
    ASSIGN_OR_RETURN(const lab::DeviceState state, lab::ReadDevice(device));
    if (state.receive_queues == queues) continue;
    return absl::FailedPreconditionError(
        absl::StrFormat("%1$s has %2$d receive queues, not %3$d; give --queues %2$d, or change "
                        "them with `ethtool -L`",
                        device, state.receive_queues, queues));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Outside>> Outside::Borrow(const std::vector<std::string>& devices,
                                                         const lab::Namespace& ns) {
  std::unique_ptr<Outside> self(new Outside(ns));
  for (const std::string& device : devices) {
    RETURN_IF_ERROR(self->loan_.Borrow(device, ns));
    self->borrowed_.push_back(device);
    RETURN_IF_ERROR(ns.Ip({"link set dev " + device + " promisc on"}));
  }
  RETURN_IF_ERROR(self->loan_.AwaitCarriers());
  return self;
}

Outside::~Outside() {
  for (const std::string& device : borrowed_) {
    ns_.Ip({"link set dev " + device + " promisc off"}).IgnoreError();
  }
}

absl::StatusOr<Outside::Counts> Outside::Read() const {
  ASSIGN_OR_RETURN(const lab::DeviceState in, lab::ReadDevice(ns_, borrowed_[0]));
  ASSIGN_OR_RETURN(const lab::DeviceState out, lab::ReadDevice(ns_, borrowed_[1]));
  return Counts{.received = in.received + in.missed, .sent = out.sent};
}

}  // namespace flowtier::bench
