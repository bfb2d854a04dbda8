// PortChanges: what one write does to ports, and to their devices.

#ifndef FLOWTIER_CONTROLLER_SWITCH_PORT_CHANGES_H_
#define FLOWTIER_CONTROLLER_SWITCH_PORT_CHANGES_H_

#include <functional>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "controller/config/transaction.h"
#include "offload/ports/ports.h"

namespace flowtier {

class PortChanges {
 public:
  // `before` is in force. All three must outlive it.
  PortChanges(const Config& before, const Transaction& transaction, Ports& ports)
      : before_(before), transaction_(transaction), ports_(ports) {}

  // Whether the new ports have devices that can be taken, and new options can be had.
  absl::Status Check(bool force) const;

  // Takes new ports' devices, whose counts start from zero, and applies new options. Undo reverses
  // as much of it as was done.
  absl::Status TakeDevices(bool force, Counters& counters);
  void Undo();

  // The ports that come, go or change, and of those the ones that go.
  absl::flat_hash_set<PortId> Changed() const;
  std::vector<PortId> Removed() const;

 private:
  bool Any() const { return before_.ports.Get() != transaction_.Staged().ports.Get(); }

  const Config& before_;
  const Transaction& transaction_;
  Ports& ports_;
  std::vector<std::function<void()>> undo_;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_SWITCH_PORT_CHANGES_H_
