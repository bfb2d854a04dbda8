#include "offload/netlink/route_monitor.h"

#include <sys/socket.h>
#include <linux/neighbour.h>
#include <linux/rtnetlink.h>

#include "datapath/base/status_macros.h"

namespace flowtier {

absl::StatusOr<std::unique_ptr<RouteMonitor>> RouteMonitor::Open() {
  ASSIGN_OR_RETURN(Netlink events, Netlink::Open(NETLINK_ROUTE));
  ASSIGN_OR_RETURN(Netlink requests, Netlink::Open(NETLINK_ROUTE));
  return std::unique_ptr<RouteMonitor>(new RouteMonitor(std::move(events), std::move(requests)));
}

void RouteMonitor::Listen(bool listen) {
  const MutexLock lock(reading_);
  for (const int group : {RTNLGRP_LINK, RTNLGRP_NEIGH, RTNLGRP_NEXTHOP, RTNLGRP_IPV4_IFADDR,
                          RTNLGRP_IPV4_ROUTE, RTNLGRP_IPV4_RULE, RTNLGRP_IPV4_NETCONF,
                          RTNLGRP_IPV6_IFADDR, RTNLGRP_IPV6_ROUTE, RTNLGRP_IPV6_RULE}) {
    (listen ? nl_socket_add_membership : nl_socket_drop_membership)(events_.Get(), group);
  }
  if (listen) ReadAllNeighbours();
}

void RouteMonitor::Note(const Neighbour& neighbour, Macs& macs) {
  if (neighbour.address.IsUnspecified()) return;
  const std::pair key(neighbour.ifindex, neighbour.address);
  neighbour.mac ? void(macs[key] = *neighbour.mac) : void(macs.erase(key));
}

// A neighbour that is missing only makes a new path wait for its first check.
void RouteMonitor::ReadAllNeighbours() {
  Macs macs;
  const auto on_reply = [&](nlmsghdr* message) { Note(ParseNeighbour(message), macs); };
  requests_.Request({RTM_GETNEIGH, NLM_F_DUMP, ndmsg{}}, "list neighbours", on_reply).IgnoreError();
  const MutexLock lock(mutex_);
  macs_.swap(macs);
}

RouteMonitor::Changes RouteMonitor::Read() {
  constexpr int kMostAtOnce = 4096;
  const MutexLock reading(reading_);
  Changes changes;
  bool some_lost = false;
  // After a loss, what is still queued is older than the list that makes up for it.
  for (int i = 0; i < kMostAtOnce || some_lost; ++i) {
    // Each datagram is one event. Of a longer one, the start will do.
    union {
      nlmsghdr header;
      char bytes[256];
    } event;
    const ssize_t length = recv(Fd(), &event, sizeof(event), MSG_DONTWAIT);
    if (length < 0 && errno != ENOBUFS) break;
    some_lost |= length < 0;
    if (length < NLMSG_HDRLEN ||
        (event.header.nlmsg_type != RTM_NEWNEIGH && event.header.nlmsg_type != RTM_DELNEIGH)) {
      changes.routes = true;
      continue;
    }
    event.header.nlmsg_len = length;
    const Neighbour neighbour = ParseNeighbour(&event.header);
    changes.neighbours.insert(neighbour.address);
    const MutexLock lock(mutex_);
    Note(neighbour, macs_);
  }
  if (some_lost) ReadAllNeighbours();
  return changes;
}

std::optional<MacAddress> RouteMonitor::MacOf(int ifindex, IpAddress neighbour) const {
  const MutexLock lock(mutex_);
  const auto found = macs_.find({ifindex, neighbour});
  return found != macs_.end() ? std::optional(found->second) : std::nullopt;
}

}  // namespace flowtier
