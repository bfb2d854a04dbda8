// The kernel's routes and neighbours, as far as tunnels need them. Each class is for one thread at
// a time.

#ifndef FLOWTIER_OFFLOAD_NETLINK_ROUTES_H_
#define FLOWTIER_OFFLOAD_NETLINK_ROUTES_H_

#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "datapath/model/tunnel.h"
#include "offload/netlink/host_rule.h"
#include "offload/netlink/links.h"

namespace flowtier {

class Routes {
 public:
  static absl::StatusOr<Routes> Open();

  // A next hop that has failed counts as such, if `was` says so, until it
  // answers. With `probe`, the kernel asks after one that it is not sure of.
  Path Find(const PathKey& key, const Path* was, bool probe);

  // The routing rules that match on protocol or port. Only the kernel knows a packet's source port.
  absl::StatusOr<HostRules> RulesOnPorts();

  // By index, for the devices that have one.
  enum class ReversePath : uint8_t { kStrict, kLoose };
  using ReversePathFilters = absl::flat_hash_map<int, ReversePath>;
  absl::StatusOr<ReversePathFilters> ReadReversePathFilters();

 private:
  Routes(Netlink netlink, Links links) : netlink_(std::move(netlink)), links_(std::move(links)) {}

  absl::Status FindRoute(const PathKey& key, Path& path, bool& adds_headers);
  void FindNeighbour(const Link& link, const Path* was, bool probe, Path& path);

  Netlink netlink_;
  Links links_;
};

class RouteMonitor {
 public:
  struct Changes {
    bool routes = false;  // Or anything else that may change any path.
    absl::flat_hash_set<IpAddress> neighbours;
  };

  static absl::StatusOr<RouteMonitor> Open();

  // It starts deaf, since a router has many changes.
  void Listen(bool listen) const;

  // Readable while there are changes.
  int Fd() const { return nl_socket_get_fd(netlink_.Get()); }
  Changes Read() const;

 private:
  explicit RouteMonitor(Netlink netlink) : netlink_(std::move(netlink)) {}

  Netlink netlink_;
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_NETLINK_ROUTES_H_
