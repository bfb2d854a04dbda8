#include "datapath/afxdp/worker.h"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <bit>

#include "absl/container/flat_hash_set.h"
#include "absl/time/clock.h"
#include "datapath/base/clock.h"

namespace flowtier {
namespace {

// Large frames need a system call to notice, so a busy worker looks only this often.
constexpr int kRoundsBetweenPolls = 32;

constexpr uint64_t kFewCopies = 8;

// Enough to empty a socket that is about to close.
constexpr int kLastBatches = 64;

}  // namespace

Worker::Worker(int index, PuntProtocol punt, ForwarderContext& context)
    : punt_(punt),
      counters_(context.counters),
      forwarder_(index, context, *this),
      egress_(FT_MAX_PORTS),
      injected_(kPacketHeadroom + kMaxFrame) {
  arrivals_.reserve(Xsk::kBatch);
}

absl::StatusOr<std::unique_ptr<Worker>> Worker::Start(int index, std::optional<int> cpu,
                                                      PuntProtocol punt,
                                                      ForwarderContext& context) {
  std::unique_ptr<Worker> worker(new Worker(index, punt, context));
  if (worker->doorbell_.Fd() < 0) return SystemError("start a worker");
  worker->thread_ = std::thread(&Worker::Run, worker.get());
  const pthread_t thread = worker->thread_.native_handle();
  pthread_setname_np(thread, absl::StrCat("ft-worker-", index).c_str());
  if (cpu) {
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(*cpu, &cpus);
    if (const int error = pthread_setaffinity_np(thread, sizeof(cpus), &cpus); error != 0) {
      return SystemError(absl::StrCat("run a worker on CPU ", *cpu), error);
    }
  }
  return worker;
}

Worker::~Worker() {
  if (!thread_.joinable()) return;
  Call([&] { stopping_ = true; });
  thread_.join();
}

void Worker::Call(absl::FunctionRef<void()> function) {
  std::packaged_task<void()> task(function);
  const std::future<void> done = task.get_future();
  call_ = &task;
  doorbell_.Ring();
  done.wait();
}

void Worker::Run() {
  for (int round = 1; !stopping_; ++round) {
    bool busy = !backlog_.Empty();
    if (busy) ServeBacklog();
    for (const Queue& queue : queues_) busy |= Serve(queue);
    if (call_.load(std::memory_order_acquire) != nullptr) {
      // Moved here, because the caller's is gone the moment that it has run.
      std::packaged_task<void()>(std::move(*call_.exchange(nullptr)))();
      busy = true;
    }
    Flush();
    if (!busy) {
      Sleep(unflushed_.empty() && !large_frames_.Holding() ? -1 : 1);
    } else if (round >= kRoundsBetweenPolls) {
      ServeLargeFrames();
      round = 0;
    }
  }
}

// With epoll the sockets would be watched while the worker is busy too, and the kernel would make a
// call for each frame that they receive or send: a tenth of the time.
void Worker::Sleep(int timeout_ms) {
  const bool holding = large_frames_.Holding();
  awaited_ = {{doorbell_.Fd(), POLLIN}, {holding ? -1 : large_frames_.Fd(), POLLIN}};
  for (const Queue& queue : queues_) {
    // Polling also sends what is queued, and would not tell of a drop.
    if (std::ranges::count(unflushed_, queue.socket.get()) > 0) continue;
    awaited_.push_back({queue.socket->Fd(), POLLIN});
  }
  poll(awaited_.data(), awaited_.size(), timeout_ms);
  if (awaited_[0].revents != 0) doorbell_.Clear();
  if (holding || awaited_[1].revents != 0) ServeLargeFrames();
}

bool Worker::Serve(const Queue& queue) {
  const absl::Span<const xdp_desc> batch = queue.socket->Receive();
  if (batch.empty()) return false;
  FramePool& pool = queue.socket->Pool();
  const bool punted = queue.port == kPuntPort;
  arrivals_.clear();
  uint64_t order = punted ? 0 : NumberUpcalls(batch.size());
  for (const xdp_desc& frame : batch) {
    const Packet packet = {.data = pool.At(frame.addr), .length = frame.len};
    if (punted) {
      places_[arrivals_.size()] = LargeFrames::PlaceOf(packet.data);
      arrivals_.push_back(ReceivePunted(packet));
    } else {
      arrivals_.emplace_back(packet, queue.port, std::exchange(order, order + 2));
    }
  }
  forwarder_.Expect(arrivals_);
  for (size_t i = 0; i < batch.size(); ++i) {
    while (punted) {
      const std::optional<Packet> large = large_frames_.NextBefore(places_[i]);
      if (!large) break;
      ForwardLarge(*large);
    }
    frame_pool_ = &pool;
    Forward(arrivals_[i]);
    if (std::exchange(frame_pool_, nullptr) != nullptr) pool.Free(batch[i].addr);
  }
  Flush();
  return true;
}

void Worker::ServeLargeFrames() {
  for (uint32_t i = 0; i < Xsk::kBatch; ++i) {
    const std::optional<Packet> large = large_frames_.Next();
    if (!large) return;
    ForwardLarge(*large);
  }
}

void Worker::ForwardLarge(Packet packet) {
  if (packet.length > LargeFrames::kLongest) return counters_.Drop(DropReason::kTooBig);
  Arrival arrival = ReceivePunted(packet);
  Forward(arrival);
}

// A port whose packet has cost many copies must take turns with the others for a while.
void Worker::Forward(Arrival& arrival) {
  if (backlog_.Has(arrival.in_port)) {
    if (!backlog_.Add(arrival)) counters_.Drop(DropReason::kQueueFull);
    return;
  }
  const uint64_t before = copies_;
  forwarder_.Forward(arrival);
  if (copies_ - before > kFewCopies) backlog_.Enlist(arrival.in_port);
}

// A turn is as much work as a batch of packets with one output each.
void Worker::ServeBacklog() {
  uint64_t packets = 0;
  backlog_.TakeTurn([&, before = copies_](Arrival& arrival) {
    forwarder_.Forward(arrival);
    return std::max(++packets, copies_ - before) < Xsk::kBatch;
  });
}

// For packets that come straight from XDP, which cannot say when. Returns the first one's order.
uint64_t Worker::NumberUpcalls(size_t count) const {
  return std::atomic_ref(punt_.upcalls->latest).fetch_add(2 * count) + 2;
}

Arrival Worker::ReceivePunted(Packet packet) const {
  const auto take = [&]<typename Header>(Header& header) {
    header = Load<Header>(packet.data);
    packet.data += sizeof(header);
    packet.length -= sizeof(header);
  };
  // The punt device's XDP program lets nothing through that lacks a prefix.
  ft_punt_prefix prefix;
  take(prefix);
  NoteTaken(prefix);
  ft_tunnel tunnel;
  const bool tunnelled = prefix.tunnel != 0 && packet.length >= sizeof(tunnel) + kEthHeaderBytes;
  if (tunnelled) take(tunnel);
  if (prefix.vlan_tpid != 0) packet.PushVlan(prefix.vlan_tpid, prefix.vlan_tci);
  const uint64_t latest = std::atomic_ref(punt_.upcalls->latest);
  const uint32_t behind = static_cast<uint32_t>(latest) - std::bit_cast<uint32_t>(prefix.arrival);
  Arrival arrival(packet, PortId{prefix.port}, latest - behind);
  if (tunnelled) arrival.SetTunnel(tunnel);
  return arrival;
}

// Makes room for ft_admit to let more in.
void Worker::NoteTaken(const ft_punt_prefix& prefix) const {
  auto& taken = punt_.queues[prefix.queue % punt_.queues.size()].taken;
  constexpr auto kRelaxed = std::memory_order_relaxed;
  std::atomic_ref(taken[prefix.port % FT_MAX_PORTS]).store(prefix.port_serial, kRelaxed);
  std::atomic_ref(taken[FT_PUNT_PORT]).store(prefix.serial, kRelaxed);
}

void Worker::Send(const Step& step, const Packet& packet, bool last) {
  ++copies_;
  const bool one_of_many = std::exchange(more_copies_, !last) || !last;
  const bool to_host = step.target == Step::Target::kHost;
  const ft_target target = to_host      ? FT_TARGET_HOST
                           : step.encap ? FT_TARGET_TUNNEL
                                        : FT_TARGET_PORT;
  ft_punt_trailer trailer = {punt_.cookie, Raw(step.port), static_cast<uint16_t>(target),
                             step.queue};
  ft_tunnel tunnel;
  if (step.encap) tunnel = step.encap->Shared();
  const size_t extra = step.encap ? sizeof(tunnel) : 0;
  if (packet.length + extra > FT_MAX_SOCKET_FRAME) {
    std::array<iovec, 3> parts = {
        {{packet.data, packet.length}, {&tunnel, extra}, {&trailer, sizeof(trailer)}}};
    Flush();  // So that it does not overtake smaller frames.
    if (!large_frames_.Send(parts)) counters_.Drop(DropReason::kSendFailed);
    return;
  }

  Xsk* const own = to_host ? nullptr : egress_[Raw(step.port)];
  const bool direct =
      own != nullptr && step.queue == 0 && !own->Stranded() && !by_kernel_[Raw(step.port)];
  Xsk* const socket = direct ? own : egress_[Raw(kPuntPort)];
  if (socket == nullptr || !(socket->CanSend() || (one_of_many && !direct && AwaitRoom(*socket))))
    return counters_.Drop(DropReason::kSendFailed);

  uint8_t* data = packet.data;
  if (FramePool& pool = socket->Pool(); last && !step.encap && frame_pool_ == &pool) {
    frame_pool_ = nullptr;
  } else {
    data = pool.At(pool.Take());
    std::memcpy(data, packet.data, packet.length);
  }
  if (step.encap) Store(data + packet.length, tunnel);
  if (!direct) Store(data + packet.length + extra, trailer);
  socket->Send(data, packet.length + (direct ? 0 : extra + sizeof(trailer)));
  if (std::ranges::find(unflushed_, socket) == unflushed_.end()) unflushed_.push_back(socket);
}

// A flood soon fills the punt device's ring if the kernel has left its work on those frames to
// ksoftirqd, which may need this processor. The worker may wake on another, whose frames would
// overtake them, so it waits for all. If they are held up in some port's qdisc instead, it gives
// up, and does not wait again for a second.
bool Worker::AwaitRoom(Xsk& socket) {
  constexpr int kMostNaps = 400;
  const absl::Time now = MonotonicNow();
  if (now < next_wait_) return false;
  for (int naps = 0; naps < kMostNaps && !socket.HasSentAll(); ++naps) {
    absl::SleepFor(absl::Microseconds(20));
    socket.Flush();
  }
  if (!socket.HasSentAll()) next_wait_ = now + absl::Seconds(1);
  return socket.CanSend();
}

void Worker::Flush() {
  std::erase_if(unflushed_, [](Xsk* socket) { return socket->Flush(); });
}

std::shared_ptr<FramePool> Worker::PoolWithRoom(bool zero_copy) const {
  for (const Queue& queue : queues_) {
    FramePool& pool = queue.socket->Pool();
    if (pool.HasRoom() && pool.ZeroCopy() == zero_copy) return pool.shared_from_this();
  }
  return nullptr;
}

void Worker::AddQueue(PortId port, std::unique_ptr<Xsk> socket) {
  socket->Start();
  if (egress_[Raw(port)] == nullptr && socket->Sends()) egress_[Raw(port)] = socket.get();
  queues_.push_back({port, std::move(socket)});
}

std::vector<std::unique_ptr<Xsk>> Worker::RemoveQueues(PortId port) {
  std::vector<std::unique_ptr<Xsk>> removed;
  for (Queue& queue : queues_) {
    if (queue.port != port) continue;
    for (int batch = 0; batch < kLastBatches && Serve(queue);) ++batch;
    for (uint32_t i = 0; port == kPuntPort && i < FT_LARGE_FRAMES / Xsk::kBatch; ++i) {
      ServeLargeFrames();
    }
  }
  while (port == kPuntPort ? !backlog_.Empty() : backlog_.Has(port)) ServeBacklog();
  Flush();
  egress_[Raw(port)] = nullptr;
  for (Queue& queue : queues_) {
    if (queue.port != port) continue;
    ReportDrops(queue);
    std::erase(unflushed_, queue.socket.get());
    queue.socket->Stop();
    removed.push_back(std::move(queue.socket));
  }
  std::erase_if(queues_, [&](const Queue& queue) { return queue.port == port; });
  return removed;
}

void Worker::Inject(absl::Span<const uint8_t> frame, const Injection& how) {
  const Packet packet = {.data = injected_.data() + kPacketHeadroom,
                         .length = static_cast<uint32_t>(frame.size())};
  std::ranges::copy(frame, packet.data);
  forwarder_.Inject(packet, how, NumberUpcalls(1));
  Flush();
}

void Worker::ReportDrops(Queue& queue) {
  const auto report = [&](DropReason reason, uint64_t total, uint64_t& reported) {
    counters_.Drop(reason, total - std::exchange(reported, total));
  };
  report(DropReason::kQueueFull, queue.socket->ReceiveDrops(), queue.receive_drops);
  report(DropReason::kSendFailed, queue.socket->SendDrops(), queue.send_drops);
}

WorkerStats Worker::Stats() {
  WorkerStats stats = {.queues = static_cast<uint32_t>(queues_.size()),
                       .packets = forwarder_.Packets()};
  absl::flat_hash_set<const FramePool*> pools;
  for (Queue& queue : queues_) {
    ReportDrops(queue);
    stats.kernel_frames += queue.socket->FramesInKernel();
    if (const FramePool& pool = queue.socket->Pool(); pools.insert(&pool).second) {
      stats.frames += pool.Frames();
      stats.free_frames += pool.FreeFrames();
    }
  }
  counters_.Drop(DropReason::kQueueFull, large_frames_.TakeDrops());
  return stats;
}

}  // namespace flowtier
