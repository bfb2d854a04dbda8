// Reconciler: makes the switch what a Plan asks for. It writes only what differs, and a bridge or
// port that is refused holds up no other. For one thread at a time.

#ifndef FLOWTIER_CONTROLLER_FRONTEND_OVSDB_RECONCILER_H_
#define FLOWTIER_CONTROLLER_FRONTEND_OVSDB_RECONCILER_H_

#include <filesystem>
#include <map>
#include <memory>
#include <string>

#include "controller/frontend/ovsdb/plan.h"

namespace flowtier::ovsdb {

// As Open vSwitch words it, since some programs look for that.
std::string NoDeviceError(const std::string& name);

class Reconciler {
 public:
  Reconciler(Switch& the_switch, std::filesystem::path run_directory)
      : switch_(the_switch), run_directory_(std::move(run_directory)) {}

  // Returns the plan as it has turned out, with its errors, numbers and addresses.
  Plan Apply(Plan plan);

  // Until this, a port that has been refused is tried again only if it or its device has changed.
  void ForgetRefusals() { refusals_.clear(); }

  openflow::ControllerStatus StatusOf(const std::string& bridge, const std::string& target) const;

 private:
  struct Refusal {
    PortSpec spec;
    unsigned ifindex;
    std::string error;
  };

  absl::Status Write(bool force, absl::FunctionRef<absl::Status(Transaction&)> stage);
  void CheckPort(const Config& config, PortPlan& port) const;
  void Number(const Config& config, BridgePlan& bridge);
  void RemoveUnwanted(const Plan& plan);
  void PutBridge(BridgePlan& bridge);
  void PutMonitors(BridgePlan& bridge);
  void PutPorts(Plan& plan, bool internal);
  void PutZones(Plan& plan);
  void StartServers(const Plan& plan);

  Switch& switch_;
  const std::filesystem::path run_directory_;
  std::map<std::string, Refusal> refusals_;
  std::map<std::string, uint16_t> last_numbers_;  // By bridge, so that a number is not soon reused.
  std::map<std::string, std::unique_ptr<openflow::Server>> servers_;
};

}  // namespace flowtier::ovsdb

#endif  // FLOWTIER_CONTROLLER_FRONTEND_OVSDB_RECONCILER_H_
