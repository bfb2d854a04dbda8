// ovs-vswitchd's command line and environment.

#ifndef FLOWTIER_CONTROLLER_VSWITCHD_OPTIONS_H_
#define FLOWTIER_CONTROLLER_VSWITCHD_OPTIONS_H_

#include <filesystem>
#include <string>
#include <variant>
#include <vector>

#include "controller/daemon/flags.h"
#include "controller/frontend/stream/stream.h"

namespace flowtier::vswitchd {

// Its paths are absolute, and empty for what is not wanted.
struct Options {
  std::string database;
  std::filesystem::path run_directory;
  std::filesystem::path pid_file;
  std::filesystem::path log_file;
  std::string control_socket;  // Empty for the usual one, or "none".
  std::vector<std::string> log_levels;
  bool detach = false;
  bool keep_directory = false;
  bool monitor = false;
  TlsFiles tls;  // For the database.
  Flags flags;
};

// What --version prints. Open vSwitch's scripts take the last word for the version.
std::string VersionText();

// Or the status to exit with, once help or an error has been printed.
std::variant<Options, int> ParseOptions(int argc, char** argv);

}  // namespace flowtier::vswitchd

#endif  // FLOWTIER_CONTROLLER_VSWITCHD_OPTIONS_H_
