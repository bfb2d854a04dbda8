#include "datapath/afxdp/workers.h"

#include "datapath/base/status_macros.h"

namespace flowtier {

absl::StatusOr<std::unique_ptr<Workers>> Workers::Start(Options options, Counters& counters) {
  std::unique_ptr<Workers> workers(new Workers(counters, std::move(options.packet_in)));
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

absl::StatusOr<int> Workers::Open(Worker& worker, PortId port, DeviceQueue queue) {
  std::shared_ptr<FramePool> pool;
  worker.Call([&] { pool = worker.PoolWithRoom(queue.zero_copy); });
  if (pool == nullptr) {
    ASSIGN_OR_RETURN(pool, FramePool::Create(queue.zero_copy));
  }
  ASSIGN_OR_RETURN(std::unique_ptr<Xsk> xsk, Xsk::Open(pool, queue));
  const int socket = xsk->Fd();
  worker.Call([&] { worker.AddQueue(port, std::move(xsk)); });
  return socket;
}

absl::StatusOr<int> Workers::AddQueue(PortId port, DeviceQueue queue) {
  // The port's id spreads single-queue devices over the workers.
  return Open(*workers_[(Raw(port) + queue.index) % Count()], port, queue);
}

absl::StatusOr<std::vector<int>> Workers::AddPuntDevice(int ifindex) {
  std::vector<int> sockets;
  for (uint32_t queue = 0; queue < Count(); ++queue) {
    Worker& worker = *workers_[queue];
    ASSIGN_OR_RETURN(LargeFrames large_frames, LargeFrames::Open(ifindex, queue));
    worker.Call([&] { worker.SetLargeFrames(std::move(large_frames)); });
    ASSIGN_OR_RETURN(const int socket, Open(worker, kPuntPort, {ifindex, queue}));
    sockets.push_back(socket);
  }
  return sockets;
}

void Workers::RemoveQueues(PortId port) {
  for (const auto& worker : workers_) {
    std::vector<std::unique_ptr<Xsk>> to_close;
    worker->Call([&] {
      to_close = worker->RemoveQueues(port);
      if (port == kPuntPort) worker->SetLargeFrames({});
    });
  }
}

void Workers::SendByKernel(PortId port, bool by_kernel) {
  for (const auto& worker : workers_) worker->Call([&] { worker->SendByKernel(port, by_kernel); });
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
