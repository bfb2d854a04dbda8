// Daemon: the switch in a state directory that it has claimed, with its gRPC and metrics servers.

#ifndef FLOWTIER_CONTROLLER_DAEMON_DAEMON_H_
#define FLOWTIER_CONTROLLER_DAEMON_DAEMON_H_

#include <memory>
#include <vector>

#include "controller/daemon/flags.h"
#include "controller/frontend/prometheus/metrics.h"

namespace flowtier {

class Daemon {
 public:
  // Before there are threads, since it sets up the process.
  static absl::StatusOr<std::unique_ptr<Daemon>> Start(Flags flags);

  Switch& GetSwitch() { return *switch_; }

  // Returns when it is told to stop.
  void AwaitSignal();

 private:
  Daemon() = default;

  Descriptor claim_;
  std::unique_ptr<Switch> switch_;
  std::unique_ptr<MetricsServer> metrics_;
  std::optional<Service> service_;
  std::vector<std::unique_ptr<Server>> servers_;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_DAEMON_DAEMON_H_
