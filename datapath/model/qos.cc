#include "datapath/model/qos.h"

#include <set>

#include "absl/strings/str_cat.h"
#include "datapath/base/status_macros.h"
#include "datapath/model/rule.h"

namespace flowtier {

std::vector<MeterSpec> Policing::Meters() const {
  std::vector<MeterSpec> meters;
  if (packets_per_second != 0)
    meters.push_back({.packets = true, .rate = packets_per_second, .burst = burst_packets});
  if (kbps != 0) meters.push_back({.rate = kbps, .burst = burst_kilobits});
  return meters;
}

absl::Status Validate(Policing policing) {
  if ((policing.kbps == 0 && policing.burst_kilobits != 0) ||
      (policing.packets_per_second == 0 && policing.burst_packets != 0))
    return absl::InvalidArgumentError("policing has a burst without a rate");
  for (MeterSpec meter : policing.Meters()) {
    meter.id = 1;
    RETURN_IF_ERROR(WithContext(Validate(meter), "policing"));
  }
  return absl::OkStatus();
}

absl::Status Validate(const Shaping& shaping) {
  constexpr size_t kMostQueues = 1024;
  constexpr uint32_t kLastPriority = 7;
  if (shaping.queues.size() > kMostQueues)
    return absl::InvalidArgumentError(absl::StrCat("a port has at most ", kMostQueues, " queues"));
  std::set<uint32_t> ids;
  for (const Shaping::Queue& queue : shaping.queues) {
    const auto wrong = [&](const auto&... why) {
      return absl::InvalidArgumentError(absl::StrCat("queue ", queue.id, ": ", why...));
    };
    if (queue.id > kMaxQueue) return wrong("the last is ", kMaxQueue);
    if (!ids.insert(queue.id).second) return wrong("it is given twice");
    if (queue.priority > kLastPriority) return wrong("priorities are 0 to ", kLastPriority);
    for (const uint32_t most : {queue.max_kbps, shaping.max_kbps}) {
      if (most != 0 && queue.min_kbps > most)
        return wrong("its minimum is above the maximum of ", most, " kbit/s");
    }
  }
  return absl::OkStatus();
}

}  // namespace flowtier
