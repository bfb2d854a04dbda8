// The forwarding benchmark: flowtier against the kernel's own best, in namespaces of its own.

#include <sched.h>

#include <cstdint>
#include <iostream>
#include <string>
#include <vector>

#include "CLI/CLI.hpp"
#include "absl/status/status.h"
#include "absl/strings/str_format.h"
#include "absl/time/time.h"
#include "datapath/status_macros.h"
#include "tools/bench/comparison.h"
#include "tools/bench/packet_rate.h"
#include "tools/bench/tcp_rate.h"
#include "tools/lab/interrupt.h"

namespace flowtier::bench {
namespace {

struct Flags {
  std::string only;
  std::vector<uint32_t> flows = {1, 1'000, 100'000};
  int rounds = 5;
  double seconds = 1;
  bool user_tier = true;
  int cpu = 0;
  int receiver_cpu = 0;
};

std::vector<int> AllowedCpus() {
  cpu_set_t allowed{};
  sched_getaffinity(0, sizeof(allowed), &allowed);
  std::vector<int> cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &allowed)) cpus.push_back(cpu);
  }
  return cpus;
}

void DefineFlags(CLI::App& app, Flags& flags) {
  // The first processor tends to get the machine's interrupts.
  const std::vector<int> cpus = AllowedCpus();
  flags.cpu = cpus.back();
  flags.receiver_cpu = cpus.front();

  app.option_defaults()->always_capture_default();
  app.add_option("--only", flags.only, "Run one of the two benchmarks")
      ->check(CLI::IsMember({"loop", "tcp"}));
  app.add_option("--flows", flags.flows, "Numbers of flows in the loop, one rule each")
      ->delimiter(',')
      ->check(CLI::Range(1, 1'000'000));
  app.add_option("--rounds", flags.rounds, "Measurements of each subject")
      ->check(CLI::Range(1, 1'000));
  app.add_option("--seconds", flags.seconds, "Length of a measurement")
      ->check(CLI::Range(0.01, 10.0));
  app.add_flag("!--no-user", flags.user_tier, "Leave out `--tiers user`");
  app.add_option("--cpu", flags.cpu, "Processor of the loop and of the TCP sender")
      ->check(CLI::IsMember(cpus));
  app.add_option("--receiver-cpu", flags.receiver_cpu, "Processor of the TCP receiver")
      ->check(CLI::IsMember(cpus));
}

absl::Status Report(const absl::StatusOr<Comparison>& comparison, const Flags& flags) {
  RETURN_IF_ERROR(comparison.status());
  std::cout << "\n" << comparison->title << std::endl;
  ASSIGN_OR_RETURN(const std::vector<Result> results,
                   Compare(*comparison, flags.rounds, absl::Seconds(flags.seconds)));
  std::cout << FormatResults(*comparison, results) << std::flush;
  return absl::OkStatus();
}

absl::Status Run(const Flags& flags) {
  std::cout << absl::StreamFormat(
      "Median (least-most) of %d interleaved rounds of %g s. Ratios are taken within each round.\n",
      flags.rounds, flags.seconds);
  if (flags.only != "tcp") {
    for (const uint32_t flows : flags.flows) {
      RETURN_IF_ERROR(Report(
          PreparePacketRate({.flows = flows, .cpu = flags.cpu, .user_tier = flags.user_tier}),
          flags));
    }
  }
  if (flags.only == "loop") return absl::OkStatus();
  return Report(PrepareTcpRate({.sender_cpu = flags.cpu, .receiver_cpu = flags.receiver_cpu}),
                flags);
}

}  // namespace
}  // namespace flowtier::bench

int main(int argc, char** argv) {
  CLI::App app(
      "Compares flowtier's packet rate with a bare XDP redirect's, and its TCP rate with the Linux "
      "bridge's. Needs root. $FLOWTIERD chooses another daemon than the one built with it.");
  flowtier::bench::Flags flags;
  flowtier::bench::DefineFlags(app, flags);
  CLI11_PARSE(app, argc, argv);

  const absl::Status status =
      flowtier::lab::RunInterruptibly([&] { return flowtier::bench::Run(flags); });
  if (status.ok()) return 0;
  std::cerr << "forwarding: " << status.message() << "\n";
  return 1;
}
