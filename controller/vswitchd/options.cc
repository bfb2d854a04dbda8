#include "controller/vswitchd/options.h"

#include <CLI/CLI.hpp>

#include "proto/version.h"

namespace flowtier::vswitchd {
namespace {

std::optional<std::filesystem::path> DirectoryIn(const char* variable) {
  const char* value = secure_getenv(variable);
  return value != nullptr && *value != '\0' ? std::optional(std::filesystem::absolute(value))
                                            : std::nullopt;
}

// A daemon with directories of its own keeps apart from the machine's, and from its settings.
std::variant<Flags, int> ParseSwitchFlags(std::string config) {
  constexpr char kUsualConfig[] = "/etc/flowtier/flowtierd.conf";
  const auto run = DirectoryIn("OVS_RUNDIR");
  const auto state = DirectoryIn("OVS_DBDIR") ? DirectoryIn("OVS_DBDIR") : run;
  if (config.empty() && !state && std::filesystem::exists(kUsualConfig)) config = kUsualConfig;
  std::vector<std::string> words = {"flowtier-vswitchd"};
  if (!config.empty()) words.push_back("--config=" + config);
  if (state) words.push_back("--state-dir=" + (*state / "flowtier").string());
  if (state) words.push_back("--listen=unix:" + (run.value_or(*state) / "flowtier.sock").string());
  std::vector<char*> arguments;
  arguments.reserve(words.size());
  for (std::string& word : words) arguments.push_back(word.data());
  return ParseFlags(static_cast<int>(arguments.size()), arguments.data());
}

// In getopt's manner, an optional value must be attached, so that the next word is not taken for
// it.
std::vector<std::string> WithDefaultValues(int argc, char** argv,
                                           const std::filesystem::path& log_directory) {
  const std::map<std::string, std::string> whole = {
      {"--pidfile", "--pidfile=ovs-vswitchd.pid"},
      {"--log-file", "--log-file=" + (log_directory / "ovs-vswitchd.log").string()},
      {"--verbose", "--verbose=dbg"},
      {"-v", "-vdbg"}};
  std::vector<std::string> words;  // From the last, as CLI11 takes them.
  for (int i = argc - 1; i > 0; --i)
    words.push_back(whole.contains(argv[i]) ? whole.at(argv[i]) : argv[i]);
  return words;
}

}  // namespace

std::string VersionText() {
  return absl::StrCat("flowtier-vswitchd ", kVersion, ", in place of Open vSwitch 3.1.0");
}

std::variant<Options, int> ParseOptions(int argc, char** argv) {
  Options options = {.run_directory = DirectoryIn("OVS_RUNDIR").value_or("/var/run/openvswitch")};
  options.database = "unix:" + (options.run_directory / "db.sock").string();
  std::string pid_file;
  std::string log_file;
  std::string config;

  CLI::App app("The flowtier switch, in place of ovs-vswitchd.", "flowtier-vswitchd");
  app.footer("Example:\n  flowtier-vswitchd --pidfile --detach --log-file");
  app.set_version_flag("-V,--version", VersionText());
  app.add_option("DATABASE", options.database, "Where ovsdb-server listens: unix:, tcp: or ssl:");
  app.add_flag("--detach", options.detach, "Run in the background, once configured");
  app.add_flag("--no-chdir", options.keep_directory, "Do not change to / then");
  app.add_flag("--monitor", options.monitor, "Start again after a crash");
  app.add_option("--pidfile", pid_file, "Write the process's id; by itself, to ovs-vswitchd.pid");
  app.add_option("--unixctl", options.control_socket, "The socket for ovs-appctl, or none");
  app.add_option("--log-file", log_file, "Log to a file; by itself, to ovs-vswitchd.log");
  app.add_option("-v,--verbose", options.log_levels,
                 "[console|syslog|file:]off|emer|err|warn|info|dbg")
      ->allow_extra_args(false);
  app.add_option("-p,--private-key", options.tls.private_key, "For an ssl: database");
  app.add_option("-c,--certificate", options.tls.certificate, "For an ssl: database");
  app.add_option("-C,--ca-cert", options.tls.authority, "For an ssl: database");
  app.add_option("--config", config,
                 "flowtierd's options; by default /etc/flowtier/flowtierd.conf");
  app.add_flag("--mlockall,--disable-system,--disable-system-route,--no-self-confinement")
      ->description("Accepted, and without effect");
  try {
    app.parse(
        WithDefaultValues(argc, argv, DirectoryIn("OVS_LOGDIR").value_or("/var/log/openvswitch")));
  } catch (const CLI::ParseError& error) {
    return app.exit(error);
  }
  if (!pid_file.empty()) options.pid_file = options.run_directory / pid_file;
  if (!log_file.empty()) options.log_file = std::filesystem::absolute(log_file);
  std::variant<Flags, int> flags = ParseSwitchFlags(config);
  if (const int* exit_status = std::get_if<int>(&flags)) return *exit_status;
  options.flags = std::get<Flags>(std::move(flags));
  return options;
}

}  // namespace flowtier::vswitchd
