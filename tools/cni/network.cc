#include "tools/cni/network.h"

#include <linux/if.h>
#include <linux/rtnetlink.h>
#include <linux/veth.h>

#include "datapath/base/status_macros.h"
#include "offload/netlink/namespace_finder.h"
#include "tools/os/posix.h"
#include "tools/os/wait.h"

namespace flowtier::cni {
namespace {

uint8_t FamilyOf(const Prefix& prefix) { return prefix.address.IsIpv4() ? AF_INET : AF_INET6; }

}  // namespace

absl::StatusOr<Network> Network::Open() {
  ASSIGN_OR_RETURN(Netlink netlink, Netlink::Open(NETLINK_ROUTE));
  ASSIGN_OR_RETURN(Links links, Links::Open());
  return Network(std::move(netlink), std::move(links));
}

absl::StatusOr<Network> Network::OpenIn(int netns) {
  absl::StatusOr<Network> network;
  RETURN_IF_ERROR(RunInNamespace(netns, [&] { return (network = Open()).status(); }));
  return network;
}

absl::Status Network::AddVeth(const std::string& name, uint32_t mtu, const std::string& peer,
                              const MacAddress& peer_mac, int netns) {
  NetlinkMessage add(RTM_NEWLINK, NLM_F_CREATE | NLM_F_EXCL, ifinfomsg{});
  add.Put(IFLA_IFNAME, name);
  add.Put(IFLA_MTU, mtu);
  add.Nest(IFLA_LINKINFO, [&] {
    add.Put(IFLA_INFO_KIND, std::string("veth"));
    add.Nest(IFLA_INFO_DATA, [&] {
      add.Nest(VETH_INFO_PEER, [&] {
        add.Append(ifinfomsg{});
        add.Put(IFLA_IFNAME, peer);
        add.Put(IFLA_MTU, mtu);
        add.Put(IFLA_ADDRESS, peer_mac);
        add.Put(IFLA_NET_NS_FD, netns);
      });
    });
  });
  return netlink_.Request(add, "create the veth pair");
}

// IPAM has made sure that no other has it, so it need not wait for that to be detected.
absl::Status Network::AddAddress(int ifindex, const Prefix& address) {
  NetlinkMessage add(RTM_NEWADDR, NLM_F_CREATE | NLM_F_REPLACE,
                     ifaddrmsg{.ifa_family = FamilyOf(address),
                               .ifa_prefixlen = address.length,
                               .ifa_flags = IFA_F_NODAD,
                               .ifa_index = static_cast<uint32_t>(ifindex)});
  add.Put(IFA_LOCAL, address.address);
  return netlink_.Request(add, "add the address " + address.address.Text());
}

absl::Status Network::AddRoute(int ifindex, const Prefix& route) {
  const uint8_t scope = route.gateway ? RT_SCOPE_UNIVERSE : RT_SCOPE_LINK;
  NetlinkMessage add(RTM_NEWROUTE, NLM_F_CREATE | NLM_F_APPEND,
                     rtmsg{.rtm_family = FamilyOf(route),
                           .rtm_dst_len = route.length,
                           .rtm_table = RT_TABLE_MAIN,
                           .rtm_protocol = RTPROT_BOOT,
                           .rtm_scope = scope,
                           .rtm_type = RTN_UNICAST});
  add.Put(RTA_DST, route.address);
  add.Put(RTA_OIF, ifindex);
  if (route.gateway) add.Put(RTA_GATEWAY, *route.gateway);
  const absl::Status status = netlink_.Request(add, "add the route to " + route.address.Text());
  if (status.ok() || absl::IsAlreadyExists(status)) return absl::OkStatus();
  return Error(Code::kConfiguration, status.message());
}

// With these settings, it does so whenever the MAC address is set. There may be no IPv6.
absl::Status Network::Announce(const Link& link, int netns) {
  RETURN_IF_ERROR(RunInNamespace(netns, [&] {
    os::WriteFile("/proc/sys/net/ipv6/conf/" + link.name + "/ndisc_notify", "1").IgnoreError();
    return os::WriteFile("/proc/sys/net/ipv4/conf/" + link.name + "/arp_notify", "1");
  }));
  return links_.SetMac(link.ifindex, link.mac);
}

bool Network::HasRoute(const Prefix& route) {
  bool found = false;
  const auto look = [&](nlmsghdr* message) {
    const NetlinkReply<rtmsg> reply(message);
    found |= reply.GetHeader().rtm_dst_len == route.length &&
             AddressOr(reply.Find(RTA_DST), route.address) == route.address;
  };
  const NetlinkMessage list(RTM_GETROUTE, NLM_F_DUMP, rtmsg{.rtm_family = FamilyOf(route)});
  return netlink_.Request(list, "list routes", look).ok() && found;
}

absl::Status Network::AwaitRunning(int ifindex) {
  return os::WaitUntilOk([&]() -> absl::Status {
    ASSIGN_OR_RETURN(const Link link, links_.Get(ifindex));
    if ((link.flags & IFF_RUNNING) != 0) return absl::OkStatus();
    return absl::DeadlineExceededError(link.name + " does not come up");
  });
}

}  // namespace flowtier::cni
