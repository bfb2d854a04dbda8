// The NICs with real drivers that `./dev vm --wires` gives a guest.

#ifndef FLOWTIER_TESTS_SYSTEM_HARNESS_WIRES_H_
#define FLOWTIER_TESTS_SYSTEM_HARNESS_WIRES_H_

#include <string>
#include <vector>

#include "tests/system/harness/testbed.h"
#include "tests/system/harness/traffic.h"

namespace flowtier {

// "igb" or "virtio" for each wire in turn. There are none outside such a guest.
std::vector<std::string> WireKinds();

// Makes the wire with the host's number as new, with its NIC in `switch_ns` and its far end in the
// host, and returns once it carries frames. Of `kind`, the offloads and queues do not apply.
Host PlugWire(const lab::Namespace& switch_ns, const HostKind& kind);

// A driver may reset its link when XDP comes or goes, or a setting changes.
void AwaitCarrier(const lab::Namespace& ns, const std::string& device);

// Pads a Numbered frame to Ethernet's minimum, as a wire would, and keeps its number at the end.
Frame PaddedForWire(Frame frame);

}  // namespace flowtier

#endif  // FLOWTIER_TESTS_SYSTEM_HARNESS_WIRES_H_
