// AF_XDP sockets and the frames that they share.
//
// Opening and closing a socket can take the kernel milliseconds, so the controller's thread does
// that. Frames belong to a worker's thread, which alone may use a socket from Start to Stop.

#ifndef FLOWTIER_DATAPATH_AFXDP_XSK_H_
#define FLOWTIER_DATAPATH_AFXDP_XSK_H_

#include <xdp/xsk.h>

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "datapath/base/posix.h"

namespace flowtier {

class Xsk;

// A UMEM. Forwarding between the sockets that share one copies nothing.
//
// It has enough frames for every ring of a fixed number of sockets, so a socket can always refill
// and none can starve another. A closed socket's place is not given out again: a zero-copy driver
// may go on using its frames for some time.
class FramePool : public std::enable_shared_from_this<FramePool> {
 public:
  static absl::StatusOr<std::shared_ptr<FramePool>> Create(bool zero_copy);

  bool ZeroCopy() const { return zero_copy_; }
  uint32_t FrameBytes() const { return 1U << frame_shift_; }
  // Of the frame that an address is in.
  uint64_t NumberOf(uint64_t address) const { return address >> frame_shift_; }
  bool HasRoom() const { return places_left_ > 0; }

  uint8_t* At(uint64_t address) const { return memory_.At<uint8_t>(address); }
  uint64_t AddressOf(const uint8_t* data) const { return data - At(0); }

  // The most recently freed frame, which is the likeliest to be in the processor's cache.
  uint64_t Take() { return free_[--free_count_]; }
  // By any address within the frame.
  void Free(uint64_t address) { free_[free_count_++] = NumberOf(address) << frame_shift_; }

  uint32_t Frames() const { return free_.size() - written_off_; }
  uint32_t FreeFrames() const { return free_count_; }

 private:
  friend class Xsk;

  Mapping memory_;
  bool zero_copy_;
  uint32_t frame_shift_;
  std::vector<uint32_t> free_;
  uint32_t free_count_;
  uint32_t written_off_ = 0;  // Held by sockets when they closed.
  int places_left_;
  std::vector<int> members_;  // The open sockets' descriptors.
};

struct DeviceQueue {
  int ifindex;
  uint32_t index;
  bool zero_copy = false;
  bool sends = true;          // Whether the port's frames may leave by this queue's socket.
  bool counts_drops = false;  // What the device drops is counted elsewhere.
};

// The frames that a socket has given to the kernel to send. Some drivers report the completion of
// others. Freeing such a frame would put it in the pool twice, and later mix up two packets.
class FramesInFlight {
 public:
  explicit FramesInFlight(uint32_t frames = 0) : in_flight_(frames) {}

  uint32_t Count() const { return count_; }
  void Add(uint64_t frame) {
    in_flight_[frame] = 1;
    ++count_;
  }
  // False if it was not in flight.
  bool Complete(uint64_t frame) {
    if (frame >= in_flight_.size() || std::exchange(in_flight_[frame], 0) == 0) return false;
    --count_;
    return true;
  }

 private:
  std::vector<uint8_t> in_flight_;
  uint32_t count_ = 0;
};

// A socket on one receive queue of a device.
class Xsk {
 public:
  static constexpr uint32_t kBatch = 64;

  // Unimplemented if the pool is for zero-copy and the device cannot do that.
  static absl::StatusOr<std::unique_ptr<Xsk>> Open(std::shared_ptr<FramePool> pool,
                                                   DeviceQueue queue);
  ~Xsk();

  // Waits until the kernel has released the sockets that were bound to a device's first `queues`.
  static absl::Status AwaitRelease(int ifindex, uint32_t queues);

  void Start() { Refill(); }
  void Stop() { pool_->written_off_ += FramesInKernel(); }

  int Fd() const { return fd_.Get(); }
  bool Sends() const { return queue_.sends; }
  FramePool& Pool() const { return *pool_; }

  // Takes up to kBatch frames, each of which the caller must send or free, and refills the ring.
  absl::Span<const xdp_desc> Receive();

  // Set once the device has gone down with frames unsent. They are counted as dropped, and
  // block the ring for good.
  bool Stranded() const { return stranded_; }

  // Whether Send can take a frame.
  bool CanSend();
  bool HasSentAll() const { return sending_.Count() == 0; }  // As of the last Flush.
  // Queues a frame of this socket's pool, and takes it over.
  void Send(const uint8_t* data, uint32_t length);
  // Has the kernel send all that is queued. False if some remains, to be flushed again later.
  bool Flush();

  // Packets that the kernel had no room to deliver to this socket, and that it could not send.
  uint64_t ReceiveDrops() const;
  uint64_t SendDrops() const { return send_drops_; }
  uint32_t FramesInKernel() const { return receiving_ + sending_.Count(); }

 private:
  Xsk() = default;

  absl::Status MapRings();
  int Bind();  // Returns the errno, or zero.
  void Refill();
  void Strand(uint32_t unsent);
  void ReapSent();

  std::shared_ptr<FramePool> pool_;
  DeviceQueue queue_;
  Descriptor fd_;
  std::vector<Mapping> mappings_;
  xsk_ring_prod fill_{};
  xsk_ring_cons rx_{};
  xsk_ring_prod tx_{};
  xsk_ring_cons completion_{};
  uint32_t receiving_ = 0;  // Frames in the fill and receive rings.
  FramesInFlight sending_;  // Frames in the transmit and completion rings.
  uint32_t queued_ = 0;     // Of those, the ones that the kernel has not been told about.
  uint64_t send_drops_ = 0;
  bool stranded_ = false;
  xdp_desc batch_[kBatch];
};

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_AFXDP_XSK_H_
