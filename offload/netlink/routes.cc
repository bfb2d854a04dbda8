#include "offload/netlink/routes.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <linux/fib_rules.h>
#include <linux/if.h>
#include <linux/neighbour.h>
#include <linux/netconf.h>
#include <linux/rtnetlink.h>

#include <algorithm>

#include "datapath/base/posix.h"
#include "datapath/base/status_macros.h"

namespace flowtier {
namespace {

constexpr char kSilent[] = "its next hop does not answer";
constexpr uint16_t kHasMac =
    NUD_PERMANENT | NUD_NOARP | NUD_REACHABLE | NUD_STALE | NUD_DELAY | NUD_PROBE;

uint8_t FamilyOf(IpAddress address) { return address.IsIpv4() ? AF_INET : AF_INET6; }

sockaddr_in6 SocketAddress(IpAddress ip, uint32_t ifindex, uint16_t port = 0) {
  sockaddr_in6 address = {
      .sin6_family = AF_INET6, .sin6_port = htons(port), .sin6_scope_id = ifindex};
  ip.ToWords(address.sin6_addr.s6_addr32);
  return address;
}

// On a device with no link-local address, the kernel asks after an IPv6 neighbour only if a packet
// is waiting for it. This one has no content, and its receiver ignores it.
void SendEmptyPacket(IpAddress to, uint32_t ifindex) {
  const Descriptor raw(socket(AF_INET6, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, IPPROTO_NONE));
  const sockaddr_in6 address = SocketAddress(to, ifindex);
  sendto(raw.Get(), "", 0, 0, reinterpret_cast<const sockaddr*>(&address), sizeof(address));
}

// What IPsec's headers leave of an IPv6 path's MTU, which no route shows. Over IPv4 the kernel
// fragments what does not fit. Connecting sends nothing.
uint32_t MtuInsideIpsec(const PathKey& key, const Path& path) {
  const Descriptor probe(key.udp_port != 0
                             ? socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0)
                             : socket(AF_INET6, SOCK_RAW | SOCK_CLOEXEC, IPPROTO_GRE));
  const sockaddr_in6 from = SocketAddress(path.local, path.ifindex);
  const sockaddr_in6 to = SocketAddress(key.remote, path.ifindex, key.udp_port);
  uint32_t mtu = 0;
  socklen_t size = sizeof(mtu);
  const bool known =
      bind(probe.Get(), reinterpret_cast<const sockaddr*>(&from), sizeof(from)) == 0 &&
      connect(probe.Get(), reinterpret_cast<const sockaddr*>(&to), sizeof(to)) == 0 &&
      getsockopt(probe.Get(), IPPROTO_IPV6, IPV6_MTU, &mtu, &size) == 0;
  return known ? std::min(mtu, path.mtu) : path.mtu;
}

}  // namespace

absl::StatusOr<Routes> Routes::Open() {
  ASSIGN_OR_RETURN(Netlink netlink, Netlink::Open(NETLINK_ROUTE));
  ASSIGN_OR_RETURN(Links links, Links::Open());
  return Routes(std::move(netlink), std::move(links));
}

Path Routes::Find(const PathKey& key, const Path* was, bool probe) {
  Path path;
  bool adds_headers = false;
  const absl::Status route = FindRoute(key, path, adds_headers);
  const absl::StatusOr<Link> link = route.ok() ? links_.Get(path.ifindex) : route;
  if (!link.ok()) return {std::string(link.status().message())};
  if ((link->flags & IFF_LOWER_UP) == 0) return {absl::StrCat(link->name, " has no carrier")};
  if (path.mtu == 0 || path.mtu > link->mtu) path.mtu = link->mtu;
  if (!key.remote.IsIpv4()) path.mtu = MtuInsideIpsec(key, path);
  if (link->ethernet && (link->flags & IFF_NOARP) == 0) FindNeighbour(*link, was, probe, path);
  if (adds_headers) path.macs.reset();  // Only the kernel can send by it.
  return path;
}

absl::Status Routes::FindRoute(const PathKey& key, Path& path, bool& adds_headers) {
  const IpAddress remote = key.remote;
  const IpAddress local = key.local;
  const uint8_t bits = remote.IsIpv4() ? 32 : 128;
  const bool bound = !local.IsUnspecified();
  NetlinkMessage request(RTM_GETROUTE, 0,
                         rtmsg{.rtm_family = FamilyOf(remote),
                               .rtm_dst_len = bits,
                               .rtm_src_len = bound ? bits : uint8_t{0}});
  request.Put(RTA_DST, remote);
  if (bound) request.Put(RTA_SRC, local);
  if (key.udp_port != 0) {  // For routing rules. The kernel cannot be asked about GRE.
    request.Put<uint8_t>(RTA_IP_PROTO, IPPROTO_UDP);
    request.Put(RTA_DPORT, htons(key.udp_port));
  }
  uint8_t type = RTN_UNSPEC;
  RETURN_IF_ERROR(netlink_.Request(request, "find a route", [&](nlmsghdr* message) {
    const NetlinkReply<rtmsg> reply(message);
    type = reply.GetHeader().rtm_type;
    path.local = bound ? local : AddressOr(reply.Find(RTA_PREFSRC), IpAddress());
    path.next_hop = AddressOr(reply.Find(RTA_GATEWAY), remote);
    // An IPv4 route may have an IPv6 next hop.
    if (nlattr* via = reply.Find(RTA_VIA); via != nullptr && nla_len(via) == sizeof(rtvia) + 16) {
      path.next_hop = IpAddress::FromBytes({nla_get_string(via) + sizeof(rtvia), 16});
    }
    adds_headers = reply.Find(RTA_ENCAP) != nullptr;
    path.ifindex = ValueOr(reply.Find(RTA_OIF), 0);
    path.mtu = ValueOr<uint32_t>(FindNested(reply.Find(RTA_METRICS), RTAX_MTU), 0);
  }));
  if (type == RTN_LOCAL) return absl::FailedPreconditionError("it is the host's own address");
  if (type != RTN_UNICAST) return absl::FailedPreconditionError("it has no unicast route");
  if (!path.local.IsUnspecified()) return absl::OkStatus();
  return absl::FailedPreconditionError("the host has no address to send from");
}

void Routes::FindNeighbour(const Link& link, const Path* was, bool probe, Path& path) {
  ndmsg header = {.ndm_family = FamilyOf(path.next_hop), .ndm_ifindex = link.ifindex};
  NetlinkMessage request(RTM_GETNEIGH, 0, header);
  request.Put(NDA_DST, path.next_hop);
  uint16_t state = NUD_NONE;
  const auto on_reply = [&](nlmsghdr* message) {
    const NetlinkReply<ndmsg> reply(message);
    state = reply.GetHeader().ndm_state;
    if ((state & kHasMac) != 0)
      path.macs = {{ValueOr(reply.Find(NDA_LLADDR), MacAddress{}), link.mac}};
  };
  netlink_.Request(request, "find a neighbour", on_reply).IgnoreError();  // It may have none yet.

  const bool was_silent =
      was != nullptr && was->unreachable == kSilent && was->next_hop == path.next_hop;
  // A failure from before any packet wanted the path may be long out of date. One that has only
  // just lost its MAC address gets another chance too, since the kernel then asks in another way.
  const bool fails = state == NUD_FAILED && was != nullptr && !was->macs;
  if (!path.macs && (fails || was_silent)) path.unreachable = kSilent;

  // This would make a permanent entry an ordinary one.
  if (!probe || (state & ~(NUD_STALE | NUD_FAILED)) != 0) return;
  if (!path.macs && !path.next_hop.IsIpv4()) SendEmptyPacket(path.next_hop, link.ifindex);
  header.ndm_flags = NTF_USE;
  NetlinkMessage use(RTM_NEWNEIGH, NLM_F_CREATE | NLM_F_REPLACE, header);
  use.Put(NDA_DST, path.next_hop);
  netlink_.Request(use, "probe a neighbour").IgnoreError();
}

absl::StatusOr<HostRules> Routes::RulesOnPorts() {
  HostRules rules;
  const auto on_reply = [&](nlmsghdr* message) {
    const NetlinkReply<fib_rule_hdr> reply(message);
    const fib_rule_hdr header = reply.GetHeader();
    const auto protocol = ValueOr<uint8_t>(reply.Find(FRA_IP_PROTO), 0);
    const bool ports =
        reply.Find(FRA_SPORT_RANGE) != nullptr || reply.Find(FRA_DPORT_RANGE) != nullptr;
    if ((header.family != AF_INET && header.family != AF_INET6) || (protocol == 0 && !ports))
      return;
    rules.push_back({.reason = absl::StrCat("the host's routing rule ",
                                            ValueOr<uint32_t>(reply.Find(FRA_PRIORITY), 0),
                                            " matches on protocol or port"),
                     .family = header.family,
                     .protocol = (header.flags & FIB_RULE_INVERT) != 0 ? uint8_t{0} : protocol});
  };
  RETURN_IF_ERROR(
      netlink_.Request({RTM_GETRULE, NLM_F_DUMP, fib_rule_hdr{}}, "list routing rules", on_reply));
  return rules;
}

// A device goes by the larger of its own rp_filter and that of "all".
absl::StatusOr<Routes::ReversePathFilters> Routes::ReadReversePathFilters() {
  absl::flat_hash_map<int, int> settings;
  const auto on_reply = [&](nlmsghdr* message) {
    const NetlinkReply<netconfmsg> reply(message);
    settings[ValueOr(reply.Find(NETCONFA_IFINDEX), 0)] = ValueOr(reply.Find(NETCONFA_RP_FILTER), 0);
  };
  RETURN_IF_ERROR(netlink_.Request({RTM_GETNETCONF, NLM_F_DUMP, netconfmsg{AF_INET}},
                                   "read the reverse-path filters", on_reply));
  const int all = settings[NETCONFA_IFINDEX_ALL];
  ReversePathFilters filters;
  for (const auto& [ifindex, own] : settings) {
    const int mode = std::max(all, own);
    if (mode != 0) filters[ifindex] = mode == 1 ? ReversePath::kStrict : ReversePath::kLoose;
  }
  return filters;
}

absl::StatusOr<RouteMonitor> RouteMonitor::Open() {
  ASSIGN_OR_RETURN(Netlink netlink, Netlink::Open(NETLINK_ROUTE));
  return RouteMonitor(std::move(netlink));
}

void RouteMonitor::Listen(bool listen) const {
  for (const int group : {RTNLGRP_LINK, RTNLGRP_NEIGH, RTNLGRP_NEXTHOP, RTNLGRP_IPV4_IFADDR,
                          RTNLGRP_IPV4_ROUTE, RTNLGRP_IPV4_RULE, RTNLGRP_IPV4_NETCONF,
                          RTNLGRP_IPV6_IFADDR, RTNLGRP_IPV6_ROUTE, RTNLGRP_IPV6_RULE}) {
    (listen ? nl_socket_add_membership : nl_socket_drop_membership)(netlink_.Get(), group);
  }
}

RouteMonitor::Changes RouteMonitor::Read() const {
  constexpr int kMostAtOnce = 4096;
  Changes changes;
  for (int i = 0; i < kMostAtOnce; ++i) {
    // Each datagram is one event. Of a longer one, the start will do.
    union {
      nlmsghdr header;
      char bytes[256];
    } event;
    const ssize_t length = recv(Fd(), &event, sizeof(event), MSG_DONTWAIT);
    if (length < 0 && errno != ENOBUFS) break;
    const bool neighbour = length >= NLMSG_HDRLEN && (event.header.nlmsg_type == RTM_NEWNEIGH ||
                                                      event.header.nlmsg_type == RTM_DELNEIGH);
    changes.routes |= !neighbour;
    if (!neighbour) continue;
    event.header.nlmsg_len = length;
    changes.neighbours.insert(AddressOr(NetlinkReply<ndmsg>(&event.header).Find(NDA_DST), {}));
  }
  return changes;
}

}  // namespace flowtier
