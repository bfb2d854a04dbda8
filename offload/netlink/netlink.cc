#include "offload/netlink/netlink.h"

#include <cstdlib>

#include "datapath/base/posix.h"

namespace flowtier {
namespace {

absl::Status LibnlError(absl::string_view doing, int error) {
  return absl::InternalError(absl::StrCat("cannot ", doing, ": ", nl_geterror(error)));
}

}  // namespace

absl::StatusOr<Netlink> Netlink::Open(int protocol) {
  Netlink netlink;
  if (const int error = nl_connect(netlink.Get(), protocol); error < 0) {
    return LibnlError("open a netlink socket", error);
  }
  // The longest message is of a device with 64 KiB of alternative names.
  nl_socket_disable_msg_peek(netlink.Get());
  nl_socket_set_msg_buf_size(netlink.Get(), 96 << 10);
  return netlink;
}

// nl_recvmsgs would do, but it folds many errno values into a few codes of its own.
absl::Status Netlink::Request(const NetlinkMessage& request, absl::string_view doing,
                              absl::FunctionRef<void(nlmsghdr*)> on_reply) {
  if (const int error = nl_send_auto(Get(), request.Get()); error < 0)
    return LibnlError(doing, error);
  const uint32_t sequence = nlmsg_hdr(request.Get())->nlmsg_seq;
  while (true) {
    sockaddr_nl sender;
    unsigned char* bytes = nullptr;
    int length = nl_recv(Get(), &sender, &bytes, nullptr);
    if (length <= 0) return LibnlError(doing, length);
    const std::unique_ptr<unsigned char, void (*)(void*)> owner(bytes, std::free);
    for (auto* message = reinterpret_cast<nlmsghdr*>(bytes); nlmsg_ok(message, length) != 0;
         message = nlmsg_next(message, &length)) {
      if (sender.nl_pid != 0 || message->nlmsg_seq != sequence) continue;
      if (message->nlmsg_type != NLMSG_ERROR && message->nlmsg_type != NLMSG_DONE) {
        on_reply(message);
        continue;
      }
      const int error = NetlinkError(nlmsg_data(message), nlmsg_datalen(message));
      return error == 0 ? absl::OkStatus() : SystemError(doing, error);
    }
  }
}

}  // namespace flowtier
