#include "tools/bench/subjects/kernel_conntrack.h"

#include <sys/socket.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_conntrack.h>
#include <linux/netlink.h>

#include <string>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "datapath/base/status_macros.h"
#include "tools/os/posix.h"

namespace flowtier::bench {
namespace {

absl::StatusOr<uint64_t> ReadNetfilterSysctl(const lab::Namespace& ns, const std::string& name) {
  uint64_t number = 0;
  RETURN_IF_ERROR(ns.Enter([&]() -> absl::Status {
    ASSIGN_OR_RETURN(const std::string text, os::ReadFile("/proc/sys/net/netfilter/" + name));
    return absl::SimpleAtoi(text, &number) ? absl::OkStatus()
                                           : absl::InternalError(name + " is not a number");
  }));
  return number;
}

}  // namespace

absl::Status CheckKernelTracks(const lab::Namespace& ns, uint64_t connections) {
  ASSIGN_OR_RETURN(const uint64_t most, ReadNetfilterSysctl(ns, "nf_conntrack_max"));
  if (most == 0 || connections <= most) return absl::OkStatus();
  return absl::UnimplementedError(
      absl::StrCat("it would track ", connections, " connections, and nf_conntrack_max is ", most));
}

absl::StatusOr<uint64_t> CountKernelConnections(const lab::Namespace& ns) {
  return ReadNetfilterSysctl(ns, "nf_conntrack_count");
}

// A delete that names no connection is for all those of the socket's namespace.
absl::Status FlushKernelConnections(const lab::Namespace& ns) {
  constexpr const char* kDoing = "flush the kernel's connections";
  ASSIGN_OR_RETURN(const Descriptor netlink, ns.Socket(AF_NETLINK, SOCK_RAW, NETLINK_NETFILTER));
  const struct {
    nlmsghdr header;
    nfgenmsg family;
  } request = {{.nlmsg_len = sizeof(request),
                .nlmsg_type = NFNL_SUBSYS_CTNETLINK << 8 | IPCTNL_MSG_CT_DELETE,
                .nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK},
               {.nfgen_family = AF_UNSPEC, .version = NFNETLINK_V0}};
  struct {
    nlmsghdr header;
    nlmsgerr result;
  } reply = {};
  if (send(netlink.Get(), &request, sizeof(request), 0) < 0 ||
      recv(netlink.Get(), &reply, sizeof(reply), 0) < 0) {
    return SystemError(kDoing);
  }
  return reply.result.error == 0 ? absl::OkStatus() : SystemError(kDoing, -reply.result.error);
}

}  // namespace flowtier::bench
