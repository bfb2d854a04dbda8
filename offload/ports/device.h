// Device: one port's hold on its network device. It takes the device over, keeps the programs on
// it, and gives it back as it was found. Destroying it gives nothing back, so that forwarding
// outlives the daemon. For the holder of both the DeviceLock and the controller's lock.

#ifndef FLOWTIER_OFFLOAD_PORTS_DEVICE_H_
#define FLOWTIER_OFFLOAD_PORTS_DEVICE_H_

#include "datapath/afxdp/workers.h"
#include "offload/bpf/port_table.h"
#include "offload/flower/gates.h"
#include "offload/netlink/link_monitor.h"
#include "offload/port_state.h"
#include "offload/ports/departed.h"
#include "offload/ports/device_lock.h"
#include "offload/ports/inspector.h"
#include "offload/ports/journal.h"

namespace flowtier {

// What all devices share.
struct DeviceContext {
  Links& links;
  const Ethtool& ethtool;
  const DeviceJournal& journal;
  BpfMaps& maps;
  BpfPrograms& programs;
  BpfPortTable& table;
  Workers& workers;
  Inspector& inspector;
  FlowerGates& gates;
  DeviceLock& lock;
};

class Device {
 public:
  // It keeps `state` up to date.
  Device(const DeviceContext& context, PortId id, PortOptions options, PortState& state)
      : context_(context), id_(id), options_(std::move(options)), state_(state) {}

  // With `force`, it displaces another daemon's programs. It changes nothing if it fails. If the
  // device cannot meet the options, the port gets the next best, and Refusal says why.
  absl::Status Take(const Link& link, bool force);
  absl::Status Refusal() const;
  // Fails, and changes nothing, if the device cannot meet a new hook or zero-copy option.
  absl::Status Change(const PortOptions& options);

  // Takes a device from an earlier daemon, whose programs go on forwarding until TakeOver.
  absl::Status Inherit(const Link& link, DeviceChanges changes);
  absl::Status TakeOver();

  const PortOptions& Options() const { return options_; }
  const DeviceFaults& Faults() const { return faults_; }  // As of the last look at it.
  bool IsInternal() const { return options_.kind == PortKind::kInternal; }

  // Leaves misses to the fail mode, once the workers have dealt with those that they have.
  void CloseQueues();

  // Looks at the device again, and puts back programs that somebody has removed. If the device is
  // gone, so is the hold on it.
  void Refresh();

  void Release();

  // If this is about the device that it has lost, gives that back where it now is.
  void Follow(const LinkMonitor::Departure& departure);

  // Whether any of these events is about the device, its veth peer or a member.
  bool Concerns(const LinkMonitor::Changes& events) const {
    return events.devices.contains({std::nullopt, state_.ifindex}) ||
           events.devices.contains(peer_) ||
           std::ranges::any_of(state_.members, [&](const MemberState& member) {
             return member.ifindex != 0 && events.names.contains(member.name);
           });
  }

 private:
  absl::Status Attach(Link link);
  DeviceFacts Facts(const Link& link) const;
  absl::Status Apply(const Link& link);
  absl::Status SetHook(const Link& link);
  absl::Status ReplaceHook(const Link& link);
  absl::Status RemoveXdp(const Link& link);
  void TryXdp(const Link& link, const DevicePlan& plan);
  absl::Status NoteHook(bool done);
  absl::Status SetFeatures(const Link& link, Hook hook);
  absl::Status Repair(const Link& link);
  absl::Status Update(const Link& link) { return Update(link, Facts(link)); }
  absl::Status Update(Link link, DeviceFacts facts);
  absl::Status Shape(Link& link);
  void CountDrops(const Link& link);
  void EnsureGates(bool had_them);
  absl::Status ServeQueues(const Link& link, const SocketPlan& plan);

  const DeviceContext& context_;
  const PortId id_;
  PortOptions options_;
  PortState& state_;
  DeviceChanges changes_;
  MacAddress mac_{};
  std::optional<DepartedDevice> departed_;
  LinkMonitor::DeviceId peer_;
  SocketPlan sockets_;  // Those that are open.
  // False once it is certain that no zero-copy socket is bound, not even an earlier daemon's.
  bool maybe_zero_copy_ = true;
  std::string refusal_;

  // What has failed is tried again only when the options or these settings of the device change.
  uint32_t mtu_ = 0;
  Channels channels_;
  std::string xdp_error_;
  std::string zero_copy_error_;

  std::optional<Shaping> shaping_;  // That it has been given.
  bool shaping_failed_ = false;
  DeviceFaults faults_;
  uint64_t tx_dropped_ = 0;  // As far as the counters know.
};

// Undoes the changes, as far as the device still exists, and erases them from the journal.
void RestoreDevice(const DeviceContext& context, const DeviceChanges& changes,
                   bool maybe_zero_copy);

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_PORTS_DEVICE_H_
