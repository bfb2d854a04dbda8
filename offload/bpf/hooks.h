// Attaching the switch's programs to a device, and finding them there again.
//
// Attachments belong to the device, not to a BPF link. They thus outlive the daemon without pins,
// which would vanish with its mount namespace when it runs in a container or under `ip netns exec`.

#ifndef FLOWTIER_OFFLOAD_BPF_HOOKS_H_
#define FLOWTIER_OFFLOAD_BPF_HOOKS_H_

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "datapath/base/posix.h"

namespace flowtier {

// Unimplemented if native XDP is asked for and the driver has none.
absl::Status AttachXdp(int ifindex, int program, bool generic);

// At ingress: by tcx or, before Linux 6.6, as a filter on a clsact qdisc that is added if missing.
absl::Status AttachTc(int ifindex, int program);

// Both put `program` in the place of the flowtier program that the device has there, in one step,
// so that every packet meets one or the other.
absl::Status ReplaceXdp(int ifindex, int program, bool generic);
absl::Status ReplaceTc(int ifindex, int program);

// Whether a program is any flowtier daemon's.
bool IsSwitchProgram(uint32_t id);

// The device's tc program of any flowtier daemon, living or dead. Empty if there is none.
Descriptor FindSwitchProgram(int ifindex);

// Zero if `program` is not open.
uint32_t ProgramId(int program);

bool UsesAnyMap(int program, absl::Span<const uint32_t> map_ids);

// Whether the kernel lets an XDP program give a frame metadata. Not all do.
bool KernelHasXdpMetadata();

// Whether anybody has a tcx program at the device's egress.
bool HasTcxEgress(int ifindex);

// Whether it is known to have a tcx program of flowtier's at its ingress, and no other.
bool IsAloneAtTcxIngress(int ifindex);

// Removes the XDP program, if it is one of flowtier's.
absl::Status DetachXdp(int ifindex);

// Removes the tc program likewise, and leaves the qdisc.
void DetachTc(int ifindex);

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_BPF_HOOKS_H_
