#include "tools/bench/rig/wire.h"

#include <sys/prctl.h>
#include <linux/if_packet.h>
#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include <algorithm>
#include <array>
#include <bit>

#include "absl/cleanup/cleanup.h"
#include "absl/time/clock.h"
#include "datapath/base/status_macros.h"
#include "tools/bench/flows.h"
#include "tools/bench/rig/ft_wire.skel.h"
#include "tools/bench/rig/pinned.h"
#include "tools/bench/rig/xdp.h"
#include "tools/os/interrupt.h"

namespace flowtier::bench {
namespace {

constexpr size_t kBatch = 32;

// Frames that are still missing after this long without one are lost.
constexpr absl::Duration kDrainTime = absl::Milliseconds(30);
constexpr absl::Duration kDryTime = absl::Seconds(1);

std::vector<ft_wire_sink> EmptySinks() {
  return std::vector<ft_wire_sink>(libbpf_num_possible_cpus());
}

uint64_t Sum(const std::vector<ft_wire_sink>& sinks, __u64 ft_wire_sink::* count) {
  uint64_t sum = 0;
  for (const ft_wire_sink& sink : sinks) sum += sink.*count;
  return sum;
}

size_t CountNonzero(const std::vector<ft_wire_sink>& sinks, __u64 ft_wire_sink::* member) {
  return sinks.size() - std::ranges::count(sinks, 0, member);
}

absl::Status CheckEdits(const std::vector<ft_wire_sink>& sinks) {
  const uint64_t wrong = Sum(sinks, &ft_wire_sink::wrong);
  if (wrong == 0) return absl::OkStatus();
  return absl::DataLossError(absl::StrCat(wrong, " frames came back without their edits"));
}

}  // namespace

uint64_t MonotonicNanos() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return absl::ToInt64Nanoseconds(absl::DurationFromTimespec(now));
}

void Wire::Deleter::operator()(ft_wire* programs) const { ft_wire__destroy(programs); }

absl::StatusOr<std::unique_ptr<Wire>> Wire::Create(const lab::Namespace& ns, ft_wire_config config,
                                                   absl::Span<const ft_wire_packet> trace,
                                                   uint32_t frame_bytes) {
  config.trace_mask = trace.size() - 1;
  std::unique_ptr<Wire> wire(new Wire(ns, config));
  wire->batch_.assign(kBatch, FrameFrom(0, frame_bytes, config.framing));
  RETURN_IF_ERROR(wire->LoadPrograms(trace));
  RETURN_IF_ERROR(SetDevice(ns, wire->programs_->maps.tx, 0, kTx));
  const auto& programs = wire->programs_->progs;
  ASSIGN_OR_RETURN(wire->sink_,
                   AttachXdp(ns, kRx, config.once ? programs.sink_once : programs.sink));
  RETURN_IF_ERROR(wire->OpenSocket(ns, kTx));
  return wire;
}

absl::Status Wire::LoadPrograms(absl::Span<const ft_wire_packet> trace) {
  programs_.reset(ft_wire__open());
  if (programs_ == nullptr) return SystemError("open the wire's programs");
  programs_->rodata->config = config_;
  for (bpf_program* timer : {programs_->progs.polls_begin, programs_->progs.poll_ends}) {
    bpf_program__set_autoload(timer, config_.echo != 0);
  }
  bpf_program__set_autoload(config_.once ? programs_->progs.sink : programs_->progs.sink_once,
                            false);
  bpf_map__set_max_entries(programs_->maps.trace, trace.size());
  RETURN_IF_ERROR(os::Check(ft_wire__load(programs_.get()), "cannot load the wire's programs"));
  ASSIGN_OR_RETURN(trace_, Mapping::Create(trace.size() * sizeof(ft_wire_packet),
                                           bpf_map__fd(programs_->maps.trace)));
  std::ranges::copy(trace, trace_.At<ft_wire_packet>());
  return absl::OkStatus();
}

absl::Status Wire::EchoThrough(const lab::Namespace& ns, const std::string& device) {
  RETURN_IF_ERROR(SetDevice(ns, programs_->maps.tx, 1, device));
  RETURN_IF_ERROR(os::Check(ft_wire__attach(programs_.get()), "cannot time the kernel's polls"));
  return OpenSocket(ns, device);
}

absl::Status Wire::OpenSocket(const lab::Namespace& ns, const std::string& device) {
  ASSIGN_OR_RETURN(socket_, ns.Socket(AF_PACKET, SOCK_RAW));
  ASSIGN_OR_RETURN(const int ifindex, ns.Ifindex(device));
  // It chooses the queue by the processor, as the loop does.
  RETURN_IF_ERROR(os::SetOption(socket_, SOL_PACKET, PACKET_QDISC_BYPASS, 1));
  const sockaddr_ll address = {.sll_family = AF_PACKET, .sll_ifindex = ifindex};
  return os::Check(
      bind(socket_.Get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)),
      "cannot bind the wire's socket");
}

uint64_t Wire::EditedAt() const { return programs_->bss->edited_at; }

absl::StatusOr<Wire::Run> Wire::Spin(const std::vector<int>& cpus, absl::Duration duration,
                                     std::optional<uint64_t> laps) {
  const uint64_t share = (laps.value_or(config_.trace_mask + 1) + cpus.size() - 1) / cpus.size();
  // The subject may send the frames on from a processor of its own.
  std::vector<ft_wire_sink> sinks = EmptySinks();
  std::ranges::fill(sinks, ft_wire_sink{.first = place_ + kLoopFrames, .goal = laps ? share : 0});
  for (uint64_t first = place_; const int cpu : cpus) {
    sinks[cpu].first = first + kLoopFrames;
    first += share;
  }
  SetSinks(sinks);
  programs_->bss->closed = 1;
  absl::Cleanup open_loop = [&] { programs_->bss->closed = 0; };
  Run run;
  uint64_t start = UINT64_MAX;
  for (const int cpu : cpus) {
    RETURN_IF_ERROR(RunOn(cpu, [&] {
      start = std::min(start, MonotonicNanos());
      for (uint64_t sent = 0; sent < kLoopFrames;) {
        sent += SendBatch(sinks[cpu].first - kLoopFrames + sent, 1, kLoopFrames - sent);
      }
      return absl::OkStatus();
    }));
    run.sent += kLoopFrames;
  }

  // A loop takes a while to fill, since its first frames keep the processor from sending more.
  const uint64_t early = laps ? 0 : Sum(ReadSinks(), &ft_wire_sink::laps);
  if (!laps) start = MonotonicNanos();

  // Frames that are lost are not replaced, so a loop may also run dry.
  for (absl::Duration last_lap; run.elapsed < duration && run.elapsed < last_lap + kDryTime;) {
    RETURN_IF_ERROR(os::Sleep(laps ? absl::Milliseconds(2) : duration));
    sinks = ReadSinks();
    run.elapsed = absl::Nanoseconds(MonotonicNanos() - start);
    const uint64_t done = Sum(sinks, &ft_wire_sink::laps) - early;
    if (std::exchange(run.arrived, done) != done) last_lap = run.elapsed;
    if (!laps || done < *laps) continue;
    // With frames on more or fewer processors than there are loops, no sink need ever reach its
    // goal.
    if (CountNonzero(sinks, &ft_wire_sink::goal_at) >= cpus.size()) {
      run.elapsed =
          absl::Nanoseconds(std::ranges::max(sinks, {}, &ft_wire_sink::goal_at).goal_at - start);
    } else if (CountNonzero(sinks, &ft_wire_sink::laps) == cpus.size()) {
      continue;
    }
    run.arrived = *laps;
    break;
  }
  std::move(open_loop).Invoke();
  place_ += run.arrived;
  run.polled = Sum(sinks, &ft_wire_sink::polled);
  run.poll_time = absl::Nanoseconds(Sum(sinks, &ft_wire_sink::poll_nanos));
  ASSIGN_OR_RETURN(const uint64_t collected, Drain(run.sent));
  run.lost = run.sent - std::min(run.sent, collected);
  return run;
}

absl::StatusOr<Wire::Run> Wire::SendOnce(const std::vector<int>& cpus, uint64_t first,
                                         uint64_t count) {
  auto& globals = *programs_->bss;
  SetSinks(EmptySinks());
  globals.closed = 0;
  globals.unclaimed = first;
  globals.trace_end = first + count;
  // However this ends, no frame goes on circling.
  const absl::Cleanup empty_loop = [&] {
    globals.trace_end = 0;
    globals.closed = 1;
  };
  for (const int cpu : cpus) {
    RETURN_IF_ERROR(RunOn(cpu, [&] {
      for (uint64_t sent = 0; sent < kLoopFrames;) sent += SendBatch(0, 0, kLoopFrames - sent);
      return absl::OkStatus();
    }));
  }
  globals.closed = 1;

  // The sinks keep the time, so this need not look often.
  Run run;
  std::vector<ft_wire_sink> sinks;
  absl::Time last_lap = absl::Now();
  do {
    RETURN_IF_ERROR(os::Sleep(absl::Milliseconds(10)));
    sinks = ReadSinks();
    const uint64_t laps = Sum(sinks, &ft_wire_sink::laps);
    if (std::exchange(run.arrived, laps) != laps) last_lap = absl::Now();
  } while (Sum(sinks, &ft_wire_sink::collected) < kLoopFrames * cpus.size() &&
           absl::Now() < last_lap + kDryTime);

  RETURN_IF_ERROR(CheckEdits(sinks));
  uint64_t began_at = UINT64_MAX;
  uint64_t ended_at = 0;
  uint64_t back_ends = 0;
  for (const ft_wire_sink& sink : sinks) {
    if (sink.began_at != 0) began_at = std::min<uint64_t>(began_at, sink.began_at);
    ended_at = std::max<uint64_t>(ended_at, sink.ended_at);
    back_ends |= sink.back_ends;
  }
  if (run.arrived == 0 || ended_at == 0) {
    return absl::DataLossError(absl::StrCat("it forwarded ", run.arrived, " of ", count,
                                            " packets, and lost every frame of the loop"));
  }
  run.sent = Sum(sinks, &ft_wire_sink::sent);
  run.lost = run.sent - std::min(run.sent, run.arrived);
  run.elapsed = absl::Nanoseconds(ended_at - began_at);
  run.back_ends = std::popcount(back_ends);
  return run;
}

absl::StatusOr<Wire::Run> Wire::Offer(const Load& load, absl::FunctionRef<void()> mark) {
  SetSinks(EmptySinks());
  auto& globals = *programs_->bss;
  globals.delay_count = 0;
  Run run;
  RETURN_IF_ERROR(RunOn(load.cpu, [&] {
    prctl(PR_SET_TIMERSLACK, 1000);
    mark();
    const uint64_t start = MonotonicNanos();
    for (; run.elapsed < load.duration && !(load.enough && load.enough());
         run.elapsed = absl::Nanoseconds(MonotonicNanos() - start)) {
      const uint64_t due =
          load.rate == 0
              ? UINT64_MAX
              : static_cast<uint64_t>(absl::ToDoubleSeconds(run.elapsed) * load.rate) + 1;
      if (due == run.sent) {
        absl::SleepFor(std::max(load.tick, absl::Seconds(run.sent / load.rate) - run.elapsed));
      } else {
        run.sent += load.only_first ? SendBatch(0, 0, due - run.sent)
                                    : SendBatch(place_ + run.sent, 1, due - run.sent);
      }
      RETURN_IF_ERROR(os::CheckInterrupt());
    }
    mark();
    return absl::OkStatus();
  }));
  place_ += run.sent;
  ASSIGN_OR_RETURN(run.arrived, Drain(run.sent));
  run.lost = run.sent - std::min(run.sent, run.arrived);
  run.delays.assign(globals.delays,
                    globals.delays + std::min<uint32_t>(globals.delay_count, FT_WIRE_DELAYS));
  return run;
}

// Sends up to so many of the trace's packets. A frame that the veth has no room for counts as sent,
// and so as lost.
uint64_t Wire::SendBatch(uint64_t first, uint64_t step, size_t count) {
  count = std::min(count, kBatch);
  std::array<iovec, kBatch> parts;
  std::array<mmsghdr, kBatch> messages;
  const uint64_t now = MonotonicNanos();
  for (size_t i = 0; i < count; ++i) {
    Frame& frame = batch_[i];
    ft_wire_stamp(frame.data(),
                  trace_.At<ft_wire_packet>() + ((first + i * step) & config_.trace_mask),
                  config_.once ? uint8_t{FT_MAC_WAITING} : config_.first_hop, config_.framing);
    // IPv6 has its UDP header there, and is never timed.
    if (config_.framing != FT_WIRE_IPV6) std::memcpy(&frame[FT_WIRE_TIME_AT], &now, sizeof(now));
    parts[i] = {frame.data(), frame.size()};
    messages[i] = {{.msg_iov = &parts[i], .msg_iovlen = 1}};
  }
  return std::max(sendmmsg(socket_.Get(), messages.data(), count, 0), 1);
}

void Wire::SetSinks(const std::vector<ft_wire_sink>& sinks) {
  const uint32_t only = 0;
  bpf_map_update_elem(bpf_map__fd(programs_->maps.sinks), &only, sinks.data(), BPF_ANY);
}

std::vector<ft_wire_sink> Wire::ReadSinks() const {
  std::vector<ft_wire_sink> sinks = EmptySinks();
  const uint32_t only = 0;
  bpf_map_lookup_elem(bpf_map__fd(programs_->maps.sinks), &only, sinks.data());
  return sinks;
}

// Returns how many frames have been collected.
absl::StatusOr<uint64_t> Wire::Drain(uint64_t expected) const {
  uint64_t collected = 0;
  const auto progress = [&] {
    const uint64_t earlier = std::exchange(collected, Sum(ReadSinks(), &ft_wire_sink::collected));
    return collected != earlier;
  };
  while (collected < expected && os::WaitFor(progress, kDrainTime)) continue;
  RETURN_IF_ERROR(CheckEdits(ReadSinks()));
  return collected;
}

}  // namespace flowtier::bench
