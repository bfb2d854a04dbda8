#include "tests/lab/frame_socket.h"

#include <arpa/inet.h>
#include <poll.h>
#include <sys/socket.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>

#include <array>
#include <cstring>

#include "absl/time/clock.h"
#include "datapath/base/status_macros.h"

namespace flowtier::lab {
namespace {

constexpr int kBufferBytes = 64 << 20;
constexpr ptrdiff_t kVlanTagOffset = ptrdiff_t{2} * ETH_ALEN;

void RestoreVlanTag(const msghdr& message, Frame& frame) {
  const cmsghdr* header = CMSG_FIRSTHDR(&message);
  if (header == nullptr || header->cmsg_type != PACKET_AUXDATA) return;
  tpacket_auxdata data{};
  std::memcpy(&data, CMSG_DATA(header), sizeof(data));
  if ((data.tp_status & TP_STATUS_VLAN_VALID) == 0) return;
  const std::array<uint16_t, 2> tag = {htons(data.tp_vlan_tpid), htons(data.tp_vlan_tci)};
  const auto* bytes = reinterpret_cast<const uint8_t*>(tag.data());
  frame.insert(frame.begin() + kVlanTagOffset, bytes, bytes + sizeof(tag));
}

}  // namespace

absl::StatusOr<FrameSocket> FrameSocket::Open(const Namespace& ns, const std::string& device) {
  ASSIGN_OR_RETURN(const int ifindex, ns.Ifindex(device));
  // Without a protocol it receives nothing, so no other device's frames slip in before the bind.
  ASSIGN_OR_RETURN(Descriptor fd, ns.Socket(AF_PACKET, SOCK_RAW));
  RETURN_IF_ERROR(os::SetOption(fd, SOL_PACKET, PACKET_AUXDATA, 1));
  RETURN_IF_ERROR(os::SetOption(fd, SOL_PACKET, PACKET_IGNORE_OUTGOING, 1));
  RETURN_IF_ERROR(os::SetOption(fd, SOL_SOCKET, SO_RCVBUFFORCE, kBufferBytes));
  const sockaddr_ll address = {
      .sll_family = AF_PACKET, .sll_protocol = htons(ETH_P_ALL), .sll_ifindex = ifindex};
  RETURN_IF_ERROR(os::Check(
      bind(fd.Get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)), device));
  return FrameSocket(std::move(fd));
}

absl::Status FrameSocket::Send(absl::Span<const uint8_t> frame) const {
  return os::Check(send(fd_.Get(), frame.data(), frame.size(), 0), "cannot send a frame");
}

absl::StatusOr<Frame> FrameSocket::Receive(absl::Duration timeout) const {
  if (!os::Await(fd_, POLLIN, absl::Now() + timeout)) {
    return absl::DeadlineExceededError("no frame within " + absl::FormatDuration(timeout));
  }
  const ssize_t length = recv(fd_.Get(), nullptr, 0, MSG_PEEK | MSG_TRUNC | MSG_DONTWAIT);
  RETURN_IF_ERROR(os::Check(length, "cannot receive a frame"));

  Frame frame(length);
  iovec buffer = {.iov_base = frame.data(), .iov_len = frame.size()};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(tpacket_auxdata))> control{};
  msghdr message = {.msg_iov = &buffer,
                    .msg_iovlen = 1,
                    .msg_control = control.data(),
                    .msg_controllen = control.size()};
  RETURN_IF_ERROR(os::Check(recvmsg(fd_.Get(), &message, MSG_DONTWAIT), "cannot receive a frame"));
  RestoreVlanTag(message, frame);
  return frame;
}

}  // namespace flowtier::lab
