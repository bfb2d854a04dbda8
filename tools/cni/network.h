// Network: one namespace's devices, addresses and routes. For one thread at a time.

#ifndef FLOWTIER_TOOLS_CNI_NETWORK_H_
#define FLOWTIER_TOOLS_CNI_NETWORK_H_

#include <string>

#include "offload/netlink/links.h"
#include "tools/cni/ipam.h"

namespace flowtier::cni {

class Network {
 public:
  static absl::StatusOr<Network> Open();
  // For an open namespace file.
  static absl::StatusOr<Network> OpenIn(int netns);

  Links& links() { return links_; }

  // Both ends are down. The peer is in `netns` from the start, so its name need not be free here.
  absl::Status AddVeth(const std::string& name, uint32_t mtu, const std::string& peer,
                       const MacAddress& peer_mac, int netns);

  // These two are safe to repeat.
  absl::Status AddAddress(int ifindex, const Prefix& address);
  absl::Status AddRoute(int ifindex, const Prefix& route);

  // Has the kernel tell the neighbours, which may know another MAC address for the device's IP
  // addresses. `netns` is this namespace.
  absl::Status Announce(const Link& link, int netns);

  // In any table and by any way, since a later plugin may have moved it.
  bool HasRoute(const Prefix& route);

  // The kernel lets a device send a moment after it has carrier.
  absl::Status AwaitRunning(int ifindex);

 private:
  Network(Netlink netlink, Links links) : netlink_(std::move(netlink)), links_(std::move(links)) {}

  Netlink netlink_;
  Links links_;
};

}  // namespace flowtier::cni

#endif  // FLOWTIER_TOOLS_CNI_NETWORK_H_
