// What one write does to ports, and to their devices.

#ifndef FLOWTIER_CONTROLLER_SWITCH_PORT_CHANGES_H_
#define FLOWTIER_CONTROLLER_SWITCH_PORT_CHANGES_H_

#include <optional>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "controller/config/transaction.h"
#include "datapath/base/fair_mutex.h"
#include "offload/ports/ports.h"

namespace flowtier {

struct PortDifference {
  PortDifference(const Config& before, const Config& after);

  absl::flat_hash_set<PortId> changed;  // Those that come, go or change.
  std::vector<PortId> removed;
};

// Whether the new ports have devices that can be taken, and new options can be had. Yields.
absl::Status CheckDevices(const Transaction& transaction, bool force, Ports& ports,
                          FairMutex& lock);

// The devices that a write has taken or changed before it is stored. For the holder of the
// controller's lock, and only one write at a time may have any.
class DeviceClaims {
 public:
  // Takes new ports' devices, whose counts start from zero, and applies new options. Undo reverses
  // as much of it as was done, and returns the ports whose options it has put back. Both yield.
  absl::Status Take(const Transaction& transaction, bool force, Ports& ports, Counters& counters);
  std::vector<PortId> Undo(Ports& ports);

 private:
  struct Claim {
    PortId port;
    std::optional<PortOptions> before;  // Unset if it is new.
  };

  std::vector<Claim> claims_;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_SWITCH_PORT_CHANGES_H_
