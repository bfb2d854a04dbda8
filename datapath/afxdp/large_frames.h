// LargeFrames: a worker's packet socket on the punt device, for frames that do not fit AF_XDP.
//
// A punt queue's frames thus reach the worker in two streams. Each frame's prefix has its number in
// its own stream and that of the last frame before it in the other, and this class merges the two
// by those numbers. For the worker's thread only.

#ifndef FLOWTIER_DATAPATH_AFXDP_LARGE_FRAMES_H_
#define FLOWTIER_DATAPATH_AFXDP_LARGE_FRAMES_H_

#include <sys/uio.h>

#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "bpf/layout.h"
#include "datapath/base/posix.h"
#include "datapath/packet/packet.h"

namespace flowtier {

class LargeFrames {
 public:
  // With its prefix. A frame that is longer comes cut short, with its true length.
  static constexpr size_t kLongest =
      sizeof(ft_punt_prefix) + sizeof(ft_tunnel) + FT_MAX_MTU + kEthHeaderBytes + kPacketHeadroom;

  // As in ft_punt_prefix.
  struct Place {
    uint16_t serial = 0;
    uint16_t after = 0;
  };
  static Place PlaceOf(const uint8_t* frame) {
    const auto prefix = Load<ft_punt_prefix>(frame);
    return {prefix.serial, prefix.after};
  }

  // For one queue of the workers' end.
  static absl::StatusOr<LargeFrames> Open(int ifindex, uint32_t queue);

  int Fd() const { return socket_.Get(); }

  // Both return a frame with its prefix, which is valid until the next call.

  // To be called before each small frame is forwarded, until it returns nothing.
  std::optional<Packet> NextBefore(Place small) {
    last_small_ = small.serial;
    if (!IsLater(small.after, last_large_)) return std::nullopt;
    return AwaitUpTo(small.after);
  }
  // The next frame, unless a small one must go first.
  std::optional<Packet> Next();
  // Whether it has a frame that waits for a small one. The socket does not show that.
  bool Holding() const { return held_.has_value(); }

  bool Send(std::span<iovec> parts) const;

  // The frames that the socket has had no room for since the last call.
  uint32_t TakeDrops() const;

 private:
  using Clock = std::chrono::steady_clock;

  struct Held {
    Packet packet;
    Place place;
    Clock::time_point since;
  };

  static bool IsLater(uint16_t serial, uint16_t than) {
    return static_cast<int16_t>(serial - than) > 0;
  }

  bool Hold();
  Packet Release();
  std::optional<Packet> AwaitUpTo(uint16_t serial);

  Descriptor socket_;
  std::vector<uint8_t> buffer_;
  std::optional<Held> held_;
  uint16_t last_small_ = 0;
  uint16_t last_large_ = 0;
};

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_AFXDP_LARGE_FRAMES_H_
