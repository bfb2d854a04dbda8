// Ports: the network devices that the switch has taken over, and the punt device that serves them.
// It follows what happens to them.
//
// For the holder of the controller's lock. Every call that looks at a device lets go of that for a
// while, as DeviceLock does.

#ifndef FLOWTIER_OFFLOAD_PORTS_PORTS_H_
#define FLOWTIER_OFFLOAD_PORTS_PORTS_H_

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "offload/ports/bonds.h"
#include "offload/ports/captures.h"
#include "offload/ports/device.h"
#include "offload/ports/internal_devices.h"
#include "offload/ports/punt_device.h"
#include "offload/ports/tunnels.h"

namespace flowtier {

class Ports {
 public:
  static absl::StatusOr<std::unique_ptr<Ports>> Open(const std::filesystem::path& state_directory,
                                                     uint64_t store, BpfMaps& maps,
                                                     BpfPrograms& programs, Workers& workers,
                                                     FlowerGates gates, FairMutex& lock);

  // Before Recover, and with no lock. Replaces any that an earlier daemon has left, which takes the
  // kernel a while.
  absl::Status RenewPuntDevice() { return punt_.Remove() ? punt_.Create() : absl::OkStatus(); }

  struct Stored {
    PortId id;
    std::string device;
    PortOptions options;
  };
  // Starts with these ports. The devices that an earlier daemon with this state directory had for
  // them keep its programs until TakeOver, and any others of its are given back. A port whose
  // device cannot be had waits for it. The earlier daemons' programs use `own_maps`.
  absl::Status Recover(absl::Span<const Stored> stored, absl::Span<const uint32_t> own_maps);
  // Returns the ports whose state has changed.
  std::vector<PortId> TakeOver();

  // From now on misses fare as with no daemon. None that a worker has been given is lost.
  void StopServing();

  // Whether a device could become a port, or those that a bond lacks its members. If so, returns
  // the use that the host would lose, as Inspector::HostsUse does. `uses` is filled in when first
  // needed, and serves later calls.
  absl::StatusOr<std::string> Check(const std::string& device, const PortOptions& options,
                                    std::optional<Inspector::AddressUses>& uses);
  // What giving these options to a port, new or not, would do to its device. It fails if they
  // would be refused.
  absl::StatusOr<std::vector<std::string>> Forecast(PortId id, const std::string& device,
                                                    const PortOptions& options);

  // On failure, nothing has changed. With `force`, it displaces another daemon's programs.
  absl::Status Add(PortId id, const std::string& device, const PortOptions& options, bool force);
  absl::Status Change(PortId id, const PortOptions& options);
  void Remove(PortId id);

  // After those, tunnel ports get their packets in two steps. See Tunnels.
  bool CloseTunnels() { return tunnels_.Close(); }
  void SettleTunnels();

  // Once no port is left, removes the last of what is in the kernel.
  void RemovePuntDevice();

  bool AnyTunnel() const { return tunnels_.Any(); }
  Tunnels& GetTunnels() { return tunnels_; }
  const PortStates& States() const { return states_; }
  const BpfPortTable& Table() const { return table_; }
  Captures& GetCaptures() { return captures_; }
  void CountPuntDrops();
  DeviceFaults FaultsOf(PortId id) const {
    return devices_.contains(id) ? devices_.at(id).Faults() : DeviceFaults();
  }

  // Of one in so many of the packets that it receives, or with zero of none. Returns whether its
  // state has changed.
  bool SetSampling(PortId id, uint32_t one_in);

  // Whether some driver is taking its time, so that a look at any device would have to wait.
  bool InDriver() const { return lock_.InSlowCall(); }

  // Readable when a device has changed.
  int EventFd() const { return monitor_.Fd(); }

  // Both return the ports whose state has changed. The first looks again at the devices that have
  // had events. Some changes cause none, so the second looks at the next few in turn.
  std::vector<PortId> FollowEvents();
  std::vector<PortId> Patrol();
  bool HasPatrolledAll() const { return patrolled_ == PortId{}; }

 private:
  Ports(Links links, LinkMonitor monitor, Ethtool ethtool, DeviceJournal journal,
        const std::string& instance, uint64_t store, BpfMaps& maps, BpfPrograms& programs,
        Workers& workers, FlowerGates gates, FairMutex& lock);

  std::vector<DeviceChanges> FindHeld(absl::Span<const Stored> stored,
                                      absl::Span<const uint32_t> own_maps);
  absl::StatusOr<Link> FindDevice(const std::string& name);
  void Enlist(PortId id, const std::string& name, const PortOptions& options);
  absl::StatusOr<std::string> CheckDevice(const std::string& name, IfAbsent if_absent,
                                          std::optional<Inspector::AddressUses>& uses);
  absl::Status Take(PortId id, bool force);
  absl::Status TakeOrWait(PortId id, bool force);
  absl::Status ChangeBond(PortId id, const PortOptions& options);
  absl::Status SetMembers(PortId id, int bond);
  absl::Status Configure(int ifindex, const PortOptions& options);
  void Release(PortId id);
  bool AnyXdpHook() const;
  bool AnyZeroCopy() const;
  void WatchSendsIfNeeded();
  std::vector<PortId> Refresh(absl::FunctionRef<bool(PortId, const Device&)> wanted);

  Links links_;
  DeviceLock lock_;
  LinkMonitor monitor_;
  Ethtool ethtool_;
  DeviceJournal journal_;
  FlowerGates gates_;
  BpfPortTable table_;
  Inspector inspector_;
  const DeviceContext context_;
  PuntDevice punt_;
  InternalDevices internal_;
  Bonds bonds_;
  PortStates states_;
  Tunnels tunnels_;
  Captures captures_;
  std::map<PortId, Device> devices_;     // Patch and tunnel ports have none.
  absl::flat_hash_set<PortId> refused_;  // Their devices are there, and could not be taken.
  PortId patrolled_{};
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_PORTS_PORTS_H_
