#include "tests/lab/device_state.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <linux/ethtool.h>
#include <linux/if_link.h>
#include <linux/sockios.h>

#include <algorithm>
#include <optional>

#include "absl/cleanup/cleanup.h"
#include "datapath/base/status_macros.h"

namespace flowtier::lab {
namespace {

// One, unless its driver says otherwise.
int ReceiveQueues(const std::string& device) {
  ethtool_channels channels = {.cmd = ETHTOOL_GCHANNELS};
  ifreq request = {};
  device.copy(request.ifr_name, IFNAMSIZ - 1);
  request.ifr_data = reinterpret_cast<char*>(&channels);
  ioctl(Descriptor(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)).Get(), SIOCETHTOOL, &request);
  return std::max<int>(channels.rx_count + channels.combined_count, 1);
}

}  // namespace

// The list has a device once by itself, and once for each address.
absl::StatusOr<DeviceState> ReadDevice(const std::string& device) {
  ifaddrs* list = nullptr;
  RETURN_IF_ERROR(os::Check(getifaddrs(&list), "cannot list the devices"));
  const absl::Cleanup free_list = [&] { freeifaddrs(list); };
  std::optional<DeviceState> state;
  for (const ifaddrs* each = list; each != nullptr; each = each->ifa_next) {
    if (each->ifa_name != device) continue;
    if (!state) state = {.flags = each->ifa_flags, .receive_queues = ReceiveQueues(device)};
    if (each->ifa_addr != nullptr && each->ifa_addr->sa_family != AF_PACKET) {
      state->has_address = true;
    } else if (const auto* counts = static_cast<const rtnl_link_stats*>(each->ifa_data)) {
      state->received = counts->rx_packets;
      state->missed = counts->rx_missed_errors;
      state->sent = counts->tx_packets;
    }
  }
  if (!state) return absl::NotFoundError("there is no device " + device);
  return *state;
}

absl::StatusOr<DeviceState> ReadDevice(const Namespace& ns, const std::string& device) {
  absl::StatusOr<DeviceState> state;
  RETURN_IF_ERROR(ns.Enter([&] { return (state = ReadDevice(device)).status(); }));
  return state;
}

}  // namespace flowtier::lab
