// A device that is moved to another namespace takes the switch's programs and settings with it.
// There they would go on switching, should its index be one that a port has here.

#ifndef FLOWTIER_OFFLOAD_PORTS_DEPARTED_H_
#define FLOWTIER_OFFLOAD_PORTS_DEPARTED_H_

#include "offload/bpf/programs.h"
#include "offload/netlink/links.h"
#include "offload/ports/journal.h"

namespace flowtier {

// What is known of a device that has vanished from the daemon's namespace.
struct DepartedDevice {
  DeviceChanges changes;
  MacAddress mac;
};

// Undoes the changes in the namespace that it has gone to. Does nothing if the device with this
// index there is another, or has become a port of another daemon.
absl::Status RestoreAbroad(const DepartedDevice& device, int namespace_fd, int ifindex,
                           const BpfPrograms& programs);

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_PORTS_DEPARTED_H_
