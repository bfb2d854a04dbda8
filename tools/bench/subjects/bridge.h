// A Linux bridge at its fastest.

#ifndef FLOWTIER_TOOLS_BENCH_SUBJECTS_BRIDGE_H_
#define FLOWTIER_TOOLS_BENCH_SUBJECTS_BRIDGE_H_

#include <string>
#include <vector>

#include "tests/lab/namespace.h"

namespace flowtier::bench {

// Unimplemented if the kernel has no bridges.
absl::Status AddBridge(const lab::Namespace& ns, const std::string& name,
                       const std::vector<std::string>& ports);

}  // namespace flowtier::bench

#endif  // FLOWTIER_TOOLS_BENCH_SUBJECTS_BRIDGE_H_
