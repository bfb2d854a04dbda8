#include "datapath/afxdp/large_frames.h"

#include <arpa/inet.h>
#include <poll.h>
#include <sys/socket.h>
#include <linux/filter.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>

#include <cstddef>
#include <iterator>
#include <utility>

namespace flowtier {
namespace {

// The kernel delivers both streams at the end of one poll of the queue, so a frame that is still
// missing after this long has been dropped.
constexpr std::chrono::milliseconds kPatience(20);

bool AcceptOnlyQueue(int fd, uint32_t queue) {
  sock_filter code[] = {
      BPF_STMT(BPF_LD | BPF_H | BPF_ABS, offsetof(ft_punt_prefix, queue)),
      BPF_JUMP(BPF_JMP | BPF_JEQ, htons(ft_punt_stream(queue, true)), 0, 1),
      BPF_STMT(BPF_RET, UINT32_MAX),
      BPF_STMT(BPF_RET, 0),
  };
  const sock_fprog program = {std::size(code), code};
  return setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof(program)) == 0;
}

}  // namespace

absl::StatusOr<LargeFrames> LargeFrames::Open(int ifindex, uint32_t queue) {
  LargeFrames frames;
  frames.socket_ = Descriptor(socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0));
  const int fd = frames.Fd();
  constexpr int kOn = 1;
  constexpr int kBufferBytes = int{FT_LARGE_FRAMES} * FT_MAX_MTU;  // The kernel doubles it.
  const sockaddr_ll address = {
      .sll_family = AF_PACKET, .sll_protocol = htons(ETH_P_ALL), .sll_ifindex = ifindex};
  if (fd < 0 || setsockopt(fd, SOL_PACKET, PACKET_IGNORE_OUTGOING, &kOn, sizeof(kOn)) != 0 ||
      !AcceptOnlyQueue(fd, queue) ||
      bind(fd, reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0) {
    return SystemError("open a packet socket on the punt device");
  }
  for (const int buffer : {SO_RCVBUFFORCE, SO_SNDBUFFORCE}) {
    setsockopt(fd, SOL_SOCKET, buffer, &kBufferBytes, sizeof(kBufferBytes));
  }
  frames.buffer_.resize(kPacketHeadroom + kLongest);
  return frames;
}

std::optional<Packet> LargeFrames::Next() {
  if (!Hold()) return std::nullopt;
  if (IsLater(held_->place.after, last_small_)) {
    if (Clock::now() - held_->since < kPatience) return std::nullopt;
    last_small_ = held_->place.after;
  }
  return Release();
}

std::optional<Packet> LargeFrames::AwaitUpTo(uint16_t serial) {
  pollfd readable = {Fd(), POLLIN};
  if (!Hold()) poll(&readable, 1, kPatience.count());
  if (Hold() && !IsLater(held_->place.serial, serial)) return Release();
  last_large_ = serial;
  return std::nullopt;
}

// Returns whether it now holds a frame.
bool LargeFrames::Hold() {
  if (held_ || !socket_) return Holding();
  uint8_t* const data = buffer_.data() + kPacketHeadroom;
  const ssize_t length = recv(Fd(), data, kLongest, MSG_DONTWAIT | MSG_TRUNC);
  if (length < 0) return false;
  held_ = {{.data = data, .length = static_cast<uint32_t>(length)}, PlaceOf(data), Clock::now()};
  return true;
}

Packet LargeFrames::Release() {
  const Held held = *std::exchange(held_, std::nullopt);
  last_large_ = held.place.serial;
  return held.packet;
}

bool LargeFrames::Send(std::span<iovec> parts) const {
  const msghdr message = {.msg_iov = parts.data(), .msg_iovlen = parts.size()};
  return sendmsg(Fd(), &message, MSG_DONTWAIT) >= 0;
}

uint32_t LargeFrames::TakeDrops() const {
  tpacket_stats statistics{};  // Reading resets them.
  socklen_t length = sizeof(statistics);
  getsockopt(Fd(), SOL_PACKET, PACKET_STATISTICS, &statistics, &length);
  return statistics.tp_drops;
}

}  // namespace flowtier
