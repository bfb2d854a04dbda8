// Server: OpenFlow for one bridge: its management socket, and the controllers that it dials or
// listens for. For one thread.

#ifndef FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_SERVER_H_
#define FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_SERVER_H_

#include <filesystem>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "controller/frontend/openflow/session.h"
#include "controller/frontend/stream/remote.h"

namespace flowtier::openflow {

struct ControllerSettings {
  SessionOptions session;
  TlsFiles tls;
  absl::Duration longest_backoff = absl::Seconds(8);

  friend bool operator==(const ControllerSettings&, const ControllerSettings&) = default;
};

struct ControllerStatus {
  std::optional<Bridge::Member::State> connection;
  std::string last_error;
};

class Server {
 public:
  // The management socket is `name`.mgmt in the directory.
  Server(Switch& the_switch, const std::string& name, BridgeSettings settings,
         std::filesystem::path run_directory)
      : run_directory_(std::move(run_directory)), bridge_(the_switch, name, std::move(settings)) {}

  // Connections go on unless their own settings, or the bridge's identity, have changed.
  void Configure(BridgeSettings settings, std::vector<ControllerSettings> controllers);

  // Ends the connections of the controllers with other targets.
  void KeepOnly(const std::set<std::string>& targets);

  ControllerStatus Status(const std::string& target) const;

 private:
  struct Controller {
    ControllerSettings settings;
    absl::StatusOr<std::unique_ptr<Remote>> remote;
  };

  absl::StatusOr<std::unique_ptr<Remote>> Start(const ControllerSettings& settings);

  const std::filesystem::path run_directory_;
  Bridge bridge_;
  std::map<std::string, Controller> controllers_;  // By target.
};

}  // namespace flowtier::openflow

#endif  // FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_SERVER_H_
