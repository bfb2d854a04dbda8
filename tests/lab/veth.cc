#include "tests/lab/veth.h"

#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <atomic>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "datapath/base/status_macros.h"
#include "tools/os/posix.h"
#include "tools/os/wait.h"

namespace flowtier::lab {
namespace {

// One end, in the words of `ip link add`.
std::string End(const std::string& name, const std::string& mac, const VethOptions& options) {
  // If the ends had the same index in their namespaces, the kernel would take up to a second to
  // notice the carrier.
  static std::atomic<int> next_index = 1000;
  return absl::StrFormat("name %s index %d mtu %d numrxqueues %d numtxqueues %d%s", name,
                         next_index++, options.mtu, options.queues, options.queues,
                         mac.empty() ? "" : " address " + mac);
}

std::string NoAutoconf(const std::string& device) {
  return absl::StrCat("link set dev ", device, " addrgenmode none");
}

std::string Up(const std::string& device) { return absl::StrCat("link set dev ", device, " up"); }

absl::Status ConfigureHost(const Namespace& host, const VethOptions& options) {
  const std::string& device = options.device;
  std::vector<std::string> commands;
  if (!options.ipv6_autoconf) commands.push_back(NoAutoconf(device));
  if (options.offloads == Offloads::kForXdpUnmerged) {
    commands.push_back(absl::StrCat("link set dev ", device, " gro_max_size 0"));
  }
  commands.push_back(Up(device));
  for (const std::string& address : options.addresses) {
    commands.push_back(absl::StrCat("address add ", address, " dev ", device,
                                    absl::StrContains(address, ':') ? " nodad" : ""));
  }
  RETURN_IF_ERROR(host.Ip(commands));
  if (options.offloads == Offloads::kDefault) return absl::OkStatus();
  return host
      .Output({"ethtool", "-K", device, "tx", "off", "txvlan", "off", "tx-vlan-stag-hw-insert",
               "off", "gro", "on"})
      .status();
}

// The kernel notices a carrier a moment after it appears, and drops frames until then.
absl::Status AwaitCarrier(const Namespace& ns, const std::string& device) {
  ASSIGN_OR_RETURN(const Descriptor control, ns.Socket(AF_INET, SOCK_DGRAM));
  ifreq request{};
  device.copy(request.ifr_name, IFNAMSIZ - 1);
  const auto running = [&] {
    return ioctl(control.Get(), SIOCGIFFLAGS, &request) == 0 &&
           (request.ifr_flags & IFF_RUNNING) != 0;
  };
  return os::WaitFor(running) ? absl::OkStatus()
                              : absl::DeadlineExceededError(device + " has no carrier");
}

}  // namespace

absl::Status AddVeth(const Namespace& switch_ns, const Namespace& host,
                     const VethOptions& options) {
  RETURN_IF_ERROR(switch_ns.Ip({
      absl::StrCat("link add ", End(options.port, options.port_mac, options), " type veth peer ",
                   End(options.device, options.mac, options), " netns ", host.tid()),
      NoAutoconf(options.port),
      Up(options.port),
  }));
  RETURN_IF_ERROR(ConfigureHost(host, options));
  RETURN_IF_ERROR(AwaitCarrier(switch_ns, options.port));
  return AwaitCarrier(host, options.device);
}

}  // namespace flowtier::lab
