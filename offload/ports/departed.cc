#include "offload/ports/departed.h"

#include <linux/if.h>

#include "datapath/base/status_macros.h"
#include "offload/bpf/hooks.h"
#include "offload/netlink/namespace_finder.h"

namespace flowtier {

// The move itself has set it down, and removed its qdisc with all filters.
absl::Status RestoreAbroad(const DepartedDevice& device, int namespace_fd, int ifindex,
                           const BpfPrograms& programs) {
  return RunInNamespace(namespace_fd, [&] {
    ASSIGN_OR_RETURN(Links links, Links::Open());
    const absl::StatusOr<Link> link = links.Get(ifindex);
    if (!link.ok()) return absl::NotFoundError("it has moved on again, with the switch's programs");
    const uint32_t tc = ProgramId(FindSwitchProgram(ifindex).Get());
    const bool ours =
        tc != 0 ? tc == ProgramId(programs.TcFd())
                : link->xdp_program == ProgramId(programs.XdpFd()) || link->mac == device.mac;
    if (!ours) return absl::OkStatus();

    DetachTc(ifindex);
    RETURN_IF_ERROR(DetachXdp(ifindex));
    RETURN_IF_ERROR(links.SetFlags(ifindex, device.changes.flags_set & ~IFF_UP, false));
    ASSIGN_OR_RETURN(const Ethtool ethtool, Ethtool::Open());
    return ethtool.SetFeatures(link->name, device.changes.features_cleared, true);
  });
}

}  // namespace flowtier
