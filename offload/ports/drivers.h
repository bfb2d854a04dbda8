// What flowtier knows about NIC drivers that the kernel does not report. docs/drivers.md has the
// same facts for users, and says which drivers have been run.

#ifndef FLOWTIER_OFFLOAD_PORTS_DRIVERS_H_
#define FLOWTIER_OFFLOAD_PORTS_DRIVERS_H_

#include <cstdint>

#include "absl/strings/string_view.h"

namespace flowtier {

// Where a driver finds the queues on which it sends XDP frames.
enum class XdpQueues : uint8_t {
  kAny,           // It manages with any number of channels.
  kChannelOfCpu,  // CPU N sends on channel N, and fails if there is none.
  kSpareHalf,     // It needs an unused queue for each channel, or refuses XDP.
  kAddedPerCpu,   // It adds a channel for each CPU if there is room. Only XDP can send on those.
};

struct Driver {
  absl::string_view name;  // As `ethtool -i` gives it.
  XdpQueues xdp_queues = XdpQueues::kAny;

  // Attaching or detaching XDP takes the link down. Replacing the program does not.
  bool resets_link = false;
  // The largest MTU with XDP, unless the device reports multi-buffer XDP. Zero for no limit.
  uint32_t xdp_mtu = 0;
  // Above this MTU the NIC accepts frames longer than a receive buffer, and XDP sees only one
  // buffer at a time. Zero if it never does.
  uint32_t splits_above_mtu = 0;
  // It reports no XDP features while LRO or hardware GRO is on.
  bool merging_hides_xdp = false;
  // In switchdev mode, XDP on the uplink also gets the packets of every VF's representor.
  bool uplink_sees_vfs = false;
  // It cannot send an XDP frame that has no headroom.
  bool needs_headroom = false;

  absl::string_view zero_copy_hazard;  // Why zero-copy is never used. Empty if it may be.
  absl::string_view zero_copy_needs;   // What it takes beyond the XDP feature that says so.
};

// Null for a driver of which nothing is known.
const Driver* FindDriver(absl::string_view name);

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_PORTS_DRIVERS_H_
