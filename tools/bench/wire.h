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

#ifndef FLOWTIER_TOOLS_BENCH_WIRE_H_
#define FLOWTIER_TOOLS_BENCH_WIRE_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "datapath/posix.h"
#include "tools/bench/wire_layout.h"
#include "tools/frames/frames.h"
#include "tools/lab/namespace.h"

struct bpf_link;
struct bpf_program;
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
    absl::Duration tick;        // The least that it sleeps, and then it sends a burst.
    size_t packets = SIZE_MAX;  // It sends only so many of the trace's first, in turn.
    uint64_t most = UINT64_MAX;
  };

  struct Run {
    uint64_t sent = 0;
    uint64_t arrived = 0;
    uint64_t lost = 0;
    absl::Duration elapsed;
    std::vector<uint32_t> delays;  // In nanoseconds, of the open loop's latest frames.
  };

  // `ns` must outlive it. With no kRx there, it is only good for the bare subjects' programs.
  static absl::StatusOr<std::unique_ptr<Wire>> Create(const lab::Namespace& ns,
                                                      ft_wire_config config,
                                                      absl::Span<const ft_wire_packet> trace,
                                                      uint32_t frame_bytes);

  // Fills a loop on each processor, counts for `duration` or until so many `laps` are done, and
  // empties it. A loss so never carries over, and a loop at rest costs nothing. Both fail if a
  // frame comes back otherwise than it should.
  absl::StatusOr<Run> Spin(const std::vector<int>& cpus, absl::Duration duration,
                           uint64_t laps = UINT64_MAX);
  absl::StatusOr<Run> Offer(const Load& load);

  // When the open loop's frames last began or ceased to come back edited, by MonotonicNanos.
  uint64_t EditedAt() const;

  // For the bare subjects: XDP programs that do nothing but this with what `from` receives.
  absl::Status Redirect(const lab::Namespace& ns, const std::string& from, ft_wire_exit exit,
                        const std::string& to);
  absl::Status RedirectToSocket(const lab::Namespace& ns, const std::string& from, int socket);
  absl::Status Discard(const lab::Namespace& ns, const std::string& from);

 private:
  struct Deleter {
    void operator()(ft_wire* programs) const;
    void operator()(bpf_link* link) const;
  };

  Wire(const lab::Namespace& ns, ft_wire_config config, Frame frame)
      : ns_(ns), config_(config), frame_(std::move(frame)) {}

  absl::Status LoadPrograms(absl::Span<const ft_wire_packet> trace);
  absl::Status Attach(const lab::Namespace& ns, const std::string& from,
                      const bpf_program* program);
  absl::Status SetExit(const lab::Namespace& ns, ft_wire_exit exit, const std::string& to);
  absl::StatusOr<uint64_t> Send(const Load& load);
  ft_wire_sink Count() const;
  absl::StatusOr<uint64_t> Drain(const ft_wire_sink& before, uint64_t expected) const;

  const lab::Namespace& ns_;
  const ft_wire_config config_;
  const Frame frame_;
  std::unique_ptr<ft_wire, Deleter> programs_;
  std::vector<std::unique_ptr<bpf_link, Deleter>> links_;
  Mapping trace_;
};

// The clock of the sink.
uint64_t MonotonicNanos();

}  // namespace flowtier::bench

#endif  // FLOWTIER_TOOLS_BENCH_WIRE_H_
