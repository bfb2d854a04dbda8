// Sample: the start of a frame that has been drawn at random, and what is known of it.

#ifndef FLOWTIER_CONTROLLER_EXPORT_SAMPLE_H_
#define FLOWTIER_CONTROLLER_EXPORT_SAMPLE_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/time/time.h"
#include "datapath/model/key.h"
#include "datapath/model/tunnel.h"

namespace flowtier {

struct Sample {
  static constexpr uint32_t kSeveralOutputs = UINT32_MAX;

  // Sets `key` and `ip_bytes`, and returns a frame that can be parsed in place of the whole one.
  std::string Parse();

  // Both are unset unless it is IP.
  std::optional<IpAddress> Source() const;
  std::optional<IpAddress> Destination() const;

  std::string start;
  uint32_t length = 0;  // Of the frame. For a buffer of many, their mean.
  absl::Time time;      // By the calendar.
  uint32_t input = 0;   // Interface indexes. Zero is none, or unknown.
  uint32_t output = 0;
  bool dropped = false;
  uint32_t domain = 0;  // These two are for IPFIX.
  uint32_t point = 0;

  FlowKey key;
  uint32_t ip_bytes = 0;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_EXPORT_SAMPLE_H_
