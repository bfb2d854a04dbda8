// flowtierd: runs the daemon until a signal comes.

#include <iostream>

#include "controller/daemon/daemon.h"
#include "spdlog/sinks/stdout_sinks.h"
#include "spdlog/spdlog.h"

int main(int argc, char** argv) {
  auto flags = flowtier::ParseFlags(argc, argv);
  if (const int* exit_status = std::get_if<int>(&flags)) return *exit_status;
  spdlog::set_default_logger(spdlog::stderr_logger_mt("flowtierd"));
  spdlog::set_pattern("%Y-%m-%dT%H:%M:%S.%e %l: %v");
  const auto daemon = flowtier::Daemon::Start(std::get<flowtier::Flags>(std::move(flags)));
  if (!daemon.ok()) {
    std::cerr << "flowtierd: " << daemon.status().message() << '\n';
    return 1;
  }
  (*daemon)->AwaitSignal();
}
