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

absl::Status PortChanges::Check(bool force) const {
  const Config& next = transaction_.Staged();
  for (const auto& [name, index] : transaction_.PortsPut()) {
    const PortConfig* port = next.FindPort(name);
    if (port == nullptr) continue;
    if (before_.FindPort(name) == nullptr) {
      const absl::StatusOr<std::string> use = ports_.Check(name, port->spec.options.kind);
      if (!use.ok()) return DeviceError(use.status(), name, index);
      if (!use->empty() && !force &&
          !next.FindBridge(port->spec.bridge)->SendsToHost(port->number)) {
        return DeviceError(
            Error(absl::StatusCode::kFailedPrecondition, "HOST_ADDRESS", HostUseRefusal(*use)),
            name, index);
      }
    }
    if (const absl::Status status = ports_.Forecast(port->id, name, port->spec.options).status();
        !status.ok()) {
      return DeviceError(status, name, index);
    }
  }
  return absl::OkStatus();
}

absl::Status PortChanges::TakeDevices(bool force, Counters& counters) {
  for (const auto& [name, index] : transaction_.PortsPut()) {
    const PortConfig* port = transaction_.Staged().FindPort(name);
    const PortConfig* old = before_.FindPort(name);
    if (port == nullptr || (old != nullptr && old->spec.options == port->spec.options)) continue;
    const absl::Status status = old == nullptr
                                    ? ports_.Add(port->id, name, port->spec.options, force)
                                    : ports_.Change(port->id, port->spec.options);
    if (!status.ok()) return DeviceError(status, name, index);
    if (old == nullptr) {
      counters.SetPort(port->id, {});
      undo_.emplace_back([this, port] { ports_.Remove(port->id); });
    } else {
      undo_.emplace_back([this, old] { ports_.Change(old->id, old->spec.options).IgnoreError(); });
    }
  }
  return absl::OkStatus();
}

void PortChanges::Undo() {
  for (const auto& step : std::exchange(undo_, {})) step();
  ports_.SettleTunnels();
}

absl::flat_hash_set<PortId> PortChanges::Changed() const {
  if (!Any()) return {};
  const std::vector<PortId> removed = Removed();
  absl::flat_hash_set<PortId> changed(removed.begin(), removed.end());
  for (const auto& [name, port] : *transaction_.Staged().ports) {
    const PortConfig* old = before_.FindPort(name);
    if (old == nullptr || *old != port) changed.insert(port.id);
  }
  return changed;
}

std::vector<PortId> PortChanges::Removed() const {
  std::vector<PortId> removed;
  if (!Any()) return removed;
  for (const auto& [name, port] : *before_.ports) {
    if (transaction_.Staged().FindPort(name) == nullptr) removed.push_back(port.id);
  }
  return removed;
}

}  // namespace flowtier
