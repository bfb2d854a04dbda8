#include "datapath/user/workers.h"

#include <sys/socket.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>

#include "datapath/status_macros.h"

namespace flowtier {
namespace {

// Only one worker's socket receives; the others are for sending.
absl::StatusOr<Descriptor> OpenPacketSocket(int ifindex, bool receive) {
  Descriptor fd(socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0));
  constexpr int kOn = 1;
  constexpr int kBufferBytes = int{FT_LARGE_FRAMES} * FT_MAX_MTU;  // The kernel doubles it.
  const sockaddr_ll address = {.sll_family = AF_PACKET,
                               .sll_protocol = htons(receive ? ETH_P_ALL : 0),
                               .sll_ifindex = ifindex};
  if (!fd || setsockopt(fd.Get(), SOL_PACKET, PACKET_IGNORE_OUTGOING, &kOn, sizeof(kOn)) != 0 ||
      bind(fd.Get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0) {
    return SystemError("open a packet socket on the punt device");
  }
  for (int buffer : {SO_RCVBUFFORCE, SO_SNDBUFFORCE}) {
    setsockopt(fd.Get(), SOL_SOCKET, buffer, &kBufferBytes, sizeof(kBufferBytes));
  }
  return fd;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Workers>> Workers::Start(Options options) {
  std::unique_ptr<Workers> workers(new Workers);
  workers->context_.packet_in = std::move(options.packet_in);
  for (const std::optional<int>& cpu : options.cpus) {
    ASSIGN_OR_RETURN(auto worker,
                     Worker::Start(workers->Count(), cpu, options.punt, workers->context_));
    workers->workers_.push_back(std::move(worker));
  }
  return workers;
}

void Workers::Publish(const std::shared_ptr<const Pipeline>& pipeline) {
  for (const auto& worker : workers_) {
    worker->Call([&] { worker->GetForwarder().SetPipeline(pipeline); });
  }
}

void Workers::Evict(absl::Span<CachedFlow* const> flows) {
  constexpr size_t kBetweenBatches = 2048;  // So that a worker is never away for long.
  for (size_t start = 0; start < flows.size(); start += kBetweenBatches) {
    for (size_t i = 0; i < Count(); ++i) {
      workers_[i]->Call([&] {
        for (CachedFlow* flow : flows.subspan(start, kBetweenBatches)) {
          if (flow->WorkerIndex() == static_cast<int>(i)) workers_[i]->GetForwarder().Evict(flow);
        }
      });
    }
  }
}

absl::StatusOr<Workers::Socket> Workers::Open(Worker& worker, PortId port, DeviceQueue queue,
                                              bool zero_copy) {
  std::shared_ptr<FramePool> pool;
  worker.Call([&] { pool = worker.PoolWithRoom(zero_copy); });
  if (pool == nullptr) {
    ASSIGN_OR_RETURN(pool, FramePool::Create(zero_copy));
  }
  ASSIGN_OR_RETURN(std::unique_ptr<Xsk> xsk, Xsk::Open(pool, queue));
  const Socket socket = {xsk->Fd(), zero_copy};
  worker.Call([&] { worker.AddQueue(port, std::move(xsk)); });
  return socket;
}

absl::StatusOr<Workers::Socket> Workers::AddQueue(PortId port, DeviceQueue queue,
                                                  bool try_zero_copy) {
  // The port's id spreads single-queue devices over the workers.
  Worker& worker = *workers_[(Raw(port) + queue.index) % Count()];
  if (try_zero_copy) {
    if (auto socket = Open(worker, port, queue, true); socket.ok()) return socket;
  }
  return Open(worker, port, queue, false);
}

absl::StatusOr<std::vector<int>> Workers::AddPuntDevice(int ifindex) {
  std::vector<int> sockets;
  for (uint32_t queue = 0; queue < Count(); ++queue) {
    Worker& worker = *workers_[queue];
    ASSIGN_OR_RETURN(Descriptor large_frames, OpenPacketSocket(ifindex, queue == 0));
    worker.Call([&] { worker.SetLargeFrameSocket(std::move(large_frames)); });
    ASSIGN_OR_RETURN(const Socket socket, Open(worker, kPuntPort, {ifindex, queue}, false));
    sockets.push_back(socket.fd);
  }
  return sockets;
}

void Workers::RemoveQueues(PortId port) {
  for (const auto& worker : workers_) {
    std::vector<std::unique_ptr<Xsk>> to_close;
    worker->Call([&] {
      to_close = worker->RemoveQueues(port);
      if (port == kPuntPort) worker->SetLargeFrameSocket({});
    });
  }
}

void Workers::SetCaptured(PortId port, bool captured) {
  for (const auto& worker : workers_) worker->Call([&] { worker->SetCaptured(port, captured); });
}

void Workers::Inject(absl::Span<const uint8_t> frame, const Injection& how) {
  Worker& worker = *workers_.front();
  worker.Call([&] { worker.Inject(frame, how); });
}

void Workers::Ping() {
  for (const auto& worker : workers_) worker->Call([] {});
}

uint64_t Workers::Packets() const {
  uint64_t packets = 0;
  for (const auto& worker : workers_) packets += worker->GetForwarder().Packets();
  return packets;
}

std::vector<WorkerStats> Workers::Stats() {
  std::vector<WorkerStats> stats;
  for (const auto& worker : workers_) worker->Call([&] { stats.push_back(worker->Stats()); });
  return stats;
}

}  // namespace flowtier
