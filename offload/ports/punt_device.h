// PuntDevice: the veth pair that carries packets between the tc hook and the workers (bpf/punt.h).
// It stays when the daemon exits. For one thread at a time.

#ifndef FLOWTIER_OFFLOAD_PORTS_PUNT_DEVICE_H_
#define FLOWTIER_OFFLOAD_PORTS_PUNT_DEVICE_H_

#include <string>

#include "offload/ports/device.h"

namespace flowtier {

class PuntDevice {
 public:
  // The devices' names come from `instance`, so that daemons can share a namespace.
  PuntDevice(const DeviceContext& context, absl::string_view instance);

  // Does nothing if it exists.
  absl::Status Create();
  // Also one that an earlier daemon left. Returns whether there was one.
  bool Remove();

  // Makes it anew if somebody has deleted it, set it down or removed its programs.
  void Repair();
  bool Concerns(const LinkMonitor::Changes& events) const {
    return events.devices.contains({std::nullopt, ifindex_}) ||
           events.devices.contains({std::nullopt, peer_});
  }

  bool IsEnd(const std::string& device) const {
    return device == kernel_end_ || device == workers_end_;
  }

  // Brings the counters up to date with the packets that it has had no room for.
  void CountDrops();

 private:
  absl::Status SetUp();

  const DeviceContext& context_;
  const std::string kernel_end_;
  const std::string workers_end_;
  int ifindex_ = 0;  // Of the kernel's end. Zero if there is none.
  int peer_ = 0;
  uint64_t drops_ = 0;
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_PORTS_PUNT_DEVICE_H_
