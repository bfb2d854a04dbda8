// PuntDevice: the veth pair that carries packets between the tc hook and the workers (bpf/punt.h).
// It stays when the daemon exits. For one thread at a time.

#ifndef FLOWTIER_OFFLOAD_PORTS_PUNT_DEVICE_H_
#define FLOWTIER_OFFLOAD_PORTS_PUNT_DEVICE_H_

#include <string>

#include "datapath/user/workers.h"
#include "offload/bpf/port_table.h"
#include "offload/net/ethtool.h"
#include "offload/net/links.h"

namespace flowtier {

class PuntDevice {
 public:
  struct Parts {
    Links& links;
    const Ethtool& ethtool;
    BpfPrograms& programs;
    BpfPortTable& table;
    Workers& workers;
  };

  // The devices' names come from `instance`, so that daemons can share a namespace.
  PuntDevice(Parts parts, absl::string_view instance);

  // Does nothing if it exists.
  absl::Status Create();
  void Remove();
  // Removes the one that an earlier daemon left, and carries on from that daemon's counters.
  void RemoveLeftover();

  bool IsEnd(const std::string& device) const {
    return device == kernel_end_ || device == workers_end_;
  }

  // The packets that it has had no room for.
  uint64_t Drops();

 private:
  absl::Status SetUp();

  const Parts parts_;
  const std::string kernel_end_;
  const std::string workers_end_;
  bool exists_ = false;
  uint64_t earlier_drops_ = 0;
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_PORTS_PUNT_DEVICE_H_
