#include "tools/bench/runner/connection_measures.h"

#include <unistd.h>

#include <vector>

#include "absl/strings/str_cat.h"
#include "datapath/base/status_macros.h"
#include "tools/bench/rig/exchanges.h"
#include "tools/bench/runner/usage.h"
#include "tools/os/interrupt.h"

namespace flowtier::bench {
namespace {

constexpr absl::Duration kExchangeWarmUp = absl::Milliseconds(100);
// For a subject to finish placing the flows of the warm-up.
constexpr absl::Duration kSettlingTime = absl::Milliseconds(50);
// No tracker forgets an idle or closed connection sooner.
constexpr absl::Duration kShortestTimeout = absl::Seconds(10);

// Verifies that the connections which are counted were new to the subject's tracker.
class TrackerCheck {
 public:
  static absl::StatusOr<TrackerCheck> Begin(const Rig& rig, Subject& subject) {
    if (!rig.scenario.IsStateful() || !rig.options.edits) return TrackerCheck(nullptr, 0);
    ASSIGN_OR_RETURN(const uint64_t before, subject.Connections());
    return TrackerCheck(&subject, before);
  }

  // Also empties the table.
  absl::Status End(uint64_t opened, absl::Duration elapsed) const {
    if (subject_ == nullptr) return absl::OkStatus();
    ASSIGN_OR_RETURN(const uint64_t after, subject_->Connections());
    if (after < before_ + opened && elapsed < kShortestTimeout) {
      return absl::DataLossError(absl::StrCat(opened, " connections were counted, but its table ",
                                              "went from ", before_, " entries to ", after));
    }
    return subject_->FlushConnections();
  }

 private:
  TrackerCheck(Subject* subject, uint64_t before) : subject_(subject), before_(before) {}

  Subject* subject_;  // Null if it tracks nothing.
  uint64_t before_;
};

absl::StatusOr<uint64_t> Retransmissions(const Rig& rig) {
  ASSIGN_OR_RETURN(const uint64_t client, SnmpCounter(rig.far_ns, "Tcp", "RetransSegs"));
  ASSIGN_OR_RETURN(const uint64_t server, SnmpCounter(*rig.receiver_ns, "Tcp", "RetransSegs"));
  return client + server;
}

absl::Status NoteFailures(const Exchanges::Run& run, Sample& sample) {
  if (run.completed == 0) return absl::DataLossError("every exchange failed: " + run.first_failure);
  if (sample.failures == 0) sample.first_failure = run.first_failure;
  sample.failures += run.failed;
  return absl::OkStatus();
}

absl::Status WarmUpConnections(Rig& rig) {
  ASSIGN_OR_RETURN(const Wire::Run run,
                   rig.wire->SendOnce(rig.options.affinity.cpus, 0, kWarmUpConnections));
  if (rig.options.edits && run.back_ends != rig.workload.back_ends) {
    return absl::DataLossError(
        absl::StrCat("it uses ", run.back_ends, " of ", rig.workload.back_ends, " back ends"));
  }
  return os::Sleep(kSettlingTime);
}

}  // namespace

absl::StatusOr<Sample> SampleExchanges(Rig& rig, Subject& subject, absl::Duration duration) {
  ASSIGN_OR_RETURN(std::unique_ptr<Exchanges> exchanges,
                   Exchanges::Start(rig.scenario.measure, rig.far_ns, *rig.receiver_ns,
                                    Rig::kReceiverAddress, rig.options.affinity.cpus[0]));
  Sample sample;
  ASSIGN_OR_RETURN(const uint64_t retransmitted, Retransmissions(rig));
  ASSIGN_OR_RETURN(Exchanges::Run run, exchanges->RunFor(kExchangeWarmUp, kWarmUpConnections));
  RETURN_IF_ERROR(NoteFailures(run, sample));
  RETURN_IF_ERROR(os::Sleep(kSettlingTime));

  // A subject in the kernel runs on the client's and the server's threads.
  std::vector<pid_t> processes = subject.Processes();
  processes.push_back(getpid());
  absl::Duration used;
  ASSIGN_OR_RETURN(const TrackerCheck check, TrackerCheck::Begin(rig, subject));
  RETURN_IF_ERROR(Observe(subject, sample, [&]() -> absl::Status {
    const absl::Duration before = ProcessorTime(processes);
    ASSIGN_OR_RETURN(run, exchanges->RunFor(duration, kMostShortConnections));
    used = ProcessorTime(processes) - before;
    return NoteFailures(run, sample);
  }));
  ASSIGN_OR_RETURN(const uint64_t retransmitted_since, Retransmissions(rig));
  sample.lost = retransmitted_since - retransmitted;
  sample.figures = {{"exchanges", "k/s", run.completed / absl::ToDoubleMilliseconds(run.elapsed)},
                    {"processor for each", "us", absl::ToDoubleMicroseconds(used) / run.completed}};

  exchanges.reset();  // So that a long connection closes while it still has its entry.
  const bool opens = rig.scenario.measure != Measure::kLongTcp;
  RETURN_IF_ERROR(check.End(opens ? run.completed : 0, run.elapsed));
  return sample;
}

absl::StatusOr<Sample> SampleNewConnections(Rig& rig, Subject& subject) {
  RETURN_IF_ERROR(WarmUpConnections(rig));
  Sample sample;
  Wire::Run run;
  ASSIGN_OR_RETURN(const TrackerCheck check, TrackerCheck::Begin(rig, subject));
  RETURN_IF_ERROR(Observe(subject, sample, [&]() -> absl::Status {
    ASSIGN_OR_RETURN(
        run, rig.wire->SendOnce(rig.options.affinity.cpus, kWarmUpConnections, rig.scenario.flows));
    return absl::OkStatus();
  }));
  RETURN_IF_ERROR(check.End(run.arrived, run.elapsed));
  sample.lost = run.lost;
  sample.figures = {
      {"new connections", "M/s", run.arrived / absl::ToDoubleMicroseconds(run.elapsed)}};
  return sample;
}

}  // namespace flowtier::bench
