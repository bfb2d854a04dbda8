#include "tests/system/harness/wires.h"

#include <linux/if.h>
#include <linux/if_ether.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "tests/lab/device_state.h"

namespace flowtier {

std::vector<std::string> WireKinds() {
  return absl::StrSplit(absl::NullSafeStringView(std::getenv("FLOWTIER_TEST_WIRES")), ',',
                        absl::SkipEmpty());
}

Host PlugWire(const lab::Namespace& switch_ns, const HostKind& kind) {
  const std::string nic = absl::StrCat("eth", kind.number);
  const std::string far_end = absl::StrCat("far", kind.number);
  constexpr char kHandOver[] = "ip link set %s mtu %d address %s netns %d";
  const os::CommandResult plugged = Must(os::RunCommand(
      {"sh", "-ec",
       absl::StrCat(
           "replug ", nic, " ", far_end, "; ethtool -K ", far_end, " gro off;",
           absl::StrFormat(kHandOver, nic, kind.mtu, PortMac(kind.number), switch_ns.tid()), ";",
           absl::StrFormat(kHandOver, far_end, kind.mtu, HostMac(kind.number), switch_ns.tid()))}));
  if (plugged.exit_status != 0) Must(absl::UnknownError(plugged.err));

  Host host(switch_ns, nic, far_end);
  if (kind.ip) {
    Must(host.ns().Ip({"link set " + far_end + " addrgenmode none"}));
    Must(host.ns().SetSysctl("ipv6/conf/" + far_end + "/disable_ipv6", "0"));
    Must(
        host.ns().Ip({absl::StrCat("address add 10.0.0.", kind.number, "/24 dev ", far_end),
                      absl::StrCat("address add fd00::", kind.number, "/64 nodad dev ", far_end)}));
  }
  AwaitCarrier(switch_ns, nic);
  AwaitCarrier(host.ns(), far_end);
  return host;
}

void AwaitCarrier(const lab::Namespace& ns, const std::string& device) {
  Eventually(device + " has a carrier",
             [&] { return (Must(lab::ReadDevice(ns, device)).flags & IFF_RUNNING) != 0; });
}

Frame PaddedForWire(Frame frame) {
  if (frame.size() >= ETH_ZLEN) return frame;
  const uint32_t number = NumberOf(frame);
  frame.resize(std::max<size_t>(ETH_ZLEN, frame.size() + sizeof(number)));
  std::memcpy(&frame[frame.size() - sizeof(number)], &number, sizeof(number));
  return frame;
}

}  // namespace flowtier
