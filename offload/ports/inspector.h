// Inspector: finds out what a port's device can do at present, and what is wrong with it.
// It changes nothing. For one thread at a time.

#ifndef FLOWTIER_OFFLOAD_PORTS_INSPECTOR_H_
#define FLOWTIER_OFFLOAD_PORTS_INSPECTOR_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "offload/netlink/ethtool.h"
#include "offload/netlink/links.h"
#include "offload/netlink/namespace_finder.h"
#include "offload/port_state.h"
#include "offload/ports/device_plan.h"

namespace flowtier {

// Whether the device's statistics have every frame that it fails to send, XDP's too.
inline bool CountsDrops(const Link& link) { return link.kind == "veth"; }

// Why a device of which the host has this use is not taken. See Inspector::HostsUse.
std::string HostUseRefusal(const std::string& use);

class Inspector {
 public:
  Inspector(Links& links, const Ethtool& ethtool);

  // What a plan for a port with these options rests on.
  DeviceFacts Facts(const Link& link, const PortOptions& options);

  // Brings all of `state` but its name and mode up to date.
  void Inspect(const Link& link, const DeviceFacts& facts, const DevicePlan& plan,
               PortState& state);

  // By index, the devices that the host's addresses are on or run over.
  using AddressUses = absl::flat_hash_map<int, std::string>;
  absl::StatusOr<AddressUses> FindAddressUses();

  // What the host would lose if the device were a port, as in "the host has the address A on it".
  // Empty if nothing.
  absl::StatusOr<std::string> HostsUse(const Link& link, const AddressUses& uses);

  // Before Linux 6.3 it is costly to learn whether a veth takes XDP frames, so that is skipped
  // while no port has the XDP hook. Returns whether this is news.
  bool SetXdpInUse(bool in_use) { return std::exchange(xdp_in_use_, in_use) != in_use; }
  // Likewise returns whether this is news.
  bool SetZeroCopyInUse(bool in_use) { return std::exchange(zero_copy_in_use_, in_use) != in_use; }

 private:
  void NoteDevicesBelow(const Link& upper, const std::string& use, AddressUses& uses);
  std::optional<Features> PeerFeatures(const Link& link, const Link& peer);
  std::string NoVethEgress(const Link& link, const Link& peer, PortMode mode);
  void WarnOfPeer(const Link& link, const Link& peer, std::vector<std::string>& warnings);

  Links& links_;
  const Ethtool& ethtool_;
  NamespaceFinder namespaces_;
  const KernelVersion kernel_;
  const uint32_t possible_cpus_;
  bool xdp_in_use_ = false;
  bool zero_copy_in_use_ = false;
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_PORTS_INSPECTOR_H_
