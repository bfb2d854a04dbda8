// flowtier-vswitchd: the daemon, with the front ends by which it stands in for ovs-vswitchd.

#include <csignal>
#include <iostream>

#include "controller/daemon/daemon.h"
#include "controller/frontend/ovsdb/client.h"
#include "controller/frontend/unixctl/commands.h"
#include "controller/vswitchd/log.h"
#include "controller/vswitchd/options.h"
#include "controller/vswitchd/process.h"
#include "datapath/base/status_macros.h"
#include "spdlog/spdlog.h"

namespace flowtier::vswitchd {
namespace {

using unixctl::Arguments;

absl::StatusOr<std::string> Silent(const absl::Status& status) {
  RETURN_IF_ERROR(status);
  return "";
}

void AddProcessCommands(unixctl::Commands& commands, std::function<absl::Status()> clean_up) {
  const auto exit = [clean_up = std::move(clean_up)](Arguments arguments) {
    if (!arguments.empty() && arguments[0] != "--cleanup")
      return Silent(unixctl::UsageError("the only option is --cleanup"));
    const absl::Status status = arguments.empty() ? absl::OkStatus() : clean_up();
    kill(getpid(), SIGTERM);
    return Silent(status);
  };
  const auto set_levels = [](Arguments settings) {
    absl::Status status;
    for (const std::string& setting : settings) status.Update(SetLogLevel(setting));
    return Silent(status);
  };
  commands.Add("exit", {"[--cleanup]", 0, 1, exit});
  commands.Add("version", {"", 0, 0, [](Arguments) { return VersionText(); }});
  commands.Add("vlog/set", {"[DESTINATION:]LEVEL...", 1, SIZE_MAX, set_levels});
  commands.Add("vlog/list", {"", 0, 0, [](Arguments) { return ListLogLevels(); }});
  commands.Add("vlog/reopen", {"", 0, 0, [](Arguments) { return Silent(ReopenLog()); }});
}

// The database's client, and its connection.
class Database {
 public:
  absl::Status Follow(Switch& the_switch, const Options& options) {
    constexpr uint16_t kOvsdbPort = 6640;
    ASSIGN_OR_RETURN(Endpoint endpoint,
                     Endpoint::Parse(options.database, kOvsdbPort, options.run_directory));
    if (endpoint.listens)
      return absl::InvalidArgumentError("the database must be at unix:, tcp: or ssl:");
    const MutexLock lock(mutex_);
    ovsdb::Client& client =
        client_.emplace(the_switch, options.run_directory, [this] { configured_.Ring(); });
    ASSIGN_OR_RETURN(remote_, Remote::Start({std::move(endpoint), options.tls, absl::Seconds(1)},
                                            std::bind_front(&ovsdb::Client::Serve, &client)));
    return absl::OkStatus();
  }

  void AwaitConfiguration(absl::Duration most) const { WaitUnless(configured_, most); }

  void Leave() {
    const MutexLock lock(mutex_);
    remote_.reset();
    client_.reset();
  }

 private:
  Doorbell configured_;
  Mutex mutex_;
  std::optional<ovsdb::Client> client_ ABSL_GUARDED_BY(mutex_);
  std::unique_ptr<Remote> remote_ ABSL_GUARDED_BY(mutex_);
};

absl::StatusOr<std::unique_ptr<Remote>> ListenForCommands(const unixctl::Commands& commands,
                                                          const Options& options) {
  if (options.control_socket == "none") return nullptr;
  const std::string path = options.control_socket.empty()
                               ? absl::StrCat("ovs-vswitchd.", getpid(), ".ctl")
                               : options.control_socket;
  ASSIGN_OR_RETURN(Endpoint endpoint, Endpoint::Parse("punix:" + path, 0, options.run_directory));
  return Remote::Start({std::move(endpoint)},
                       std::bind_front(&unixctl::Commands::Serve, &commands));
}

absl::Status Run(const Options& options) {
  for (const std::string& setting : options.log_levels) RETURN_IF_ERROR(SetLogLevel(setting));
  RETURN_IF_ERROR(OpenLog(options.log_file));
  std::optional<Detachment> detachment;
  if (options.detach) {
    ASSIGN_OR_RETURN(detachment, Detachment::Fork());
  }
  if (options.monitor) RETURN_IF_ERROR(Supervise(options.detach));
  PidFile pid_file;
  if (!options.pid_file.empty()) RETURN_IF_ERROR(pid_file.Create(options.pid_file));

  ASSIGN_OR_RETURN(const std::unique_ptr<Daemon> daemon, Daemon::Start(options.flags));
  Switch& the_switch = daemon->GetSwitch();
  // Open vSwitch's scripts learn from these lines what its datapath can do.
  spdlog::info("Datapath supports ct_clear action");
  spdlog::info("VLAN header stack length probed as {}", int{FT_MAX_VLANS});

  Database database;
  RETURN_IF_ERROR(database.Follow(the_switch, options));
  unixctl::Commands commands;
  AddProcessCommands(commands, [&] {
    database.Leave();
    return the_switch.Teardown().status();
  });
  AddBridgeCommands(commands, the_switch);
  AddConnectionCommands(commands, the_switch);
  AddFlowCommands(commands, the_switch);
  ASSIGN_OR_RETURN(const std::unique_ptr<Remote> control, ListenForCommands(commands, options));

  if (detachment) {
    database.AwaitConfiguration(absl::Seconds(30));
    if (!options.keep_directory && chdir("/") != 0) return SystemError("change to /");
    detachment->Ready();
  }
  daemon->AwaitSignal();
  return absl::OkStatus();
}

}  // namespace
}  // namespace flowtier::vswitchd

int main(int argc, char** argv) {
  const auto options = flowtier::vswitchd::ParseOptions(argc, argv);
  if (const int* exit_status = std::get_if<int>(&options)) return *exit_status;
  const absl::Status status =
      flowtier::vswitchd::Run(std::get<flowtier::vswitchd::Options>(options));
  if (!status.ok()) std::cerr << "flowtier-vswitchd: " << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
