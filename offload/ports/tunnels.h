// Tunnels: the tunnel ports, and the kernel's tunnel devices that they share. Destroying it removes
// nothing, so that forwarding outlives the daemon. For the holder of both the DeviceLock and the
// controller's lock; Close needs only the second.

#ifndef FLOWTIER_OFFLOAD_PORTS_TUNNELS_H_
#define FLOWTIER_OFFLOAD_PORTS_TUNNELS_H_

#include <map>
#include <set>
#include <string>
#include <vector>

#include "offload/bpf/tunnel_table.h"
#include "offload/ports/device.h"
#include "offload/ports/underlay.h"

namespace flowtier {

class Tunnels {
 public:
  // The devices get their names from `instance`, so that daemons can share a namespace. It keeps
  // its ports' `states` up to date.
  Tunnels(const DeviceContext& context, const std::string& instance, PortStates& states);

  bool Any() const { return !ports_.empty(); }
  bool Has(PortId id) const { return states_.at(id).tunnel.has_value(); }
  Underlay& GetUnderlay() { return underlay_; }
  static bool IsDevice(const std::string& name);

  // Adds or changes a port that has a state. It takes the packets that it did until Close or
  // Settle.
  absl::Status Set(PortId id, const TunnelSpec& tunnel);
  void Remove(PortId id);

  // Stops the packets of each port that has changed or gone, and returns whether there was one.
  bool Close();
  // Once the ports' old flows are gone: gives each its packets, and removes idle devices.
  void Settle();

  // In place of Set at the start, with Refresh after the last. An earlier daemon's devices keep its
  // programs until TakeOver, which also removes those that no port needs. A port whose device
  // cannot be had waits for it.
  void Recover(PortId id, const TunnelSpec& tunnel);
  void TakeOver();

  // For a port that is no tunnel. If it is an underlay, the tc hook decapsulates only while that
  // hides nothing from another program's filters.
  void LookForFilters(PortId id);

  // Repairs the devices, and looks again at what the underlay offers. Returns the ports whose state
  // has changed.
  std::vector<PortId> Refresh();

 private:
  struct Shared {
    int ifindex = 0;  // Zero while it cannot be had.
    bool inherited = false;
    std::string failure;
    std::string no_tc;
  };

  std::string NameOf(uint32_t kind) const;
  absl::Status Ensure(uint32_t kind);
  absl::Status SetUp(uint32_t kind, Shared& device);
  void Forget(uint32_t kind, Shared& device);
  void Open(PortId id);
  void Describe(PortId id);
  void SurveyUnderlay();

  const DeviceContext& context_;
  const std::string prefix_;
  PortStates& states_;
  BpfTunnelTable table_;
  Underlay underlay_;
  std::set<PortId> ports_;
  std::set<PortId> unfiltered_;         // As LookForFilters has found them.
  std::map<PortId, TunnelSpec> open_;   // What the programs have.
  std::map<uint32_t, Shared> devices_;  // By kind.

  // Some port that has one of the host's addresses, and the XDP hook or a NIC that offloads.
  bool xdp_underlay_ = false;
  PortId hw_underlay_{};
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_PORTS_TUNNELS_H_
