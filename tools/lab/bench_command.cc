#include "tools/lab/bench_command.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "datapath/base/status_macros.h"
#include "tools/bench/runner/formats.h"
#include "tools/bench/runner/html.h"
#include "tools/bench/runner/usage.h"
#include "tools/cli/base/output.h"
#include "tools/os/interrupt.h"

namespace flowtier::cli {
namespace {

// A terminal gets every step, on one line. Anything else gets a line for each scenario.
class ProgressLine {
 public:
  explicit ProgressLine(std::string task) : task_(std::move(task)) {
    if (!terminal_) std::fprintf(stderr, "%s\n", task_.c_str());
  }
  ~ProgressLine() {
    if (terminal_) std::fputs("\r\x1b[K", stderr);
  }

  void operator()(const std::string& step) const {
    if (!terminal_) return;
    std::fprintf(stderr, "\r\x1b[K\x1b[?7l%s: %s\x1b[?7h", task_.c_str(), step.c_str());
  }

 private:
  const std::string task_;
  const bool terminal_ = isatty(STDERR_FILENO) != 0;
};

void PrintOutcome(const bench::Outcome& outcome) {
  const auto rows = bench::TableOf(outcome);
  Table table(rows[0]);
  std::vector<std::string> skipped;
  for (const auto& row : absl::MakeSpan(rows).subspan(1)) {
    row.size() == rows[0].size() ? table.Add(row) : skipped.push_back(row[0] + " " + row[1]);
  }
  PrintLine("");
  PrintLine(outcome.scenario.Title());
  if (skipped.size() + 1 < rows.size()) table.Print();
  std::ranges::for_each(skipped, PrintLine);
  std::fflush(stdout);
}

absl::Status WriteReport(const bench::Report& report, const std::filesystem::path& directory) {
  const std::vector<bench::Plot> plots = bench::DrawPlots(report);
  RETURN_IF_ERROR(os::WriteFile(directory / "results.json", bench::FormatJson(report)));
  RETURN_IF_ERROR(os::WriteFile(directory / "results.csv", bench::FormatCsv(report)));
  RETURN_IF_ERROR(os::WriteFile(directory / "report.html", bench::FormatHtml(report, plots)));
  for (size_t i = 0; i < plots.size(); ++i) {
    if (!plots[i].svg.ok()) {
      PrintDiagnostic(absl::StrCat("the report lacks plots: ", plots[i].svg.status().message()));
      break;
    }
    RETURN_IF_ERROR(os::WriteFile(directory / absl::StrCat("plot-", i + 1, ".svg"), *plots[i].svg));
  }
  return absl::OkStatus();
}

absl::Status RunPlan(const std::vector<bench::Scenario>& plan, const bench::RunOptions& options,
                     bool quiet, bench::Report& report) {
  if (!quiet) PrintLine(bench::Preamble(report));
  for (const bench::Scenario& scenario : plan) {
    const std::string task = absl::StrFormat("[%d/%d] %s", report.outcomes.size() + 1, plan.size(),
                                             Printable(scenario.Title()));
    ASSIGN_OR_RETURN(bench::Outcome outcome, RunScenario(scenario, options, ProgressLine(task)));
    if (!quiet) PrintOutcome(outcome);
    report.outcomes.push_back(std::move(outcome));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Bench(const BenchFlags& flags, bool json) {
  bench::Sweep sweep = flags.sweep;
  if (!flags.run.devices.empty() && sweep.topologies.empty()) {
    sweep.topologies = {flags.run.devices.size() == 3 ? bench::Topology::kPvp
                                                      : bench::Topology::kPort};
  }
  ASSIGN_OR_RETURN(const std::vector<bench::Scenario> plan,
                   bench::Plan(sweep, bench::AllowedCpus().size()));
  for (const bench::Scenario& scenario : plan) RETURN_IF_ERROR(CheckRunnable(scenario, flags.run));
  RETURN_IF_ERROR(lab::Namespace::Create().status());
  if (std::error_code error; !flags.report.empty()) {
    std::filesystem::create_directories(flags.report, error);
    if (error) return absl::ErrnoToStatus(error.value(), "cannot create " + flags.report);
  }

  // The scenarios that were finished are kept, also after an interrupt.
  bench::Report report = {bench::DescribeMachine(), bench::IsEmulated(), flags.run.rounds,
                          flags.run.seconds};
  absl::Status status =
      os::RunInterruptibly([&] { return RunPlan(plan, flags.run, json, report); });
  if (report.outcomes.empty()) return status;
  if (json) std::fputs(bench::FormatJson(report).c_str(), stdout);
  if (!flags.report.empty()) status.Update(WriteReport(report, flags.report));
  for (const bench::Outcome& outcome : report.outcomes) status.Update(outcome.Check());
  return status;
}

}  // namespace flowtier::cli
