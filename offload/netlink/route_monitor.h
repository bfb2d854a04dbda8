// RouteMonitor: follows the kernel's announcements about routes and neighbours. It keeps a copy of
// the neighbours' addresses, because asking the kernel for one may wait for the rtnl lock.
// Thread-safe.

#ifndef FLOWTIER_OFFLOAD_NETLINK_ROUTE_MONITOR_H_
#define FLOWTIER_OFFLOAD_NETLINK_ROUTE_MONITOR_H_

#include <memory>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "datapath/base/mutex.h"
#include "offload/netlink/routes.h"

namespace flowtier {

class RouteMonitor {
 public:
  struct Changes {
    bool routes = false;  // Or anything else that may change any path.
    absl::flat_hash_set<IpAddress> neighbours;
  };

  static absl::StatusOr<std::unique_ptr<RouteMonitor>> Open();

  // It starts deaf, since a router has many changes. This may wait for the rtnl lock.
  void Listen(bool listen);

  // Readable while there are changes.
  int Fd() const { return nl_socket_get_fd(events_.Get()); }
  Changes Read();

  // As of the last Read.
  std::optional<MacAddress> MacOf(int ifindex, IpAddress neighbour) const;

 private:
  using Macs = absl::flat_hash_map<std::pair<int, IpAddress>, MacAddress>;

  RouteMonitor(Netlink events, Netlink requests)
      : events_(std::move(events)), requests_(std::move(requests)) {}

  static void Note(const Neighbour& neighbour, Macs& macs);
  void ReadAllNeighbours() ABSL_EXCLUSIVE_LOCKS_REQUIRED(reading_);

  const Netlink events_;
  Mutex reading_;  // It keeps the kernel's answers in order, and is taken first.
  Netlink requests_ ABSL_GUARDED_BY(reading_);
  mutable Mutex mutex_;
  Macs macs_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_NETLINK_ROUTE_MONITOR_H_
