// What is asked of a port's device, and what is known about it.

#ifndef FLOWTIER_OFFLOAD_PORT_STATE_H_
#define FLOWTIER_OFFLOAD_PORT_STATE_H_

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "datapath/model/match.h"
#include "datapath/model/qos.h"
#include "datapath/model/tunnel.h"
#include "datapath/model/types.h"

namespace flowtier {

// The values are the API's.
enum class Hook : uint8_t { kAuto, kXdp, kTc };

enum class PortKind : uint8_t { kDevice, kInternal, kPatch, kTunnel };

enum class IfAbsent : uint8_t { kRefuse, kWait, kDelete };  // The values are the API's.

struct BondSpec {
  std::vector<std::string> members;
  bool lacp = false;
  bool fast_lacp = false;

  friend bool operator==(const BondSpec&, const BondSpec&) = default;
};

struct PortOptions {
  Hook hook = Hook::kAuto;
  bool fail_to_host = false;
  bool zero_copy = false;
  PortKind kind = PortKind::kDevice;
  TunnelSpec tunnel;  // For that kind.
  // To give the device. The address is for an internal port's, and an MTU of zero is none.
  std::optional<MacAddress> mac;
  uint32_t mtu = 0;
  IfAbsent if_absent = IfAbsent::kRefuse;
  std::optional<BondSpec> bond;  // For a device that the daemon makes as one.
  std::optional<Shaping> shaping;

  friend bool operator==(const PortOptions&, const PortOptions&) = default;
};

// How a port's misses reach the workers. All but kPunt are AF_XDP, and mean the XDP hook.
enum class PortMode : uint8_t { kPunt, kGeneric, kDriver, kZeroCopy };

constexpr const char* PortModeName(PortMode mode) {
  constexpr std::array kNames = {"punt", "generic", "driver", "zero-copy"};
  return kNames[static_cast<int>(mode)];
}

// What matters to the `hw` tier.
struct NicState {
  std::string unusable = "its device does not offer hw-tc-offload";  // Empty if it is usable.
  bool could_offload = false;
  std::string driver;
  std::string switch_id;  // The same for the ports of one embedded switch, and otherwise empty.
  std::string port_name;  // On that switch, such as "p0" or "pf0vf1".

  friend bool operator==(const NicState&, const NicState&) = default;
};

struct MemberState {
  std::string name;
  int ifindex = 0;  // Zero while it is not in the bond.
  bool up = false;
  bool active = false;

  friend bool operator==(const MemberState&, const MemberState&) = default;
};

struct PortState {
  std::string name;
  std::string device_name;  // Which differs once the device has been renamed.
  int ifindex = 0;          // Zero while the device is gone.
  bool up = false;
  uint32_t mtu = 0;
  MacAddress mac{};
  bool enabled = false;  // Administratively. For an internal port, these two are of the user's end.
  MacAddress visible_mac{};
  uint32_t queues = 0;
  PortMode mode = PortMode::kPunt;
  std::string no_xdp_egress;        // Why XDP cannot send to it; empty if it can.
  bool xdp_multi_buffer = false;    // XDP can also send it a frame that is in several buffers.
  bool splits_frames = false;       // Its driver shows XDP only one buffer of an oversized frame,
  bool xdp_on_each_buffer = false;  // and then each of the others as if it were a frame.
  bool counts_drops = false;  // Its statistics have every frame that it fails to send, XDP's too.
  // Set if frames for this address may go straight into the namespace of the device's veth peer.
  std::optional<MacAddress> peer;
  std::string no_tc;  // Why its flows cannot be in the `tc` tier; empty if they can.
  NicState nic;
  std::optional<TunnelSpec> tunnel;
  std::string no_xdp_ingress;  // Why XDP cannot take a tunnel's packets out of it; empty if it can.
  std::vector<std::string> warnings;
  std::vector<std::string> notices;  // Unlike warnings, these are about nothing that breaks.
  std::vector<Match> captured;       // What each of its captures wants.
  bool sampled = false;
  bool shaped = false;       // Its qdisc holds packets back, so nothing may send past that.
  Policing others_policing;  // What another program's qdisc would do, did the packets get there.
  std::vector<MemberState> members;  // A bond's.

  Hook HookInForce() const { return mode == PortMode::kPunt ? Hook::kTc : Hook::kXdp; }
  bool NeedsKernelToSend() const { return shaped || !captured.empty(); }
  uint32_t MaxFrame() const { return mtu + 14; }

  friend bool operator==(const PortState&, const PortState&) = default;
};

using PortStates = absl::node_hash_map<PortId, PortState>;

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_PORT_STATE_H_
