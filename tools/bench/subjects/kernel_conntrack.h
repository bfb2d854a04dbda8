// The kernel's connection tracker, as far as it concerns one namespace.

#ifndef FLOWTIER_TOOLS_BENCH_SUBJECTS_KERNEL_CONNTRACK_H_
#define FLOWTIER_TOOLS_BENCH_SUBJECTS_KERNEL_CONNTRACK_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "tests/lab/namespace.h"

namespace flowtier::bench {

// Unimplemented if nf_conntrack_max is less. That setting is the machine's, so it is left alone.
absl::Status CheckKernelTracks(const lab::Namespace& ns, uint64_t connections);

absl::StatusOr<uint64_t> CountKernelConnections(const lab::Namespace& ns);
absl::Status FlushKernelConnections(const lab::Namespace& ns);

}  // namespace flowtier::bench

#endif  // FLOWTIER_TOOLS_BENCH_SUBJECTS_KERNEL_CONNTRACK_H_
