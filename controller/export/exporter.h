// Exporter: turns the samples of one export into messages. For one thread at a time.

#ifndef FLOWTIER_CONTROLLER_EXPORT_EXPORTER_H_
#define FLOWTIER_CONTROLLER_EXPORT_EXPORTER_H_

#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "controller/export/collectors.h"
#include "controller/export/sample.h"
#include "datapath/model/types.h"

namespace flowtier {

struct InterfaceCounters {
  uint32_t ifindex;
  bool enabled;
  bool up;
  PortStatistics counts;
};

class Exporter {
 public:
  using CounterSource = absl::FunctionRef<std::vector<InterfaceCounters>()>;

  virtual ~Exporter() = default;

  virtual void Add(const Sample& sample) = 0;
  // Sends what should not wait for the next report.
  virtual void Flush() {}
  // Due after each interval, and at the end. The counters are those of the bridge's ports.
  virtual void Report(CounterSource counters) = 0;

  const std::string& Error() const { return collectors_.Error(); }

 protected:
  Exporter(const ExportSpec& spec, uint16_t usual_port)
      : collectors_(spec.collectors, usual_port) {}

  Collectors collectors_;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_EXPORT_EXPORTER_H_
