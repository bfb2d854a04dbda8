// Wire: what stands in for a traffic generator, at the far ends of two of the switch's veths.
//
//        wire's namespace           switch's namespace
//      +-> tx ---------- veth ----------> in --+
//    sink                                    subject
//      +-- rx <--------- veth ---------- out <-+
//
// In the closed loop a fixed set of frames circles. The sink, an XDP program, counts each, makes it
// the trace's next packet and sends it round again. A veth receives on the processor that sent to
// it, so the loop stays where it was filled, and runs as fast as that can take a frame round.
//
// In the open loop a thread sends at a given rate, and the sink times the frames and keeps them. A
// subject in the kernel then runs on that thread.
//
// A subject that drops every frame cannot close a loop. The sink then sends it a copy, and echoes
// the frame to itself.
//
// To count new connections, the closed loop sends each packet of the trace once and then empties
// itself.

#ifndef FLOWTIER_TOOLS_BENCH_RIG_WIRE_H_
#define FLOWTIER_TOOLS_BENCH_RIG_WIRE_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "datapath/base/posix.h"
#include "tests/lab/namespace.h"
#include "tools/bench/wire_layout.h"
#include "tools/frames/frames.h"

struct ft_wire;

namespace flowtier::bench {

class Wire {
 public:
  // The most that a veth's ring always has room for: it frees its 256 slots 16 at a time.
  static constexpr int kLoopFrames = 240;
  static constexpr const char* kTx = "tx";
  static constexpr const char* kRx = "rx";

  struct Load {
    int cpu;
    double rate;  // Packets a second. Zero is as fast as it can.
    absl::Duration duration;
    absl::Duration tick;           // The least that it sleeps, and then it sends a burst.
    bool only_first = false;       // Of the trace's packets.
    std::function<bool()> enough;  // If set, it may end the load early.
  };

  struct Run {
    uint64_t sent = 0;
    uint64_t arrived = 0;
    uint64_t lost = 0;
    absl::Duration elapsed;
    std::vector<uint32_t> delays;  // In nanoseconds, of the latest frames of an offer.
    // With an echo: the frames that the subject's port has received, and the time that took.
    uint64_t polled = 0;
    absl::Duration poll_time;
    int back_ends = 0;  // With `once`: how many of them the packets were translated to.
  };

  // `ns` must outlive it.
  static absl::StatusOr<std::unique_ptr<Wire>> Create(const lab::Namespace& ns,
                                                      ft_wire_config config,
                                                      absl::Span<const ft_wire_packet> trace,
                                                      uint32_t frame_bytes);

  // For a config with `echo` or `once`. `device` is the peer of kRx.
  absl::Status EchoThrough(const lab::Namespace& ns, const std::string& device);

  // These two fail if a frame comes back otherwise than it should. Each goes on in the trace from
  // where the last one ended.

  // Fills a loop on each processor, counts for `duration` or until so many `laps` are done, and
  // empties it. A loss so never carries over, and a loop at rest costs nothing. The processors
  // share those laps, or else the trace, between them.
  absl::StatusOr<Run> Spin(const std::vector<int>& cpus, absl::Duration duration,
                           std::optional<uint64_t> laps = std::nullopt);

  // Calls `mark` just before the first frame, and just after the last.
  absl::StatusOr<Run> Offer(const Load& load, absl::FunctionRef<void()> mark = [] {});

  // For a config with `once`, in place of those two. Sends `count` packets of the trace, from
  // `first` on, in a loop on each processor. Fails if a packet comes back untranslated, or if the
  // loops lose all their frames.
  absl::StatusOr<Run> SendOnce(const std::vector<int>& cpus, uint64_t first, uint64_t count);

  // When the open loop's frames last began or ceased to come back edited, by MonotonicNanos.
  uint64_t EditedAt() const;

 private:
  struct Deleter {
    void operator()(ft_wire* programs) const;
  };

  Wire(const lab::Namespace& ns, ft_wire_config config) : ns_(ns), config_(config) {}

  absl::Status LoadPrograms(absl::Span<const ft_wire_packet> trace);
  absl::Status OpenSocket(const lab::Namespace& ns, const std::string& device);
  uint64_t SendBatch(uint64_t first, uint64_t step, size_t count);
  void SetSinks(const std::vector<ft_wire_sink>& sinks);
  std::vector<ft_wire_sink> ReadSinks() const;  // By processor.
  absl::StatusOr<uint64_t> Drain(uint64_t expected) const;

  const lab::Namespace& ns_;
  const ft_wire_config config_;
  std::vector<Frame> batch_;
  std::unique_ptr<ft_wire, Deleter> programs_;
  Descriptor sink_;
  Mapping trace_;
  uint64_t place_ = 0;  // In the trace.
  Descriptor socket_;   // Kept, since closing one takes the kernel some 20 ms.
};

// The clock of the sink.
uint64_t MonotonicNanos();

}  // namespace flowtier::bench

#endif  // FLOWTIER_TOOLS_BENCH_RIG_WIRE_H_
