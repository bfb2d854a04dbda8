// Decides what a port gets from its device: the hook, zero-copy, the use of its queues and whether
// XDP can send to it. It only computes, so the daemon acts on the same plan that `doctor` reports.

#ifndef FLOWTIER_OFFLOAD_PORTS_DEVICE_PLAN_H_
#define FLOWTIER_OFFLOAD_PORTS_DEVICE_PLAN_H_

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "offload/netlink/ethtool.h"
#include "offload/netlink/links.h"
#include "offload/port_state.h"

namespace flowtier {

using KernelVersion = std::array<int, 3>;

// Whose XDP program a device has.
enum class XdpOwner : uint8_t { kNone, kSwitch, kOther };

struct DeviceFacts {
  std::string name;
  std::string kind;  // As in Link: empty for a physical device.
  std::string driver;
  bool running = true;
  uint32_t mtu = 1500;
  Channels channels;
  Features active;
  Features changeable;
  std::optional<XdpFeatures> xdp;  // Unset before Linux 6.3.
  XdpOwner xdp_owner = XdpOwner::kNone;
  bool switchdev = false;

  // What the kernel answered, if either has been tried and has failed.
  std::string xdp_error;
  std::string zero_copy_error;

  KernelVersion kernel{};
  bool xdp_metadata = true;  // Whether the kernel allows it.
  uint32_t online_cpus = 1;  // Both are one more than the highest such CPU's number.
  uint32_t possible_cpus = 1;
  bool zero_copy_in_use = false;  // By any port.
};

// How the workers' AF_XDP sockets use a device's queues. Each is a number of the first queues.
struct SocketPlan {
  uint32_t receiving = 0;
  uint32_t sending = 0;  // A worker that has none of these sends through the punt device.
  uint32_t zero_copy = 0;

  friend bool operator==(const SocketPlan&, const SocketPlan&) = default;
};

// A message that has a remedy ends with "; run `COMMAND`".
struct DevicePlan {
  Hook hook = Hook::kTc;
  bool generic_allowed = false;  // If the driver turns out to have no XDP.
  SocketPlan sockets;

  // As in PortState.
  std::string no_xdp_egress;
  bool xdp_multi_buffer = false;
  bool splits_frames = false;
  bool xdp_on_each_buffer = false;

  // Why the options cannot be met; empty if they can. A write that asks for them is refused. A port
  // that already has them goes on by the rest of the plan.
  std::string refusal;
  std::vector<std::string> warnings;
  std::vector<std::string> notices;
  std::vector<std::string> forecasts;  // What to expect from putting the plan into effect.
};

DevicePlan PlanDevice(const DeviceFacts& facts, const PortOptions& options);

// Whether a device's plan can have a refusal.
inline bool MayBeRefused(const PortOptions& options) {
  return options.hook == Hook::kXdp || options.zero_copy;
}

// Whether a change of a port's options can change its plan.
inline bool AsksAnew(const PortOptions& before, const PortOptions& after) {
  return before.hook != after.hook || before.zero_copy != after.zero_copy;
}

// Whether a device's feature, such as "rx-lro", must be off while it is a port with this hook.
bool MustBeOff(const std::string& feature, Hook hook);

// The receive queues that the user has configured, without those that the driver adds for XDP.
uint32_t ConfiguredChannels(const DeviceFacts& facts);

// The command that changes their number.
std::string SetChannelsCommand(const DeviceFacts& facts, uint32_t channels);

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_PORTS_DEVICE_PLAN_H_
