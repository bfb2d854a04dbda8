// Ports: takes network devices over as ports, follows what happens to them, and gives them back as
// they were found. Destroying it gives nothing back, so that forwarding outlives the daemon.
// For one thread at a time.

#ifndef FLOWTIER_OFFLOAD_PORTS_PORTS_H_
#define FLOWTIER_OFFLOAD_PORTS_PORTS_H_

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "datapath/user/workers.h"
#include "offload/bpf/port_table.h"
#include "offload/port_state.h"
#include "offload/ports/inspector.h"
#include "offload/ports/journal.h"
#include "offload/ports/punt_device.h"

namespace flowtier {

class Ports {
 public:
  // Gives back the devices that an earlier daemon with this state directory left.
  static absl::StatusOr<std::unique_ptr<Ports>> Open(const std::filesystem::path& state_directory,
                                                     BpfPrograms& programs, Workers& workers);

  // Whether a device could be a port. If so, returns the host's addresses on it.
  absl::StatusOr<std::vector<std::string>> Check(const std::string& device);

  // On failure, nothing has changed. With `force`, it displaces another daemon's programs.
  absl::Status Add(PortId id, const std::string& device, PortOptions options, bool force);
  absl::Status Change(PortId id, PortOptions options);
  void Remove(PortId id);

  // Once no port is left, removes the last of what is in the kernel.
  void RemovePuntDevice() { punt_.Remove(); }

  const PortStates& States() const { return states_; }
  uint64_t PuntDrops() { return punt_.Drops(); }

  // Readable when a device has changed.
  int EventFd() const { return monitor_.Fd(); }

  // Looks again at the devices that have had events or, since some changes cause none, at all.
  // Returns the ports whose state differs.
  std::vector<PortId> Refresh(bool all);

 private:
  struct Device {
    PortOptions options;
    DeviceChanges changes;
    int peer = 0;
  };

  Ports(Links links, LinkMonitor monitor, Ethtool ethtool, DeviceJournal journal,
        const std::string& instance, BpfPrograms& programs, Workers& workers);

  absl::StatusOr<Link> FindDevice(const std::string& name);
  absl::Status Take(PortId id, bool force);
  absl::Status Prepare(const Link& link, bool xdp, DeviceChanges& changes);
  absl::Status Attach(PortId id, const Link& link);
  absl::Status ServeQueues(PortId id);
  absl::Status Update(PortId id);
  void Release(PortId id);
  void Restore(const DeviceChanges& changes);

  Links links_;
  LinkMonitor monitor_;
  Ethtool ethtool_;
  DeviceJournal journal_;
  BpfPrograms& programs_;
  Workers& workers_;
  BpfPortTable table_;
  Inspector inspector_;
  PuntDevice punt_;
  absl::flat_hash_map<PortId, Device> devices_;
  PortStates states_;
  size_t xdp_ports_ = 0;
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_PORTS_PORTS_H_
