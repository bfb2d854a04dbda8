// The flower benchmark: how fast flowtierd installs filters, in namespaces of its own.

#include <sys/utsname.h>

#include <iostream>
#include <vector>

#include "CLI/CLI.hpp"
#include "absl/status/status.h"
#include "absl/strings/str_format.h"
#include "datapath/base/status_macros.h"
#include "tools/bench/install_rate/comparison.h"
#include "tools/bench/install_rate/install_rate.h"
#include "tools/os/interrupt.h"

namespace flowtier::bench::installs {
namespace {

constexpr char kLegend[] = R"(
  tc -batch   the same match and actions: a counting gact, then mirred; less tc's start-up
  no gact     mirred alone
  unpinning   from the write that lifts `pin=user` from cached flows, until status has all in `tc`
  by packets  from sending each flow's first packet, so it includes forwarding those in `user`
)";

absl::Status Run(const InstallRateOptions& options, int rounds) {
  utsname system{};
  uname(&system);
  std::cout << absl::StreamFormat(
                   "Linux %s. Median (least-most) of %d interleaved rounds. Ratios are taken "
                   "within each round.",
                   system.release, rounds)
            << std::endl;
  ASSIGN_OR_RETURN(const Comparison comparison, PrepareInstallRate(options));
  ASSIGN_OR_RETURN(const std::vector<Result> results,
                   Compare(comparison, rounds, absl::ZeroDuration()));
  std::cout << "\n" << comparison.title << "\n" << FormatResults(comparison, results) << kLegend;
  return absl::OkStatus();
}

}  // namespace
}  // namespace flowtier::bench::installs

int main(int argc, char** argv) {
  CLI::App app(
      "Compares the rate at which flowtierd installs flower filters with that of `tc -batch`. "
      "Needs root and a kernel with flower. $FLOWTIERD chooses another daemon.");
  flowtier::bench::installs::InstallRateOptions options = {.filters = 2'000};
  int rounds = 5;
  app.option_defaults()->always_capture_default();
  // With more, an emulated machine's first flows would idle out before its last were installed.
  app.add_option("--filters", options.filters, "Filters installed in a measurement")
      ->check(CLI::Range(100, 10'000));
  app.add_option("--rounds", rounds, "Measurements of each subject")->check(CLI::Range(1, 1'000));
  app.add_flag("--verbose", options.verbose, "Show where the time goes, and the filters");
  CLI11_PARSE(app, argc, argv);

  const absl::Status status = flowtier::os::RunInterruptibly(
      [&] { return flowtier::bench::installs::Run(options, rounds); });
  if (status.ok()) return 0;
  std::cerr << "flower: " << status.message() << "\n";
  return 1;
}
