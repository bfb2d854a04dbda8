// SflowExporter: sFlow version 5. Each ingress port is a data source, with a flow sample for each
// sample and its counters after each interval.

#ifndef FLOWTIER_CONTROLLER_EXPORT_SFLOW_H_
#define FLOWTIER_CONTROLLER_EXPORT_SFLOW_H_

#include <string>

#include "absl/container/flat_hash_map.h"
#include "controller/export/exporter.h"

namespace flowtier {

class SflowExporter final : public Exporter {
 public:
  SflowExporter(const ExportSpec& spec, absl::Time started)
      : Exporter(spec, 6343), spec_(spec), started_(started) {}

  void Add(const Sample& sample) override;
  void Flush() override;
  void Report(CounterSource counters) override;

 private:
  struct Sequences {
    uint32_t flows = 0;
    uint32_t counters = 0;
  };

  void Queue(absl::string_view record);

  const ExportSpec spec_;
  const absl::Time started_;  // By the monotonic clock.
  absl::flat_hash_map<uint32_t, Sequences> sources_;
  uint32_t sequence_ = 0;
  std::string waiting_;
  uint32_t waiting_count_ = 0;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_EXPORT_SFLOW_H_
