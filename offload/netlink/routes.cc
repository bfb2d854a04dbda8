#include "offload/netlink/routes.h"

#include <net/if_arp.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <linux/fib_rules.h>
#include <linux/if.h>
#include <linux/neighbour.h>
#include <linux/netconf.h>
#include <linux/rtnetlink.h>

#include <algorithm>

#include "datapath/base/posix.h"
#include "datapath/base/status_macros.h"
#include "offload/netlink/links.h"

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

// Unlike RTM_GETLINK, these ioctls do not take the rtnl lock. Any socket will do for them.
absl::StatusOr<Link> PeekAtLink(int socket, int ifindex) {
  ifreq name = {};
  name.ifr_ifindex = ifindex;
  if (ioctl(socket, SIOCGIFNAME, &name) != 0) return SystemError("look the device up");
  ifreq flags = name;
  ifreq mtu = name;
  ifreq address = name;
  if (ioctl(socket, SIOCGIFFLAGS, &flags) != 0 || ioctl(socket, SIOCGIFMTU, &mtu) != 0 ||
      ioctl(socket, SIOCGIFHWADDR, &address) != 0) {
    return SystemError("look the device up");
  }
  Link link = {.ifindex = ifindex, .name = name.ifr_name};
  link.flags = static_cast<uint16_t>(flags.ifr_flags);
  link.mtu = mtu.ifr_mtu;
  link.ethernet = address.ifr_hwaddr.sa_family == ARPHRD_ETHER;
  std::memcpy(&link.mac, address.ifr_hwaddr.sa_data, sizeof(link.mac));
  return link;
}

}  // namespace

Neighbour ParseNeighbour(nlmsghdr* message) {
  const NetlinkReply<ndmsg> reply(message);
  const ndmsg header = reply.GetHeader();
  const bool is_ip = header.ndm_family == AF_INET || header.ndm_family == AF_INET6;
  if (!is_ip || (header.ndm_flags & NTF_PROXY) != 0) return {};
  Neighbour neighbour = {header.ndm_ifindex, AddressOr(reply.Find(NDA_DST), {}), header.ndm_state};
  if (message->nlmsg_type == RTM_NEWNEIGH && (neighbour.state & kHasMac) != 0)
    neighbour.mac = ValueOr(reply.Find(NDA_LLADDR), MacAddress{});
  return neighbour;
}

absl::StatusOr<Routes> Routes::Open() {
  ASSIGN_OR_RETURN(Netlink netlink, Netlink::Open(NETLINK_ROUTE));
  return Routes(std::move(netlink));
}

Path Routes::Find(const PathKey& key, MacOf mac_of) {
  Path path;
  bool adds_headers = false;
  const absl::Status route = FindRoute(key, path, adds_headers);
  const absl::StatusOr<Link> link =
      route.ok() ? PeekAtLink(nl_socket_get_fd(netlink_.Get()), path.ifindex) : route;
  if (!link.ok()) return {std::string(link.status().message())};
  if ((link->flags & IFF_RUNNING) == 0) return {absl::StrCat(link->name, " has no carrier")};
  if (path.mtu == 0 || path.mtu > link->mtu) path.mtu = link->mtu;
  if (!key.remote.IsIpv4()) path.mtu = MtuInsideIpsec(key, path);
  if (!link->ethernet || (link->flags & IFF_NOARP) != 0) return path;
  const std::optional<MacAddress> mac = mac_of(path.ifindex, path.next_hop);
  // Only the kernel can send by a route that adds headers.
  if (mac && !adds_headers) path.macs = {{*mac, link->mac}};
  return path;
}

Path Routes::Check(const PathKey& key, const Path& was, bool probe) {
  std::optional<Neighbour> next_hop;
  Path path = Find(key, [&](int ifindex, IpAddress address) {
    return next_hop.emplace(FindNeighbour(ifindex, address)).mac;
  });
  if (!next_hop) return path;
  const bool was_silent = was.unreachable == kSilent && was.next_hop == path.next_hop;
  // One that has only just lost its MAC address gets another chance, since the kernel then asks in
  // another way.
  const bool fails = next_hop->state == NUD_FAILED && !was.macs;
  if (!next_hop->mac && (fails || was_silent)) path.unreachable = kSilent;
  // A probe would make a permanent entry an ordinary one.
  if (probe && (next_hop->state & ~(NUD_STALE | NUD_FAILED)) == 0) Probe(*next_hop);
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

absl::StatusOr<std::vector<Route>> Routes::List() {
  std::vector<Route> routes;
  RETURN_IF_ERROR(netlink_.Request(
      NetlinkMessage(RTM_GETROUTE, NLM_F_DUMP, rtmsg{}), "list routes", [&](nlmsghdr* message) {
        const NetlinkReply<rtmsg> reply(message);
        const rtmsg route = reply.GetHeader();
        const bool is_ip = route.rtm_family == AF_INET || route.rtm_family == AF_INET6;
        if (!is_ip || route.rtm_table < RT_TABLE_MAIN ||
            (route.rtm_type != RTN_UNICAST && route.rtm_type != RTN_LOCAL))
          return;
        const IpAddress any = route.rtm_family == AF_INET ? IpAddress::Ipv4(0) : IpAddress();
        routes.push_back({AddressOr(reply.Find(RTA_DST), any), route.rtm_dst_len,
                          ValueOr(reply.Find(RTA_OIF), 0), AddressOr(reply.Find(RTA_GATEWAY), any),
                          AddressOr(reply.Find(RTA_PREFSRC), any), route.rtm_type == RTN_LOCAL});
      }));
  return routes;
}

absl::Status Routes::SetNeighbour(int ifindex, IpAddress address, const MacAddress& mac) {
  NetlinkMessage request(
      RTM_NEWNEIGH, NLM_F_CREATE | NLM_F_REPLACE,
      ndmsg{.ndm_family = FamilyOf(address), .ndm_ifindex = ifindex, .ndm_state = NUD_PERMANENT});
  request.Put(NDA_DST, address);
  request.Put(NDA_LLADDR, mac);
  return netlink_.Request(request, "set a neighbour");
}

Neighbour Routes::FindNeighbour(int ifindex, IpAddress address) {
  NetlinkMessage request(RTM_GETNEIGH, 0,
                         ndmsg{.ndm_family = FamilyOf(address), .ndm_ifindex = ifindex});
  request.Put(NDA_DST, address);
  Neighbour neighbour = {ifindex, address};
  const auto on_reply = [&](nlmsghdr* message) { neighbour = ParseNeighbour(message); };
  netlink_.Request(request, "find a neighbour", on_reply).IgnoreError();  // It may have none yet.
  return neighbour;
}

void Routes::Probe(const Neighbour& neighbour) {
  const auto& [ifindex, address, state, mac] = neighbour;
  if (!mac && !address.IsIpv4()) SendEmptyPacket(address, ifindex);
  NetlinkMessage use(
      RTM_NEWNEIGH, NLM_F_CREATE | NLM_F_REPLACE,
      ndmsg{.ndm_family = FamilyOf(address), .ndm_ifindex = ifindex, .ndm_flags = NTF_USE});
  use.Put(NDA_DST, address);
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

}  // namespace flowtier
