// Links: the network devices of the daemon's namespace, by netlink. For one thread at a time.

#ifndef FLOWTIER_OFFLOAD_NETLINK_LINKS_H_
#define FLOWTIER_OFFLOAD_NETLINK_LINKS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "offload/netlink/netlink.h"
#include "offload/port_state.h"

namespace flowtier {

// Of every tc filter that holds one of flowtier's programs.
inline constexpr uint32_t kHookFilterHandle = 0xf7;

// What the daemon's namespace calls another.
enum class NamespaceId : int32_t {};

// As the device has counted since it was made.
struct DeviceFaults {
  uint64_t receive_errors = 0;
  uint64_t send_errors = 0;
  uint64_t receive_drops = 0;
  uint64_t send_drops = 0;
};

struct Link {
  int ifindex = 0;
  std::string name;
  std::string kind;  // "veth", "tun" and so on. Empty for a physical device.
  bool ethernet = false;
  uint32_t flags = 0;  // IFF_*.
  uint32_t mtu = 0;
  uint32_t max_mtu = 0;    // Zero if there is no limit.
  uint32_t rx_queues = 1;  // The most that it can have.
  MacAddress mac{};
  std::string qdisc;
  uint32_t xdp_program = 0;  // Its id.
  bool has_xdp = false;      // In any mode. With several, `xdp_program` is zero.
  bool has_native_xdp = false;
  DeviceFaults faults;
  uint32_t group = 0;
  std::string switch_id;
  std::string port_name;
  int master = 0;       // The bridge, bond or VRF that it is a member of.
  bool backup = false;  // It is a member that its bond does not send by.
  int lower =
      0;         // The device that a VLAN, macvlan or the like is on, if that is in this namespace.
  int peer = 0;  // A veth's.
  std::optional<NamespaceId> peer_namespace;  // Unset if it is in this one.
};

// What a driver can do with XDP at present.
struct XdpFeatures {
  bool redirect = false;
  bool egress = false;
  bool zero_copy = false;
  bool multi_buffer = false;  // It receives frames that take several buffers.
  bool multi_buffer_egress = false;
};

// A unicast, locally administered address, from 46 bits of `hash`.
inline MacAddress LocalMac(uint64_t hash) {
  MacAddress mac;
  for (size_t i = 0; i < mac.size(); ++i) mac[i] = hash >> 8 * i;
  mac[0] = (mac[0] & 0xfc) | 2;
  return mac;
}

// Whether the kernel would give a device just that name.
inline absl::Status CheckNewDeviceName(const std::string& name) {
  if (name != "." && name != ".." && name.find_first_of("/: %") == std::string::npos)
    return absl::OkStatus();
  return absl::InvalidArgumentError("a device's name cannot be . or .., nor have / : % or a space");
}

class Links {
 public:
  static absl::StatusOr<Links> Open();

  // NotFound if there is no such device.
  absl::StatusOr<Link> Get(const std::string& name);
  absl::StatusOr<Link> Get(int ifindex, std::optional<NamespaceId> where = std::nullopt);

  // Returns once it has had the rtnl lock, which nearly all other calls here wait for.
  void AwaitRtnl();

  // Unset before Linux 6.3, which does not tell.
  std::optional<XdpFeatures> GetXdpFeatures(int ifindex);

  // Whether the embedded switch of the PCI device at this address is in switchdev mode.
  bool InSwitchdevMode(const std::string& bus_address);

  // The devices that have this one as their master.
  std::vector<int> Members(int ifindex);

  // All devices' names.
  std::vector<std::string> Names();

  // Those of global scope, with their devices.
  absl::StatusOr<std::vector<std::pair<int, IpAddress>>> Addresses();

  absl::Status SetFlags(int ifindex, uint32_t flags, bool on);

  absl::Status SetMtu(int ifindex, uint32_t mtu);

  absl::Status SetMac(int ifindex, const MacAddress& mac);

  // Keeps a device that is down from giving itself an IPv6 address.
  void Quieten(const std::string& name);

  absl::Status RemoveQueue(int ifindex);

  // The devices are down.
  absl::Status AddVeth(const std::string& name, const std::string& peer, uint32_t queues,
                       uint32_t mtu);
  // One that takes each packet's outer headers from beside it. For `kind`, see FT_VXLAN.
  absl::Status AddTunnel(const std::string& name, uint32_t kind, uint32_t mtu);
  absl::Status AddBond(const std::string& name, uint32_t group, bool lacp, bool fast_lacp);
  absl::Status Delete(int ifindex);

  // A master of zero is none.
  absl::Status SetMaster(int ifindex, int master);

  // For requests that this class does not make.
  Netlink& Route() { return route_; }

  // Whether the device has a clsact or ingress qdisc.
  bool HasIngressQdisc(int ifindex);
  // On one side of that qdisc: TC_H_MIN_INGRESS or TC_H_MIN_EGRESS.
  bool HasFilters(int ifindex, uint32_t side);
  // In the chain that packets start at.
  bool HasOthersIngressFilters(int ifindex);
  // Removes that qdisc, unless it has filters.
  absl::Status RemoveUnusedIngressQdisc(int ifindex);

  // For an open namespace file. Unset if the namespace has no id here.
  std::optional<NamespaceId> IdOf(int namespace_fd);

 private:
  Links(Netlink route, Netlink generic) : route_(std::move(route)), generic_(std::move(generic)) {}

  absl::StatusOr<Link> Get(const NetlinkMessage& request);
  // Zero if the kernel lacks it.
  uint16_t GenericFamily(const std::string& name);

  Netlink route_;
  Netlink generic_;
  uint16_t netdev_family_ = 0;
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_NETLINK_LINKS_H_
