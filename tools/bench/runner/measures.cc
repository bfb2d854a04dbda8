#include "tools/bench/runner/measures.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <functional>
#include <future>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "datapath/base/status_macros.h"
#include "tests/lab/device_state.h"
#include "tests/lab/frame_socket.h"
#include "tests/lab/tcp.h"
#include "tools/bench/runner/connection_measures.h"
#include "tools/bench/runner/usage.h"
#include "tools/os/interrupt.h"

namespace flowtier::bench {
namespace {

constexpr absl::Duration kLongestWarmUp = absl::Seconds(60);

double PerSecond(uint64_t count, absl::Duration time) {
  return count / absl::ToDoubleSeconds(time);
}

// `values` must not be empty.
template <typename T>
T Percentile(std::vector<T>& values, double percent) {
  const auto nth = values.begin() + static_cast<size_t>((values.size() - 1) * percent / 100);
  std::ranges::nth_element(values, nth);
  return *nth;
}

absl::Status NothingForwarded() { return absl::DataLossError("it forwarded nothing"); }

// That the namespace's own IP stacks have received.
absl::StatusOr<uint64_t> IpPacketsIn(const lab::Namespace& ns) {
  ASSIGN_OR_RETURN(const uint64_t ipv4, SnmpCounter(ns, "Ip", "InReceives"));
  std::ifstream file(absl::StrCat("/proc/self/task/", ns.tid(), "/net/snmp6"));
  std::string name;
  uint64_t ipv6 = 0;
  while (file >> name >> ipv6 && name != "Ip6InReceives") continue;
  return ipv4 + ipv6;
}

class Sampler {
 public:
  Sampler(Rig& rig, Subject& subject, absl::Duration duration)
      : rig_(rig), scenario_(rig.scenario), subject_(subject), duration_(duration) {}

  absl::StatusOr<Sample> Take() {
    const Measure measure = scenario_.measure;
    if (NeedsFreshSubject(scenario_) && measure != Measure::kLoad) {
      RETURN_IF_ERROR(subject_.LoadRules(rig_.workload.rules));
    }
    if (measure != Measure::kLoad && measure != Measure::kNewFlows) RETURN_IF_ERROR(WarmUp());
    RETURN_IF_ERROR(Observe(subject_, sample_, [&] { return Run(); }));
    return sample_;
  }

 private:
  absl::Status Run() {
    switch (scenario_.measure) {
      case Measure::kRate:
        if (rig_.outside != nullptr) return OutsideRate();
        if (scenario_.Blocks()) return BlockCost();
        return scenario_.topology == Topology::kDrop ? DropCost() : Rate();
      case Measure::kZeroLoss:
        return ZeroLoss();
      case Measure::kLatency:
        return Latency();
      case Measure::kCpu:
        return Cpu();
      case Measure::kTcp:
        return Tcp();
      case Measure::kTcpRoundTrip:
        return TcpRoundTrip();
      case Measure::kShortTcp:
      case Measure::kShortUdp:
      case Measure::kLongTcp:
        return absl::InternalError("exchanges have a sampler of their own");
      case Measure::kNewFlows:
        return NewFlows();
      case Measure::kLoad:
        return Load();
      case Measure::kChange:
        return Change();
      case Measure::kMemory:
        break;
    }
    return Memory();
  }

  absl::Status WarmUp() {
    if (scenario_.HasHosts()) return absl::OkStatus();
    if (rig_.outside != nullptr) return os::Sleep(absl::Seconds(2));
    if (scenario_.topology == Topology::kDrop) {
      const double rate = 100'000;
      RETURN_IF_ERROR(
          rig_.wire->Offer({Spare(), rate, absl::Seconds(rig_.workload.trace.size() / rate)})
              .status());
    } else {
      if (rig_.options.edits && !rig_.workload.replies.empty()) RETURN_IF_ERROR(Establish());
      for (const int cpu : Cpus()) RETURN_IF_ERROR(GoThroughTheTrace(cpu));
    }
    return os::Sleep(absl::Milliseconds(20));
  }

  // Opens and answers every connection. An answer gets through only if it was tracked and
  // translated.
  absl::Status Establish() {
    constexpr size_t kBurst = 64;
    for (int pass = 0; pass < 2; ++pass) RETURN_IF_ERROR(GoThroughTheTrace(Cpus()[0]));
    ASSIGN_OR_RETURN(const lab::FrameSocket server, lab::FrameSocket::Open(rig_.far_ns, Wire::kRx));
    ASSIGN_OR_RETURN(const lab::FrameSocket client, lab::FrameSocket::Open(rig_.far_ns, Wire::kTx));
    for (absl::Span<const Frame> left = rig_.workload.replies; !left.empty();) {
      const absl::Span<const Frame> burst = left.subspan(0, kBurst);
      for (const Frame& reply : burst) RETURN_IF_ERROR(server.Send(reply));
      for (size_t i = 0; i < burst.size(); ++i) {
        if (!client.Receive(absl::Seconds(2)).ok())
          return absl::DataLossError("it does not let replies back");
      }
      left.remove_prefix(burst.size());
    }
    return GoThroughTheTrace(Cpus()[0]);  // A flow takes a few packets to make.
  }

  // So that every cache holds what it can. A loop that has lost its frames is filled again.
  absl::Status GoThroughTheTrace(int cpu) {
    const absl::Time end = absl::Now() + kLongestWarmUp;
    for (int64_t left = rig_.workload.trace.size(); left > 0 && absl::Now() < end;) {
      ASSIGN_OR_RETURN(const Wire::Run run, rig_.wire->Spin({cpu}, absl::Seconds(2), left));
      if (run.arrived == 0) return NothingForwarded();
      left -= run.arrived;
    }
    return absl::OkStatus();
  }

  absl::Status Rate() {
    ASSIGN_OR_RETURN(const Wire::Run run, rig_.wire->Spin(Cpus(), duration_));
    sample_.lost = run.lost;
    return AddRate("rate", run.arrived, run.elapsed);
  }

  absl::Status OutsideRate() {
    ASSIGN_OR_RETURN(const Outside::Counts before, rig_.outside->Read());
    const absl::Time start = absl::Now();
    RETURN_IF_ERROR(os::Sleep(duration_));
    ASSIGN_OR_RETURN(const Outside::Counts after, rig_.outside->Read());
    const uint32_t received = after.received - before.received;
    const uint32_t sent = after.sent - before.sent;
    sample_.lost = received - std::min(received, sent);
    sample_.generator_limited = sent >= 0.99 * received;
    if (received == 0) return absl::DataLossError("nothing arrives at " + rig_.ports[0]);
    return AddRate("rate", sent, absl::Now() - start);
  }

  // A subject with threads of its own may get more than it can take. The frames that its full ring
  // loses are then not its work, and their share of the generator's time is not its cost.
  absl::Status DropCost() {
    ASSIGN_OR_RETURN(const uint32_t before, TakenIn());
    absl::Duration used;
    ASSIGN_OR_RETURN(const Wire::Run run,
                     rig_.wire->Offer({Spare(), 0, duration_}, Stopwatch(used)));
    ASSIGN_OR_RETURN(const uint32_t after, TakenIn());
    const uint32_t dropped = after - before;
    if (run.arrived > 0 || dropped == 0) return absl::DataLossError("it does not drop the packets");
    sample_.generator_limited = dropped >= 0.99 * run.sent;
    return Add("time for each packet", "ns",
               absl::ToDoubleNanoseconds(used - run.elapsed) / dropped +
                   absl::ToDoubleNanoseconds(run.elapsed) / run.sent);
  }

  // The time in which the kernel takes the frames from the port's ring and is rid of them, and the
  // daemon's meanwhile. Neither has any of the generator's.
  absl::Status BlockCost() {
    ASSIGN_OR_RETURN(const uint64_t let_in, IpPacketsIn(rig_.switch_ns));
    ASSIGN_OR_RETURN(const lab::TierPackets before, subject_.Packets());
    const absl::Duration start = ProcessorTime(subject_.Processes());
    ASSIGN_OR_RETURN(const Wire::Run run, rig_.wire->Spin(Cpus(), duration_));
    const absl::Duration daemon = ProcessorTime(subject_.Processes()) - start;
    ASSIGN_OR_RETURN(const lab::TierPackets after, subject_.Packets());
    if ((after - before).In("user") > run.polled / 20) {
      return absl::UnimplementedError("only the kernel's drops are timed");
    }
    ASSIGN_OR_RETURN(const uint64_t let_in_since, IpPacketsIn(rig_.switch_ns));
    if (run.polled == 0 || let_in_since != let_in)
      return absl::DataLossError("it does not drop the packets");
    return Add("time for each packet", "ns",
               absl::ToDoubleNanoseconds(run.poll_time + daemon) / run.polled);
  }

  // It wraps.
  absl::StatusOr<uint32_t> TakenIn() {
    ASSIGN_OR_RETURN(const std::optional<uint64_t> handled, subject_.Handled());
    if (handled) return *handled;
    ASSIGN_OR_RETURN(const lab::DeviceState port, lab::ReadDevice(rig_.switch_ns, rig_.ports[0]));
    return port.received;
  }

  // RFC 2544's throughput, by bisection from what gets through when the generator does its utmost.
  absl::Status ZeroLoss() {
    ASSIGN_OR_RETURN(const Wire::Run flat_out, rig_.wire->Offer({Spare(), 0, duration_}));
    if (flat_out.arrived == 0) return NothingForwarded();
    sample_.generator_limited = flat_out.lost == 0;
    if (flat_out.lost == 0) return AddRate("zero-loss rate", flat_out.sent, flat_out.elapsed);
    // Overload can make a subject slower than it would be.
    double fails = PerSecond(std::min(flat_out.sent, 2 * flat_out.arrived), flat_out.elapsed);
    double passes = 0;
    double best = 0;
    for (int trial = 0; trial < 6; ++trial) {
      const double rate = (passes + fails) / 2;
      ASSIGN_OR_RETURN(const Wire::Run run, rig_.wire->Offer({Spare(), rate, duration_}));
      (run.lost == 0 ? passes : fails) = rate;
      if (run.lost == 0) best = std::max(best, PerSecond(run.sent, run.elapsed));
    }
    return Add("zero-loss rate", "Mpps", best / 1e6);
  }

  absl::Status Latency() {
    const absl::Duration enough = absl::Seconds(100.0 / scenario_.offered);
    ASSIGN_OR_RETURN(Wire::Run run, OfferTheLoad(std::max(duration_, enough), {}, [] {}));
    for (const double percent : {50.0, 99.0}) {
      RETURN_IF_ERROR(
          Add(absl::StrCat("latency p", percent), "us", Percentile(run.delays, percent) / 1e3));
    }
    return absl::OkStatus();
  }

  // Waking for each packet would cost the generator more than any subject does.
  absl::Status Cpu() {
    absl::Duration used;
    ASSIGN_OR_RETURN(const Wire::Run run,
                     OfferTheLoad(duration_, absl::Milliseconds(1), Stopwatch(used)));
    return Add("processor", "cores", absl::FDivDuration(used, run.elapsed));
  }

  absl::Status Tcp() {
    const Affinity& affinity = rig_.options.affinity;
    ASSIGN_OR_RETURN(
        const lab::TcpResult result,
        lab::StreamTcp(rig_.far_ns, *rig_.receiver_ns, Rig::kReceiverAddress, duration_,
                       {.sender_cpu = affinity.cpus[0], .receiver_cpu = affinity.spare}));
    sample_.lost = result.retransmits;
    return Add("throughput", "Gbit/s", result.gigabits_per_second());
  }

  absl::Status TcpRoundTrip() {
    ASSIGN_OR_RETURN(
        std::vector<absl::Duration> times,
        lab::PingTcp(rig_.far_ns, *rig_.receiver_ns, Rig::kReceiverAddress, duration_));
    if (times.empty()) return NothingForwarded();
    return Add("round trip p50", "us", absl::ToDoubleMicroseconds(Percentile(times, 50)));
  }

  // A uniform trace begins with one packet of each flow.
  absl::Status NewFlows() {
    ASSIGN_OR_RETURN(const Wire::Run run, rig_.wire->Spin(Cpus(), kLongestWarmUp, scenario_.flows));
    sample_.lost = run.lost;
    return AddRate("new flows", run.arrived, run.elapsed);
  }

  absl::Status Load() {
    const absl::Time start = absl::Now();
    RETURN_IF_ERROR(subject_.LoadRules(rig_.workload.rules));
    return Add("time to load", "s", absl::ToDoubleSeconds(absl::Now() - start));
  }

  // From the request until the flow's first packet comes out changed, there and back again.
  absl::Status Change() {
    std::vector<double> milliseconds;
    for (const Action action : {Action::kMac, Action::kForward}) {
      const uint64_t start = MonotonicNanos();
      auto request = std::async(std::launch::async, [&] {
        return subject_.SetRule(rig_.workload.first_match + " actions=" + ActionsFor(action));
      });
      const auto changed = [&] { return rig_.wire->EditedAt() >= start; };
      RETURN_IF_ERROR(rig_.wire
                          ->Offer({.cpu = Spare(),
                                   .rate = 5000,
                                   .duration = kLongestWarmUp,
                                   .only_first = true,
                                   .enough = changed})
                          .status());
      RETURN_IF_ERROR(request.get());
      if (!changed()) return absl::DataLossError("the change has no effect");
      milliseconds.push_back((rig_.wire->EditedAt() - start) / 1e6);
    }
    return Add("time to take effect", "ms", (milliseconds[0] + milliseconds[1]) / 2);
  }

  absl::Status Memory() {
    const std::vector<pid_t> processes = subject_.Processes();
    if (processes.empty()) return absl::UnimplementedError("it has no process to measure");
    RETURN_IF_ERROR(Add("resident", "MB", ResidentBytes(processes) / 1e6));
    RETURN_IF_ERROR(Add("BPF objects", "MB", BpfBytes(processes) / 1e6));
    // Each is long enough for a switch to do whatever it does now and then.
    RETURN_IF_ERROR(os::Sleep(absl::Seconds(1.2)));
    const absl::Duration rest = std::max(duration_, absl::Seconds(1));
    const absl::Duration start = ProcessorTime(processes);
    RETURN_IF_ERROR(os::Sleep(rest));
    return Add("idle", "% of a core",
               100 * absl::FDivDuration(ProcessorTime(processes) - start, rest));
  }

  absl::StatusOr<Wire::Run> OfferTheLoad(absl::Duration duration, absl::Duration tick,
                                         absl::FunctionRef<void()> mark) {
    const double rate = scenario_.offered;
    ASSIGN_OR_RETURN(Wire::Run run, rig_.wire->Offer({Spare(), rate, duration, tick}, mark));
    if (run.delays.empty()) return NothingForwarded();
    sample_.lost = run.lost;
    sample_.generator_limited = PerSecond(run.sent, duration) < 0.95 * rate;
    return run;
  }

  // Called twice, it leaves in `used` the processor time in between. That includes this process's,
  // since the generator's thread is also the kernel's forwarding.
  std::function<void()> Stopwatch(absl::Duration& used) const {
    std::vector<pid_t> processes = subject_.Processes();
    processes.push_back(getpid());
    return [&used, processes] { used = ProcessorTime(processes) - used; };
  }

  const std::vector<int>& Cpus() const { return rig_.options.affinity.cpus; }
  int Spare() const { return rig_.options.affinity.spare; }

  absl::Status Add(std::string name, std::string unit, double value) {
    sample_.figures.push_back({std::move(name), std::move(unit), value});
    return absl::OkStatus();
  }
  absl::Status AddRate(std::string name, uint64_t packets, absl::Duration time) {
    if (packets == 0) return NothingForwarded();
    return Add(std::move(name), "Mpps", PerSecond(packets, time) / 1e6);
  }

  Rig& rig_;
  const Scenario& scenario_;
  Subject& subject_;
  const absl::Duration duration_;
  Sample sample_;
};

}  // namespace

bool NeedsFreshSubject(const Scenario& scenario) {
  if (scenario.OpensConnections()) return false;
  const Measure measure = scenario.measure;
  return measure == Measure::kNewFlows || measure == Measure::kLoad || measure == Measure::kMemory;
}

absl::StatusOr<Sample> TakeSample(Rig& rig, Subject& subject, absl::Duration duration) {
  if (rig.scenario.HasExchanges()) return SampleExchanges(rig, subject, duration);
  if (rig.scenario.OpensConnections()) return SampleNewConnections(rig, subject);
  return Sampler(rig, subject, duration).Take();
}

}  // namespace flowtier::bench
