// The restart benchmark: how long a daemon takes from its start until it forwards new flows.

#include <algorithm>
#include <csignal>
#include <iostream>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include "CLI/CLI.hpp"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "datapath/base/status_macros.h"
#include "tests/lab/frame_socket.h"
#include "tests/lab/switch.h"
#include "tests/lab/veth.h"
#include "tools/bench/flows.h"
#include "tools/bench/spread.h"
#include "tools/os/interrupt.h"

namespace flowtier::bench {
namespace {

struct Flags {
  uint32_t rules = 100'000;
  uint32_t flows = 131'072;
  int rounds = 7;
};

struct Stop {
  const char* name;
  int signal;
  std::vector<double> forwarding;  // Seconds, for each round.
  std::vector<double> answering;
};

// One rule for each address, in random order, with flows in the kernel as far as they fit. The
// probe's is pinned to `user`, so only a daemon can forward it.
std::string Rules(uint32_t count) {
  std::vector<uint32_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, std::mt19937(1));
  std::string rules;
  for (const uint32_t i : order) {
    absl::StrAppend(&rules, i == 0 ? "pin=user," : "", "in_port=1,ip,nw_src=", Source(i),
                    " actions=output:2\n");
  }
  return rules;
}

absl::Status Measure(lab::Switch& sw, const lab::FrameSocket& from, const lab::FrameSocket& to,
                     Stop& stop) {
  const Frame probe = FrameFrom(0);
  RETURN_IF_ERROR(sw.daemon().Stop(stop.signal).status());
  while (to.Receive(absl::Milliseconds(100)).ok()) continue;

  const absl::Time start = absl::Now();
  const auto elapsed = [&] { return absl::ToDoubleSeconds(absl::Now() - start); };
  RETURN_IF_ERROR(sw.daemon().Spawn());
  do {
    if (elapsed() > 300) return absl::DeadlineExceededError("nothing is forwarded");
    RETURN_IF_ERROR(from.Send(probe));
  } while (!to.Receive(absl::Milliseconds(2)).ok());
  stop.forwarding.push_back(elapsed());
  RETURN_IF_ERROR(sw.daemon().AwaitListening());
  stop.answering.push_back(elapsed());
  // Until it has let go of its predecessor's table.
  absl::SleepFor(absl::Seconds(1.5));
  return absl::OkStatus();
}

std::string FormatSpread(std::vector<double> values) {
  const Spread spread = SpreadOf(std::move(values));
  return absl::StrFormat("%.2f (%.2f-%.2f)", spread.median, spread.min, spread.max);
}

absl::Status Run(const Flags& flags) {
  ASSIGN_OR_RETURN(const lab::Namespace ns, lab::Namespace::Create());
  ASSIGN_OR_RETURN(const lab::Namespace hosts, lab::Namespace::Create());
  const std::string room = absl::StrCat(flags.flows);
  ASSIGN_OR_RETURN(lab::Switch sw,
                   lab::Switch::Start(ns, {.flags = {"--bpf-flows", room, "--ahead-flows", room}}));
  for (const char* name : {"in", "out"}) {
    RETURN_IF_ERROR(lab::AddVeth(ns, hosts, {.port = name, .device = name}));
    RETURN_IF_ERROR(sw.AddPort(name, lab::Hook::kAuto));
  }
  ASSIGN_OR_RETURN(const lab::FrameSocket from, lab::FrameSocket::Open(hosts, "in"));
  ASSIGN_OR_RETURN(const lab::FrameSocket to, lab::FrameSocket::Open(hosts, "out"));
  RETURN_IF_ERROR(sw.LoadRules(Rules(flags.rules)));
  ASSIGN_OR_RETURN(const uint64_t flows, sw.FlowsIn("tc-bpf"));

  std::vector<Stop> stops = {{"SIGTERM", SIGTERM}, {"SIGKILL", SIGKILL}};
  for (int round = 0; round < flags.rounds; ++round) {
    for (Stop& stop : stops) RETURN_IF_ERROR(sw.WithLog(Measure(sw, from, to, stop)));
  }
  std::cout << absl::StreamFormat(
      "Seconds from the daemon's start, with %d rules and %d flows to take over.\n"
      "Median (least-most) of %d interleaved rounds.\n\n%-9s%-25s%s\n",
      flags.rules, flows, flags.rounds, "After", "A new flow is forwarded", "The API answers");
  for (const Stop& stop : stops) {
    std::cout << absl::StreamFormat("%-9s%-25s%s\n", stop.name, FormatSpread(stop.forwarding),
                                    FormatSpread(stop.answering));
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace flowtier::bench

int main(int argc, char** argv) {
  CLI::App app(
      "Times restarts of flowtierd. Needs root. $FLOWTIERD chooses another daemon than the one "
      "built with it.");
  flowtier::bench::Flags flags;
  app.option_defaults()->always_capture_default();
  app.add_option("--rules", flags.rules, "One for each address")->check(CLI::Range(1, 4'000'000));
  app.add_option("--flows", flags.flows, "The BPF table's room")->check(CLI::Range(1, 4'000'000));
  app.add_option("--rounds", flags.rounds, "Restarts of each kind")->check(CLI::Range(1, 1'000));
  CLI11_PARSE(app, argc, argv);

  const absl::Status status =
      flowtier::os::RunInterruptibly([&] { return flowtier::bench::Run(flags); });
  if (status.ok()) return 0;
  std::cerr << "restart: " << status.message() << "\n";
  return 1;
}
