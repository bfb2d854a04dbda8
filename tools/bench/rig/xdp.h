// Putting the benchmark's own XDP programs to work, in a lab namespace.

#ifndef FLOWTIER_TOOLS_BENCH_RIG_XDP_H_
#define FLOWTIER_TOOLS_BENCH_RIG_XDP_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "tests/lab/namespace.h"

struct bpf_map;
struct bpf_program;

namespace flowtier::bench {

// It stays for as long as the descriptor.
absl::StatusOr<Descriptor> AttachXdp(const lab::Namespace& ns, const std::string& device,
                                     const bpf_program* program);

absl::Status SetDevice(const lab::Namespace& ns, const bpf_map* devices, uint32_t slot,
                       const std::string& device);

}  // namespace flowtier::bench

#endif  // FLOWTIER_TOOLS_BENCH_RIG_XDP_H_
