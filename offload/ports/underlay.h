// Underlay: the host's side of the tunnels. It knows which ports their outer packets may come in
// by, and when those must go through the host's stack. For one thread at a time.

#ifndef FLOWTIER_OFFLOAD_PORTS_UNDERLAY_H_
#define FLOWTIER_OFFLOAD_PORTS_UNDERLAY_H_

#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "offload/netlink/host_policy.h"
#include "offload/netlink/links.h"
#include "offload/netlink/routes.h"
#include "offload/port_state.h"

namespace flowtier {

class Underlay {
 public:
  // Both must outlive it.
  Underlay(Links& links, const PortStates& states) : links_(links), states_(states) {}

  // Before all else.
  void BypassHostFirewall() { policy_.IgnoreFirewalls(); }

  // Looks at the ports and at the host again. The rest answers as of the last time. While there are
  // no tunnels it asks the kernel nothing.
  void Survey(const std::vector<TunnelSpec>& tunnels);

  // A survey is due when this is readable, and after a route, rule or address has changed.
  int PolicyFd() const { return policy_.Fd(); }
  void RoutesChanged() { routing_is_stale_ = true; }

  // The ports on whose devices the host has an address, and all of the host's addresses.
  const std::vector<PortId>& Addressed() const { return addressed_; }
  const absl::flat_hash_set<IpAddress>& Addresses() const { return addresses_; }

  UnderlayRole RoleOf(const PortState& port) const;

  // Why the tunnel's packets must go through the host's stack; empty if they need not. The second
  // has the further reasons for those that it receives. `device` is the name of the tunnel's own.
  std::string WhyNeedsStack(const TunnelSpec& tunnel, const std::string& device);
  std::string WhyNeedsStackToReceive(const TunnelSpec& tunnel);
  // Why the host might not take those by this port. The last asks it of all with XDP or `hw`.
  std::string WhyMayRefuse(const PortState& port, const TunnelSpec& tunnel);

 private:
  struct HostDevice {
    absl::flat_hash_set<IpAddress> addresses;
    int peer = 0;  // A veth's, if it is in this namespace.
  };

  void ReadRouting();
  // The index of the device by which the host sends to a fixed remote, or zero.
  int DeviceTowards(const TunnelSpec& tunnel);
  UnderlayRole::Gateway Classify(int ifindex, const std::vector<TunnelSpec>& tunnels);

  Links& links_;
  const PortStates& states_;
  HostPolicy policy_;
  absl::StatusOr<Routes> routes_ = Routes::Open();

  // These change with the routes.
  bool routing_is_stale_ = true;
  absl::flat_hash_map<int, HostDevice> host_devices_;  // Those with addresses, by index.
  absl::flat_hash_set<IpAddress> addresses_;
  HostRules routing_rules_;
  absl::StatusOr<Routes::ReversePathFilters> rp_filters_;
  absl::flat_hash_map<PathKey, int> devices_towards_;

  // These change with the ports too.
  std::vector<PortId> addressed_;
  std::vector<std::string> underlay_names_;  // Of the ports that may carry outer packets.
  absl::flat_hash_map<int, UnderlayRole::Gateway> gateways_;  // By the index of the port's device.
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_PORTS_UNDERLAY_H_
