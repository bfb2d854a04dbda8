#include "controller/switch/port_changes.h"

#include "controller/config/errors.h"
#include "datapath/base/status_macros.h"

namespace flowtier {
namespace {

absl::Status DeviceError(const absl::Status& status, const std::string& port, size_t index) {
  return WithIndex(WithReason(WithContext(status, absl::StrCat("port ", port)), "BAD_DEVICE"),
                   index);
}

}  // namespace

PortDifference::PortDifference(const Config& before, const Config& after) {
  if (before.ports.Get() == after.ports.Get()) return;
  for (const auto& [name, port] : *before.ports) {
    if (after.FindPort(name) == nullptr) removed.push_back(port.id);
  }
  changed.insert(removed.begin(), removed.end());
  for (const auto& [name, port] : *after.ports) {
    const PortConfig* old = before.FindPort(name);
    if (old == nullptr || *old != port) changed.insert(port.id);
  }
}

absl::Status CheckDevices(const Transaction& transaction, bool force, Ports& ports,
                          FairMutex& lock) {
  const Config& next = transaction.Staged();
  std::optional<Inspector::AddressUses> uses;
  for (const auto& [name, index] : transaction.PortsPut()) {
    lock.Yield();
    const PortConfig* port = next.FindPort(name);
    if (port == nullptr) continue;
    if (const PortConfig* old = transaction.Base().FindPort(name);
        old == nullptr || old->spec.options.bond != port->spec.options.bond) {
      const absl::StatusOr<std::string> use = ports.Check(name, port->spec.options, uses);
      if (!use.ok()) return DeviceError(use.status(), name, index);
      const auto sends_to_host = [&] {
        return next.FindBridge(port->spec.bridge)->SendsToHost(port->number);
      };
      if (!use->empty() && !force && !lock.Unlocked(sends_to_host)) {
        return DeviceError(
            Error(absl::StatusCode::kFailedPrecondition, "HOST_ADDRESS", HostUseRefusal(*use)),
            name, index);
      }
    }
    if (!MayBeRefused(port->spec.options)) continue;
    if (const absl::Status status = ports.Forecast(port->id, name, port->spec.options).status();
        !status.ok()) {
      return DeviceError(status, name, index);
    }
  }
  return absl::OkStatus();
}

absl::Status DeviceClaims::Take(const Transaction& transaction, bool force, Ports& ports,
                                Counters& counters) {
  for (const auto& [name, port] : *transaction.Staged().ports) {
    const PortConfig* old = transaction.Base().FindPort(name);
    if (old != nullptr && old->spec.options == port.spec.options) continue;
    // Even a change that fails may have had flows placed by the device's state on the way.
    if (old != nullptr) claims_.push_back({port.id, old->spec.options});
    const absl::Status status = old == nullptr ? ports.Add(port.id, name, port.spec.options, force)
                                               : ports.Change(port.id, port.spec.options);
    // A port that was not put has changed with its bridge.
    const auto put = transaction.PortsPut().find(name);
    if (!status.ok())
      return DeviceError(status, name, put != transaction.PortsPut().end() ? put->second : 0);
    if (old != nullptr) continue;
    counters.SetPort(port.id, {});
    claims_.push_back({port.id});
  }
  return absl::OkStatus();
}

std::vector<PortId> DeviceClaims::Undo(Ports& ports) {
  std::vector<PortId> changed;
  for (const auto& [id, before] : std::exchange(claims_, {})) {
    before ? ports.Change(id, *before).IgnoreError() : ports.Remove(id);
    if (before) changed.push_back(id);
  }
  ports.SettleTunnels();
  return changed;
}

}  // namespace flowtier
