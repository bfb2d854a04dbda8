// The controller's benchmark: what one piece of work makes another wait for.

#include <iostream>
#include <map>
#include <string>
#include <vector>

#include "CLI/CLI.hpp"
#include "datapath/base/status_macros.h"
#include "tools/bench/controller/measures.h"
#include "tools/os/interrupt.h"

int main(int argc, char** argv) {
  namespace bench = flowtier::bench;
  const std::map<std::string, absl::Status (*)(const bench::Sizes&)> measures = {
      {"delays", bench::MeasureDelays},     {"floods", bench::MeasureFloods},
      {"clients", bench::MeasureClients},   {"pipeline", bench::MeasurePipeline},
      {"lists", bench::MeasureLists},       {"ports", bench::MeasurePorts},
      {"flow-mods", bench::MeasureFlowMods}};
  std::vector<std::string> chosen = {"delays", "floods", "clients",  "pipeline",
                                     "lists",  "ports",  "flow-mods"};
  bench::Sizes sizes;
  CLI::App app(
      "Times flowtierd's controller. Needs root. $FLOWTIERD chooses another daemon than the one "
      "built with it. Figures are the median (least-most) of interleaved rounds.");
  app.option_defaults()->always_capture_default();
  app.add_option("--measure", chosen, "What to time")->delimiter(',')->check(CLI::IsMember(chosen));
  app.add_option("--rounds", sizes.rounds, "Of each")->check(CLI::Range(1, 100));
  app.add_option("--rules", sizes.rules, "Of the large write")->check(CLI::Range(1, 4'000'000));
  app.add_option("--ports", sizes.ports, "To add in one write")->check(CLI::Range(1, 2000));
  CLI11_PARSE(app, argc, argv);

  const absl::Status status = flowtier::os::RunInterruptibly([&] {
    for (const std::string& name : chosen) RETURN_IF_ERROR(measures.at(name)(sizes));
    return absl::OkStatus();
  });
  if (status.ok()) return 0;
  std::cerr << "controller: " << status.message() << "\n";
  return 1;
}
