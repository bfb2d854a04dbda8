// The kernel's routes and neighbours, as far as tunnels need them. For one thread at a time.

#ifndef FLOWTIER_OFFLOAD_NETLINK_ROUTES_H_
#define FLOWTIER_OFFLOAD_NETLINK_ROUTES_H_

#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "datapath/model/tunnel.h"
#include "offload/netlink/host_rule.h"
#include "offload/netlink/netlink.h"

namespace flowtier {

struct Neighbour {
  int ifindex = 0;
  IpAddress address;  // Unspecified if the entry is not of IP.
  uint16_t state = 0;
  std::optional<MacAddress> mac;
};

Neighbour ParseNeighbour(nlmsghdr* message);

struct Route {
  IpAddress destination;
  int prefix_length;
  int ifindex;
  IpAddress gateway;  // These two may be unspecified.
  IpAddress source;
  bool is_local;
};

class Routes {
 public:
  using MacOf = absl::FunctionRef<std::optional<MacAddress>(int ifindex, IpAddress neighbour)>;

  static absl::StatusOr<Routes> Open();

  // It never waits for the rtnl lock, unless `mac_of` does.
  Path Find(const PathKey& key, MacOf mac_of);

  // The same, asking the kernel about the next hop. One that has failed counts as such, if `was`
  // says so, until it answers. With `probe`, the kernel asks after one that it is not sure of.
  Path Check(const PathKey& key, const Path& was, bool probe);

  // The unicast and local ones of the main and local tables.
  absl::StatusOr<std::vector<Route>> List();

  // For good, until somebody changes it.
  absl::Status SetNeighbour(int ifindex, IpAddress address, const MacAddress& mac);

  // The routing rules that match on protocol or port. Only the kernel knows a packet's source port.
  absl::StatusOr<HostRules> RulesOnPorts();

  // By index, for the devices that have one.
  enum class ReversePath : uint8_t { kStrict, kLoose };
  using ReversePathFilters = absl::flat_hash_map<int, ReversePath>;
  absl::StatusOr<ReversePathFilters> ReadReversePathFilters();

 private:
  explicit Routes(Netlink netlink) : netlink_(std::move(netlink)) {}

  absl::Status FindRoute(const PathKey& key, Path& path, bool& adds_headers);
  Neighbour FindNeighbour(int ifindex, IpAddress address);
  void Probe(const Neighbour& neighbour);

  Netlink netlink_;
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_NETLINK_ROUTES_H_
