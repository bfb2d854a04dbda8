#include "controller/frontend/openflow/server.h"

#include "datapath/base/status_macros.h"
#include "spdlog/spdlog.h"

namespace flowtier::openflow {

void Server::Configure(BridgeSettings settings, std::vector<ControllerSettings> controllers) {
  const BridgeSettings before = bridge_.Settings();
  const bool is_another =
      before.datapath_id != settings.datapath_id || before.versions != settings.versions;
  bridge_.Configure(std::move(settings));
  controllers.push_back({{absl::StrCat("punix:", bridge_.Name(), ".mgmt"), /*is_service=*/true}});
  std::erase_if(controllers_, [&](const auto& entry) {
    const ControllerSettings& old = entry.second.settings;
    return std::ranges::count(controllers, old) == 0 || (is_another && !old.session.is_service);
  });
  for (const ControllerSettings& wanted : controllers) {
    Controller& controller = controllers_[wanted.session.target];
    if (controller.remote.ok()) continue;
    const absl::Status earlier = controller.remote.status();
    controller = {wanted, Start(wanted)};
    if (const absl::Status& status = controller.remote.status(); !status.ok() && status != earlier)
      spdlog::warn("{}: {}", bridge_.Name(), std::string(status.message()));
  }
}

void Server::KeepOnly(const std::set<std::string>& targets) {
  std::erase_if(controllers_, [&](const auto& entry) {
    return !entry.second.settings.session.is_service && !targets.contains(entry.first);
  });
}

absl::StatusOr<std::unique_ptr<Remote>> Server::Start(const ControllerSettings& settings) {
  constexpr uint16_t kOpenFlowPort = 6653;
  ASSIGN_OR_RETURN(Endpoint endpoint,
                   Endpoint::Parse(settings.session.target, kOpenFlowPort, run_directory_));
  // Whoever may write to the database must not gain the daemon's reach in the file system.
  const std::filesystem::path path = std::filesystem::path(endpoint.path).lexically_normal();
  if (!path.empty() && path.parent_path() / "" != run_directory_.lexically_normal() / "")
    return absl::PermissionDeniedError(
        absl::StrCat("the socket ", endpoint.path, " is not in ", run_directory_.string()));
  return Remote::Start({std::move(endpoint), settings.tls, settings.longest_backoff},
                       [this, options = settings.session](Stream& stream) {
                         return Serve(stream, bridge_, options);
                       });
}

ControllerStatus Server::Status(const std::string& target) const {
  ControllerStatus status;
  if (const auto found = controllers_.find(target); found != controllers_.end()) {
    const auto& remote = found->second.remote;
    status.last_error =
        remote.ok() ? (*remote)->LastError() : std::string(remote.status().message());
  }
  for (const Bridge::Member::State& member : bridge_.Members()) {
    if (member.target == target) status.connection = member;
  }
  return status;
}

}  // namespace flowtier::openflow
