// flowtier-lab: runs `flowtier bench` and `flowtier demo`. flowtier replaces itself with this
// program, so that the benchmarks, the demo and the lab under them stay out of the product.

#include <algorithm>
#include <string>
#include <vector>

#include "tools/cli/base/lab_commands.h"
#include "tools/cli/base/parser.h"
#include "tools/demo/demo.h"
#include "tools/lab/bench_command.h"

namespace flowtier::cli {
namespace {

class LabCommandLine {
 public:
  LabCommandLine() {
    DeclareBench();
    DeclareDemo();
  }

  int Run(int argc, char** argv) { return parser_.Run(argc, argv); }

 private:
  void DeclareBench() {
    CLI::App& command = DescribeBench(parser_.app());
    parser_.SetAction(command, [this] { return Bench(bench_, parser_.flags().json); });
    const auto list = [&](const char* flag, auto& values, const char* help) {
      return command.add_option(flag, values, help)->delimiter(',');
    };
    const auto words = [&]<typename Enum>(const char* flag, std::vector<Enum>& values,
                                          const char* help) {
      const auto names = NamesOf(Enum{});
      const auto take = [&values, names](const std::vector<std::string>& given) {
        for (const std::string& word : given) {
          values.push_back(static_cast<Enum>(std::ranges::find(names, word) - names.begin()));
        }
      };
      command.add_option_function<std::vector<std::string>>(flag, take, help)
          ->delimiter(',')
          ->check(CLI::IsMember(std::vector<std::string>(names.begin(), names.end())));
    };
    bench::Sweep& sweep = bench_.sweep;
    words("--measure", sweep.measures, "What to measure (default: rate)");
    words("--topology", sweep.topologies, "The frames' way (default: port)");
    list("--flows", sweep.flows, "With one rule each (default: 1000), or new connections (100000)")
        ->check(CLI::Range(1, 1'000'000));
    words("--layer", sweep.layers, "What tells the flows apart (default: l3)");
    list("--size", sweep.frame_bytes, "Bytes of a frame (default: 64)")
        ->check(CLI::Range(64, 1514));
    words("--traffic", sweep.traffic, "How packets fall on the flows (default: uniform)");
    words("--action", sweep.actions, "What the last hop does (default: forward)");
    list("--tap-offloads", sweep.tap_offloads, "For pvp (default: off)")->type_name("on|off");
    list("--offered", sweep.offered, "Packets a second, for latency and cpu")
        ->check(CLI::Range(1, 100'000'000));
    list("--classbench", sweep.classbench, "Take the rules from these files")
        ->check(CLI::ExistingFile);
    list("--queues", sweep.queues, "Receive queues of each port (default: the cores)")
        ->check(CLI::Range(1, 64));
    list("--cores", sweep.cores, "Processors for each subject (default: 1)")
        ->check(CLI::Range(1, 64));
    std::vector<std::string> subjects;
    for (const bench::SubjectKind& kind : bench::SubjectKinds()) subjects.emplace_back(kind.name);
    list("--subjects", sweep.subjects, "The first is the baseline")->check(CLI::IsMember(subjects));

    command
        .add_option("--baseline-daemon", bench_.run.baseline_daemon,
                    "Compare with this flowtierd, of another build")
        ->check(CLI::ExistingFile);
    list("--devices", bench_.run.devices, "Use these, with a generator of your own")
        ->type_name("IN,OUT[,GUEST]");
    command.add_option("--rounds", bench_.run.rounds, "Measurements of each subject")
        ->check(CLI::Range(1, 1000))
        ->capture_default_str();
    command.add_option("--seconds", bench_.run.seconds, "The length of each")
        ->check(CLI::Range(0.01, 60.0))
        ->capture_default_str();
    command.add_option("--report", bench_.report, "Write JSON, CSV, plots and a web page here")
        ->type_name("DIRECTORY");
  }

  void DeclareDemo() {
    CLI::App& command = DescribeDemo(parser_.app());
    parser_.SetAction(command, [this] { return RunDemo(demo_); });
    command
        .add_option("--simulated-nic", demo_.simulated_nic,
                    "Show all five tiers, borrowing two ports of the test VM's NIC and the far "
                    "ends of their wires")
        ->type_name("PORT,FAR,PORT,FAR")
        ->delimiter(',')
        ->check(Name());
  }

  Parser parser_{"Runs flowtier's benchmarks and demo. flowtier starts it for these commands."};
  BenchFlags bench_;
  DemoOptions demo_;
};

}  // namespace
}  // namespace flowtier::cli

int main(int argc, char** argv) { return flowtier::cli::LabCommandLine().Run(argc, argv); }
