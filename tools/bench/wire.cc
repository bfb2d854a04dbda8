#include "tools/bench/wire.h"

#include <sys/prctl.h>
#include <linux/if_packet.h>
#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include <algorithm>
#include <array>
#include <future>

#include "absl/cleanup/cleanup.h"
#include "absl/time/clock.h"
#include "datapath/status_macros.h"
#include "tools/bench/flows.h"
#include "tools/bench/ft_wire.skel.h"
#include "tools/lab/interrupt.h"

namespace flowtier::bench {
namespace {

constexpr size_t kBatch = 32;

// Frames that are still missing after this long without one are lost.
constexpr absl::Duration kDrainTime = absl::Milliseconds(30);

}  // namespace

uint64_t MonotonicNanos() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return absl::ToInt64Nanoseconds(absl::DurationFromTimespec(now));
}

void Wire::Deleter::operator()(ft_wire* programs) const { ft_wire__destroy(programs); }
void Wire::Deleter::operator()(bpf_link* link) const { bpf_link__destroy(link); }

absl::StatusOr<std::unique_ptr<Wire>> Wire::Create(const lab::Namespace& ns, ft_wire_config config,
                                                   absl::Span<const ft_wire_packet> trace,
                                                   uint32_t frame_bytes) {
  config.trace_mask = trace.size() - 1;
  std::unique_ptr<Wire> wire(new Wire(ns, config, FrameFrom(0, frame_bytes)));
  RETURN_IF_ERROR(wire->LoadPrograms(trace));
  if (!ns.Ifindex(kRx).ok()) return wire;
  RETURN_IF_ERROR(wire->SetExit(ns, FT_EXIT_TX, kTx));
  RETURN_IF_ERROR(wire->Attach(ns, kRx, wire->programs_->progs.sink));
  return wire;
}

absl::Status Wire::LoadPrograms(absl::Span<const ft_wire_packet> trace) {
  programs_.reset(ft_wire__open());
  if (programs_ == nullptr) return SystemError("open the wire's programs");
  programs_->rodata->config = config_;
  bpf_map__set_max_entries(programs_->maps.trace, trace.size());
  RETURN_IF_ERROR(lab::Check(ft_wire__load(programs_.get()), "cannot load the wire's programs"));
  ASSIGN_OR_RETURN(trace_, Mapping::Create(trace.size() * sizeof(ft_wire_packet),
                                           bpf_map__fd(programs_->maps.trace)));
  std::ranges::copy(trace, trace_.At<ft_wire_packet>());
  return absl::OkStatus();
}

// The kernel looks interface indexes up in the caller's namespace.
absl::Status Wire::SetExit(const lab::Namespace& ns, ft_wire_exit exit, const std::string& to) {
  ASSIGN_OR_RETURN(const int ifindex, ns.Ifindex(to));
  return ns.Enter([&] {
    return lab::Check(
        bpf_map_update_elem(bpf_map__fd(programs_->maps.exits), &exit, &ifindex, BPF_ANY),
        "cannot redirect to " + to);
  });
}

absl::Status Wire::Attach(const lab::Namespace& ns, const std::string& from,
                          const bpf_program* program) {
  ASSIGN_OR_RETURN(const int ifindex, ns.Ifindex(from));
  return ns.Enter([&] {
    const auto& link = links_.emplace_back(bpf_program__attach_xdp(program, ifindex));
    return link != nullptr ? absl::OkStatus() : SystemError("attach XDP to " + from);
  });
}

absl::Status Wire::Redirect(const lab::Namespace& ns, const std::string& from, ft_wire_exit exit,
                            const std::string& to) {
  RETURN_IF_ERROR(SetExit(ns, exit, to));
  return Attach(ns, from,
                exit == FT_EXIT_GUEST ? programs_->progs.to_guest : programs_->progs.to_out);
}

absl::Status Wire::RedirectToSocket(const lab::Namespace& ns, const std::string& from, int socket) {
  const uint32_t only = 0;
  RETURN_IF_ERROR(
      lab::Check(bpf_map_update_elem(bpf_map__fd(programs_->maps.sockets), &only, &socket, BPF_ANY),
                 "cannot redirect to a socket"));
  return Attach(ns, from, programs_->progs.to_socket);
}

absl::Status Wire::Discard(const lab::Namespace& ns, const std::string& from) {
  return Attach(ns, from, programs_->progs.to_nowhere);
}

uint64_t Wire::EditedAt() const { return programs_->bss->edited_at; }

absl::StatusOr<Wire::Run> Wire::Spin(const std::vector<int>& cpus, absl::Duration duration,
                                     uint64_t laps) {
  programs_->bss->closed = 1;
  absl::Cleanup open_loop = [&] { programs_->bss->closed = 0; };
  const ft_wire_sink before = Count();
  const absl::Time start = absl::Now();
  Run run;
  for (const int cpu : cpus) {
    ASSIGN_OR_RETURN(const uint64_t sent,
                     Send({.cpu = cpu, .duration = absl::Seconds(1), .most = kLoopFrames}));
    run.sent += sent;
  }
  // Frames that are lost are not replaced, so a loop may also run dry.
  const absl::Duration pause = laps == UINT64_MAX ? duration : absl::Milliseconds(2);
  for (absl::Time last_lap = start; run.arrived < laps && run.elapsed < duration;) {
    RETURN_IF_ERROR(lab::CheckInterrupt());
    absl::SleepFor(pause);
    const uint64_t earlier = std::exchange(run.arrived, Count().laps - before.laps);
    const absl::Time now = absl::Now();
    run.elapsed = now - start;
    if (run.arrived != earlier) last_lap = now;
    if (now - last_lap > absl::Seconds(1)) break;
  }
  std::move(open_loop).Invoke();
  ASSIGN_OR_RETURN(const uint64_t collected, Drain(before, run.sent));
  run.lost = run.sent - std::min(run.sent, collected);
  return run;
}

absl::StatusOr<Wire::Run> Wire::Offer(const Load& load) {
  programs_->bss->delay_count = 0;
  const ft_wire_sink before = Count();
  Run run = {.elapsed = load.duration};
  ASSIGN_OR_RETURN(run.sent, Send(load));
  ASSIGN_OR_RETURN(run.arrived, Drain(before, run.sent));
  run.lost = run.sent - std::min(run.sent, run.arrived);
  const uint32_t* delays = programs_->bss->delays;
  run.delays.assign(delays,
                    delays + std::min<uint32_t>(programs_->bss->delay_count, FT_WIRE_DELAYS));
  return run;
}

// A frame that the veth has no room for counts as sent, and so as lost.
absl::StatusOr<uint64_t> Wire::Send(const Load& load) {
  ASSIGN_OR_RETURN(const lab::Fd socket, ns_.Socket(AF_PACKET, SOCK_RAW));
  ASSIGN_OR_RETURN(const int ifindex, ns_.Ifindex(kTx));
  sockaddr_ll address = {.sll_family = AF_PACKET, .sll_ifindex = ifindex};
  // It chooses the queue by the processor, as the loop does.
  RETURN_IF_ERROR(lab::SetOption(socket, SOL_PACKET, PACKET_QDISC_BYPASS, 1));
  std::vector<Frame> frames(kBatch, frame_);
  std::array<iovec, kBatch> parts;
  std::array<mmsghdr, kBatch> messages;
  for (size_t i = 0; i < kBatch; ++i) {
    parts[i] = {frames[i].data(), frames[i].size()};
    messages[i] = {{&address, sizeof(address), &parts[i], 1}};
  }
  const size_t packets = std::min<size_t>(load.packets, config_.trace_mask + 1);
  const double rate = load.rate;

  const auto send = [&]() -> absl::StatusOr<uint64_t> {
    RETURN_IF_ERROR(lab::PinToCpu(load.cpu));
    prctl(PR_SET_TIMERSLACK, 1000);
    const uint64_t start = MonotonicNanos();
    const uint64_t end = start + absl::ToInt64Nanoseconds(load.duration);
    uint64_t sent = 0;
    for (uint64_t now = start; now < end && sent < load.most; now = MonotonicNanos()) {
      const uint64_t due =
          rate == 0 ? load.most : static_cast<uint64_t>((now - start) * rate / 1e9) + 1;
      const size_t count = std::min(due - sent, kBatch);
      if (count == 0)
        absl::SleepFor(std::max(load.tick, absl::Nanoseconds(start + sent / rate * 1e9 - now)));
      for (size_t i = 0; i < count; ++i) {
        ft_wire_stamp(frames[i].data(), trace_.At<ft_wire_packet>() + (sent + i) % packets,
                      config_.first_hop, config_.vary_mac);
        std::memcpy(&frames[i][FT_WIRE_TIME_AT], &now, sizeof(now));
      }
      if (count > 0) sent += std::max(sendmmsg(socket.get(), messages.data(), count, 0), 1);
    }
    return sent;
  };
  return std::async(std::launch::async, send).get();
}

ft_wire_sink Wire::Count() const {
  std::vector<ft_wire_sink> sinks(libbpf_num_possible_cpus());
  const uint32_t only = 0;
  bpf_map_lookup_elem(bpf_map__fd(programs_->maps.sinks), &only, sinks.data());
  ft_wire_sink sum = {};
  for (const ft_wire_sink& sink : sinks) {
    sum = {sum.laps + sink.laps, sum.collected + sink.collected, sum.wrong + sink.wrong};
  }
  return sum;
}

// Returns how many frames have been collected.
absl::StatusOr<uint64_t> Wire::Drain(const ft_wire_sink& before, uint64_t expected) const {
  uint64_t collected = 0;
  const auto progress = [&] {
    const uint64_t earlier = std::exchange(collected, Count().collected - before.collected);
    return collected != earlier;
  };
  while (collected < expected && lab::WaitFor(progress, kDrainTime)) continue;
  if (const uint64_t wrong = Count().wrong - before.wrong; wrong > 0) {
    return absl::DataLossError(absl::StrCat(wrong, " frames came back without their edits"));
  }
  return collected;
}

}  // namespace flowtier::bench
