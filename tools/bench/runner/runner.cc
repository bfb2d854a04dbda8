#include "tools/bench/runner/runner.h"

#include <algorithm>
#include <cmath>
#include <csignal>
#include <list>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "datapath/base/status_macros.h"
#include "tools/bench/plan/classbench.h"
#include "tools/bench/runner/measures.h"
#include "tools/bench/runner/usage.h"
#include "tools/os/interrupt.h"

namespace flowtier::bench {
namespace {

const SubjectKind* FindKind(const std::string& name) {
  const absl::Span<const SubjectKind> kinds = SubjectKinds();
  const auto* found = std::ranges::find(kinds, name, &SubjectKind::name);
  return found == kinds.end() ? nullptr : found;
}

// From the last, since the first processor tends to get the machine's interrupts.
Affinity AffinityFor(Width width) {
  const std::vector<int> cpus = AllowedCpus();
  return {.cpus = {cpus.rbegin(), cpus.rbegin() + width.cores},
          .spare = cpus[0],
          .aside = cpus[std::ssize(cpus) > width.cores + 1 ? 1 : 0]};
}

// An entry's rig and subject, which rest between its turns.
class Contestant {
 public:
  Contestant(const Scenario& scenario, const Workload& workload, const RunOptions& options,
             Entry& entry)
      : scenario_(scenario), workload_(workload), options_(options), entry_(entry) {}
  ~Contestant() { Signal(SIGCONT); }

  const Entry& entry() const { return entry_; }

  void TakeTurn() {
    const absl::Status status = TakeSample();
    if (!status.ok()) {
      entry_.skipped = std::string(status.message());
      entry_.failed = !absl::IsUnimplemented(status);
    }
    if (status.ok() && options_.devices.empty() && !NeedsFreshSubject(scenario_)) {
      return Signal(SIGSTOP);
    }
    subject_.reset();
    rig_.reset();
  }

 private:
  absl::Status TakeSample() {
    if (subject_ == nullptr) RETURN_IF_ERROR(SetUp());
    Signal(SIGCONT);
    RETURN_IF_ERROR(subject_->Resume());
    ASSIGN_OR_RETURN(Sample sample,
                     bench::TakeSample(*rig_, *subject_, absl::Seconds(options_.seconds)));
    entry_.samples.push_back(std::move(sample));
    return absl::OkStatus();
  }

  absl::Status SetUp() {
    const SubjectKind& kind = *FindKind(entry_.subject);
    const bool fresh = NeedsFreshSubject(scenario_);
    if (!kind.follows_rules && (fresh || scenario_.measure == Measure::kChange)) {
      return absl::UnimplementedError("it has no rules");
    }
    if (!kind.only_for.empty() && std::ranges::count(kind.only_for, scenario_.action) == 0) {
      const auto name = [](std::string* out, Action action) { *out += NameOf(action); };
      return absl::UnimplementedError("it is for --action " +
                                      absl::StrJoin(kind.only_for, ",", name));
    }
    const bool edits = kind.follows_rules || !kind.only_for.empty();
    if (scenario_.action == Action::kTenant && !edits)
      return absl::UnimplementedError("it does not route");
    if (scenario_.IsOverlay() && entry_.subject != "bridge" &&
        !(kind.follows_rules && entry_.subject.starts_with("flowtier"))) {
      return absl::UnimplementedError("the runner gives it no tunnel");
    }
    ASSIGN_OR_RETURN(rig_, Rig::Create(scenario_, workload_,
                                       {entry_.width, AffinityFor(entry_.width), kind.for_xdp,
                                        edits, options_.devices, options_.baseline_daemon}));
    ASSIGN_OR_RETURN(subject_, kind.start(*rig_));
    return fresh || !kind.follows_rules ? absl::OkStatus() : subject_->LoadRules(workload_.rules);
  }

  void Signal(int signal) const {
    if (subject_ == nullptr) return;
    for (const pid_t pid : subject_->Processes()) kill(pid, signal);
  }

  const Scenario& scenario_;
  const Workload& workload_;
  const RunOptions& options_;
  Entry& entry_;
  std::unique_ptr<Rig> rig_;
  std::unique_ptr<Subject> subject_;
};

std::vector<Entry> EntriesOf(const Scenario& scenario, const RunOptions& options) {
  std::vector<std::string> subjects = scenario.subjects;
  if (!options.baseline_daemon.empty() && std::ranges::count(subjects, kBaselineSubject) == 0) {
    subjects.insert(subjects.begin(), kBaselineSubject);
  }
  std::vector<Entry> entries;
  for (const std::string& subject : subjects) {
    for (const Width width : scenario.widths) {
      const bool plain = scenario.widths.size() == 1 && width.queues == 1;
      const std::string shape = absl::StrCat(" ", width.queues, "q/", width.cores, "c");
      entries.push_back({plain ? subject : subject + shape, subject, width});
    }
  }
  return entries;
}

}  // namespace

absl::Status CheckRunnable(const Scenario& scenario, const RunOptions& options) {
  for (const std::string& subject : scenario.subjects) {
    if (FindKind(subject) == nullptr) return absl::InvalidArgumentError("no subject " + subject);
    if (subject == kBaselineSubject && options.baseline_daemon.empty()) {
      return absl::InvalidArgumentError(subject + " needs --baseline-daemon");
    }
  }
  if (std::isnan(options.seconds)) return absl::InvalidArgumentError("--seconds is not a number");
  if (!scenario.classbench.empty()) RETURN_IF_ERROR(ReadClassBench(scenario.classbench).status());
  if (options.devices.empty()) return absl::OkStatus();
  if (scenario.measure != Measure::kRate ||
      (scenario.topology != Topology::kPort && scenario.topology != Topology::kPvp)) {
    return absl::InvalidArgumentError(
        "with --devices only the rate of forwarding is measured; give --topology port or pvp");
  }
  if (options.devices.size() != (scenario.HasGuest() ? 3 : 2)) {
    return absl::InvalidArgumentError(absl::StrCat("--topology ", NameOf(scenario.topology),
                                                   " takes --devices IN,OUT",
                                                   scenario.HasGuest() ? ",GUEST" : ""));
  }
  if (scenario.IsStateful() || scenario.IsEdge()) {
    return absl::InvalidArgumentError(
        absl::StrCat("--action ", NameOf(scenario.action), " needs the runner's own generator"));
  }
  if (scenario.layer > Layer::kL4) {
    return absl::InvalidArgumentError(
        absl::StrCat("--layer ", NameOf(scenario.layer), " needs the runner's own generator"));
  }
  if (!scenario.classbench.empty() || scenario.traffic != Traffic::kUniform) {
    return absl::InvalidArgumentError(
        "with --devices the traffic is your generator's, so --classbench and --traffic cannot "
        "apply");
  }
  for (const Width width : scenario.widths)
    RETURN_IF_ERROR(Outside::Check(options.devices, width.queues));
  return absl::OkStatus();
}

absl::StatusOr<Outcome> RunScenario(const Scenario& scenario, const RunOptions& options,
                                    Progress progress) {
  ASSIGN_OR_RETURN(const Workload workload, MakeWorkload(scenario));
  Outcome outcome = {scenario, EntriesOf(scenario, options)};
  std::list<Contestant> order;
  for (Entry& entry : outcome.entries) order.emplace_back(scenario, workload, options, entry);
  for (int round = 1; round <= std::min(options.rounds, scenario.most_rounds); ++round) {
    for (Contestant& contestant : order) {
      if (!contestant.entry().skipped.empty()) continue;
      progress(absl::StrCat("round ", round, ", ", contestant.entry().name));
      contestant.TakeTurn();
      RETURN_IF_ERROR(os::CheckInterrupt());
    }
    order.splice(order.end(), order, order.begin());  // Each goes first in turn.
  }
  order.clear();
  return outcome;
}

}  // namespace flowtier::bench
