// Worker: a thread that serves some receive queues. It polls while there are packets, and sleeps
// when there are none.
//
// Nothing in it is locked. Another thread reaches its state through Call, which runs a function on
// the worker between two batches.

#ifndef FLOWTIER_DATAPATH_AFXDP_WORKER_H_
#define FLOWTIER_DATAPATH_AFXDP_WORKER_H_

#include <poll.h>

#include <array>
#include <atomic>
#include <bitset>
#include <future>
#include <memory>
#include <optional>
#include <span>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"
#include "datapath/afxdp/backlog.h"
#include "datapath/afxdp/forwarder.h"
#include "datapath/afxdp/large_frames.h"
#include "datapath/afxdp/xsk.h"

namespace flowtier {

// Stands for the punt device, whose frames each say which port they belong to.
inline constexpr PortId kPuntPort{0};

// What the workers share with the punt device's programs.
struct PuntProtocol {
  uint32_t cookie;  // ft_config's.
  std::span<ft_punt_queue> queues;
  ft_upcalls* upcalls;
};

struct WorkerStats {
  uint32_t queues = 0;
  uint64_t packets = 0;
  uint64_t frames = 0;
  uint64_t free_frames = 0;
  uint64_t kernel_frames = 0;
};

class Worker final : private Forwarder::Output {
 public:
  // The longest frame that Inject takes.
  static constexpr size_t kMaxFrame = FT_MAX_MTU + kEthHeaderBytes + kPacketHeadroom;

  static absl::StatusOr<std::unique_ptr<Worker>> Start(int index, std::optional<int> cpu,
                                                       PuntProtocol punt,
                                                       ForwarderContext& context);
  ~Worker();

  // Runs `function` on the worker, and waits for it. One thread may call at a time.
  void Call(absl::FunctionRef<void()> function);

  // The rest is only for such functions.

  Forwarder& GetForwarder() { return forwarder_; }

  // A pool of that mode with room for another socket, or null.
  std::shared_ptr<FramePool> PoolWithRoom(bool zero_copy) const;
  void AddQueue(PortId port, std::unique_ptr<Xsk> socket);
  // The caller closes the sockets, which takes the kernel a while.
  std::vector<std::unique_ptr<Xsk>> RemoveQueues(PortId port);
  void SetLargeFrames(LargeFrames large_frames) { large_frames_ = std::move(large_frames); }
  void SendByKernel(PortId port, bool by_kernel) { by_kernel_[Raw(port)] = by_kernel; }

  void Inject(absl::Span<const uint8_t> frame, const Injection& how);

  // Also brings the counters up to date with what the sockets have dropped.
  WorkerStats Stats();

 private:
  struct Queue {
    PortId port;
    std::unique_ptr<Xsk> socket;
    uint64_t receive_drops = 0;  // As far as the counters know.
    uint64_t send_drops = 0;
  };

  Worker(int index, PuntProtocol punt, ForwarderContext& context);

  void Run();
  void Sleep(int timeout_ms);
  bool Serve(const Queue& queue);
  void ServeLargeFrames();
  void ForwardLarge(Packet packet);
  void Forward(Arrival& arrival);
  void ServeBacklog();
  uint64_t NumberUpcalls(size_t count) const;
  Arrival ReceivePunted(Packet packet) const;
  void NoteTaken(const ft_punt_prefix& prefix) const;
  void Send(const Step& step, const Packet& packet, bool last) override;
  bool AwaitRoom(Xsk& socket);
  void Flush();
  void ReportDrops(Queue& queue);

  const PuntProtocol punt_;
  Counters& counters_;
  Forwarder forwarder_;

  std::vector<Queue> queues_;
  std::vector<Xsk*> egress_;  // By port id: a socket to send on, if this worker has one.
  std::bitset<FT_MAX_PORTS> by_kernel_;
  std::vector<Xsk*> unflushed_;
  std::vector<Arrival> arrivals_;                       // Of the batch at hand.
  std::array<LargeFrames::Place, Xsk::kBatch> places_;  // Likewise, if it is the punt device's.
  LargeFrames large_frames_;
  Backlog backlog_;
  uint64_t copies_ = 0;       // All that it has been asked to send.
  bool more_copies_ = false;  // Of the packet that it has last sent.
  absl::Time next_wait_ = absl::InfinitePast();
  std::vector<uint8_t> injected_;

  // The pool of the frame being forwarded, until an output takes the frame over.
  FramePool* frame_pool_ = nullptr;

  std::vector<pollfd> awaited_;
  Doorbell doorbell_;
  std::atomic<std::packaged_task<void()>*> call_ = nullptr;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_AFXDP_WORKER_H_
