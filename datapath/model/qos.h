// Limits on the rate of what a port receives and sends.

#ifndef FLOWTIER_DATAPATH_MODEL_QOS_H_
#define FLOWTIER_DATAPATH_MODEL_QOS_H_

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "datapath/model/resource.h"

namespace flowtier {

// Drops what a port receives beyond either rate. A rate of zero is no limit, and a burst of zero a
// second's worth.
struct Policing {
  std::vector<MeterSpec> Meters() const;

  uint32_t kbps = 0;
  uint32_t burst_kilobits = 0;
  uint32_t packets_per_second = 0;
  uint32_t burst_packets = 0;

  friend bool operator==(Policing, Policing) = default;
};

// Delays what a port sends. A rate of zero is none.
struct Shaping {
  struct Queue {
    uint32_t id = 0;
    uint32_t min_kbps = 0;
    uint32_t max_kbps = 0;
    uint32_t burst_kilobits = 0;
    uint32_t priority = 0;  // The lowest gets spare capacity first.

    friend bool operator==(const Queue&, const Queue&) = default;
  };

  uint32_t max_kbps = 0;
  std::vector<Queue> queues;

  friend bool operator==(const Shaping&, const Shaping&) = default;
};

absl::Status Validate(Policing policing);
absl::Status Validate(const Shaping& shaping);

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_MODEL_QOS_H_
