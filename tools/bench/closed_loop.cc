#include "tools/bench/closed_loop.h"

#include <arpa/inet.h>
#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include <array>
#include <cerrno>
#include <future>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/memory/memory.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "datapath/status_macros.h"
#include "tools/bench/ft_loop.skel.h"
#include "tools/lab/frame_socket.h"
#include "tools/lab/posix.h"
#include "tools/lab/veth.h"
#include "tools/lab/wait.h"

namespace flowtier::bench {
namespace {

constexpr const char* kSinkTx = "tx";
constexpr const char* kSinkRx = "rx";

// A frame that has not come out by then is lost.
constexpr absl::Duration kDrainTime = absl::Milliseconds(200);

}  // namespace

void ClosedLoop::Deleter::operator()(ft_loop* programs) const { ft_loop__destroy(programs); }
void ClosedLoop::Deleter::operator()(bpf_link* link) const { bpf_link__destroy(link); }

ClosedLoop::ClosedLoop(lab::Namespace switch_ns, lab::Namespace sink_ns, int cpu)
    : switch_ns_(std::move(switch_ns)), sink_ns_(std::move(sink_ns)), cpu_(cpu) {}

absl::StatusOr<std::unique_ptr<ClosedLoop>> ClosedLoop::Create(uint32_t sources, int cpu) {
  ASSIGN_OR_RETURN(lab::Namespace switch_ns, lab::Namespace::Create());
  ASSIGN_OR_RETURN(lab::Namespace sink_ns, lab::Namespace::Create());
  for (const auto& [port, device] : {std::pair(kIngress, kSinkTx), std::pair(kEgress, kSinkRx)}) {
    RETURN_IF_ERROR(lab::AddVeth(
        switch_ns, sink_ns, {.port = port, .device = device, .offloads = lab::Offloads::kForXdp}));
  }
  auto loop = absl::WrapUnique(new ClosedLoop(std::move(switch_ns), std::move(sink_ns), cpu));
  RETURN_IF_ERROR(loop->Load(sources));
  return loop;
}

std::string ClosedLoop::Source(uint32_t index) {
  const in_addr address = {.s_addr = htonl(FT_LOOP_FIRST_SOURCE + index)};
  std::array<char, INET_ADDRSTRLEN> text;
  return inet_ntop(AF_INET, &address, text.data(), text.size());
}

Frame ClosedLoop::FrameFrom(uint32_t index) {
  FrameSpec spec = {.src = Source(index), .udp_checksum = false, .payload = ""};
  spec.payload.resize(kFrameBytes - BuildFrame(spec).size());
  return BuildFrame(spec);
}

absl::Status ClosedLoop::AttachBareRedirect() {
  return Attach(switch_ns_, kIngress, programs_->progs.bare_redirect, FT_LOOP_TO_SINK, kEgress);
}

absl::StatusOr<ClosedLoop::Run> ClosedLoop::Spin(absl::Duration duration) {
  programs_->bss->closed = 1;
  absl::Cleanup open_loop = [&] { programs_->bss->closed = 0; };
  RETURN_IF_ERROR(std::async(std::launch::async, [&] { return Fill(); }).get());

  ASSIGN_OR_RETURN(const Counts before, Count());
  const absl::Time start = absl::Now();
  absl::SleepFor(duration);
  ASSIGN_OR_RETURN(const Counts after, Count());
  const absl::Duration elapsed = absl::Now() - start;

  std::move(open_loop).Invoke();
  uint64_t collected = 0;
  const bool whole = lab::WaitFor(
      [&] {
        collected = Count().value_or(before).collected - before.collected;
        return collected >= kFrames;
      },
      kDrainTime);

  const uint64_t laps = after.laps - before.laps;
  const uint64_t strays = after.stray_laps - before.stray_laps;
  if (strays > laps / 1000) {
    return absl::AbortedError(
        absl::StrFormat("%d of %d laps ran on other processors than %d", strays, laps, cpu_));
  }
  return Run{.packets_per_second = static_cast<double>(laps) / absl::ToDoubleSeconds(elapsed),
             .lost = whole ? 0 : kFrames - collected};
}

absl::Status ClosedLoop::Load(uint32_t sources) {
  programs_.reset(ft_loop__open());
  if (programs_ == nullptr) return absl::ErrnoToStatus(errno, "cannot open the loop's programs");
  programs_->rodata->sources = sources;
  RETURN_IF_ERROR(lab::Check(ft_loop__load(programs_.get()), "cannot load the loop's programs"));
  return Attach(sink_ns_, kSinkRx, programs_->progs.sink, FT_LOOP_TO_SWITCH, kSinkTx);
}

absl::Status ClosedLoop::Attach(const lab::Namespace& ns, const std::string& from,
                                const bpf_program* program, ft_loop_exit exit,
                                const std::string& to) {
  ASSIGN_OR_RETURN(const int ingress, ns.Ifindex(from));
  ASSIGN_OR_RETURN(const int egress, ns.Ifindex(to));
  // The kernel looks both indexes up in the caller's namespace.
  return ns.Enter([&] {
    RETURN_IF_ERROR(
        lab::Check(bpf_map_update_elem(bpf_map__fd(programs_->maps.exits), &exit, &egress, BPF_ANY),
                   "cannot redirect to " + to));
    bpf_link* link = bpf_program__attach_xdp(program, ingress);
    if (link == nullptr) return absl::ErrnoToStatus(errno, "cannot attach XDP to " + from);
    links_.emplace_back(link);
    return absl::OkStatus();
  });
}

// Pins the calling thread.
absl::Status ClosedLoop::Fill() const {
  RETURN_IF_ERROR(lab::PinToCpu(cpu_));
  ASSIGN_OR_RETURN(const lab::FrameSocket socket, lab::FrameSocket::Open(sink_ns_, kSinkTx));
  const Frame frame = FrameFrom(0);
  for (int i = 0; i < kFrames; ++i) RETURN_IF_ERROR(socket.Send(frame));
  return absl::OkStatus();
}

absl::StatusOr<ClosedLoop::Counts> ClosedLoop::Count() const {
  const int cpus = libbpf_num_possible_cpus();
  RETURN_IF_ERROR(lab::Check(cpus, "cannot count processors"));
  std::vector<ft_loop_sink> sinks(cpus);
  const uint32_t only = 0;
  RETURN_IF_ERROR(
      lab::Check(bpf_map_lookup_elem(bpf_map__fd(programs_->maps.sinks), &only, sinks.data()),
                 "cannot read the sink's counters"));
  Counts counts;
  for (int cpu = 0; cpu < cpus; ++cpu) {
    counts.laps += sinks[cpu].laps;
    counts.collected += sinks[cpu].collected;
    if (cpu != cpu_) counts.stray_laps += sinks[cpu].laps;
  }
  return counts;
}

}  // namespace flowtier::bench
