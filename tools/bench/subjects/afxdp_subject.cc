// The least that an AF_XDP forwarder can do: it moves each frame from one socket to another that
// shares its memory. It has none of flowtier's code.

#include <poll.h>
#include <xdp/xsk.h>

#include <atomic>
#include <thread>

#include "datapath/base/status_macros.h"
#include "tools/bench/rig/bare_program.h"
#include "tools/bench/subjects/subject.h"

namespace flowtier::bench {
namespace {

constexpr uint32_t kFrames = 2048;  // Every ring has room for them all.
constexpr uint32_t kFrameBytes = 2048;
constexpr uint32_t kBatch = 64;
constexpr int kSendBudgetOption = 9;  // XDP_MAX_TX_SKB_BUDGET, from Linux 6.17.

class BareAfXdp final : public Subject {
 public:
  ~BareAfXdp() override {
    thread_ = {};
    for (xsk_socket* socket : {in_.socket, out_.socket}) xsk_socket__delete(socket);
    xsk_umem__delete(umem_);
  }

  absl::Status Open(Rig& rig) {
    const Rig::Hop hop = rig.Hops()[0];
    ASSIGN_OR_RETURN(memory_, Mapping::Create(size_t{kFrames} * kFrameBytes));
    RETURN_IF_ERROR(rig.switch_ns.Enter([&] {
      const xsk_umem_config config = {kFrames, kFrames, kFrameBytes};
      const int error =
          -xsk_umem__create(&umem_, memory_.At<void>(), uint64_t{kFrames} * kFrameBytes, &in_.fill,
                            &in_.completion, &config);
      if (error != 0) return SystemError("make AF_XDP buffers", error);
      RETURN_IF_ERROR(Bind(hop.from, in_));
      return hop.to.empty() ? absl::OkStatus() : Bind(hop.to, out_);
    }));
    for (uint64_t frame = 0; frame < kFrames; ++frame) Refill(frame * kFrameBytes);
    thread_ = std::jthread([this, cpu = rig.options.affinity.cpus[0]](const std::stop_token& stop) {
      os::PinToCpu(cpu).IgnoreError();
      while (!stop.stop_requested()) Forward();
    });
    ASSIGN_OR_RETURN(program_,
                     AttachBareRedirect(rig.switch_ns, hop.from, xsk_socket__fd(in_.socket)));
    return absl::OkStatus();
  }

  absl::StatusOr<std::optional<uint64_t>> Handled() override { return handled_.load(); }

 private:
  struct Port {
    xsk_socket* socket = nullptr;
    xsk_ring_prod fill{};
    xsk_ring_cons rx{};
    xsk_ring_prod tx{};
    xsk_ring_cons completion{};
  };

  absl::Status Bind(const std::string& device, Port& port) {
    xsk_socket_config config = {.rx_size = kFrames, .tx_size = kFrames};
    config.libxdp_flags = XSK_LIBXDP_FLAGS__INHIBIT_PROG_LOAD;
    config.bind_flags = XDP_USE_NEED_WAKEUP;
    const int error = -xsk_socket__create_shared(&port.socket, device.c_str(), 0, umem_, &port.rx,
                                                 &port.tx, &port.fill, &port.completion, &config);
    if (error != 0) return SystemError("bind AF_XDP to " + device, error);
    setsockopt(xsk_socket__fd(port.socket), SOL_XDP, kSendBudgetOption, &kBatch, sizeof(kBatch));
    return absl::OkStatus();
  }

  void Refill(uint64_t address) {
    uint32_t index = 0;
    while (xsk_ring_prod__reserve(&in_.fill, 1, &index) == 0) continue;
    *xsk_ring_prod__fill_addr(&in_.fill, index) = address;
    xsk_ring_prod__submit(&in_.fill, 1);
  }

  void Forward() {
    uint32_t from = 0;
    const uint32_t count = xsk_ring_cons__peek(&in_.rx, kBatch, &from);
    if (pollfd wanted = {xsk_socket__fd(in_.socket), POLLIN}; count == 0) poll(&wanted, 1, 100);
    uint32_t to = 0;
    if (out_.socket != nullptr) xsk_ring_prod__reserve(&out_.tx, count, &to);
    for (uint32_t i = 0; i < count; ++i) {
      const xdp_desc frame = *xsk_ring_cons__rx_desc(&in_.rx, from + i);
      out_.socket != nullptr ? void(*xsk_ring_prod__tx_desc(&out_.tx, to + i) = frame)
                             : Refill(frame.addr);
    }
    xsk_ring_cons__release(&in_.rx, count);
    handled_.fetch_add(count, std::memory_order_relaxed);
    if (out_.socket != nullptr) Send(count);
  }

  // In copy mode a kick may send only some.
  void Send(uint32_t count) {
    xsk_ring_prod__submit(&out_.tx, count);
    for (uint32_t kicks = 0; kicks < count && *out_.tx.consumer != out_.tx.cached_prod; ++kicks) {
      sendto(xsk_socket__fd(out_.socket), nullptr, 0, MSG_DONTWAIT, nullptr, 0);
    }
    uint32_t first = 0;
    const uint32_t done = xsk_ring_cons__peek(&out_.completion, kFrames, &first);
    for (uint32_t i = 0; i < done; ++i)
      Refill(*xsk_ring_cons__comp_addr(&out_.completion, first + i));
    xsk_ring_cons__release(&out_.completion, done);
  }

  Mapping memory_;
  xsk_umem* umem_ = nullptr;
  Port in_;
  Port out_;
  Descriptor program_;
  std::atomic<uint64_t> handled_ = 0;
  std::jthread thread_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Subject>> StartBareAfXdp(Rig& rig) {
  if (rig.Hops().size() > 1 || rig.options.width.queues > 1) {
    return absl::UnimplementedError("it forwards one way, from one queue");
  }
  auto subject = std::make_unique<BareAfXdp>();
  RETURN_IF_ERROR(subject->Open(rig));
  return subject;
}

}  // namespace flowtier::bench
