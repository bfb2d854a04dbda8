#include "offload/netlink/links.h"

#include <arpa/inet.h>
#include <net/if_arp.h>
#include <linux/devlink.h>
#include <linux/genetlink.h>
#include <linux/if_bonding.h>
#include <linux/if_tunnel.h>
#include <linux/net_namespace.h>
#include <linux/pkt_sched.h>
#include <linux/rtnetlink.h>
#include <linux/veth.h>

#include "datapath/base/posix.h"
#include "datapath/base/status_macros.h"

namespace flowtier {
namespace {

// Of the "netdev" family, which is newer than the headers.
constexpr uint8_t kNetdevGetDevice = 1;
constexpr int kNetdevIfindex = 1;
constexpr int kNetdevXdpFeatures = 3;
constexpr uint64_t kXdpRedirect = 2;
constexpr uint64_t kXdpTransmit = 4;
constexpr uint64_t kXdpZeroCopy = 8;
constexpr uint64_t kXdpReceiveFragments = 32;
constexpr uint64_t kXdpTransmitFragments = 64;

Link ParseLink(const NetlinkReply<ifinfomsg>& reply) {
  const auto xdp = ValueOr<uint8_t>(FindNested(reply.Find(IFLA_XDP), IFLA_XDP_ATTACHED), 0);
  const auto counts = ValueOr(reply.Find(IFLA_STATS64), rtnl_link_stats64{});
  nlattr* const as_member = FindNested(reply.Find(IFLA_LINKINFO), IFLA_INFO_SLAVE_DATA);
  Link link = {
      .ifindex = reply.GetHeader().ifi_index,
      .name = TextOf(reply.Find(IFLA_IFNAME)),
      .kind = TextOf(FindNested(reply.Find(IFLA_LINKINFO), IFLA_INFO_KIND)),
      .ethernet = reply.GetHeader().ifi_type == ARPHRD_ETHER,
      .flags = reply.GetHeader().ifi_flags,
      .mtu = ValueOr<uint32_t>(reply.Find(IFLA_MTU), 0),
      .max_mtu = ValueOr<uint32_t>(reply.Find(IFLA_MAX_MTU), 0),
      .rx_queues = ValueOr<uint32_t>(reply.Find(IFLA_NUM_RX_QUEUES), 1),
      .mac = ValueOr(reply.Find(IFLA_ADDRESS), MacAddress{}),
      .qdisc = TextOf(reply.Find(IFLA_QDISC)),
      .xdp_program = ValueOr<uint32_t>(FindNested(reply.Find(IFLA_XDP), IFLA_XDP_PROG_ID), 0),
      .has_xdp = xdp != XDP_ATTACHED_NONE,
      .has_native_xdp = xdp == XDP_ATTACHED_DRV,
      .faults = {counts.rx_errors, counts.tx_errors, counts.rx_dropped + counts.rx_missed_errors,
                 counts.tx_dropped},
      .group = ValueOr<uint32_t>(reply.Find(IFLA_GROUP), 0),
      .port_name = TextOf(reply.Find(IFLA_PHYS_PORT_NAME)),
      .master = ValueOr(reply.Find(IFLA_MASTER), 0),
      .backup = ValueOr<uint8_t>(FindNested(as_member, IFLA_BOND_SLAVE_STATE), BOND_STATE_ACTIVE) ==
                BOND_STATE_BACKUP,
  };
  if (nlattr* id = reply.Find(IFLA_PHYS_SWITCH_ID))
    link.switch_id.assign(nla_get_string(id), nla_len(id));
  if (link.kind == "veth") {
    link.peer = ValueOr(reply.Find(IFLA_LINK), link.ifindex);
    if (nlattr* id = reply.Find(IFLA_LINK_NETNSID))
      link.peer_namespace = ValueOr(id, NamespaceId{});
  } else if (link.kind != "netkit" && reply.Find(IFLA_LINK_NETNSID) == nullptr) {
    link.lower = ValueOr(reply.Find(IFLA_LINK), 0);
  }
  return link;
}

}  // namespace

absl::StatusOr<Links> Links::Open() {
  ASSIGN_OR_RETURN(Netlink route, Netlink::Open(NETLINK_ROUTE));
  ASSIGN_OR_RETURN(Netlink generic, Netlink::Open(NETLINK_GENERIC));
  Links links(std::move(route), std::move(generic));
  links.netdev_family_ = links.GenericFamily("netdev");
  return links;
}

uint16_t Links::GenericFamily(const std::string& name) {
  NetlinkMessage request(GENL_ID_CTRL, 0, genlmsghdr{.cmd = CTRL_CMD_GETFAMILY, .version = 1});
  request.Put(CTRL_ATTR_FAMILY_NAME, name);
  uint16_t family = 0;
  const auto on_reply = [&](nlmsghdr* message) {
    family = ValueOr(NetlinkReply<genlmsghdr>(message).Find(CTRL_ATTR_FAMILY_ID), family);
  };
  generic_.Request(request, "find a netlink family", on_reply).IgnoreError();
  return family;
}

absl::StatusOr<Link> Links::Get(const std::string& name) {
  NetlinkMessage request(RTM_GETLINK, 0, ifinfomsg{});
  request.Put(IFLA_IFNAME, name);
  return Get(request);
}

absl::StatusOr<Link> Links::Get(int ifindex, std::optional<NamespaceId> where) {
  NetlinkMessage request(RTM_GETLINK, 0, ifinfomsg{.ifi_index = ifindex});
  if (where) request.Put(IFLA_TARGET_NETNSID, *where);
  return Get(request);
}

// The kernel takes the lock before it finds that the request names no device.
void Links::AwaitRtnl() { Get(0).IgnoreError(); }

absl::StatusOr<Link> Links::Get(const NetlinkMessage& request) {
  Link link;
  RETURN_IF_ERROR(route_.Request(request, "look the device up", [&](nlmsghdr* message) {
    link = ParseLink(NetlinkReply<ifinfomsg>(message));
  }));
  if (link.ifindex == 0) return SystemError("look the device up", EBADMSG);
  return link;
}

std::optional<XdpFeatures> Links::GetXdpFeatures(int ifindex) {
  std::optional<XdpFeatures> features;
  if (netdev_family_ == 0) return features;
  NetlinkMessage request(netdev_family_, 0, genlmsghdr{.cmd = kNetdevGetDevice, .version = 1});
  request.Put(kNetdevIfindex, ifindex);
  const auto on_reply = [&](nlmsghdr* message) {
    const auto bits =
        ValueOr<uint64_t>(NetlinkReply<genlmsghdr>(message).Find(kNetdevXdpFeatures), 0);
    features = {.redirect = (bits & kXdpRedirect) != 0,
                .egress = (bits & kXdpTransmit) != 0,
                .zero_copy = (bits & kXdpZeroCopy) != 0,
                .multi_buffer = (bits & kXdpReceiveFragments) != 0,
                .multi_buffer_egress = (bits & kXdpTransmitFragments) != 0};
  };
  generic_.Request(request, "read XDP features", on_reply).IgnoreError();
  return features;
}

bool Links::InSwitchdevMode(const std::string& bus_address) {
  const uint16_t family = GenericFamily(DEVLINK_GENL_NAME);
  if (family == 0) return false;
  NetlinkMessage request(family, 0, genlmsghdr{.cmd = DEVLINK_CMD_ESWITCH_GET, .version = 1});
  request.Put(DEVLINK_ATTR_BUS_NAME, std::string("pci"));
  request.Put(DEVLINK_ATTR_DEV_NAME, bus_address);
  uint16_t mode = DEVLINK_ESWITCH_MODE_LEGACY;
  const auto on_reply = [&](nlmsghdr* message) {
    mode = ValueOr(NetlinkReply<genlmsghdr>(message).Find(DEVLINK_ATTR_ESWITCH_MODE), mode);
  };
  generic_.Request(request, "read the embedded switch's mode", on_reply).IgnoreError();
  return mode == DEVLINK_ESWITCH_MODE_SWITCHDEV;
}

std::vector<int> Links::Members(int ifindex) {
  std::vector<int> members;
  NetlinkMessage request(RTM_GETLINK, NLM_F_DUMP, ifinfomsg{});
  request.Put(IFLA_MASTER, ifindex);
  const auto on_reply = [&](nlmsghdr* message) {
    members.push_back(NetlinkReply<ifinfomsg>(message).GetHeader().ifi_index);
  };
  route_.Request(request, "list a device's members", on_reply).IgnoreError();
  return members;
}

std::vector<std::string> Links::Names() {
  std::vector<std::string> names;
  const auto on_reply = [&](nlmsghdr* message) {
    names.push_back(TextOf(NetlinkReply<ifinfomsg>(message).Find(IFLA_IFNAME)));
  };
  route_.Request({RTM_GETLINK, NLM_F_DUMP, ifinfomsg{}}, "list devices", on_reply).IgnoreError();
  return names;
}

absl::StatusOr<std::vector<std::pair<int, IpAddress>>> Links::Addresses() {
  std::vector<std::pair<int, IpAddress>> addresses;
  const NetlinkMessage request(RTM_GETADDR, NLM_F_DUMP, ifaddrmsg{});
  RETURN_IF_ERROR(route_.Request(request, "list addresses", [&](nlmsghdr* message) {
    const NetlinkReply<ifaddrmsg> reply(message);
    const ifaddrmsg header = reply.GetHeader();
    if (header.ifa_scope != RT_SCOPE_UNIVERSE) return;
    const IpAddress address =
        AddressOr(reply.Find(IFA_LOCAL), AddressOr(reply.Find(IFA_ADDRESS), IpAddress()));
    if (!address.IsUnspecified()) addresses.emplace_back(header.ifa_index, address);
  }));
  return addresses;
}

absl::Status Links::SetFlags(int ifindex, uint32_t flags, bool on) {
  if (flags == 0) return absl::OkStatus();  // To the kernel, no mask means every flag.
  const ifinfomsg header = {.ifi_index = ifindex, .ifi_flags = on ? flags : 0, .ifi_change = flags};
  return route_.Request({RTM_SETLINK, 0, header}, "change the device's flags");
}

absl::Status Links::AddVeth(const std::string& name, const std::string& peer, uint32_t queues,
                            uint32_t mtu) {
  NetlinkMessage add(RTM_NEWLINK, NLM_F_CREATE | NLM_F_EXCL, ifinfomsg{});
  const auto describe = [&](const std::string& end) {
    add.Put(IFLA_IFNAME, end);
    add.Put(IFLA_MTU, mtu);
    add.Put(IFLA_NUM_RX_QUEUES, queues);
    add.Put(IFLA_NUM_TX_QUEUES, queues);
  };
  describe(name);
  add.Nest(IFLA_LINKINFO, [&] {
    add.Put(IFLA_INFO_KIND, std::string("veth"));
    add.Nest(IFLA_INFO_DATA, [&] {
      add.Nest(VETH_INFO_PEER, [&] {
        add.Append(ifinfomsg{});
        describe(peer);
      });
    });
  });
  return route_.Request(add, "create a veth pair (it takes CAP_NET_ADMIN and CONFIG_VETH)");
}

// Over IPv6, other switches may send no UDP checksum.
absl::Status Links::AddTunnel(const std::string& name, uint32_t kind, uint32_t mtu) {
  const uint16_t detail = kind & 0xffff;
  const uint32_t type = kind - detail;
  const std::string driver = type == FT_VXLAN    ? "vxlan"
                             : type == FT_GENEVE ? "geneve"
                             : detail == 4       ? "gretap"
                                                 : "ip6gretap";
  NetlinkMessage add(RTM_NEWLINK, NLM_F_CREATE | NLM_F_EXCL, ifinfomsg{});
  add.Put(IFLA_IFNAME, name);
  add.Put(IFLA_MTU, mtu);
  add.Nest(IFLA_LINKINFO, [&] {
    add.Put(IFLA_INFO_KIND, driver);
    add.Nest(IFLA_INFO_DATA, [&] {
      if (type == FT_VXLAN) {
        add.Put<uint8_t>(IFLA_VXLAN_COLLECT_METADATA, 1);
        add.Put<uint8_t>(IFLA_VXLAN_LEARNING, 0);
        add.Put<uint8_t>(IFLA_VXLAN_UDP_ZERO_CSUM6_RX, 1);
        add.Put(IFLA_VXLAN_PORT, htons(detail));
      } else if (type == FT_GENEVE) {
        nla_put_flag(add.Get(), IFLA_GENEVE_COLLECT_METADATA);
        add.Put<uint8_t>(IFLA_GENEVE_UDP_ZERO_CSUM6_RX, 1);
        add.Put(IFLA_GENEVE_PORT, htons(detail));
      } else {
        nla_put_flag(add.Get(), IFLA_GRE_COLLECT_METADATA);
        // It drops inner packets from its remote, which would be ::. This is a discard address.
        if (detail == 6) add.Put(IFLA_GRE_REMOTE, IpAddress(absl::MakeUint128(0x100ULL << 48, 1)));
      }
    });
  });
  const absl::Status status = route_.Request(add, "create a " + driver + " device");
  if (!absl::IsUnimplemented(status)) return status;
  return absl::UnimplementedError("this kernel has no " + driver + " devices");
}

absl::Status Links::AddBond(const std::string& name, uint32_t group, bool lacp, bool fast_lacp) {
  constexpr uint32_t kLinkCheckMs = 100;
  NetlinkMessage add(RTM_NEWLINK, NLM_F_CREATE | NLM_F_EXCL, ifinfomsg{});
  add.Put(IFLA_IFNAME, name);
  add.Put(IFLA_GROUP, group);
  add.Nest(IFLA_LINKINFO, [&] {
    add.Put(IFLA_INFO_KIND, std::string("bond"));
    add.Nest(IFLA_INFO_DATA, [&] {
      add.Put<uint8_t>(IFLA_BOND_MODE, lacp ? BOND_MODE_8023AD : BOND_MODE_ACTIVEBACKUP);
      add.Put(IFLA_BOND_MIIMON, kLinkCheckMs);
      if (!lacp) return;
      add.Put<uint8_t>(IFLA_BOND_XMIT_HASH_POLICY, BOND_XMIT_POLICY_LAYER34);
      add.Put<uint8_t>(IFLA_BOND_AD_LACP_RATE, fast_lacp ? 1 : 0);
    });
  });
  const absl::Status status = route_.Request(add, "create a bond");
  return absl::IsUnimplemented(status) ? absl::UnimplementedError("this kernel has no bonds")
                                       : status;
}

absl::Status Links::SetMaster(int ifindex, int master) {
  NetlinkMessage request(RTM_SETLINK, 0, ifinfomsg{.ifi_index = ifindex});
  request.Put(IFLA_MASTER, master);
  return route_.Request(request, "change the device's master");
}

void Links::Quieten(const std::string& name) {
  NetlinkMessage quiet(RTM_SETLINK, 0, ifinfomsg{});
  quiet.Put(IFLA_IFNAME, name);
  quiet.Nest(IFLA_AF_SPEC, [&] {
    quiet.Nest(AF_INET6,
               [&] { quiet.Put<uint8_t>(IFLA_INET6_ADDR_GEN_MODE, IN6_ADDR_GEN_MODE_NONE); });
  });
  route_.Request(quiet, "turn IPv6 addresses off").IgnoreError();  // There may be no IPv6.
}

absl::Status Links::RemoveQueue(int ifindex) {
  NetlinkMessage request(RTM_NEWQDISC, NLM_F_CREATE | NLM_F_REPLACE,
                         tcmsg{.tcm_ifindex = ifindex, .tcm_parent = TC_H_ROOT});
  request.Put(TCA_KIND, std::string("noqueue"));
  return route_.Request(request, "give the device the noqueue qdisc");
}

absl::Status Links::SetMtu(int ifindex, uint32_t mtu) {
  NetlinkMessage request(RTM_SETLINK, 0, ifinfomsg{.ifi_index = ifindex});
  request.Put(IFLA_MTU, mtu);
  return route_.Request(request, "change the device's MTU");
}

absl::Status Links::SetMac(int ifindex, const MacAddress& mac) {
  NetlinkMessage request(RTM_SETLINK, 0, ifinfomsg{.ifi_index = ifindex});
  request.Put(IFLA_ADDRESS, mac);
  return route_.Request(request, "change the device's address");
}

absl::Status Links::Delete(int ifindex) {
  return route_.Request({RTM_DELLINK, 0, ifinfomsg{.ifi_index = ifindex}}, "delete the device");
}

bool Links::HasIngressQdisc(int ifindex) {
  bool found = false;
  const tcmsg qdisc = {.tcm_ifindex = ifindex, .tcm_parent = TC_H_CLSACT};
  route_
      .Request({RTM_GETQDISC, NLM_F_ECHO, qdisc}, "find a qdisc", [&](nlmsghdr*) { found = true; })
      .IgnoreError();
  return found;
}

bool Links::HasFilters(int ifindex, uint32_t side) {
  bool found = false;
  const tcmsg filters = {.tcm_ifindex = ifindex, .tcm_parent = TC_H_MAKE(TC_H_CLSACT, side)};
  const absl::Status status = route_.Request({RTM_GETTFILTER, NLM_F_DUMP, filters},
                                             "list tc filters", [&](nlmsghdr*) { found = true; });
  return found || !status.ok();
}

bool Links::HasOthersIngressFilters(int ifindex) {
  bool found = false;
  NetlinkMessage request(
      RTM_GETTFILTER, NLM_F_DUMP,
      tcmsg{.tcm_ifindex = ifindex, .tcm_parent = TC_H_MAKE(TC_H_CLSACT, TC_H_MIN_INGRESS)});
  request.Put(TCA_CHAIN, uint32_t{0});
  const absl::Status status = route_.Request(request, "list tc filters", [&](nlmsghdr* message) {
    const uint32_t handle = NetlinkReply<tcmsg>(message).GetHeader().tcm_handle;
    found |= handle != 0 && handle != kHookFilterHandle;  // Zero heads each priority.
  });
  return found || !status.ok();
}

absl::Status Links::RemoveUnusedIngressQdisc(int ifindex) {
  if (!HasIngressQdisc(ifindex) || HasFilters(ifindex, TC_H_MIN_INGRESS) ||
      HasFilters(ifindex, TC_H_MIN_EGRESS)) {
    return absl::OkStatus();
  }
  const tcmsg qdisc = {.tcm_ifindex = ifindex, .tcm_parent = TC_H_CLSACT};
  return route_.Request({RTM_DELQDISC, 0, qdisc}, "remove the clsact qdisc");
}

std::optional<NamespaceId> Links::IdOf(int namespace_fd) {
  NetlinkMessage request(RTM_GETNSID, 0, rtgenmsg{});
  request.Put(NETNSA_FD, namespace_fd);
  int32_t id = NETNSA_NSID_NOT_ASSIGNED;
  const auto on_reply = [&](nlmsghdr* message) {
    id = ValueOr(NetlinkReply<rtgenmsg>(message).Find(NETNSA_NSID), id);
  };
  route_.Request(request, "identify a namespace", on_reply).IgnoreError();
  return id == NETNSA_NSID_NOT_ASSIGNED ? std::nullopt : std::optional(NamespaceId{id});
}

}  // namespace flowtier
