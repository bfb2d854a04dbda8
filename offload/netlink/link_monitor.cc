#include "offload/netlink/link_monitor.h"

#include <linux/filter.h>
#include <linux/if.h>
#include <linux/rtnetlink.h>

#include "datapath/base/posix.h"
#include "datapath/base/status_macros.h"

namespace flowtier {
namespace {

static_assert(offsetof(tcmsg, tcm_ifindex) == offsetof(ifinfomsg, ifi_index));

// Busy switches add and delete thousands of tc filters a second, which must not wake the reader.
// Nor must a device that has only become promiscuous, as a new port does that was already up.
bool IgnoreRoutineEvents(int fd) {
  sock_filter code[] = {
      BPF_STMT(BPF_LD | BPF_H | BPF_ABS, offsetof(nlmsghdr, nlmsg_type)),
      BPF_JUMP(BPF_JMP | BPF_JEQ, htons(RTM_NEWLINK), 0, 2),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, sizeof(nlmsghdr) + offsetof(ifinfomsg, ifi_change)),
      BPF_JUMP(BPF_JMP | BPF_JEQ, htonl(IFF_PROMISC), 6, 7),
      BPF_JUMP(BPF_JMP | BPF_JEQ, htons(RTM_DELLINK), 6, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ, htons(RTM_DELQDISC), 5, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ, htons(RTM_DELTFILTER), 0, 3),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, sizeof(nlmsghdr) + offsetof(tcmsg, tcm_handle)),
      BPF_JUMP(BPF_JMP | BPF_JEQ, 0, 2, 0),  // A whole priority.
      BPF_JUMP(BPF_JMP | BPF_JEQ, htonl(kHookFilterHandle), 1, 0),
      BPF_STMT(BPF_RET, 0),
      BPF_STMT(BPF_RET, UINT32_MAX),
  };
  const sock_fprog program = {std::size(code), code};
  return setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof(program)) == 0;
}

}  // namespace

absl::StatusOr<LinkMonitor> LinkMonitor::Open() {
  ASSIGN_OR_RETURN(Netlink netlink, Netlink::Open(NETLINK_ROUTE));
  LinkMonitor monitor(std::move(netlink));
  if (!IgnoreRoutineEvents(monitor.Fd()) ||
      nl_socket_add_memberships(monitor.netlink_.Get(), RTNLGRP_LINK, RTNLGRP_TC, 0) < 0) {
    return SystemError("listen for changes to devices");
  }
  // Without the privilege for this, changes to peers are only found by patrols.
  constexpr int kOn = 1;
  setsockopt(monitor.Fd(), SOL_NETLINK, NETLINK_LISTEN_ALL_NSID, &kOn, sizeof(kOn));
  return monitor;
}

LinkMonitor::Changes LinkMonitor::Read() const {
  Changes changes;
  while (true) {
    // Each datagram is one event. Of a longer one, the start will do.
    union {
      nlmsghdr header;
      char bytes[8192];
    } event;
    iovec data = {&event, sizeof(event)};
    alignas(cmsghdr) char control[CMSG_SPACE(sizeof(NamespaceId))];
    msghdr message = {.msg_iov = &data,
                      .msg_iovlen = 1,
                      .msg_control = control,
                      .msg_controllen = sizeof(control)};
    const ssize_t length = recvmsg(Fd(), &message, MSG_DONTWAIT);
    if (length < 0) {
      if (errno != ENOBUFS) return changes;
      changes.some_lost = true;
      continue;
    }
    if (length < NLMSG_HDRLEN) continue;
    event.header.nlmsg_len = length;
    const NetlinkReply<ifinfomsg> reply(&event.header);
    const int ifindex = reply.GetHeader().ifi_index;
    // A namespace can have an id for itself, so an event with one may still be local.
    changes.devices.insert({std::nullopt, ifindex});
    if (const cmsghdr* where = CMSG_FIRSTHDR(&message)) {
      changes.devices.insert({*reinterpret_cast<const NamespaceId*>(CMSG_DATA(where)), ifindex});
    }
    if (event.header.nlmsg_type == RTM_NEWLINK)
      changes.names.insert(TextOf(reply.Find(IFLA_IFNAME)));
    if (event.header.nlmsg_type != RTM_DELLINK) continue;
    if (nlattr* to = reply.Find(IFLA_NEW_NETNSID)) {
      changes.departures.push_back(
          {ifindex, ValueOr(to, NamespaceId{}), ValueOr(reply.Find(IFLA_NEW_IFINDEX), 0)});
    }
  }
}

}  // namespace flowtier
