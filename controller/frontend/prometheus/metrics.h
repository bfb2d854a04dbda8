// MetricsServer: serves the switch's counters to Prometheus at /metrics, until it is destroyed.
//
// Labels name only tiers, drop reasons, workers and ports, so neither rules nor traffic can add a
// series.

#ifndef FLOWTIER_CONTROLLER_FRONTEND_PROMETHEUS_METRICS_H_
#define FLOWTIER_CONTROLLER_FRONTEND_PROMETHEUS_METRICS_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "controller/switch/switch.h"

namespace flowtier {

class MetricsServer {
 public:
  // `address` is HOST:PORT.
  static absl::StatusOr<std::unique_ptr<MetricsServer>> Start(Switch& target,
                                                              const std::string& address);
  virtual ~MetricsServer() = default;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_FRONTEND_PROMETHEUS_METRICS_H_
