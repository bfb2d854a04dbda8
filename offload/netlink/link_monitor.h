// LinkMonitor: notices changes to devices, in this namespace and in those that veths lead to, and
// the removal of anything that could have held a flowtier program. For one thread at a time.

#ifndef FLOWTIER_OFFLOAD_NETLINK_LINK_MONITOR_H_
#define FLOWTIER_OFFLOAD_NETLINK_LINK_MONITOR_H_

#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "offload/netlink/links.h"

namespace flowtier {

class LinkMonitor {
 public:
  // A namespace, or none for this one, and an interface index there.
  using DeviceId = std::pair<std::optional<NamespaceId>, int>;

  // A device has left this namespace or, rarely, one of those others.
  struct Departure {
    int ifindex;
    NamespaceId to;
    int new_ifindex;
  };

  struct Changes {
    absl::flat_hash_set<DeviceId> devices;
    absl::flat_hash_set<std::string> names;  // Of those that are new or have changed.
    std::vector<Departure> departures;
    bool some_lost = false;
  };

  static absl::StatusOr<LinkMonitor> Open();

  // Readable while there are changes.
  int Fd() const { return nl_socket_get_fd(netlink_.Get()); }
  Changes Read() const;

 private:
  explicit LinkMonitor(Netlink netlink) : netlink_(std::move(netlink)) {}

  Netlink netlink_;
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_NETLINK_LINK_MONITOR_H_
