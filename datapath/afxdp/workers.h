// Workers: the `user` tier, as the controller sees it. Every call returns once all workers have
// acted on it. For one thread at a time.

#ifndef FLOWTIER_DATAPATH_AFXDP_WORKERS_H_
#define FLOWTIER_DATAPATH_AFXDP_WORKERS_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "datapath/afxdp/worker.h"

namespace flowtier {

class Workers {
 public:
  struct Options {
    std::vector<std::optional<int>> cpus;  // One for each worker; unset lets it run anywhere.
    PuntProtocol punt;
    PacketInSink packet_in;
  };

  // `counters` must outlive them.
  static absl::StatusOr<std::unique_ptr<Workers>> Start(Options options, Counters& counters);

  // Ends the threads and closes their sockets.
  void Stop() { workers_.clear(); }

  size_t Count() const { return workers_.size(); }
  Counters& GetCounters() { return context_.counters; }
  MaskPool& Masks() { return context_.masks; }
  FlowInbox& Inbox() { return context_.inbox; }

  // On return, every flow that an earlier pipeline made is in the inbox or has been taken from it.
  void Publish(const std::shared_ptr<const Pipeline>& pipeline);

  // Call it before and after Publish: see ForwarderContext.
  void SetRevalidating(bool revalidating) { context_.revalidating = revalidating; }

  // On return, no worker uses these flows and their counts are final.
  void Evict(absl::Span<CachedFlow* const> flows);

  // Serves one receive queue of a port's device. Returns the socket, which packets reach once it is
  // in the XDP program's socket map.
  absl::StatusOr<int> AddQueue(PortId port, DeviceQueue queue);
  // Serves the workers' end of the punt device, which has a queue for each of them. Returns the
  // sockets.
  absl::StatusOr<std::vector<int>> AddPuntDevice(int ifindex);
  // Closes a port's sockets, or with kPuntPort the punt device's.
  void RemoveQueues(PortId port);

  // What AF_XDP sends passes no packet socket and no qdisc, so a port's frames may have to take the
  // punt device.
  void SendByKernel(PortId port, bool by_kernel);

  // Runs actions on a frame of at most Worker::kMaxFrame bytes.
  void Inject(absl::Span<const uint8_t> frame, const Injection& how);

  // Brings the counters up to date with what their sockets have dropped.
  void CountDrops() { Stats(); }
  // Does nothing, and so returns just if each is running.
  void Ping();

  std::vector<WorkerStats> Stats();
  // Those whose fate they have decided. Unlike the rest, it wakes nobody.
  uint64_t Packets() const;

 private:
  Workers(Counters& counters, PacketInSink packet_in) : context_{counters, std::move(packet_in)} {}

  static absl::StatusOr<int> Open(Worker& worker, PortId port, DeviceQueue queue);

  ForwarderContext context_;
  std::vector<std::unique_ptr<Worker>> workers_;
};

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_AFXDP_WORKERS_H_
