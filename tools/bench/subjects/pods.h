// Attaches a rig's two containers by a CNI plugin, as a runtime would.

#ifndef FLOWTIER_TOOLS_BENCH_SUBJECTS_PODS_H_
#define FLOWTIER_TOOLS_BENCH_SUBJECTS_PODS_H_

#include <string>

#include "absl/status/status.h"
#include "tools/bench/rig/rig.h"

namespace flowtier::bench {

// Deletes the rig's own veths. Unimplemented unless it has two containers on one switch.
absl::Status DetachPods(Rig& rig);

// The network has a gateway and masquerading. `server` is the daemon's address, for flowtier's
// plugin. Unimplemented if a plugin is missing.
absl::Status AttachPods(const Rig& rig, const std::string& plugin, const std::string& server = "");

}  // namespace flowtier::bench

#endif  // FLOWTIER_TOOLS_BENCH_SUBJECTS_PODS_H_
