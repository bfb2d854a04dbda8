// A packet-rate rig that needs no generator and only one core.
//
//        sink's namespace          switch's namespace
//      +-> tx ---------- veth ----------> in --+
//    sink                                    subject
//      +-- rx <--------- veth ---------- out <-+
//
// A fixed set of frames circles. The sink, an XDP program, counts each, gives it a random source
// address and sends it round again. A veth receives on the processor that sent to it, so the loop
// stays where it was filled, and runs as fast as that processor can take a frame round.

#ifndef FLOWTIER_TOOLS_BENCH_CLOSED_LOOP_H_
#define FLOWTIER_TOOLS_BENCH_CLOSED_LOOP_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "tools/bench/loop_layout.h"
#include "tools/frames/frames.h"
#include "tools/lab/namespace.h"

struct bpf_link;
struct bpf_program;
struct ft_loop;

namespace flowtier::bench {

class ClosedLoop {
 public:
  // The most that a veth's ring always has room for: it frees its 256 slots 16 at a time.
  static constexpr int kFrames = 240;
  static constexpr int kFrameBytes = 64;
  static constexpr const char* kIngress = "in";
  static constexpr const char* kEgress = "out";

  struct Run {
    double packets_per_second = 0;
    uint64_t lost = 0;  // Frames that were put in and did not come out.
  };

  // Frames will have the source addresses Source(0) to Source(`sources` - 1).
  static absl::StatusOr<std::unique_ptr<ClosedLoop>> Create(uint32_t sources, int cpu);
  static std::string Source(uint32_t index);
  static Frame FrameFrom(uint32_t index);

  // Where the subject must forward from kIngress to kEgress.
  const lab::Namespace& switch_ns() const { return switch_ns_; }

  // Makes the subject a program that does nothing but redirect, through a device map.
  absl::Status AttachBareRedirect();

  // Fills the loop, counts for `duration`, and empties it. A loss so never carries over to the
  // next run, and a loop at rest costs nothing. ABORTED if frames strayed to another processor.
  absl::StatusOr<Run> Spin(absl::Duration duration);

 private:
  struct Deleter {
    void operator()(ft_loop* programs) const;
    void operator()(bpf_link* link) const;
  };
  struct Counts {
    uint64_t laps = 0;
    uint64_t stray_laps = 0;  // Those on other processors.
    uint64_t collected = 0;
  };

  ClosedLoop(lab::Namespace switch_ns, lab::Namespace sink_ns, int cpu);

  absl::Status Load(uint32_t sources);
  absl::Status Attach(const lab::Namespace& ns, const std::string& from, const bpf_program* program,
                      ft_loop_exit exit, const std::string& to);
  absl::Status Fill() const;
  absl::StatusOr<Counts> Count() const;

  lab::Namespace switch_ns_;
  lab::Namespace sink_ns_;
  int cpu_;
  std::unique_ptr<ft_loop, Deleter> programs_;
  std::vector<std::unique_ptr<bpf_link, Deleter>> links_;
};

}  // namespace flowtier::bench

#endif  // FLOWTIER_TOOLS_BENCH_CLOSED_LOOP_H_
