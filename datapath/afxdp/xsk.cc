#include "datapath/afxdp/xsk.h"

#include <sys/socket.h>

#include <atomic>

#include "absl/time/clock.h"
#include "bpf/layout.h"
#include "datapath/base/status_macros.h"

namespace flowtier {
namespace {

constexpr uint32_t kReceiveRing = FT_SOCKET_RING;
constexpr uint32_t kSendRing = 512;
constexpr int kSocketsPerPool = 4;
constexpr uint32_t kPoolFrames = kSocketsPerPool * (kReceiveRing + kSendRing) + 2 * Xsk::kBatch;

// Frames have 2,048 bytes, or 4,096 for zero-copy: there the NIC writes into them, and igb rounds
// what is left after the headroom down to whole kilobytes (igb_setup_srrctl).
constexpr uint32_t kFrameShift = 11;
constexpr uint32_t kZeroCopyFrameShift = 12;
static_assert(XDP_PACKET_HEADROOM + FT_MAX_SOCKET_FRAME + sizeof(ft_punt_trailer) <=
              1 << kFrameShift);

// XDP_MAX_TX_SKB_BUDGET, from Linux 6.17. Before that, a kick in copy mode sends 32 frames at most.
constexpr int kSendBudgetOption = 9;

// The kernel releases a closed socket's queue in the background.
constexpr absl::Duration kBusyQueueWait = absl::Seconds(5);

template <typename T>
bool SetOption(int fd, int level, int name, const T& value) {
  return setsockopt(fd, level, name, &value, sizeof(value)) == 0;
}

}  // namespace

absl::StatusOr<std::shared_ptr<FramePool>> FramePool::Create(bool zero_copy) {
  auto pool = std::make_shared<FramePool>();
  pool->zero_copy_ = zero_copy;
  pool->frame_shift_ = zero_copy ? kZeroCopyFrameShift : kFrameShift;
  ASSIGN_OR_RETURN(pool->memory_, Mapping::Create(size_t{kPoolFrames} * pool->FrameBytes()));
  pool->places_left_ = kSocketsPerPool;
  pool->free_.resize(kPoolFrames);
  for (uint64_t frame = 0; frame < kPoolFrames; ++frame) pool->Free(frame * pool->FrameBytes());
  return pool;
}

absl::StatusOr<std::unique_ptr<Xsk>> Xsk::Open(std::shared_ptr<FramePool> pool, DeviceQueue queue) {
  std::unique_ptr<Xsk> xsk(new Xsk);
  xsk->pool_ = std::move(pool);
  xsk->queue_ = queue;
  xsk->sending_ = FramesInFlight(kPoolFrames);
  const absl::Time deadline = absl::Now() + kBusyQueueWait;
  // Each try needs a new socket, because a failed bind may have consumed the rings.
  for (;; absl::SleepFor(absl::Milliseconds(5))) {
    xsk->fd_ = Descriptor(socket(AF_XDP, SOCK_RAW | SOCK_CLOEXEC, 0));
    if (!xsk->fd_) {
      return SystemError("open an AF_XDP socket (it takes CAP_NET_RAW and CONFIG_XDP_SOCKETS)");
    }
    RETURN_IF_ERROR(xsk->MapRings());
    const int error = xsk->Bind();
    if (error == 0) break;
    if (error != EBUSY || absl::Now() > deadline) {
      return SystemError(absl::StrCat("bind an AF_XDP socket to queue ", queue.index), error);
    }
  }
  xsk->pool_->members_.push_back(xsk->Fd());
  --xsk->pool_->places_left_;
  return xsk;
}

Xsk::~Xsk() { std::erase(pool_->members_, Fd()); }

// Nothing else tells whether a queue is free, so this binds a socket in copy mode, which the driver
// never hears of.
absl::Status Xsk::AwaitRelease(int ifindex, uint32_t queues) {
  ASSIGN_OR_RETURN(const std::shared_ptr<FramePool> pool, FramePool::Create(false));
  std::vector<std::unique_ptr<Xsk>> sockets;  // Kept, so that they share the locked memory.
  for (uint32_t queue = 0; queue < queues; ++queue) {
    absl::StatusOr<std::unique_ptr<Xsk>> socket = Open(pool, {.ifindex = ifindex, .index = queue});
    if (absl::IsInvalidArgument(socket.status())) break;  // The device has no such queue.
    RETURN_IF_ERROR(socket.status());
    sockets.push_back(*std::move(socket));
  }
  return absl::OkStatus();
}

absl::Status Xsk::MapRings() {
  if (pool_->members_.empty()) {
    const xdp_umem_reg umem = {.addr = reinterpret_cast<uintptr_t>(pool_->At(0)),
                               .len = uint64_t{kPoolFrames} * pool_->FrameBytes(),
                               .chunk_size = pool_->FrameBytes()};
    if (!SetOption(Fd(), SOL_XDP, XDP_UMEM_REG, umem)) {
      return SystemError("lock packet buffers in memory (it takes CAP_IPC_LOCK)");
    }
  }
  // So that the ring, rather than the default buffer size, limits what is in flight.
  SetOption(Fd(), SOL_SOCKET, SO_SNDBUFFORCE,
            static_cast<int>(2 * kSendRing * pool_->FrameBytes()));

  xdp_mmap_offsets offsets;
  socklen_t length = sizeof(offsets);
  if (getsockopt(Fd(), SOL_XDP, XDP_MMAP_OFFSETS, &offsets, &length) != 0) {
    return SystemError("locate the AF_XDP rings");
  }
  mappings_.clear();
  const auto map = [&](auto& ring, int option, off_t page, const xdp_ring_offset& at,
                       uint32_t entries, size_t entry_bytes) -> absl::Status {
    if (!SetOption(Fd(), SOL_XDP, option, entries)) return SystemError("create an AF_XDP ring");
    ASSIGN_OR_RETURN(Mapping memory, Mapping::Create(at.desc + entries * entry_bytes, Fd(), page));
    ring = {.mask = entries - 1,
            .size = entries,
            .producer = memory.At<uint32_t>(at.producer),
            .consumer = memory.At<uint32_t>(at.consumer),
            .ring = memory.At<void>(at.desc),
            .flags = memory.At<uint32_t>(at.flags)};
    mappings_.push_back(std::move(memory));
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(
      map(rx_, XDP_RX_RING, XDP_PGOFF_RX_RING, offsets.rx, kReceiveRing, sizeof(xdp_desc)));
  RETURN_IF_ERROR(
      map(tx_, XDP_TX_RING, XDP_PGOFF_TX_RING, offsets.tx, kSendRing, sizeof(xdp_desc)));
  SetOption(Fd(), SOL_XDP, kSendBudgetOption, kSendRing);
  // Twice what it ever holds, since the kernel may be late in saying what it has taken.
  RETURN_IF_ERROR(map(fill_, XDP_UMEM_FILL_RING, XDP_UMEM_PGOFF_FILL_RING, offsets.fr,
                      2 * kReceiveRing, sizeof(uint64_t)));
  return map(completion_, XDP_UMEM_COMPLETION_RING, XDP_UMEM_PGOFF_COMPLETION_RING, offsets.cr,
             kSendRing, sizeof(uint64_t));
}

int Xsk::Bind() {
  sockaddr_xdp address = {.sxdp_family = AF_XDP,
                          .sxdp_ifindex = static_cast<uint32_t>(queue_.ifindex),
                          .sxdp_queue_id = queue_.index};
  if (pool_->members_.empty()) {
    address.sxdp_flags = XDP_USE_NEED_WAKEUP | (pool_->ZeroCopy() ? XDP_ZEROCOPY : XDP_COPY);
  } else {
    address.sxdp_flags = XDP_SHARED_UMEM;  // It inherits the mode.
    address.sxdp_shared_umem_fd = pool_->members_.front();
  }
  return bind(Fd(), reinterpret_cast<sockaddr*>(&address), sizeof(address)) == 0 ? 0 : errno;
}

void Xsk::Refill() {
  const uint32_t count = kReceiveRing - receiving_;
  uint32_t index;
  if (xsk_ring_prod__reserve(&fill_, count, &index) != count) return;
  for (uint32_t i = 0; i < count; ++i) *xsk_ring_prod__fill_addr(&fill_, index + i) = pool_->Take();
  xsk_ring_prod__submit(&fill_, count);
  receiving_ += count;
  if (pool_->ZeroCopy() && xsk_ring_prod__needs_wakeup(&fill_) != 0) {
    recvfrom(Fd(), nullptr, 0, MSG_DONTWAIT, nullptr, nullptr);
  }
}

absl::Span<const xdp_desc> Xsk::Receive() {
  uint32_t index;
  const uint32_t count = xsk_ring_cons__peek(&rx_, kBatch, &index);
  if (count == 0) return {};
  for (uint32_t i = 0; i < count; ++i) {
    batch_[i] = *xsk_ring_cons__rx_desc(&rx_, index + i);
    __builtin_prefetch(pool_->At(batch_[i].addr));
  }
  xsk_ring_cons__release(&rx_, count);
  receiving_ -= count;
  Refill();
  return {batch_, count};
}

bool Xsk::CanSend() {
  if (stranded_) return false;
  if (sending_.Count() == kSendRing) Flush();
  return sending_.Count() < kSendRing && xsk_prod_nb_free(&tx_, 1) > 0;
}

void Xsk::Send(const uint8_t* data, uint32_t length) {
  uint32_t index;
  xsk_ring_prod__reserve(&tx_, 1, &index);
  const uint64_t address = pool_->AddressOf(data);
  *xsk_ring_prod__tx_desc(&tx_, index) = {.addr = address, .len = length};
  ++queued_;
  sending_.Add(pool_->NumberOf(address));
}

bool Xsk::Flush() {
  if (stranded_) return true;
  xsk_ring_prod__submit(&tx_, std::exchange(queued_, 0));
  const auto unsent = [&] { return tx_.cached_prod - std::atomic_ref(*tx_.consumer).load(); };
  bool stuck = false;
  // In copy mode a kick may send only some, so kick for as long as that gets anywhere.
  for (uint32_t before = unsent(); before > 0 && xsk_ring_prod__needs_wakeup(&tx_) != 0;) {
    const int error = sendto(Fd(), nullptr, 0, MSG_DONTWAIT, nullptr, 0) < 0 ? errno : 0;
    if (pool_->ZeroCopy()) break;  // The driver takes it from here.
    const uint32_t after = unsent();
    if (after == before) {
      if (error == ENETDOWN || error == ENXIO) Strand(after);
      stuck = !stranded_;
      break;
    }
    // The device took a frame and dropped it.
    if (error == EBUSY && !queue_.counts_drops) ++send_drops_;
    before = after;
  }
  ReapSent();
  return !stuck;
}

// A mere poll of the socket would send them once the device is up again, so they are made invalid.
void Xsk::Strand(uint32_t unsent) {
  stranded_ = true;
  send_drops_ += unsent;
  for (uint32_t i = 1; i <= unsent; ++i) {
    xsk_ring_prod__tx_desc(&tx_, tx_.cached_prod - i)->addr =
        uint64_t{kPoolFrames} * pool_->FrameBytes();
  }
}

void Xsk::ReapSent() {
  uint32_t index;
  const uint32_t count = xsk_ring_cons__peek(&completion_, kSendRing, &index);
  for (uint32_t i = 0; i < count; ++i) {
    const uint64_t address = *xsk_ring_cons__comp_addr(&completion_, index + i);
    if (sending_.Complete(pool_->NumberOf(address))) pool_->Free(address);
  }
  xsk_ring_cons__release(&completion_, count);
}

uint64_t Xsk::ReceiveDrops() const {
  xdp_statistics statistics{};
  socklen_t length = sizeof(statistics);
  getsockopt(Fd(), SOL_XDP, XDP_STATISTICS, &statistics, &length);
  return statistics.rx_dropped + statistics.rx_ring_full;
}

}  // namespace flowtier
